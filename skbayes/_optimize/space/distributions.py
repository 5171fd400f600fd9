"""One interface to SciPy's kinds of distribution: frozen, unfrozen, and those like ``stats.Normal``."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import stats

from skbayes._utils.typing import Array

FAMILIES = stats.rv_continuous | stats.rv_discrete  # the classes of unfrozen ones, such as stats.gamma
# The probabilities at which two distributions are compared. As a column, they broadcast with array arguments.
PROBES = np.linspace(0, 1, 103)[1:-1, None]


def _family(distribution: Any) -> Any:
    return getattr(distribution, "dist", distribution)


def is_distribution(value: Any) -> bool:
    """Tell whether a value is a distribution, and not a family that still lacks its arguments."""
    if isinstance(value, FAMILIES):
        return not value.numargs
    is_newer = hasattr(value, "icdf") and hasattr(value, "iccdf") and not isinstance(value, type)
    return is_newer or isinstance(_family(value), FAMILIES)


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
    return support.tobytes(), quantiles(distribution, PROBES).tobytes()
