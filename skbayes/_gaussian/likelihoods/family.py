"""Likelihoods whose spread follows from their mean, as in a generalised linear model.

To add one, subclass ``Family`` in a file of its own, as ``poisson.py`` does, and list it in ``NAMED``.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr

from skbayes._gaussian.likelihoods.base import (
    MAX_VARIANCE_RATIO,
    Latent,
    Likelihood,
    Predictive,
    PseudoObservations,
    add_noise_scores,
)
from skbayes._gaussian.likelihoods.mistakes import mistaken_log_density
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._utils.typing import Array

# A forecast says nothing more once its logarithm lies farther from the typical one, or has a larger variance.
MAX_LINK, MAX_LINK_VARIANCE = 30.0, 12.0
MISTAKE_MARGIN = 5.0  # in log probability; real data often have a longer tail than their family
LOG_DISPERSION_PRIOR = -2.0, 3.0  # the mean and the standard deviation


@dataclass(frozen=True)
class Family(Likelihood):
    """The target has the mean ``exp(f)``, and a variance that depends on that and on a dispersion.

    A subclass writes ``variance``, ``distribution`` and ``admits``, and names its ``targets``.
    """

    warp: Warp = field(default_factory=Warp.log)  # the link
    parameters: tuple[float, ...] = LOG_DISPERSION_PRIOR[:1]

    @property
    def dispersion(self) -> float:
        """A positive number that is learned from the left-out targets."""
        return float(np.exp(self.parameters[0]))

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of a target with this mean."""

    @abstractmethod
    def distribution(self, mean: Array, variance: Array) -> Any:
        """Return the member of the family with these moments, as a frozen distribution of ``scipy.stats``."""

    def log_prior(self) -> float:
        centre, std = LOG_DISPERSION_PRIOR
        return -(((self.parameters[0] - centre) / std) ** 2) / 2

    def _within_reach(self, f: Array) -> Array:
        typical, reach = self.warp.unit, MAX_LINK * self.warp.unit  # An anchored log has its unit there.
        return np.clip(f, typical - reach, typical + reach)

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        mean = self.warp.inverse(self._within_reach(f))
        return _log_density(self.distribution(mean, self.variance(mean)), y)

    def mistakes(self, y: Array, latent: Latent) -> Array:
        predictive = self.predictive(latent)
        std = np.sqrt(predictive.variance())
        mistaken = mistaken_log_density((y - predictive.mean()) / std) - np.log(std)
        return mistaken > predictive.log_density(y) + MISTAKE_MARGIN

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        mistakes = self.mistakes(y, latent)
        sites = super().pseudo_observations(y, latent)
        vague = MAX_VARIANCE_RATIO * sites.variances
        return PseudoObservations(*np.where(mistakes, [latent.mean, vague], sites))

    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        variance = np.minimum(latent.variance, MAX_LINK_VARIANCE * self.warp.unit**2)
        means = Warped(self.warp).predictive(Latent(self._within_reach(latent.mean), variance))
        return FamilyPredictive(self, means) if include_noise else means


def _log_density(distribution: Any, y: Array) -> Array:
    return distribution.logpmf(y) if hasattr(distribution.dist, "logpmf") else distribution.logpdf(y)


class FamilyPredictive(Predictive):
    """The member of a family with the moments of a target whose own mean is uncertain."""

    def __init__(self, family: Family, means: Any) -> None:
        self.means, self.own_variance = means, means.expectation(family.variance)
        self.moments = means.mean(), means.variance() + self.own_variance
        self.distribution = family.distribution(*(moment[:, None] for moment in self.moments))

    def mean(self) -> Array:
        return self.moments[0]

    def variance(self) -> Array:
        return self.moments[1]

    def quantiles(self, levels: Array) -> Array:
        return self.distribution.ppf(levels)

    def log_density(self, y: Array) -> Array:
        return _log_density(self.distribution, y[:, None])[:, 0]

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        shares = Latent(self.mean(), self.means.variance(), self.own_variance)
        return self.distribution.ppf(ndtr(add_noise_scores(scores, shares, rng)))

    def covariance(self, correlation: Array) -> Array:
        return self.means.covariance(correlation) + np.diag(self.own_variance)
