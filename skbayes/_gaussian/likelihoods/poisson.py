"""Counts: Poisson with the rate ``exp(f)``, or negative binomial where they are overdispersed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from skbayes._gaussian.likelihoods.family import Family
from skbayes._utils.typing import Array

MAX_POISSON_RATE = 1e18  # the most that NumPy can draw from
MIN_EXCESS = 1e-6  # A negative binomial whose variance exceeds its mean by this share is Poisson's law.
NOTABLE_EXCESS = 0.2  # Counts are called overdispersed if a typical one's variance exceeds it by this share.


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

    def describe(self) -> str:
        return "counts (Poisson)" + "; overdispersed" * bool(
            self.dispersion * self.warp.unit > NOTABLE_EXCESS
        )
