"""The exact posterior of the block filter. A row is predicted from its block and the states at both ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import KernelExpansion, Posterior
from skbayes._gp.solvers.functional import Component, Functional
from skbayes._gp.solvers.kalman.block_filter import BLOCK_ROWS, Block, BlockFilter
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array


class _Backward(NamedTuple):
    """What predictions need of the backward pass."""

    shifts: list[Array]  # by block
    precisions: list[Array]
    weights: Array  # C^-1 y, by row
    inverse_diagonal: Array  # of C^-1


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
        cls, prior: Prior, X: Array, column: int, targets: Array, noise: Array, settled: Sequence[Block] = ()
    ) -> BlockPosterior:
        """Condition the prior on rows in any order. ``BlockFilter`` explains ``settled``."""
        order = np.argsort(X[:, column], kind="stable")
        rows = X[order], column, targets[order], noise[order]
        forward = BlockFilter(prior, *rows, settled)
        posterior = cls(prior, forward.log_evidence, *rows)
        posterior.forward = forward
        return posterior

    @cached_property
    def forward(self) -> BlockFilter:
        """The forward pass."""
        return BlockFilter(self.prior, self.X, self.column, self.targets, self.row_noise)

    @cached_property
    def _backward(self) -> _Backward:
        with one_blas_thread():
            steps = [
                (step.shift, step.precision, step.weights, step.inverse.diagonal().copy())
                for _, step in self.forward.smooth()
            ]
        shifts, precisions, weights, diagonals = map(list, zip(*steps[::-1], strict=True))
        return _Backward(shifts, precisions, np.concatenate(weights), np.concatenate(diagonals))

    def extend(self, new: Data, everything: Data) -> Posterior | None:
        if len(everything) < len(self.X) + len(new):  # Rows have merged, and the old ones have changed.
            return None
        targets, noise = everything.y - self.prior.mean, self.prior.noise / everything.precision
        # A block stays as it is if it ends before the first new row. The last block ends at the last row.
        n_settled = np.searchsorted(self.forward.edges[1:-1], new.X[:, self.column].min())
        settled = self.forward.blocks[:n_settled]
        return self.given(self.prior, everything.X, self.column, targets, noise, settled)

    def _expansion(self) -> tuple[Array, Array]:
        return self.X, self._backward.weights

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        steps = self.forward.whiten(cross[:, block.rows].T for block in self.forward.blocks)
        return np.maximum(prior_variance - sum(np.square(whitened).sum(axis=0) for _, whitened in steps), 0)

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
        kernel, forward = self.prior.kernel, self.forward
        covariance = kernel.matrix(X, X)
        for _, whitened in forward.whiten(kernel(self.X[block.rows], X) for block in forward.blocks):
            covariance -= whitened.T @ whitened
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        # This takes the rows from the order of time back to that of ``data``.
        ranks = np.argsort(data.X[:, self.column], kind="stable").argsort()
        variance = 1 / self._backward.inverse_diagonal
        errors = self._backward.weights * variance
        return data.y - errors[ranks], np.maximum(variance - self.row_noise, 0)[ranks]

    def _moments(self, term: Kernel, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of the part of the function that goes with a summand."""
        times = X[:, self.column]
        indices = np.searchsorted(self.forward.edges[1:-1], times, side="right")
        order = np.argsort(indices, kind="stable")
        moments = np.empty((2, len(X)))
        with one_blas_thread():
            for members in np.split(order, np.flatnonzero(np.diff(indices[order])) + 1):
                for rows in row_blocks(len(members), BLOCK_ROWS, BLAS_SIZED // 4):
                    chosen = members[rows]
                    moments[:, chosen] = self._moments_in_block(term, X[chosen], indices[chosen[0]])
        return moments[0], np.maximum(moments[1], 0)

    def _moments_in_block(self, term: Kernel, X: Array, index: int) -> tuple[Array, Array]:
        """Condition on the earlier rows, then on those of the block, and then on the later ones."""
        forward, times = self.forward, X[:, self.column]
        block, generators = forward.blocks[index], forward.generators
        entries = generators.entries_of(term)
        # The first and the last block also take the times beyond the data.
        reading = entries * generators.reading(np.minimum(forward.edges[index], times), X)
        writing = entries * generators.writing(X, np.maximum(forward.edges[index + 1], times))
        known = reading @ block.explained
        with_block = (term(X, self.X[block.rows]) - known @ block.reading.T) @ block.whitener.T
        with_state = writing - known @ block.transition.T - with_block @ block.gain.T
        mean = reading @ forward.means[index] + with_block @ forward.innovations[index]
        explained = (known * reading).sum(axis=1) + np.square(with_block).sum(axis=1)
        if index < len(forward.blocks) - 1:  # A forecast has no later rows, and needs no backward pass.
            mean += with_state @ self._backward.shifts[index]
            explained += (with_state @ self._backward.precisions[index] * with_state).sum(axis=1)
        return mean, term.diagonal(X) - explained
