"""Acquisition functions, which say from the surrogate's prediction how much a point is worth trying."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from skbayes._optimize.model.surrogate import Surrogate
from skbayes._utils.typing import Array

ACQUISITIONS = ("ei", "pi", "ucb", "thompson")
DEFAULT_ACQUISITION = "ucb"
UCB_WIDTH = 2.0  # the standard deviations that the upper confidence bound adds to the mean
# The penalty per unit by which a standard deviation falls short of ``min_std``. Unlike a ban, it lets a
# promising point win over one that is merely unknown.
SHORTFALL_PENALTY = 6.0
N_RIVALS = 60  # the settings with which the leader is compared under noise
N_READINGS = 4  # A setting is judged as if read this often, since one reading may settle nothing.
PI_MARGIN = 0.1  # the least warped gain that "pi" counts; without it, the likeliest gain is a tiny step


def log_expected_improvement(mean: Array, std: Array, best: Array | float) -> Array:
    """Return ``log E[max(f - best, 0)] = log std + log(φ(u) + u Φ(u))`` (LogEI, Ament et al. 2023)."""
    u = np.maximum((mean - best) / std, -1e6)
    below, above = np.minimum(u, 0), np.maximum(u, 0)
    peak = 1 / np.sqrt(2 * np.pi)
    # Below zero φ(u) + u Φ(u) underflows, so exp(-u²/2) is taken out of both terms.
    log_below = np.log(peak + below / 2 * special.erfcx(-below / np.sqrt(2))) - below**2 / 2
    log_above = np.log(peak * np.exp(-(above**2) / 2) + above * special.ndtr(above))
    return np.log(std) + np.where(u < 0, log_below, log_above)


def make_acquisition(
    name: str, surrogate: Surrogate, rng: np.random.Generator, std_factor: float = 1.0, min_std: float = 0.0
) -> Callable[[Array], Array]:
    """Return a function of snapped units that is highest where the next trial should go.

    ``std_factor`` scales the standard deviation, which a Thompson draw ignores. A point is penalised if
    its result, noise included, has a standard deviation below ``min_std``.
    """
    process = surrogate.process
    draw = process.draw(rng) if name == "thompson" else None
    if draw is not None and not min_std:
        return draw  # Without a penalty, the mean and the standard deviation are not needed.

    def unpenalised(units: Array, mean: Array, std: Array) -> Array:
        if draw is not None:
            return draw(units)
        if name == "ucb":
            return mean + UCB_WIDTH * std
        if name == "pi":
            return special.log_ndtr((mean - surrogate.best - PI_MARGIN) / std)
        return log_expected_improvement(mean, std, surrogate.best)

    def acquisition(units: Array) -> Array:
        mean, std = process.predict(units)
        shortfall = np.maximum(min_std - np.sqrt(std**2 + process.learned_noise), 0)
        return unpenalised(units, mean, std_factor * std) - SHORTFALL_PENALTY * shortfall

    return acquisition


def make_comparison(surrogate: Surrogate, units: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
    """Return the log of how much a noisy reading would narrow the bounds between the leader and its rivals.

    The leader is the first row of ``units``, and rivals are drawn from the others. Readings at the top of
    a hill say little of where it is, so this also measures its flanks, as a designed experiment would.
    """
    process = surrogate.process
    mean, variance, covariance = process.covariance_with(units[:1])(units)
    # This is the standard deviation of each point's lead over the leader.
    std = np.sqrt(np.maximum(variance + variance[0] - 2 * covariance[0], 1e-12))
    weights = np.maximum(mean - mean[0] + UCB_WIDTH * std, 1e-9) ** 2
    rivals = rng.choice(len(units), N_RIVALS, p=weights / weights.sum())
    moments = process.covariance_with(units[np.append(0, rivals)])

    def acquisition(candidates: Array) -> Array:
        mean, variance, covariance = moments(candidates)
        # A reading lowers the variance of a lead by cov² / (variance + noise), and its std by that / 2 std.
        narrowing = (1 / std[rivals]) @ (covariance[1:] - covariance[0]) ** 2
        return np.log(narrowing / (variance + process.noise_at(mean) / N_READINGS) + 1e-300)

    return acquisition
