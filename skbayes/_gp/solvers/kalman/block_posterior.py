"""The exact posterior of the block filter. A row is predicted from its block and the states at both ends."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import KernelExpansion, Posterior
from skbayes._gp.solvers.functional import Component, Functional
from skbayes._gp.solvers.kalman.block_filter import BlockFilter
from skbayes._gp.solvers.kalman.block_system import BlockSystem
from skbayes._gp.solvers.kalman.generators import Generators
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.lookup import rows_by_code
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array


@dataclass(eq=False)
class BlockPosterior(KernelExpansion):
    """Its pickle holds only the rows, as the two passes are quick to repeat and far larger."""

    prior: Prior
    log_evidence: float
    X: Array  # sorted by time
    column: int  # of the times
    targets: Array  # y minus the prior's mean
    row_noise: Array

    @classmethod
    def given(
        cls,
        prior: Prior,
        data: Data,
        column: int,
        earlier: BlockFilter | None = None,
        changed: float = -np.inf,
    ) -> BlockPosterior:
        """Condition the prior on rows in any order. ``BlockFilter`` explains the last two arguments."""
        times = data.X[:, column]
        data = data if (times[:-1] <= times[1:]).all() else data.take(np.argsort(times, kind="stable"))
        posterior = cls(prior, np.nan, data.X, column, data.y - prior.mean, prior.noise / data.precision)
        posterior.system = posterior._filtered(earlier, changed)
        posterior.log_evidence = posterior.system.log_evidence
        return posterior

    def _filtered(self, earlier: BlockFilter | None = None, changed: float = -np.inf) -> BlockSystem:
        generators = Generators(self.prior.kernel, self.X.shape[1])
        with one_blas_thread():
            forward = BlockFilter(generators, self.X, self.column, self.row_noise, earlier, changed)
            return BlockSystem(forward, generators.features(self.X), self.targets)

    @cached_property
    def system(self) -> BlockSystem:
        """The forward pass."""
        system = self._filtered()
        system.forward.forget()
        return system

    def extend(self, new: Data, everything: Data) -> Posterior | None:
        if len(everything) < len(self.X) + len(new):  # Rows have merged, and the old ones have changed.
            return None
        changed = new.X[:, self.column].min()
        return self.given(self.prior, everything, self.column, self.system.forward, changed)

    def _expansion(self) -> tuple[Array, Array]:
        return self.X, self.system.solution

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        return np.maximum(prior_variance - self.system.products(cross.T.__getitem__, len(cross), True), 0)

    def mean(self, X: Array) -> Array:
        return self.marginals(X)[0]  # the variance is a by-product

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, variance = self._moments(self.prior.kernel, X)
        return self.prior.mean + mean, variance

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        if isinstance(functional, Component):
            return self._moments(functional.term, functional.X)
        return super().apply(functional, with_variance)

    def covariance(self, X: Array) -> Array:
        kernel = self.prior.kernel
        covariance = kernel.matrix(X, X) - self.system.products(lambda rows: kernel(self.X[rows], X), len(X))
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        # This takes the rows from the order of time back to that of ``data``.
        ranks = np.argsort(data.X[:, self.column], kind="stable").argsort()
        mean, variance = self.left_out()
        return mean[ranks], variance[ranks]

    def left_out(self) -> tuple[Array, Array]:
        """Return what ``leave_one_out`` does, in the order of time."""
        with one_blas_thread():
            variance = 1 / self.system.inverse_diagonal
            errors = self.system.solution * variance
        return self.prior.mean + self.targets - errors, np.maximum(variance - self.row_noise, 0)

    def _moments(self, term: Kernel, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of the part of the function that goes with a summand."""
        forward = self.system.forward
        indices = np.searchsorted(forward.edges[1:-1], X[:, self.column], side="right")
        moments, wanted = np.empty((2, len(X))), forward.generators.entries_of(term)
        with one_blas_thread():
            for k, members in rows_by_code(indices).items():
                for rows in row_blocks(len(members), forward.b + len(wanted[1]), BLAS_SIZED // 4):
                    chosen = members[rows]
                    moments[:, chosen] = self._moments_in_block(*wanted, X[chosen], k)
        return moments[0], np.maximum(moments[1], 0)

    def _moments_in_block(self, entries: Array, weights: Array, X: Array, k: int) -> tuple[Array, Array]:
        """Condition on the earlier rows, then on those of block k, and then on the later ones."""
        system, forward, times = self.system, self.system.forward, X[:, [self.column]]
        generators = forward.generators
        # The first and the last block also take the times beyond the data.
        reading = entries * generators.reading(np.minimum(forward.edges[k], times[:, 0]), X)
        known = reading @ forward.explained[k]
        with_block = generators.covariance(times, forward.times[k], entries) - known @ forward.reading[k].T
        with_block = with_block @ forward.whitener[k].T
        # The means of each feature, and of the targets.
        means = reading @ system.means[k] + with_block @ system.whitened[k]
        variance = generators.covariance(times[:, None], times[:, None], entries)[:, 0, 0]
        variance -= (known * reading).sum(axis=1) + np.square(with_block).sum(axis=1)
        if k < forward.m - 1:  # A forecast has no later rows, and needs no backward pass.
            writing = entries * generators.writing(X, np.maximum(forward.edges[k + 1], times[:, 0]))
            with_state = writing - known @ forward.transition[k].T - with_block @ forward.gain[k].T
            means += with_state @ system.shifts[k]
            variance -= (with_state @ forward.precisions[k] * with_state).sum(axis=1)
        unexplained = weights * generators.features(X) - means[:, :-1]
        variance += np.square(unexplained @ system.root).sum(axis=1)
        return means[:, -1] + unexplained @ system.weights, variance
