"""Counts: Poisson with the rate ``exp(f)``, or negative binomial where they are overdispersed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, gammainccinv, ndtr

from skbayes._gaussian.likelihoods.base import (
    Latent,
    Likelihood,
    Predictive,
    PseudoObservations,
    add_noise_scores,
    signal_share,
)
from skbayes._gaussian.likelihoods.mistakes import MAX_VARIANCE_RATIO, mistaken_log_density
from skbayes._gaussian.likelihoods.quadrature import NODES, hermite_series, series_covariance, without_noise
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._utils.typing import Array

LOG_RATE_LIMIT = 36.0  # Beyond exp(36), floating point no longer tells one count from the next.
MIN_EXCESS = 1e-9  # a negative binomial with so little excess variance is a Poisson distribution
MAX_LOG_VARIANCE = 12.0  # the variance of the log rate beyond which a forecast says nothing more
MAX_POISSON_RATE = 1e18  # the most that NumPy can draw from
MISTAKE_MARGIN = 5.0  # in log probability; real counts often have a longer tail than the negative binomial
SCORING_STEPS = 25  # the steps of Fisher scoring that find each row's rate


@dataclass(frozen=True)
class Poisson(Likelihood):
    """``y`` has the mean ``rate = exp(f)`` and the variance ``rate + (exp(noise) - 1) rate²``.

    The noise is thus the variance of the log rate between rows that have the same f.
    """

    warp: Warp = field(default_factory=Warp.log)  # the logarithm, or ``Warp.log().anchored(...)``

    def _of_log_rate(self, latent: Latent) -> Latent:
        unit = self.warp.unit
        return Latent(
            (latent.mean - self.warp.intercept) / unit, latent.variance / unit**2, latent.noise / unit**2
        )

    def admits(self, y: Array) -> bool:
        return bool((y >= 0).all() and (y == np.round(y)).all())

    def log_densities(self, y: Array, latent: Latent) -> tuple[Array, Array]:
        """Return the log probability of each count if it is ordinary, and jointly with being a mistake."""
        predictive = self.predictive(latent)
        std = np.sqrt(1 + predictive.variance())
        return predictive.log_density(y), mistaken_log_density((y - predictive.mean()) / std) - np.log(std)

    def mistakes(self, y: Array, latent: Latent) -> Array:
        """Return which counts are far more likely gross mistakes than not."""
        ordinary, mistaken = self.log_densities(y, latent)
        return mistaken > ordinary + MISTAKE_MARGIN

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return CountPredictive(self._of_log_rate(Latent(f, 0 * f, noise))).log_density(y)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        """Return the working response of a generalised linear model, at the rate expected after seeing y."""
        prior_mean, prior_variance, noise = self._of_log_rate(latent)
        mean, variance = prior_mean, np.zeros(len(y))
        for _ in range(SCORING_STEPS):
            rate = np.exp(np.clip(mean + np.minimum(variance, 1) / 2, -LOG_RATE_LIMIT, LOG_RATE_LIMIT))
            values, variances = mean + y / rate - 1, 1 / rate + np.expm1(noise)
            gain = prior_variance / (prior_variance + variances)
            # The steps are limited, because the linearisation overshoots where y is far above the rate.
            mean = mean + np.minimum(prior_mean + gain * (values - prior_mean) - mean, 1)
            variance = gain * variances
        mistakes = self.mistakes(y, latent)
        values = np.where(mistakes, prior_mean, values)
        variances = np.where(mistakes, MAX_VARIANCE_RATIO * variances, variances)
        return PseudoObservations(
            self.warp.intercept + self.warp.unit * values, self.warp.unit**2 * variances
        )

    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        mean, variance, noise = self._of_log_rate(latent)
        variance = np.minimum(variance, MAX_LOG_VARIANCE)
        mean = np.clip(mean, -LOG_RATE_LIMIT, LOG_RATE_LIMIT - variance / 2)
        if include_noise:
            return CountPredictive(Latent(mean, variance, noise))
        return Warped(Warp.log()).predictive(Latent(mean, variance), include_noise=False)

    def describe(self) -> str:
        return "counts (Poisson)"


@dataclass(frozen=True, eq=False)
class CountPredictive(Predictive):
    """The negative binomial with the mean and the variance of a Poisson count whose rate is log-normal."""

    log_rate: Latent

    @property
    def _size(self) -> Array:
        """The shape of the gamma distribution that stands in for that of the rate."""
        return 1 / np.maximum(np.expm1(self.log_rate.variance + self.log_rate.noise), MIN_EXCESS)

    def mean(self) -> Array:
        return np.exp(self.log_rate.mean + self.log_rate.variance / 2)

    def variance(self) -> Array:
        return self.mean() * (1 + self.mean() / self._size)

    def quantiles(self, levels: Array) -> Array:
        size, mean = self._size[:, None], self.mean()[:, None]
        return stats.nbinom.ppf(levels, size, size / (size + mean))

    def log_density(self, y: Array) -> Array:
        is_count = (y >= 0) & (y == np.round(y))
        size, mean, y = self._size, self.mean(), np.where(is_count, y, 0)
        coefficient = -betaln(size, y + 1) - np.log(size + y)
        mass = coefficient - size * np.log1p(mean / size) - y * np.log1p(size / mean)
        return np.where(is_count, mass, -np.inf)

    def _rates(self, scores: Array) -> Array:
        """Return the gamma distribution's rates at standard normal scores, (n, m)."""
        size = self._size[:, None]
        return self.mean()[:, None] / size * gammainccinv(size, ndtr(-scores))

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        rates = self._rates(add_noise_scores(scores, self.log_rate, rng))
        return rng.poisson(np.minimum(rates, MAX_POISSON_RATE)).astype(float)

    def covariance(self, correlation: Array) -> Array:
        series = without_noise(hermite_series(self._rates(NODES)), signal_share(self.log_rate))
        covariance = series_covariance(series, correlation)
        np.fill_diagonal(covariance, self.variance())
        return covariance
