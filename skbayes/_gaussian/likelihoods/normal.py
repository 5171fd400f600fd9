"""The Gaussian likelihood, under which the targets are their own pseudo-observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, Predictive, PseudoObservations
from skbayes._gaussian.student import student_log_density, student_quantiles, variance_ratio
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class StudentPredictive(Predictive):
    """Student's t distribution, which is Gaussian at infinite degrees of freedom."""

    centre: Array
    dispersion: Array  # the squared scale
    dof: float = np.inf
    widest_variance: float = np.inf  # stands in for the variance where the dispersion is infinite

    def mean(self) -> Array:
        return self.centre

    def variance(self) -> Array:
        return np.where(
            np.isinf(self.dispersion), self.widest_variance, self.dispersion * variance_ratio(self.dof)
        )

    def quantiles(self, levels: Array) -> Array:
        return self.centre[:, None] + student_quantiles(self.dispersion[:, None], self.dof, levels)

    def log_density(self, y: Array) -> Array:
        return student_log_density(y - self.centre, self.dispersion, self.dof)


@dataclass(frozen=True)
class Normal(Likelihood):
    """``y = f + e``, with Gaussian noise e."""

    has_noise = True
    step = 1.0

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return student_log_density(y - f, noise, np.inf)

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        return student_log_density(y - belief.mean, belief.variance + belief.noise, np.inf)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        return PseudoObservations(y, np.broadcast_to(latent.noise, y.shape))

    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        return StudentPredictive(latent.mean, latent.variance + (latent.noise if include_noise else 0))

    def describe(self) -> str:
        return "Gaussian noise"
