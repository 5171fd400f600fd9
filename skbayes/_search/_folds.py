"""Running one candidate on one fold, in any process."""

from __future__ import annotations

import os
import warnings
from contextlib import ExitStack
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import clone

from skbayes._search._ledger import FoldResult
from skbayes._search._sklearn import fit_and_score


class Split:
    """The rows of one fold. It is no tuple, so that Dask ships it whole."""

    def __init__(self, train: Any, test: Any) -> None:
        self.train, self.test = train, test


class Workload:
    """What all fits of a search share: the estimator, the data, the scorer and the caller's settings."""

    def __init__(self, estimator: Any, X: Any, y: Any, split_params: Any, **arguments: Any) -> None:
        self.estimator, self.X, self.y, self.arguments = estimator, X, y, arguments
        self.split_params = {name: value for name, value in split_params.items() if value is not None}
        self.config = get_config()
        self.warning_filters = list(warnings.filters)
        self.process = os.getpid()


def run_fold(workload: Workload, split: Split, **arguments: Any) -> FoldResult:
    """Fit and score a clone of the estimator."""
    with ExitStack() as stack:
        stack.enter_context(config_context(**workload.config))
        if os.getpid() != workload.process:
            stack.enter_context(warnings.catch_warnings())
            warnings.filters = list(workload.warning_filters)
        return fit_and_score(
            clone(workload.estimator),
            workload.X,
            workload.y,
            train=split.train,
            test=split.test,
            return_times=True,
            **workload.arguments,
            **arguments,
        )
