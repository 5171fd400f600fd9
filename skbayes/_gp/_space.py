"""Where the hyperparameters may lie, where their search starts, and the weak priors on them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp._kernel import Scaled
from skbayes._gp._prior import MEAN, NOISE, Prior
from skbayes._gp._stationary import Matern
from skbayes._typing import Array

MATCHING_LENGTH = {np.inf: 1.0, 2.5: 1.6, 1.5: 2.5, 0.5: 12.0}  # a rougher kernel needs longer ones


@dataclass(frozen=True, eq=False)
class Space:
    """All arrays run along ``Prior.vector``; a fixed hyperparameter has equal bounds."""

    typical: Prior  # scaled to the data: lengths near the spread of X, variances near that of y
    given: Prior | None  # the user's values, if there are any
    lower: Array
    upper: Array
    belief: Array  # the precision matrix of a normal prior around ``typical.vector``; 0 where there is none
    shortening: Array  # the change that divides every length by e
    scaling: Array  # the change that multiplies kernel and noise by e; zeros if there is none
    spread: float  # the standard deviation of y
    all_noise: float  # the noise that would account for all of it
    max_log_ratio: float = np.inf  # a soft limit on theta[0] - log(noise), for the default kernel
    smoothness: tuple[float, ...] = ()  # the values of nu to choose from, for the default kernel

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

    def clip(self, prior: Prior) -> Prior:
        """Return the nearest prior within the bounds."""
        return prior.with_vector(np.clip(prior.vector, self.lower, self.upper))

    def start(self, length: float, noise_share: float) -> Prior:
        """Return the typical prior with lengths ``length`` times as long, and this share of y as noise."""
        vector = self.typical.vector - np.log(length) * self.shortening
        vector[NOISE] = np.log(noise_share * self.all_noise)
        return self.clip(self.typical.with_vector(vector))

    def log_belief(self, vector: Array) -> tuple[float, Array]:
        """Return the log density of the weak priors, up to a constant, and its gradient."""
        offset = vector - self.typical.vector
        pull = -self.belief @ offset
        return float(pull @ offset) / 2, pull


def smoothness_of(prior: Prior) -> float:
    """Return nu of the default kernel."""
    assert isinstance(prior.kernel, Scaled) and isinstance(prior.kernel.kernel, Matern)
    return prior.kernel.kernel.nu


def with_smoothness(prior: Prior, nu: float) -> Prior:
    """Return the default kernel with another nu, and length scales that fit about the same data."""
    assert isinstance(prior.kernel, Scaled) and isinstance(prior.kernel.kernel, Matern)
    matern = prior.kernel.kernel
    stretch = MATCHING_LENGTH[nu] / MATCHING_LENGTH[matern.nu]
    changed = replace(matern, length_scale=stretch * matern.length_scale, nu=nu)
    return replace(prior, kernel=Scaled(prior.kernel.variance, changed))
