"""Whether a stored result is one that today's code gives, if that code may draw random numbers."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from skbayes._utils.typing import Array

MAX_CHECK_SECONDS = 60  # After this long, a random result is repeated only until there are MIN_REPEATS.
MIN_REPEATS, MAX_REPEATS = 4, 10


def is_reproduced(
    stored: Array, repeat: Callable[[], Array | None], slack: Callable[[], Array | float] = float
) -> bool:
    """Tell whether chance explains the gap between stored numbers and those that ``repeat`` gives.

    ``repeat`` returns None if it fails. ``slack`` gives a gap to allow besides the spread of the repeats.
    """
    repeats: list[Array] = []
    deadline = time.monotonic() + MAX_CHECK_SECONDS
    while len(repeats) < (MAX_REPEATS if time.monotonic() < deadline else MIN_REPEATS):
        values = repeat()
        if values is None or values.shape != stored.shape:
            return False
        repeats.append(values)
        tolerance = 1e-5 * np.abs(stored)
        with np.errstate(invalid="ignore"):
            if len(repeats) > 2:
                tolerance += 6 * np.std(repeats, axis=0, ddof=1) + slack()
            if np.all((np.abs(stored - np.mean(repeats, axis=0)) <= tolerance) | ~np.isfinite(stored)):
                return True
    return False
