"""Exponential forgetting: the weight that old rewards keep after more observations, or after some time."""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from skbayes._bandit.inputs.periods import Calendar, in_order_of_time
from skbayes._bandit.rewards.base import LEAST_WEIGHT
from skbayes._utils.typing import Array


def age_by_observations(counts: Array, half_life: float) -> tuple[float, Array]:
    """Return the decay of the past over this batch, and the weight that each of its rows has at its end.

    Rows are in order of time, unless they are aggregated. Then they all share their mean decay.
    """
    rate, total = math.log(2) / half_life, counts.sum()
    left = np.exp(-rate * (total - counts.cumsum()) if counts.max() <= 1 else _log_mean_decay(total, rate))
    return math.exp(-rate * total), np.maximum(counts * left, LEAST_WEIGHT)


def age_by_periods(earlier: Calendar, later: Calendar, half_life: float) -> tuple[Array, Array]:
    """Return for each period the decay of its earlier plays, and the weight of a new one.

    A play ages by those of its own and of later periods, whenever they are reported.
    """
    rate, order = math.log(2) / half_life, in_order_of_time(later.labels) or slice(None)
    n_new = len(later.plays) - len(earlier.plays)
    plays = np.array([np.pad(earlier.plays, (0, n_new)), later.plays])[:, order]
    logs = np.empty_like(plays)
    logs[:, order] = _log_mean_decay(plays, rate) - rate * (plays[:, ::-1].cumsum(axis=1)[:, ::-1] - plays)
    return np.exp(np.minimum(logs[1] - logs[0], 0)), np.exp(logs[1])


def _log_mean_decay(plays: Any, rate: float) -> Array:
    """Return the log of the mean weight of so many plays in a row, just after the last."""
    plays = np.maximum(plays, 1e-100)
    return np.log(np.expm1(-rate * plays) / math.expm1(-rate) / plays)


def age_by_time(elapsed: Any, half_life: Any) -> float:
    """Return the decay of the past, from two numbers or two durations."""
    got = f"got {elapsed!r} and {half_life!r}."
    if isinstance(elapsed, timedelta | np.timedelta64) != isinstance(half_life, timedelta | np.timedelta64):
        raise ValueError(f"elapsed and half_life must both be numbers, or both be durations; {got}")
    if not (elapsed >= 0 * elapsed and half_life > 0 * half_life):
        raise ValueError(f"elapsed must be >= 0 and half_life > 0, both finite; {got}")
    return 0.5 ** float(elapsed / half_life)
