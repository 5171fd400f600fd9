"""The parameters whose best value ends its range, where the estimator would take a value beyond it."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from skbayes._optimize.space.axes import Axis, DistributionAxis, is_number
from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._search.libraries import source_library
from skbayes._search.reporting.history import History
from skbayes._search.sklearn_private import Interval

EDGE_SHARE = 0.02  # A value within this share of a range from one of its ends counts as at that end.
# The boosters of other libraries do not declare their limits. Their parameters go from 0 up, but for these.
BOOSTER_LIMITS = {
    (0, 1): "subsample bagging_fraction sub_row bagging pos_bagging_fraction neg_bagging_fraction rsm "
    "colsample_bytree colsample_bylevel colsample_bynode feature_fraction sub_feature "
    "feature_fraction_bynode sub_feature_bynode drop_rate rate_drop skip_drop top_rate other_rate",
    (1, math.inf): "n_estimators iterations num_iterations num_boost_round num_trees max_depth border_count "
    "min_child_samples min_data_in_leaf min_data_per_group max_cat_threshold max_cat_to_onehot "
    "min_data_in_bin num_parallel_tree leaf_estimation_iterations max_ctr_complexity",
    (2, math.inf): "num_leaves max_leaves max_leaf_nodes max_bin",
    (1, 16): "depth",
    (1, 2): "tweedie_variance_power",
}
COLUMN_COUNTS = ("max_features", "n_components", "k", "n_features_to_select")


def _has_room(model: Any, name: str, end: Any, direction: int) -> bool:
    """Tell whether a model takes a value past the end of a range, as far as is known."""
    is_count = name in COLUMN_COUNTS and isinstance(end, numbers.Integral)
    if is_count and direction > 0 and end >= getattr(model, "n_features_in_", math.inf):
        return False
    if source_library(model) in ("lightgbm", "xgboost", "catboost"):
        limits = (pair for pair, names in BOOSTER_LIMITS.items() if name in names.split())
        low, high = next(limits, (0, math.inf))
        return bool(end < high if direction > 0 else end > low)
    rules = getattr(model, "_parameter_constraints", {}).get(name, [])
    intervals = [rule for rule in rules if isinstance(rule, Interval) and rule.is_satisfied_by(end)]
    # A parameter that takes counts and shares goes on from a count to the next count.
    if counts := [rule for rule in intervals if rule.type is numbers.Integral]:
        return any(rule.is_satisfied_by(end + direction) for rule in counts)
    beyond = math.nextafter(end, direction * math.inf)
    return any(rule.is_satisfied_by(beyond) for rule in intervals) or not intervals


def _numbers_within(axis: Axis, margin: float) -> list[Any]:
    """Return the numbers that lie a share of an axis inside its ends, the lower first."""
    # An axis maps its values to [0, 1]. In a list of choices the numbers come first, and end at ``top``.
    top = axis.n_numbers / axis.n_distinct - 1e-12 if isinstance(axis, ChoiceAxis) else 1
    return sorted(map(axis.value, axis.from_unit(np.array([margin, top - margin]))))


def _ends(axis: Axis) -> list[Any]:
    """Return an axis's lowest and highest number. A distribution's lie past the tails that are cut."""
    ends = _numbers_within(axis, 0)
    if not isinstance(axis, DistributionAxis):
        return ends
    bounds = zip((axis.low, axis.high), ends, strict=True)
    return [axis.value(bound) if math.isfinite(bound) else end for bound, end in bounds]


def _owner(estimator: Any, params: dict[str, Any], path: str) -> Any:
    """Return the part of an estimator at a path, along which ``params`` may have chosen other steps."""
    if not path or path in params:
        return params.get(path, estimator)
    parent, _, name = path.rpartition("__")
    owner = _owner(estimator, params, parent)
    return owner.get_params().get(name) if hasattr(owner, "get_params") else None


def find_edges(history: History, estimator: Any) -> dict[str, str]:
    """Return "low" or "high" for each numeric parameter whose range is worth widening at that end."""
    space, point, best = history.space, history.points[history.best_index], history.params[history.best_index]
    edges: dict[str, str] = {}
    if history.is_outside[history.best_index]:
        return edges
    for name, j in space.branches[int(point[0])].items():
        axis, value = space.axes[j], space.axes[j].value(point[j])
        count = axis.n_numbers if isinstance(axis, ChoiceAxis) else axis.size
        if count < 3 or not is_number(value):
            continue
        margin = (
            0 if count < 1 / EDGE_SHARE else EDGE_SHARE * (2 if isinstance(axis, DistributionAxis) else 1)
        )
        (low, high), ends = _numbers_within(axis, margin), _ends(axis)
        path, _, own_name = name.rpartition("__")
        model = _owner(estimator, best, path)
        # None usually stands for "no limit", which leaves nothing above the largest number to try.
        is_open_above = isinstance(axis, ChoiceAxis) and any(choice is None for choice in axis.choices)
        if value <= low and _has_room(model, own_name, ends[0], -1):
            edges[name] = "low"
        elif value >= high and not is_open_above and _has_room(model, own_name, ends[1], 1):
            edges[name] = "high"
    return edges
