"""When the zeros of a series get a model of their own: the hurdle model of Cragg (1971)."""

import numpy as np

from skbayes._utils.typing import Array

SMALL_SHARE = 0.1  # A target below this share of the usual one is next to 0, and so is a count of 1.
MIN_RUNS, MIN_RUN_LENGTH = 3, 7  # Fewer and shorter runs of zeros are outliers or spells.


def has_excess_zeros(y: Array) -> bool:
    """Return whether sorted targets have zeros of their own kind, and not as the end of their range."""
    if y.min() != 0 or not y.any():
        return False
    sizes = y[y > 0]
    small = 1 if (sizes == sizes.round()).all() and sizes.min() == 1 else SMALL_SHARE * np.median(sizes)
    starts, ends = np.flatnonzero(np.diff(y == 0, prepend=False, append=False)).reshape(-1, 2).T
    is_usual = len(starts) >= MIN_RUNS or (ends - starts).max() >= MIN_RUN_LENGTH
    return bool(is_usual and (len(y) - len(sizes) > np.count_nonzero(sizes <= small) or np.ptp(sizes) == 0))


def is_launched(y: Array) -> Array:
    """Return which of the sorted targets tell how often there is a zero.

    Those before the first sale do not, if there are far more of them than of any later run of zeros.
    """
    first = int((y > 0).argmax())
    rate = np.count_nonzero(y[first + 1 :]) / (len(y) - first + 1)
    is_late = first >= MIN_RUN_LENGTH and first * np.log1p(-rate) < np.log(1e-3)
    return np.arange(len(y)) >= first * is_late
