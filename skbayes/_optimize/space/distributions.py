"""One interface to SciPy's kinds of distribution: frozen, unfrozen, and those like ``stats.Normal``."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import stats

from skbayes._optimize.space.dimensions import MAX_INTEGER
from skbayes._utils.typing import Array

FAMILIES = stats.rv_continuous | stats.rv_discrete  # the classes of unfrozen ones, such as stats.gamma
# The probabilities at which two distributions are compared. As a column, they broadcast with array arguments.
PROBES = np.linspace(0, 1, 103)[1:-1, None]
TABLE_DENSITY = 4096  # A table has this many values for each doubling of the distance from the lowest one.


def _family(distribution: Any) -> Any:
    return getattr(distribution, "dist", distribution)


def is_distribution(value: Any) -> bool:
    """Tell whether a value is a distribution, and not a family that still lacks its arguments."""
    if isinstance(value, FAMILIES):
        return not value.numargs
    is_newer = hasattr(value, "icdf") and hasattr(value, "iccdf") and not isinstance(value, type)
    return is_newer or isinstance(_family(value), FAMILIES)


class Tabulated:
    """A discrete distribution's quantiles and cumulative probabilities, from a table of its masses.

    Without a formula, SciPy adds up every mass below each value that it tries. Under a heavy tail that
    never ends. The table has the first values one by one, and is interpolated between the later ones.
    """

    def __init__(self, distribution: Any) -> None:
        self.pmf, self.support = distribution.pmf, distribution.support
        self._low, high = map(float, self.support())
        last = min(high - self._low, MAX_INTEGER - max(self._low, 0))
        self._offsets, self._totals = np.array([-1.0, 0.0]), np.array([0.0, self.pmf(self._low)])
        while (start := self._offsets[-1]) < last and self._totals[-1] < 1 - 1e-12:
            ends = np.unique(np.linspace(start, min(2 * start + 1, last), TABLE_DENSITY + 1).round())
            with np.errstate(all="ignore"):
                masses = np.nan_to_num(self.pmf(self._low + ends))
            # The sum of the masses after one end and up to the next, if they lie on a line.
            sums = masses[1:] + (np.diff(ends) - 1) * (masses[1:] + masses[:-1]) / 2
            self._offsets = np.r_[self._offsets, ends[1:]]
            self._totals = np.r_[self._totals, self._totals[-1] + sums.cumsum()]
        self._top = high if np.isfinite(high) else self._low + self._offsets[-1]

    def cdf(self, values: Array) -> Array:
        return np.interp(values - self._low, self._offsets, self._totals)

    def ppf(self, probabilities: Array) -> Array:
        offsets = np.ceil(np.interp(probabilities, self._totals, self._offsets))
        return np.where(probabilities < 1, self._low + offsets, self._top)


def with_quantiles(distribution: Any) -> Any:
    """Return a distribution, or its table if SciPy would have to search for its quantiles."""
    support = np.array(distribution.support(), dtype=float)
    if not is_discrete(distribution) or support.ndim > 1 or not np.isfinite(support[0]):
        return distribution
    if isinstance(family := _family(distribution), stats.rv_discrete):
        return Tabulated(distribution) if type(family)._ppf is stats.rv_discrete._ppf else distribution
    return Tabulated(distribution) if np.isinf(support[1]) else distribution  # The newer kind does not tell.


def quantiles(distribution: Any, probabilities: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return (distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf)(probabilities)


def is_discrete(distribution: Any) -> bool:
    # SciPy does not export the base class of its newer discrete distributions.
    bases = {base.__name__ for base in type(_family(distribution)).__mro__}
    return bool(bases & {"rv_discrete", "DiscreteDistribution"})


def family_name(distribution: Any) -> str:
    """Return a name such as "loguniform"."""
    return str(getattr(_family(distribution), "name", distribution)).partition("(")[0].lower()


def shape_of(distribution: Any) -> Hashable:
    """Return the support and some quantiles, which tell apart what names do not, such as two histograms."""
    support = np.array(distribution.support(), dtype=float)
    return support.tobytes(), quantiles(with_quantiles(distribution), PROBES).tobytes()
