"""The weighted predictions of several models of one target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from skbayes._gaussian.likelihoods.base import Predictive
from skbayes._gaussian.likelihoods.quadrature import series_covariance
from skbayes._gaussian.likelihoods.warped import WarpedPredictive
from skbayes._utils.typing import Array

N_BISECTIONS = 12


@dataclass(frozen=True, eq=False)
class Stacked(Predictive):
    """A new target comes from one of the parts, which share a support. Its mean given f is their average.

    The parts were fitted to the same rows and err alike, so their functions are taken to move together.
    """

    parts: Sequence[WarpedPredictive]
    weights: Array

    def _average(self, compute: Callable[[WarpedPredictive], Array]) -> Any:
        return sum(weight * compute(part) for weight, part in zip(self.weights, self.parts, strict=True))

    def mean(self) -> Array:
        return self._average(lambda part: part.mean())

    def variance(self) -> Array:
        if not self.parts[0].include_noise:
            return np.square(self._average(lambda part: part.series(False))).sum(axis=1)
        mean = self.mean()
        return self._average(lambda part: part.variance() + (part.mean() - mean) ** 2)

    def quantiles(self, levels: Array) -> Array:
        if not self.parts[0].include_noise:
            return self._average(lambda part: part.quantiles(levels))
        # The quantile lies between those of the parts. The last step draws a line through the two ends.
        low, high = np.sort([part.values(ndtri(levels)) for part in self.parts], axis=0)[[0, -1]]
        for _ in range(N_BISECTIONS):
            middle = (low + high) / 2
            is_low = self._average(lambda part: part.cdf(middle)) < levels  # noqa: B023
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        below, above = self._average(lambda part: np.array([part.cdf(low), part.cdf(high)]))
        shares = np.clip((levels - below) / np.maximum(above - below, 1e-300), 0, 1)
        return self.parts[0].likelihood.support(low + shares * (high - low))

    def log_density(self, y: Array) -> Array:
        return logsumexp([part.log_density(y) for part in self.parts], axis=0, b=self.weights[:, None])

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        if not self.parts[0].include_noise:
            return self._average(lambda part: part.draws(scores, rng))
        chosen = rng.choice(len(self.parts), scores.shape, p=self.weights)
        return np.choose(chosen, [part.draws(scores, rng) for part in self.parts])

    def covariance(self, correlation: Array) -> Array:
        covariance = series_covariance(self._average(lambda part: part.series(False)), correlation)
        np.fill_diagonal(covariance, self.variance())
        return covariance
