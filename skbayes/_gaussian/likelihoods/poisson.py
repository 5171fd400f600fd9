"""Counts: Poisson with the rate ``exp(f)``, or negative binomial where they are overdispersed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import betaln, log_expit

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._gaussian.likelihoods.family import MAX_LINK_VARIANCE, Family
from skbayes._utils.typing import Array

MAX_POISSON_RATE = 1e18  # the most that NumPy can draw from
MIN_EXCESS = 1e-6  # A negative binomial whose variance exceeds its mean by this share is Poisson's law.
NOTABLE_EXCESS = 0.2  # Counts are called overdispersed if a typical one's variance exceeds it by this share.
OVERDISPERSION_COST = (
    2.5  # in log probability: the Occam factor of a dispersion that could have been any size
)
LOG_DISPERSION_RANGE = 12.0  # of its search
PULL = 0.25  # The prior density of the log dispersion rises at this rate, which keeps it from minus infinity.


def _log_density(y: Array, mean: Array, dispersion: Any) -> Array:
    size, excess = 1 / dispersion, dispersion * mean
    return y * np.log(excess) - (y + size) * np.log1p(excess) - betaln(size, y + 1) - np.log(y + size)


@dataclass(frozen=True)
class Poisson(Family):
    """The dispersion is the squared coefficient of variation of the rate, among rows with the same f."""

    targets = "counts, which are whole numbers from 0 upwards"

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y == np.round(y))

    def variance(self, mean: Array) -> Array:
        return mean + self.dispersion * mean**2

    def distribution(self, mean: Array, variance: Array) -> Any:
        excess = np.maximum(variance / mean - 1, MIN_EXCESS)
        return stats.nbinom(mean / excess, 1 / (1 + excess))

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        """Return the density of ``distribution``, in a form that needs no gamma function at each f."""
        return _log_density(y, self.warp.inverse(self._within_reach(f)), self.dispersion)

    def describe(self) -> str:
        return "counts (Poisson)" + "; overdispersed" * bool(
            self.dispersion * self.warp.unit > NOTABLE_EXCESS
        )


@dataclass(frozen=True)
class PlainPoisson(Poisson):
    """Counts as a regression table takes them: none is set aside, and they may well be Poisson's exactly."""

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        return Likelihood.pseudo_observations(self, y, latent)

    def tuned(self, y: Array, cavity: Latent, weights: Array, tolerance: float = 1e-3) -> Self:
        """Return the likeliest dispersion, times the probability that there is any."""
        variance = cavity.variance.clip(max=MAX_LINK_VARIANCE)
        means = self.warp.inverse(self._within_reach(cavity.mean + variance / 2))

        def loss(log_dispersion: float) -> float:
            """Score the negative binomial that has each count's left-out moments."""
            dispersions = np.expm1(variance + np.log1p(np.exp(log_dispersion)))
            return -float(weights @ _log_density(y, means, dispersions))

        visible = -np.log1p(weights @ y / weights.sum())  # At this log dispersion a typical count shows it.
        bounds, options = (visible - LOG_DISPERSION_RANGE, LOG_DISPERSION_RANGE / 2), {"xatol": tolerance}
        best = minimize_scalar(lambda value: loss(value) - value * PULL, bounds=bounds, options=options).x
        gain = loss(bounds[0]) - loss(best)
        return replace(self, parameters=(float(best + log_expit(gain - OVERDISPERSION_COST)),))

    def describe(self) -> str:
        return "counts (Poisson, with learned overdispersion)"
