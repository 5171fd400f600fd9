"""The kernel's function, averaged with those of the pooled effects and the trees."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._learners.learners import Learners
from skbayes._learners.levels import LevelBeliefs
from skbayes._utils.blocks import blocks
from skbayes._utils.typing import Array


def row_keys(X: Array) -> Array:
    """Return a 64-bit hash of each row."""
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        keys = (keys ^ (column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


class Addition(NamedTuple):
    """What the learners add to the kernel's function at some rows."""

    mean: Array
    deviations: Array  # (n, members): of each member from the average, times the root of its weight
    doubts: Array  # (n, categories): the variance of the effect of each of the row's levels
    kept: Array  # the share of the kernel's variance that the learners leave unexplained

    def variance(self, of_kernel: Array) -> Array:
        """Return the variance of the whole function."""
        return self.kept * of_kernel + np.square(self.deviations).sum(axis=1) + self.doubts.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Stack:
    """The mean is the members' weighted average. Their spread and the levels' doubt add variance."""

    learners: Learners
    centre: float  # A learner's mean is ``centre + scale * score``.
    scale: float
    weights: Array  # of the kernel, and then of each learner
    levels: LevelBeliefs  # in the units of scores
    usual_variance: float  # of the kernel's function at a left-out row
    explained: float  # the share of that variance which the learners explain
    keys: Array  # of the rows that the learners were fitted to, ascending
    left_out: Array  # (rows, learners): each one's scores without its fold
    left_out_doubts: Array  # (rows, 1): the summed variance of its levels' effects without that fold

    def levels_of(self, X: Array) -> Array:
        """Return the rows' levels in each pooled category."""
        return self.learners.inputs.design.levels(X)

    def _blend(self, mean: Array, variance: Array, scores: Array, doubts: Array) -> Addition:
        # Where the kernel is less sure of f than the targets' own spread, its weight passes to the learners.
        passed = 1 - 1 / np.maximum(variance / self.scale**2, 1)[:, None]
        weights = self.weights + passed * (
            np.append(0, self.weights[1:] / self.weights[1:].sum()) - self.weights
        )
        members = np.column_stack([mean, self.centre + self.scale * scores])
        average = (members * weights).sum(axis=1)
        # The kernel may have noticed a rare level too, and that doubt must not count twice.
        total = self.scale**2 * doubts.sum(axis=1, keepdims=True) + np.finfo(float).tiny
        unnoticed = (total - np.maximum(variance - self.usual_variance, 0)[:, None]).clip(0) / total
        deviations = (members - average[:, None]) * np.sqrt(weights)
        kept = 1 - self.explained / np.maximum(variance / self.usual_variance, 1)
        return Addition(
            average - mean, deviations, self.scale**2 * doubts * unnoticed * (1 - weights[:, :1]), kept
        )

    def at(self, X: Array, mean: Array, variance: Array) -> Addition:
        """Return the addition at new rows, given the kernel's moments there."""
        shift, doubts = self.levels.at(self.levels_of(X))
        addition = self._blend(mean, variance, self.learners.scores(X)[:, 0], doubts)
        return addition._replace(mean=addition.mean + self.scale * shift)

    def without_rows(self, X: Array, cavity: Latent, learned: Posterior | None = None) -> Latent:
        """Return the belief at training rows without them, from that of the kernel.

        Rows that came after the kernel's posterior was ``learned`` are new to it, and to the learners.
        """
        places = np.searchsorted(self.keys[:-1], keys := row_keys(X))
        then, scores = np.array(cavity[:2]), self.left_out[places].astype(float)
        doubts = self.left_out_doubts[places].astype(float)
        if learned is not None and (is_new := self.keys[places] != keys).any():
            then[:, is_new], scores[is_new] = (
                learned.marginals(X[is_new]),
                self.learners.scores(X[is_new])[:, 0],
            )
            doubts[is_new, 0] = self.learners.levels.at(self.levels_of(X[is_new]))[1].sum(axis=1)
        addition = self._blend(then[0], then[1], scores, doubts)
        return Latent(cavity.mean + addition.mean, addition.variance(cavity.variance), cavity.noise)

    def updated(self, X: Array, errors: Array, precisions: Array) -> Stack:
        """Return the stack whose levels have learned from further rows. The trees stay as they are."""
        levels = self.levels.updated(self.levels_of(X), errors / self.scale, precisions * self.scale**2)
        return replace(self, levels=levels)


@dataclass(eq=False)
class StackedPosterior(Posterior):
    """``f = kernel's function + addition``, where the addition is as it was when the stack was learned.

    Further rows thus move f as they would move the kernel's function, whatever its weight.
    """

    prior: Prior
    log_evidence: float
    kernel: Posterior
    stack: Stack
    learned: Posterior | None  # the kernel's posterior of that time, if rows have been added since

    def addition(self, X: Array) -> Addition:
        """Return what the learners add at the rows."""
        return self.stack.at(X, *(self.learned or self.kernel).marginals(X))

    def mean(self, X: Array) -> Array:
        """Return the mean under the weights that hold near the data, which takes no variance."""
        mean = self.kernel.mean(X)
        return (
            mean
            + self.stack.at(X, mean if self.learned is None else self.learned.mean(X), np.zeros(len(X))).mean
        )

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.marginals_with_noise(X)[:2]

    def marginals_with_noise(self, X: Array) -> tuple[Array, Array, Array]:
        mean, variance, noise = self.kernel.marginals_with_noise(X)
        addition = self.stack.at(X, mean, variance) if self.learned is None else self.addition(X)
        return mean + addition.mean, addition.variance(variance), noise

    def loadings(self, X: Array) -> tuple[Array, Array, sparse.csr_array]:
        """Return the addition's mean, the factor on the kernel's errors, and further errors' loadings."""
        mean, deviations, doubts, kept = self.addition(X)
        parts = [sparse.csr_array(deviations)]
        for codes, variances in zip(self.stack.levels_of(X).T, doubts.T, strict=True):
            parts.append(
                sparse.csr_array(
                    (np.sqrt(variances), (np.arange(len(X)), np.unique(codes, return_inverse=True)[1]))
                )
            )
        return mean, np.sqrt(kept), sparse.hstack(parts, format="csr")

    def covariance(self, X: Array) -> Array:
        covariance, (_, factors, loadings) = self.kernel.covariance(X), self.loadings(X)
        for rows in blocks(len(X), len(X)):
            covariance[rows] *= np.outer(factors[rows], factors)
            covariance[rows] += loadings[rows].toarray() @ loadings.T
        return covariance

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        (mean, factors, loadings), centre = self.loadings(X), self.kernel.mean(X)[:, None]
        errors = factors[:, None] * (self.kernel.draw(X, n_samples, rng) - centre)
        return centre + mean[:, None] + errors + loadings @ rng.normal(size=(loadings.shape[1], n_samples))
