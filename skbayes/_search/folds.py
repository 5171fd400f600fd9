"""Running one candidate on one fold, in any process."""

from __future__ import annotations

import os
import warnings
from contextlib import ExitStack
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from skbayes._search.ensemble import out_of_fold
from skbayes._search.ledger import FoldResult, first_score, has_failed
from skbayes._search.rounds.curve import RoundsBudget
from skbayes._search.rounds.staged_fit import StagedFit
from skbayes._search.sklearn_private import fit_and_score
from skbayes._utils.typing import Array

SCREENED_SHARE = 1 / 8  # the share of a fold's rows on which a candidate is screened
MIN_SCREENED_ROWS = 3000  # Fewer rows would favour other settings than all the rows do.


class Split:
    """The rows of one fold. Dask would take a tuple apart and send its items one by one, so this is none."""

    def __init__(self, train: Any, test: Any) -> None:
        self.given = train, test  # A checkpoint knows its folds as the splitter gave them.
        self.train, self.test = map(_positions, self.given)


def _positions(rows: Any) -> Any:
    """Return the positions of rows, which may come as a mask."""
    return np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows


def screening_split(split: Split) -> Split | None:
    """Return a share of a large fold's rows, on which a candidate can be tried cheaply, or None."""
    if len(split.train) < MIN_SCREENED_ROWS / SCREENED_SHARE:
        return None
    rng = np.random.default_rng(0)

    def share_of(rows: Any) -> Array:
        chance = max(SCREENED_SHARE, MIN_SCREENED_ROWS / len(rows))
        return np.asarray(rows)[rng.random(len(rows)) < chance]

    return Split(share_of(split.train), share_of(split.test))


class Workload:
    """What all fits of a search share: the estimator, the data and the arguments of ``fit_and_score``.

    It also carries the caller's scikit-learn configuration and warning filters, which a worker lacks.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, split_params: Any, **arguments: Any) -> None:
        self.estimator, self.X, self.y, self.arguments = estimator, X, y, arguments
        self.split_params = {name: value for name, value in split_params.items() if value is not None}
        self.config = get_config()
        self.warning_filters = list(warnings.filters)
        self.process = os.getpid()

    def configured(self, params: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def fit_whole(self, estimator: Any) -> None:
        """Fit an estimator on all the rows."""
        data = (self.X,) if self.y is None else (self.X, self.y)
        estimator.fit(*data, **self.arguments["fit_params"])


def run_fold(
    workload: Workload,
    split: Split,
    parameters: dict[str, Any],
    rounds: RoundsBudget | None = None,
    keep_predictions: bool = False,
    **arguments: Any,
) -> FoldResult:
    """Fit and score a clone of the estimator. With ``rounds``, it is a booster that stops by its curve."""
    X, y = workload.X, workload.y
    arguments |= workload.arguments | {"train": split.train, "test": split.test, "return_times": True}
    with ExitStack() as stack:
        stack.enter_context(config_context(**workload.config))
        if os.getpid() != workload.process:
            stack.enter_context(warnings.catch_warnings())
            warnings.filters = list(workload.warning_filters)
        estimator = clone(workload.estimator)
        if rounds is not None:
            return StagedFit(estimator, X, y, parameters, rounds, arguments).run(keep_predictions)
        result = fit_and_score(estimator, X, y, parameters=parameters, return_estimator=True, **arguments)
        model = result.pop("estimator")
        if keep_predictions and not has_failed(result) and np.isfinite(first_score(result)):
            result |= out_of_fold(model, X, y, split.train, split.test)
        return result
