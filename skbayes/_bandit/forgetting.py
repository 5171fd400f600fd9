"""Exponential forgetting: the weight that old rewards keep after more observations, or after some time."""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from skbayes._bandit.inputs.periods import in_order_of_time
from skbayes._bandit.rewards.base import LEAST_WEIGHT
from skbayes._utils.typing import Array


def age_by_observations(counts: Array, half_life: float, periods: Array | None) -> tuple[float, Array]:
    """Return the decay of the past over this batch, and the weight that each of its rows has at its end.

    Rows are in order of time, unless they are aggregated or have periods. Then the rows of a period, or of
    the whole batch, have no order, and share their mean decay.
    """
    rate, total = math.log(2) / half_life, counts.sum()
    if periods is None and counts.max() <= 1:
        left = np.exp(-rate * (total - counts.cumsum()))
    else:
        ranks = np.zeros(len(counts), np.intp) if periods is None else in_order_of_time(periods)[1]
        sizes = np.bincount(ranks, counts)
        within = np.expm1(-rate * sizes) / math.expm1(-rate) / sizes
        left = (within * np.exp(-rate * np.maximum(total - sizes.cumsum(), 0)))[ranks]
    return math.exp(-rate * total), np.maximum(counts * left, LEAST_WEIGHT)


def age_by_time(elapsed: Any, half_life: Any) -> float:
    """Return the decay of the past, from two numbers or two durations."""
    got = f"got {elapsed!r} and {half_life!r}."
    if isinstance(elapsed, timedelta | np.timedelta64) != isinstance(half_life, timedelta | np.timedelta64):
        raise ValueError(f"elapsed and half_life must both be numbers, or both be durations; {got}")
    if not (elapsed >= 0 * elapsed and half_life > 0 * half_life):
        raise ValueError(f"elapsed must be >= 0 and half_life > 0, both finite; {got}")
    return 0.5 ** float(elapsed / half_life)
