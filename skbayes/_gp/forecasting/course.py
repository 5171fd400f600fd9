"""The latent course of one series: its posterior, with the events that may change it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._gp.forecasting.risks import Risks
from skbayes._gp.forecasting.tails import Tails
from skbayes._gp.gaps import over_gaps
from skbayes._gp.solvers.base import Posterior
from skbayes._utils.typing import Array


class Belief(NamedTuple):
    """A mixture of k Gaussians for f at each of n rows, and what a target adds to f."""

    weights: Array  # (k, n)
    means: Array  # (k, n)
    variances: Array  # (k, n)
    noise: Array  # (n,)
    spikes: Array  # as in ``Risks``

    @staticmethod
    def gaussian(mean: Array, variance: Array, noise: Array | float, spikes: Array | None = None) -> Belief:
        """Return the mixture of one."""
        spikes = np.empty((3, 0)) if spikes is None else spikes
        return Belief(np.ones((1, len(mean))), mean[None], variance[None], noise + 0 * mean, spikes)

    def moments(self) -> tuple[Array, Array]:
        """Return the mean and the variance of f."""
        mean = (self.weights * self.means).sum(axis=0)
        return mean, (self.weights * (self.variances + (self.means - mean) ** 2)).sum(axis=0)


class Paths(NamedTuple):
    """Joint draws of f, (n, n_samples), each as a deviation from the Gaussian of the mixture that gave it."""

    means: Array
    variances: Array
    deviations: Array


@dataclass(frozen=True, eq=False)
class Course:
    """A posterior, and a second one if the latest step may prove to be a typo or a spell."""

    lasting: Posterior
    passing: Posterior | None  # with the rows of that step set aside
    risks: Risks
    tails: Tails
    column: int  # of the times
    known_X: Array | None = None  # rows from which gaps in new ones are filled

    @property
    def has_passed(self) -> bool:
        """Whether the latest step more likely passes than lasts."""
        return self.passing is not None and bool(self.risks.still_open(np.inf) < 0.5)

    @property
    def posterior(self) -> Posterior:
        """The likelier one."""
        return self.passing if self.passing is not None and self.has_passed else self.lasting

    def _readings(self, X: Array) -> tuple[list[Posterior], Array, Array, Array]:
        """Return the posteriors and, by row, the chance of the first, that of a new step and the widening."""
        risks, posteriors = self.risks, [each for each in (self.lasting, self.passing) if each is not None]
        ahead, chance = risks.rows_ahead(np.nan_to_num(X[:, self.column], nan=risks.end)), np.ones(len(X))
        if self.known_X is not None:
            posteriors = [over_gaps(each, self.known_X) for each in posteriors]
        if self.passing is not None:  # The past is shown as the likelier posterior has it.
            past = float(not self.has_passed)
            chance = past + (risks.still_open(np.maximum(ahead, 1)) - past) * np.minimum(ahead, 1)
        return (
            posteriors,
            chance,
            risks.new_step(ahead),
            np.sqrt(1 + (self.tails.of_trend - 1) * np.minimum(ahead, 1)),
        )

    def belief(self, X: Array) -> Belief:
        """Return the distribution at each row."""
        posteriors, chance, stepped, widening = self._readings(X)
        means, variances, noises = np.stack([each.marginals_with_noise(X) for each in posteriors], axis=1)
        weights, variances = np.array([chance, 1 - chance])[: len(posteriors)], variances * widening**2
        if stepped.any():
            weights, means = (
                np.vstack([weights * (1 - stepped), weights * stepped]),
                np.vstack([means, means]),
            )
            variances = np.vstack([variances, variances + self.risks.step_variance])
        is_ahead = np.minimum(self.risks.rows_ahead(np.nan_to_num(X[:, self.column])), 1)
        return Belief(
            weights,
            means,
            variances,
            noises[0] * (1 + (self.tails.of_noise - 1) * is_ahead),
            self.risks.spikes,
        )

    def covariance(self, X: Array) -> Array:
        """Return the covariance of f between the rows."""
        posteriors, chance, stepped, widening = self._readings(X)
        covariance, *passing = (each.covariance(X) * widening * widening[:, None] for each in posteriors)
        if passing:
            gap, both = posteriors[0].mean(X) - posteriors[1].mean(X), np.minimum.outer(chance, chance)
            covariance = both * covariance + (1 - np.maximum.outer(chance, chance)) * passing[0]
            covariance += (both - np.outer(chance, chance)) * np.outer(gap, gap)
        return covariance + self.risks.step_variance * np.minimum.outer(stepped, stepped)

    def paths(self, X: Array, n_samples: int, rng: np.random.Generator) -> Paths:
        """Return joint draws."""
        posteriors, chance, stepped, widening = self._readings(X)
        means, variances = np.stack([each.marginals(X) for each in posteriors], axis=1)[..., None]
        draws, widening = np.array([each.draw(X, n_samples, rng) for each in posteriors]), widening[:, None]
        lasts, has_stepped = rng.random(n_samples) < chance[:, None], rng.random(n_samples) < stepped[:, None]
        mean, variance, draw = (np.where(lasts, each[0], each[-1]) for each in (means, variances, draws))
        step = has_stepped * rng.normal(0, np.sqrt(self.risks.step_variance), n_samples)
        variance = variance * widening**2 + has_stepped * self.risks.step_variance
        return Paths(mean, variance, (draw - mean) * widening + step)
