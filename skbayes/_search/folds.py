"""Running one candidate on one fold, in any process."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from skbayes._search.encoding import Encoded, Encodings
from skbayes._search.ensemble import out_of_fold
from skbayes._search.goals import RESPONSE_METHODS
from skbayes._search.ledger import FoldResult, first_score, has_failed
from skbayes._search.lineup import MODEL, Lineup, choose_model
from skbayes._search.rounds.curve import RoundsBudget
from skbayes._search.rounds.staged_fit import StagedFit
from skbayes._search.sklearn_private import fit_and_score, reads_only
from skbayes._utils.typing import Array

SCREENED_SHARE = 1 / 8  # the share of a fold's rows on which a candidate is screened
MIN_SCREENED_ROWS = 3000  # Fewer rows would favour other settings than all the rows do.


class Split:
    """The rows of one fold. Dask would take a tuple apart and send its items one by one, so this is none."""

    def __init__(self, train: Any, test: Any) -> None:
        self.given = train, test  # A checkpoint knows its folds as the splitter gave them.
        self.train, self.test = map(_positions, self.given)
        self.encodings = Encodings(self.train, self.test)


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
        self.fit_params_by_model: dict[str, Any] = {}  # of a list's models
        # Whether nothing needs a fold's raw rows, so that an encoder's output can stand in for them.
        self.shares_encodings = not arguments["return_train_score"] and reads_only(
            arguments["scorer"], RESPONSE_METHODS
        )

    def of(self, params: dict[str, Any]) -> Workload:
        """Return the workload of a candidate's own model, if the estimator is a list of them."""
        if not isinstance(self.estimator, Lineup):
            return self
        workload, name = copy.copy(self), params[MODEL]
        workload.estimator = self.estimator.models[name]
        workload.arguments = self.arguments | {"fit_params": self.fit_params_by_model[name]}
        return workload

    def configured(self, params: dict[str, Any]) -> Any:
        model, params = choose_model(self.estimator, params)
        return clone(model).set_params(**clone(params, safe=False))

    def fit_whole(self, estimator: Any) -> None:
        """Fit an estimator on all the rows."""
        data = (self.X,) if self.y is None else (self.X, self.y)
        estimator.fit(*data, **self.arguments["fit_params"])

    def encoded(self, model: Any, params: dict[str, Any], split: Split) -> Encoded | None:
        return split.encodings.get(model, params, self.X, self.y) if self.shares_encodings else None

    @contextmanager
    def context(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(config_context(**self.config))
            if os.getpid() != self.process:
                stack.enter_context(warnings.catch_warnings())
                warnings.filters = list(self.warning_filters)
            yield


def run_fold(
    workload: Workload,
    split: Split,
    parameters: dict[str, Any],
    rounds: RoundsBudget | None = None,
    keep_predictions: bool = False,
    keep_model: bool = False,
    **arguments: Any,
) -> FoldResult:
    """Fit and score a clone of the estimator. With ``rounds``, it is a booster that stops by its curve.

    ``keep_model`` asks for a booster's ``GrownModel``, or else for the fitted estimator.
    """
    (model, params), workload = choose_model(workload.estimator, parameters), workload.of(parameters)
    X, y = workload.X, workload.y
    arguments |= workload.arguments | {"train": split.train, "test": split.test, "return_times": True}
    with workload.context():
        estimator = clone(model)
        if encoded := workload.encoded(model, params, split):
            X, estimator.steps = encoded.X, estimator.steps[1:]
        if rounds is not None:
            result = StagedFit(estimator, X, y, params, rounds, arguments).run(keep_predictions, keep_model)
        else:
            result = fit_and_score(estimator, X, y, parameters=params, return_estimator=True, **arguments)
            estimator = result.pop("estimator")
            if keep_predictions and not has_failed(result) and np.isfinite(first_score(result)):
                result |= out_of_fold(estimator, X, y, split.train, split.test)
            if keep_model and not has_failed(result):
                result["model"] = estimator
    if encoded:
        estimator.steps = [encoded.step, *estimator.steps]
    return result
