"""The kernel's function, averaged with those of the pooled effects and the trees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._learners.learners import Learners
from skbayes._utils.typing import Array


def row_keys(X: Array) -> Array:
    """Return a 64-bit hash of each row."""
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        keys = (keys ^ (column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


@dataclass(frozen=True, eq=False)
class Stack:
    """The mean is the members' weighted average, and their spread around it adds to the kernel's variance."""

    learners: Learners
    centre: float  # A learner's mean is ``centre + scale * score``.
    scale: float
    weights: Array  # of the kernel, and then of each learner
    keys: Array  # of the rows that the learners were fitted to, ascending
    left_out: Array  # (rows, learners): each one's scores without its fold

    def blend(self, kernel_mean: Array, kernel_variance: Array, scores: Array) -> tuple[Array, Array]:
        """Return what the learners add to the kernel's mean, and each member's weighted deviation from the sum.

        Where the kernel is less sure of f than the targets' own spread would be, its weight passes to the learners.
        """
        passed = 1 - 1 / np.maximum(kernel_variance / self.scale**2, 1)[:, None]
        weights = self.weights + passed * (
            np.append(0, self.weights[1:] / self.weights[1:].sum()) - self.weights
        )
        members = np.column_stack([kernel_mean, self.centre + self.scale * scores])
        mean = (members * weights).sum(axis=1)
        return mean - kernel_mean, (members - mean[:, None]) * np.sqrt(weights)

    def without_rows(self, X: Array, cavity: Latent, learned: Posterior | None = None) -> Latent:
        """Return the belief at training rows without them, from that of the kernel.

        Rows that came after the kernel's posterior was ``learned`` are new to it, and to the learners.
        """
        places = np.searchsorted(self.keys[:-1], keys := row_keys(X))
        then, scores = np.array(cavity[:2]), self.left_out[places].astype(float)
        if learned is not None and (is_new := self.keys[places] != keys).any():
            then[:, is_new], scores[is_new] = (
                learned.marginals(X[is_new]),
                self.learners.scores(X[is_new])[:, 0],
            )
        offsets, deviations = self.blend(then[0], then[1], scores)
        return Latent(
            cavity.mean + offsets, cavity.variance + np.square(deviations).sum(axis=1), cavity.noise
        )


@dataclass(eq=False)
class StackedPosterior(Posterior):
    """``f = kernel's function + offset``. The offset is what the stack added when it was learned.

    Further rows thus move f as they would move the kernel's function, whatever its weight.
    """

    prior: Prior
    log_evidence: float
    kernel: Posterior
    stack: Stack
    learned: Posterior | None  # the kernel's posterior of that time, if rows have been added since

    def offsets(self, X: Array) -> tuple[Array, Array]:
        """Return the offset at each row, and the members' deviations."""
        return self.stack.blend(
            *(self.learned or self.kernel).marginals(X), self.stack.learners.scores(X)[:, 0]
        )

    def mean(self, X: Array) -> Array:
        """Return the mean as it is among the training rows, which takes no variance."""
        mean = self.kernel.mean(X)
        then = mean if self.learned is None else self.learned.mean(X)
        return mean + self.stack.blend(then, np.zeros(len(X)), self.stack.learners.scores(X)[:, 0])[0]

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.marginals_with_noise(X)[:2]

    def marginals_with_noise(self, X: Array) -> tuple[Array, Array, Array]:
        mean, variance, noise = self.kernel.marginals_with_noise(X)
        then = (mean, variance) if self.learned is None else self.learned.marginals(X)
        offsets, deviations = self.stack.blend(*then, self.stack.learners.scores(X)[:, 0])
        return mean + offsets, variance + np.square(deviations).sum(axis=1), noise

    def covariance(self, X: Array) -> Array:
        covariance, deviations = self.kernel.covariance(X), self.offsets(X)[1]
        covariance += deviations @ deviations.T
        return covariance

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        offsets, deviations = self.offsets(X)
        among = deviations @ rng.normal(size=(deviations.shape[1], n_samples))
        return self.kernel.draw(X, n_samples, rng) + offsets[:, None] + among
