"""Counts, such as pages viewed: a Poisson model with a log link, which allows for overdispersion."""

import numpy as np

from skbayes._bandit.marginals import LOG
from skbayes._bandit.rewards.base import Noise
from skbayes._bandit.rewards.hierarchical.model import HierarchicalModel
from skbayes._gaussian.likelihoods.base import PseudoObservations
from skbayes._gaussian.likelihoods.poisson import MAX_POISSON_RATE
from skbayes._utils.typing import Array


class PoissonModel(HierarchicalModel):
    """A count has the variance ``noise * mean``, and the noise is at least the Poisson distribution's 1."""

    link = LOG
    expected_noise = 1.0
    least_noise = 1.0

    @staticmethod
    def _linearize(rewards: Array, latent: Array) -> PseudoObservations:
        rates = LOG.reward(latent)
        return PseudoObservations(latent + rewards / rates - 1, 1 / rates)

    @staticmethod
    def _latent_priors(priors: Array) -> Array:
        return log_normal_parameters(priors)

    @staticmethod
    def _typical_reward(mean: float, count: float) -> float:
        return (mean * count + 0.5) / (count + 0.5)


def log_normal_parameters(priors: Array) -> Array:
    """Return the mean and the variance of the log, for pairs of a mean and a standard deviation."""
    variances = np.log1p((priors[:, 1] / priors[:, 0]) ** 2)
    return np.column_stack([np.log(priors[:, 0]) - variances / 2, variances])


def simulate_poisson(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return rng.poisson(np.minimum(means, MAX_POISSON_RATE)).astype(float)
