"""Noise whose size, and perhaps whose tails, the likelihood learns itself, where no solver does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, stdtr

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._gaussian.likelihoods.censored import Censored
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gaussian.student import student_log_density
from skbayes._utils.typing import Array

LEAST_DOF = 2.5  # Tails are learned down to these degrees of freedom, so that the noise has a variance.
TAIL_PRIOR = 1.0, 1.5  # the mean and the standard deviation of ``log(dof - LEAST_DOF)``


@dataclass(frozen=True, eq=False)
class LearnedNoise(Likelihood):
    """``y = f + e``, with Gaussian or Student's errors. A second column of y marks censored targets.

    The ``parameters`` are the log of the noise's dispersion unless ``known_variance`` gives it, and then
    ``log(dof - LEAST_DOF)`` if it ``has_tails``. The noise of a belief is a factor on each row's variance.
    """

    parameters: tuple[float, ...] = ()
    has_tails: bool = False
    known_variance: float | None = None
    least: float = 0.0  # the dispersion that rounding alone explains
    # Further rows with Gaussian errors, which are no targets here: their number and their expected misfit.
    others: tuple[float, float] = (0.0, 0.0)

    step = 1.0

    @property
    def dof(self) -> float:
        """The degrees of freedom of the errors."""
        return LEAST_DOF + float(np.exp(self.parameters[-1])) if self.has_tails else np.inf

    @property
    def dispersion(self) -> float:
        """The squared scale of the errors."""
        if self.known_variance is None:
            return float(np.exp(self.parameters[0])) + self.least
        return self.known_variance * (1 - 2 / self.dof)

    @property
    def variance(self) -> float:
        """The variance of the errors."""
        return self.dispersion / (1 - 2 / self.dof)

    @property
    def information_share(self) -> float:
        """Student's Fisher information, over the mean precision of its sites (Lange, Little and Taylor)."""
        return 1 - 2 / (self.dof + 3)

    def log_prior(self) -> float:
        # Half a row less keeps the noise from 0 where the model could pass through all rows.
        n_rows, misfit = self.others
        size = -((n_rows - 0.5) * np.log(self.dispersion) + misfit / self.dispersion) / 2
        tails = ((self.parameters[-1] - TAIL_PRIOR[0]) / TAIL_PRIOR[1]) ** 2 if self.has_tails else 0.0
        return float(size * (self.known_variance is None) - tails / 2)

    def log_prob(self, y: Array, f: Array, noise: Any = 1.0) -> Array:
        return student_log_density(y - f, noise * self.dispersion, self.dof)

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        errors, total = y[:, 0] - belief.mean, belief.variance + belief.noise * self.dispersion
        logs, is_censored = student_log_density(errors, total, self.dof), y[:, 1] > 0
        scores = -errors[is_censored] / np.sqrt(total[is_censored])
        logs[is_censored] = np.log(stdtr(self.dof, scores) + 1e-300) if self.has_tails else log_ndtr(scores)
        return logs

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        return Censored(dof=self.dof).pseudo_observations(
            y, latent._replace(noise=latent.noise * self.variance)
        )

    def describe(self) -> str:
        return Warped(dof=self.dof).describe()
