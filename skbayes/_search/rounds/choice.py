"""Where the rounds can come for free, and how they are chosen from the folds' mean curve."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from skbayes._optimize.space.axes import Axis
from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._optimize.space.space import Space
from skbayes._search.goals import Goals
from skbayes._search.ledger import FoldResult, has_failed
from skbayes._search.libraries import final_step
from skbayes._search.lineup import MODEL, Lineup
from skbayes._search.rounds.boosters import as_booster

STAGE_RATIO = 1.2  # Each stage has about this many times the rounds of the one before.
MIN_STAGES = 20  # A narrow range gets stages that are closer together.
# Other arguments of fit, such as eval_set or init_score, would clash with the watching of the curve.
HARMLESS_FIT_PARAMS = {"sample_weight", "categorical_feature", "cat_features", "feature_name", "verbose"}


def accepts_stages(y: Any, fit_params: Mapping[str, Any]) -> bool:
    """Tell whether the arguments of ``fit`` leave a booster's curve ours to watch."""
    names = {name.rpartition("__")[2] for name in fit_params}
    try:
        return np.ndim(y) == 1 and names <= HARMLESS_FIT_PARAMS
    except ValueError:  # The targets are sequences of different lengths.
        return False


def rounds_name(
    estimator: Any, space: Space, branch: dict[str, int], arguments: Mapping[str, Any]
) -> str | None:
    """Return the branch's parameter for the rounds, if it has a range and one fit can serve all of it."""
    if isinstance(estimator, Lineup):
        estimator = estimator.models[space.axes[branch[MODEL]].value(0)]
        branch = {name: j for name, j in branch.items() if name != MODEL}
    ranges = [name for name, j in branch.items() if not isinstance(space.axes[j], ChoiceAxis)]
    has_steps = any(hasattr(choice, "get_params") for j in branch.values() for choice in _choices(space, j))
    if not ranges or not (has_steps or as_booster(final_step(estimator)[1])):
        return None
    # Every choice is tried in turn, since one such as boosting_type="dart" would rule the stages out.
    first = {name: space.axes[j].value(space.axes[j].from_unit(np.ones(1))[0]) for name, j in branch.items()}
    variants = [first] + [
        first | {name: choice} for name, j in branch.items() for choice in _choices(space, j)
    ]
    names = set()
    for params in variants:
        prefix, model, _ = final_step(clone(estimator).set_params(**clone(params, safe=False)))
        booster = as_booster(model, arguments)
        if booster is None or not booster.has_stages(model.get_params()):
            return None
        names.add(next((prefix + name for name in booster.rounds_names if prefix + name in ranges), None))
    name = names.pop() if len(names) == 1 else None
    return name if name and space.axes[branch[name]].is_discrete else None


def _choices(space: Space, j: int) -> Any:
    """Return the choices of an axis that has any besides numbers."""
    axis = space.axes[j]
    return axis.choices if isinstance(axis, ChoiceAxis) and axis.n_numbers < axis.size else []


def stages_of(axis: Axis) -> list[int]:
    """Return values of an axis of rounds that span it in about equal ratios."""
    values = np.unique([axis.value(code) for code in axis.from_unit(np.linspace(0, 1, 1001))])
    values = values[values > 0]
    n_stages = max(math.ceil(math.log(values[-1] / values[0], STAGE_RATIO)) + 1, MIN_STAGES)
    if len(values) <= n_stages:
        return values.tolist()
    targets = np.geomspace(values[0], values[-1], n_stages)
    return np.unique(values[np.searchsorted(values, targets.round())]).tolist()


def at_common_rounds(results: dict[int, FoldResult], goals: Goals) -> dict[int, FoldResult]:
    """Return a candidate's results by fold, at the stage where the mean of their curves is best."""
    curves = {fold: r["curve"] for fold, r in results.items() if "curve" in r and not has_failed(r)}
    if not curves:
        return results
    n_stages = min(len(curve["rounds"]) for curve in curves.values())
    values = np.array([list(map(goals.read_scores, c["test_scores"][:n_stages])) for c in curves.values()])
    is_scored = np.isfinite(values[:, :, 0]).any(axis=1)  # A fold may be one that nobody can score.
    stage = goals.choose(values[is_scored].mean(axis=0)) if is_scored.any() else 0
    return results | {fold: _at_stage(results[fold], stage) for fold in curves}


def _at_stage(result: FoldResult, stage: int) -> FoldResult:
    curve = result["curve"]
    chosen = {kind: curve[kind][stage] for kind in ("test_scores", "train_scores") if kind in curve}
    chosen["params"] = dict.fromkeys(result["params"], curve["rounds"][stage])
    if "predictions" in result:  # Only the last stages were kept. For an earlier one, the nearest serves.
        n_dropped = len(curve["rounds"]) - len(result["predictions"])
        chosen["predictions"] = result["predictions"][max(stage - n_dropped, 0)]
    return result | chosen
