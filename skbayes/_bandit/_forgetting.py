"""How much of the past is left after more observations, or after some time."""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from skbayes._typing import Array


def age_by_observations(counts: Array, half_life: float) -> tuple[float, Array]:
    """Return the decay of the past over this batch, and what is left of each row at its end.

    Rows are in order of time. Aggregated rows have no order, so they share the batch's mean decay.
    """
    rate, total = math.log(2) / half_life, counts.sum()
    if counts.max() > 1:
        left = math.expm1(-rate * total) / math.expm1(-rate) / total
    else:
        left = np.exp(-rate * (total - counts.cumsum()))
    return math.exp(-rate * total), np.maximum(counts * left, 1e-100)


def age_by_time(elapsed: Any, half_life: Any) -> float:
    """Return the decay of the past, from two numbers or two durations."""
    got = f"got {elapsed!r} and {half_life!r}."
    if isinstance(elapsed, timedelta | np.timedelta64) != isinstance(half_life, timedelta | np.timedelta64):
        raise ValueError(f"elapsed and half_life must both be numbers, or both be durations; {got}")
    if not (elapsed >= 0 * elapsed and half_life > 0 * half_life):
        raise ValueError(f"elapsed must be >= 0 and half_life > 0, both finite; {got}")
    return 0.5 ** float(elapsed / half_life)
