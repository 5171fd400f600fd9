"""The bounds of the hyperparameters, the starts of their search, and their weak prior (the hyperprior)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp.kernels.base import sum_of
from skbayes._gp.kernels.stationary import Matern
from skbayes._gp.kernels.table import EmbeddedMatern
from skbayes._gp.prior import MEAN, NOISE, Prior
from skbayes._utils.typing import Array

# For each nu, the relative length scale at which a Matérn kernel fits about the same data.
EQUIVALENT_LENGTH = {np.inf: 1.0, 2.5: 1.6, 1.5: 2.5, 0.5: 12.0}


@dataclass(frozen=True, eq=False)
class NoiseRange:
    """Bounds on the noise that may depend on the kernel, as in ``1.0 * (RBF() + WhiteKernel())``.

    Each bound is a sum of terms ``level * exp(powers . theta)``.
    """

    levels: Array  # (2, n_terms)
    powers: Array  # (n_terms, len(theta))

    def at(self, theta: Array) -> Array:
        """Return the lower and the upper bound."""
        return self.levels @ np.exp(self.powers @ theta)

    def slope(self, theta: Array, end: int) -> Array:
        """Return the gradient of the logarithm of the lower (0) or the upper (1) bound."""
        terms = self.levels[end] * np.exp(self.powers @ theta)
        return terms / terms.sum() @ self.powers


@dataclass(frozen=True, eq=False)
class HyperparameterSpace:
    """What a search needs to know of the hyperparameters. All arrays run along ``Prior.vector``."""

    typical: Prior  # scaled to the data: lengths near the spread of X, variances near that of y
    given: Prior | None  # the user's values, if there are any
    lower: Array  # a fixed hyperparameter has equal bounds
    upper: Array
    hyperprior_precision: Array  # of a normal prior around ``typical.vector``; 0 where there is none
    inverse_length_direction: Array  # adding this to the vector divides every length scale by e
    scale_direction: Array  # adding this multiplies kernel and noise by e; zeros if no change does that
    spread: float  # the standard deviation of y
    all_noise: float  # the noise variance at which y would be nothing but noise
    max_log_ratio: float = np.inf  # a soft limit on log(amplitude / noise), for the default kernel
    smoothness: tuple[float, ...] = ()  # the values of nu to choose from, for the default kernel
    noise_range: NoiseRange | None = None  # narrower bounds on the noise, if they depend on the kernel
    has_length_per_column: bool = False  # whether the first length scales are the columns' own, in order
    least_gain: float = 0.0  # No search goes on for less log evidence than this, whatever its own tolerance.

    @property
    def free(self) -> Array:
        """Which hyperparameters are learned."""
        return self.lower < self.upper

    @property
    def units(self) -> Array:
        """A step of ordinary size in each hyperparameter."""
        units = np.ones(len(self.lower))
        units[MEAN] = self.spread
        return units

    def with_noise(self, noise: float) -> HyperparameterSpace:
        """Return the space in which the noise is fixed at this value."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[NOISE] = upper[NOISE] = np.log(noise)
        return replace(self, lower=lower, upper=upper, noise_range=None)

    def limits(self, vector: Array) -> tuple[Array, Array]:
        """Return the lower and the upper bounds that hold at this point."""
        if self.noise_range is None:
            return self.lower, self.upper
        lower, upper = self.lower.copy(), self.upper.copy()
        ends = np.log(self.noise_range.at(np.clip(vector, lower, upper)[:NOISE]))
        lower[NOISE], upper[NOISE] = np.clip(self.lower[NOISE], *ends), ends[1]
        return lower, upper

    def project(self, vector: Array) -> Array:
        """Return the nearest vector within the bounds."""
        return np.clip(vector, *self.limits(vector))

    def clip(self, prior: Prior) -> Prior:
        """Return the nearest prior within the bounds."""
        return prior.with_vector(self.project(prior.vector))

    def start(self, length: float, noise_share: float) -> Prior:
        """Return the typical prior with lengths ``length`` times as long, and this share of y as noise."""
        vector = self.typical.vector - np.log(length) * self.inverse_length_direction
        vector[NOISE] = np.log(noise_share * self.all_noise)
        return self.clip(self.typical.with_vector(vector))

    def log_hyperprior(self, vector: Array) -> tuple[float, Array]:
        """Return the log density of the hyperprior, up to a constant, and its gradient."""
        offset = vector - self.typical.vector
        gradient = -self.hyperprior_precision @ offset
        return float(gradient @ offset) / 2, gradient


def smoothness_of(prior: Prior) -> float:
    """Return nu of the default kernel."""
    matern = prior.kernel.terms()[0][1]
    assert isinstance(matern, Matern | EmbeddedMatern)
    return matern.nu


def with_smoothness(prior: Prior, nu: float) -> Prior:
    """Return the default kernel with another nu, and length scales that fit about the same data."""
    (variance, matern), *seasons = prior.kernel.terms()
    assert isinstance(matern, Matern | EmbeddedMatern)
    stretch = EQUIVALENT_LENGTH[nu] / EQUIVALENT_LENGTH[matern.nu]
    changed = replace(matern, length_scale=stretch * matern.length_scale, nu=nu)
    return replace(prior, kernel=sum_of([(variance, changed), *seasons]))
