"""A fitted classifier's state, and the probabilities that it gives encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.likelihoods.softmax import Softmax
from skbayes._gp.classification.labels import stacked
from skbayes._gp.classification.pool import Pool
from skbayes._gp.exact import Expansion
from skbayes._gp.gaps import fill_gaps, mean_over_gaps, over_gaps
from skbayes._gp.solvers.base import KernelExpansion, Posterior
from skbayes._learners.targets import N_FOLDS, scores_of
from skbayes._utils.typing import Array


def kernel_scores(likelihood: ClassLikelihood, belief: Latent) -> Array:
    """Return the kernel's probabilities as the scores of one member of a ``Pool``."""
    if isinstance(likelihood, Softmax) and not belief.variance.any():
        return belief.mean.reshape(len(belief.mean), -1)
    return scores_of(likelihood.log_probabilities(belief), np.log(likelihood.shares))


@dataclass(frozen=True, eq=False)
class FittedClasses:
    """The latent functions of a classifier, and the likelihood that turns them into probabilities."""

    likelihood: ClassLikelihood
    posteriors: list[Posterior]
    X: Array  # the distinct rows
    left_out: Latent  # the belief at each original row of non-zero weight, without that row
    kernel: Any  # in scikit-learn's classes
    description: str
    solver: str
    log_evidence: float
    counts: Array | None = None  # of the distinct rows
    pool: Pool | None = None
    left_out_learners: Array | None = None  # their part of the pooled scores at the rows of ``left_out``

    @cached_property
    def _means(self) -> Callable[[Array], Array]:
        """The means of all latent functions at finite rows, from one kernel matrix if they share it."""
        parts = [each.expansion for each in self.posteriors if isinstance(each, KernelExpansion)]
        if not parts or not all(np.array_equal(part.centres, parts[0].centres) for part in parts):
            return lambda X: np.column_stack([each.mean(X) for each in self.posteriors])
        weights, means = (
            np.column_stack([part.weights for part in parts]),
            np.array([part.mean for part in parts]),
        )
        return Expansion(parts[0].kernel, parts[0].centres, weights, means)

    def latent(self, X: Array, variance: Any = None) -> Latent:
        """Return the belief about the scores. It costs far less if a ``variance`` stands in for their own."""
        if variance is None:
            return stacked(over_gaps(posterior, self.X).marginals(X) for posterior in self.posteriors)
        mean = mean_over_gaps(self._means, X, self.X).reshape(len(X), *self.likelihood.shape)
        return Latent(mean, np.zeros_like(mean) + variance, 1.0)

    @property
    def uses_variance(self) -> bool:
        """Whether the probabilities depend on the variance of the latent functions."""
        return self.pool is None or self.pool.uses_variance

    def log_probabilities(self, X: Array, log_weights: Any, variance: Any = None) -> Array:
        """Return the log probabilities of rows that may have gaps, (n, n_classes)."""
        belief = self.latent(X, variance if self.uses_variance else 0.0)
        return self._pooled(
            belief, self.pool and mean_over_gaps(self.pool.of_learners, X, self.X), log_weights
        )

    def by_fold(self) -> list["FittedClasses"]:
        """Return the model with the trees of each fold in turn."""
        if (pool := self.pool) is None or pool.learners is None:
            return [self]
        return [replace(self, pool=replace(pool, learners=pool.learners.of_fold(k))) for k in range(N_FOLDS)]

    def spread(self, X: Array) -> Array:
        """Return how far the members of the pool disagree on each score."""
        assert self.pool is not None
        X = fill_gaps(X, self.X)
        of_kernel = kernel_scores(self.likelihood, self.latent(X, None if self.uses_variance else 0.0))
        return self.pool.spread(X, of_kernel)

    def scores(self, X: Array) -> Array:
        """Return the log probabilities less their mean over the classes, without the variance's part."""
        logs = self.log_probabilities(X, 0.0, variance=0.0)
        return logs - logs.mean(axis=1, keepdims=True)

    def left_out_log_probabilities(self, log_weights: Any) -> Array:
        """Return those of each original row of non-zero weight, without that row."""
        belief = self.left_out._replace(variance=self.left_out.variance * self.uses_variance)
        return self._pooled(belief, self.left_out_learners, log_weights)

    def _pooled(self, belief: Latent, of_learners: Any, log_weights: Any) -> Array:
        if self.pool is None:
            return self.likelihood.log_probabilities(belief, log_weights)
        return self.pool.log_probabilities(kernel_scores(self.likelihood, belief), of_learners, log_weights)
