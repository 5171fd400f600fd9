"""How a reward varies around its mean. Only its variance is modelled (quasi-likelihood; Wedderburn 1974).

So a reward may be any share of a success, or the mean of many counts. A site has the slope and the curvature
that the log likelihood has on average under the posterior (Opper and Archambeau 2009).
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import digamma, expit, log_expit, zeta

from skbayes._bandit.marginals import IDENTITY, LOG, LOGIT, Link
from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.softmax import moderation
from skbayes._utils.typing import Array

MAX_LOG_VARIANCE = 4.0  # A wider belief about a log mean is a start, and says nothing about the mean itself.


class RewardLikelihood(Likelihood):
    """The pseudo-observations are those for a noise of 1, and take the belief with the reward itself."""

    step = 1.0
    link: ClassVar[Link]
    # The noise multiplies the variance that the likelihood gives a reward. None fixes it at 1.
    expected_noise: ClassVar[float | None] = 1.0
    least_noise: ClassVar[float] = 0.0
    max_factor: ClassVar[float] = np.inf  # bounds the learned variances, where rewards may be separable
    least_dof: ClassVar[int] = 10  # Until the residuals have so many degrees of freedom, that noise fills in.
    expected_signal: ClassVar[float] = 0.25  # the variance that an arm's own slopes add on the latent scale

    @abstractmethod
    def latent_priors(self, priors: Array) -> Array:
        """Return the mean and the variance on the latent scale, for the pairs that the user gave."""

    def typical_reward(self, mean: float, count: float) -> float:
        """Return a guess of the mean reward that the link can take, even after few plays or none."""
        return mean


class Rates(RewardLikelihood):
    """Rewards between 0 and 1, with the variance ``mean * (1 - mean)``."""

    link, expected_noise, expected_signal, max_factor = LOGIT, None, 4.0, 50.0

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return y * f + log_expit(-f)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        mean, variance, _ = latent
        # Far from even odds a rate is the exponential of f, whose mean the usual moderation would overstate.
        kappa = moderation(variance * np.minimum(1, (1 + variance / 12) / (np.pi / 8 * abs(mean) + 1e-9)))
        log_odds = np.clip(kappa * mean, -100, 100)
        chance = expit(log_odds)
        variances = 1 / (kappa * chance * expit(-log_odds))
        return PseudoObservations(mean + (y - chance) * variances, variances)

    def latent_priors(self, priors: Array) -> Array:
        return np.column_stack([digamma(priors[:, 0]) - digamma(priors[:, 1]), zeta(2, priors).sum(axis=1)])

    def typical_reward(self, mean: float, count: float) -> float:
        return min((mean * count + 0.5) / (count + 1), 1 - 1e-12)


class Amounts(Normal, RewardLikelihood):
    """Any numbers, with Gaussian noise."""

    link, expected_signal, least_dof = IDENTITY, 1.0, 4

    def latent_priors(self, priors: Array) -> Array:
        return priors ** [1, 2]


class Counts(RewardLikelihood):
    """A count has the variance ``noise * mean``, and the noise is at least the Poisson distribution's 1."""

    link, least_noise = LOG, 1.0

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return y * f - np.exp(f)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        means = _log_normal_means(latent)
        return PseudoObservations(latent.mean + y / means - 1, 1 / means)

    def latent_priors(self, priors: Array) -> Array:
        return log_normal_parameters(priors)

    def typical_reward(self, mean: float, count: float) -> float:
        return (mean * count + 0.5) / (count + 0.5)


class OrderSizes(RewardLikelihood):
    """Gamma regression: an order's variance is ``noise * mean^2``.

    Its estimate of the mean is right whatever the shape of the orders. A model of their logs would miss an
    arm that only makes the largest orders larger.
    """

    link, expected_noise = LOG, 2.0

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return -f - y * np.exp(-f)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        return PseudoObservations(latent.mean + y / _log_normal_means(latent) - 1, np.ones(len(y)))

    def latent_priors(self, priors: Array) -> Array:
        return log_normal_parameters(priors)

    def typical_reward(self, mean: float, count: float) -> float:
        return mean or 1.0


def _log_normal_means(latent: Latent) -> Array:
    return LOG.reward(latent.mean + np.minimum(latent.variance, MAX_LOG_VARIANCE) / 2)


def log_normal_parameters(priors: Array) -> Array:
    """Return the mean and the variance of the log, for pairs of a mean and a standard deviation."""
    variances = np.log1p((priors[:, 1] / priors[:, 0]) ** 2)
    return np.column_stack([np.log(priors[:, 0]) - variances / 2, variances])
