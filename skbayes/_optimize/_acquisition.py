"""How much a point is worth trying, from the surrogate's mean and standard deviation there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from skbayes._optimize._surrogate import Surrogate
from skbayes._typing import Array

ACQUISITIONS = ("ei", "pi", "ucb", "thompson")
DEFAULT_ACQUISITION = "ucb"
UCB_WIDTH = 2.0  # standard deviations
STALENESS_COST = 6.0  # finite, so that a novel point must also have some promise
PI_MARGIN = 0.1  # in warped scores; without it, the likeliest improvement is a tiny step


def log_expected_improvement(mean: Array, std: Array, best: float) -> Array:
    """Return ``log E[max(f - best, 0)] = log std + log(φ(u) + u Φ(u))``, finite far below ``best``."""
    u = np.maximum((mean - best) / std, -1e6)
    below, above = np.minimum(u, 0), np.maximum(u, 0)
    peak = 1 / np.sqrt(2 * np.pi)
    # Below zero φ(u) + u Φ(u) underflows, so exp(-u²/2) is taken out of both terms.
    log_below = np.log(peak + below / 2 * special.erfcx(-below / np.sqrt(2))) - below**2 / 2
    log_above = np.log(peak * np.exp(-(above**2) / 2) + above * special.ndtr(above))
    return np.log(std) + np.where(u < 0, log_below, log_above)


def make_acquisition(
    name: str, surrogate: Surrogate, rng: np.random.Generator, daring: float = 1.0, least_std: float = 0.0
) -> Callable[[Array], Array]:
    """Return a function of snapped units that is highest where the next trial should go.

    ``daring`` scales the standard deviation, which a Thompson draw ignores. Points whose result is known
    to within less than ``least_std`` are held back.
    """
    draw = surrogate.draw(rng) if name == "thompson" else None

    def worth(units: Array, mean: Array, std: Array) -> Array:
        if draw is not None:
            return draw(units)
        if name == "ucb":
            return mean + UCB_WIDTH * std
        if name == "pi":
            return special.log_ndtr((mean - surrogate.best - PI_MARGIN) / std)
        return log_expected_improvement(mean, std, surrogate.best)

    def acquisition(units: Array) -> Array:
        mean, std = surrogate.predict(units)
        shortfall = np.maximum(least_std - np.sqrt(std**2 + surrogate.kernel.noise), 0)
        return worth(units, mean, daring * std) - STALENESS_COST * shortfall

    return acquisition
