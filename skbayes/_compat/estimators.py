"""The migrations of all public classes but the GPs. Each brings a loaded object up by one format.

An object of format 1 that 0.2.0 stored again has format 2, yet lacks what that release supplied by defaults.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._bandit.estimator import ThompsonBandit
from skbayes._compat import linear as linear  # Its migrations must run before those below.
from skbayes._compat.classes import moved
from skbayes._compat.points import points_from_format_1
from skbayes._features.neural import NeuralFeatures
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._linear.regressor import BayesianLinearRegressor
from skbayes._linear.terms import plain_encoder
from skbayes._optimize.experiment.results import Run
from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._optimize.space.space import Space
from skbayes._search.estimator import BayesSearchCV
from skbayes._search.ties import split_scores
from skbayes._utils.stored import migration

moved("_utils.tables.encoder:Column", "_utils.tables.schema:Column")


@migration(BayesianOptimizer, from_format=1)
def _widen_points_of_optimizer(optimizer: Any) -> None:
    for name in ("_initial", "_told", "_pending"):
        setattr(optimizer, name, list(points_from_format_1(Space(optimizer._grid), getattr(optimizer, name))))


@migration(BayesSearchCV, from_format=1)
def _widen_points_of_search(search: Any) -> None:
    if record := vars(search).get("_history"):
        record["points"] = points_from_format_1(Space(record["grid"]), record["points"])


@migration(ProbabilisticRegressor, from_format=2)
@migration(ThompsonBandit, from_format=2)
def _allow_times_for_numbers(model: Any) -> None:
    """Format 1 took dates as plain seconds. Its models, also if saved again, have no encoder or no means."""
    is_linear = isinstance(model, BayesianLinearRegressor) and hasattr(model, "n_features_in_")
    lacks_encoder = is_linear and "_encoder" not in vars(model)
    if encoder := plain_encoder(model) if lacks_encoder else vars(model).get("_encoder"):
        columns = (
            column._replace(may_hold_times=column.kind == "number" and (lacks_encoder or not column.fill))
            for column in encoder.columns
        )
        model._encoder = replace(encoder, columns=tuple(columns))


@migration(ProbabilisticRegressor, from_format=2)
def _add_output_names(model: Any) -> None:
    if hasattr(model, "_y_ndim"):
        vars(model).setdefault("_output_names", ())


@migration(NeuralFeatures, from_format=2)
def _add_stages(features: Any) -> None:
    if hasattr(features, "_center"):
        vars(features).setdefault("_stages", ())


@migration(BayesianOptimizer, from_format=2)
def _gather_runs(optimizer: Any) -> None:
    state = vars(optimizer)
    state["_retired"], outcomes, errors = {}, optimizer._outcomes, state.pop("_errors", {})
    state.pop("_outside", None)
    results = enumerate(zip(state.pop("_told"), state.pop("_values"), strict=True))
    unknown = np.zeros(len(outcomes.names))
    state["_runs"] = [
        Run(p, result, outcomes.read(result), errors.get(row, unknown)) for row, (p, result) in results
    ]


@migration(BayesSearchCV, from_format=2)
def _complete_history(search: Any) -> None:
    if record := vars(search).get("_history"):
        n_points = len(record["points"])
        missing = dict.fromkeys(["ended_by", "own_index", "objectives", "constraints", "allowed", "models"])
        missing |= {
            "n_screened_out": 0,
            "unscored_folds": [],
            "left_out_rows": [],
            "is_outside": np.zeros(n_points, dtype=bool),
        }
        if "n_splits" not in record:
            missing["n_splits"] = split_scores(search.cv_results_, record["metric"]).shape[1]
        if "is_exhaustive" not in record:
            missing["is_exhaustive"] = n_points >= Space(record["grid"]).size
        search._history = missing | record
