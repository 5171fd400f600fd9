"""The transform of a series' targets, and the values that they can take."""

import numpy as np

from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.observation.warps import power_warp
from skbayes._utils.typing import Array

# The log prior odds of each power. The log extrapolates badly, so it must win clearly.
POWER_ODDS = {1.0: 0.0, 0.5: -1.0, 0.0: -3.0}
REACH = 2.0  # A transform goes straight beyond this multiple of the largest target.
MAX_COUNT = 1000  # Whole numbers are counts while their median is below this. Rounding larger ones is idle.


def transforms(y: Array) -> dict[float, Warp]:
    """Return the transform of each power that the targets allow."""
    if y.min() < 0 or np.ptp(y) == 0:
        return {1.0: Warp()}
    # Zeros need a shift, or the slope of the transform would be infinite there.
    powers, scale = (list(POWER_ODDS), None) if y.min() > 0 else ([1.0, 0.5], float(y[y > 0].min()))
    return {power: Warp() if power == 1 else power_warp(y, power, REACH, scale=scale) for power in powers}


def series_support(y: Array, is_size: bool = False) -> Support:
    """Return a floor at 0 unless a target lies below, and the steps of counts, whose sizes start at 1."""
    if y.min() < 0:
        return Support()
    are_counts = (y == y.round()).all() and np.median(y) < MAX_COUNT and len(np.unique(y)) < 0.7 * len(y)
    return Support(float(is_size), spacing=1.0, origin=float(is_size)) if are_counts else Support(0.0)
