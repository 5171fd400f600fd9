"""A Kalman filter that takes a block of consecutive rows at each step, for kernels with a large state.

A season has two entries in the state for each harmonic. A step over one row would then cost as much as a
step over a hundred, which BLAS does as a small dense Gaussian process. In terms of matrices, this is the
block Cholesky factorisation ``A = L L'`` of the state's covariance plus the noise, whose blocks off the
diagonal have the rank of the state. The backward pass is the smoother of Durbin and Koopman (2012, section
4.4). Arrays have the m blocks on their first axis, then b rows or p entries of the state.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skbayes._gaussian.factorize import cholesky, inverse_root
from skbayes._gp.kernels.base import Pullback
from skbayes._gp.solvers.kalman.generators import Generators
from skbayes._utils.typing import Array

BATCH_ELEMENTS = 2**18  # The kernel is computed within so many blocks at a time that they hold this many.


def block_rows(state_size: int) -> int:
    """Return the size that balances the interpreter's cost per block against the dense algebra within it."""
    return 48 if state_size <= 48 else 96


def transposed(matrices: Array) -> Array:
    """Return the transpose of each matrix in a batch."""
    return matrices.swapaxes(-1, -2)


class BlockFilter:
    """The forward pass over rows that are sorted by the column of times, with a noise variance for each.

    It takes over the first blocks of an ``earlier`` pass, as far as they end before the time ``changed``.
    """

    def __init__(
        self,
        generators: Generators,
        X: Array,
        column: int,
        noise: Array,
        earlier: BlockFilter | None = None,
        changed: float = -np.inf,
    ) -> None:
        self.generators, self.n_rows = generators, len(X)
        self.b = b = min(block_rows(generators.size), len(X))
        self.m = m = -(-len(X) // b)
        # The last block is filled up with copies of the last row, which get no weight.
        X = X[np.minimum(np.arange(m * b), len(X) - 1)]
        self.times, self.noise = X[:, column].reshape(m, b, 1), self.blocked(noise[:, None])
        self.edges = np.append(X[::b, column], X[-1, column])  # Block k runs from edges[k] to edges[k + 1].
        self.reading = generators.reading(self.edges[:-1].repeat(b), X).reshape(m, b, -1)
        self.writing = generators.writing(X, self.edges[1:].repeat(b)).reshape(m, b, -1)
        self.transition = generators.transitions(self.edges)
        # The part of the starting state's prior covariance that earlier rows explain.
        self.explained = np.zeros((m + 1, generators.size, generators.size))
        self.whitener = np.zeros((m, b, b))  # the inverse Cholesky factor of the rows, given the earlier rows
        self.gain = np.zeros((m, generators.size, b))  # the final state's covariance with the whitened rows
        first = 0
        if earlier is not None and earlier.b == b:
            first = int(np.searchsorted(earlier.edges[1:-1], changed))
            self.whitener[:first], self.gain[:first] = earlier.whitener[:first], earlier.gain[:first]
            self.explained[: first + 1] = earlier.explained[: first + 1]
        self._factorize(first)
        self.white_reading = self.whitener @ self.reading
        # This takes the error of the state's mean across a block.
        self.onward = self.transition - self.gain @ self.white_reading
        self.log_determinant = -2 * np.log(self.flat(self.whitener.diagonal(axis1=1, axis2=2))).sum()

    def blocked(self, columns: Array) -> Array:
        """Return columns over the rows, (n, k), as (m, b, k)."""
        padded = np.zeros((self.m * self.b, columns.shape[1]))
        padded[: self.n_rows] = columns
        return padded.reshape(self.m, self.b, -1)

    def flat(self, blocks: Array) -> Array:
        """Undo ``blocked``."""
        return blocks.reshape(self.m * self.b, *blocks.shape[2:])[: self.n_rows]

    def batches(self, first: int = 0, width: int = 0) -> Iterator[slice]:
        """Yield runs of blocks that are small enough to hold a square, or this many columns, for each."""
        size = max(BATCH_ELEMENTS // (self.b * max(self.b, width)), 1)
        return (slice(start, start + size) for start in range(first, self.m, size))

    def differentiate(self, batch: slice) -> tuple[Array, Pullback]:
        """Return the covariances within some blocks, and their pullback."""
        if vars(self).get("_latest", (None,))[0] != batch:
            self._latest = batch, self.generators.differentiate(self.times[batch])
        return self._latest[1]

    def forget(self) -> None:
        """Free what only the gradient needs."""
        vars(self).pop("_latest", None)

    def _factorize(self, first: int) -> None:
        for batch in self.batches(first):
            for k, within in enumerate(self.differentiate(batch)[0], batch.start):
                b = min(self.b, self.n_rows - k * self.b)
                reading, transition, explained = self.reading[k, :b], self.transition[k], self.explained[k]
                known = reading @ explained
                covariance = within[:b, :b] - known @ reading.T
                covariance.flat[:: b + 1] += self.noise[k, :b, 0]
                self.whitener[k, :b, :b] = whitener = inverse_root(cholesky(covariance, overwrite=True)).T
                self.gain[k, :, :b] = gain = (whitener @ (self.writing[k, :b] - known @ transition.T)).T
                explained = transition @ explained @ transition.T + gain @ gain.T
                self.explained[k + 1] = (explained + explained.T) / 2

    def whiten(
        self, columns: Array, batch: slice = slice(None), mean: Array | None = None
    ) -> tuple[Array, Array]:
        """Return ``L^-1 columns``, and the state's mean at each edge, given the earlier rows of each column.

        A batch that does not start at the first block needs the ``mean`` at which the last one ended.
        """
        whitened = self.whitener[batch] @ columns
        means = np.zeros((len(columns) + 1, self.generators.size, columns.shape[2]))
        means[0], means[1:] = 0 if mean is None else mean, self.gain[batch] @ whitened
        for k, onward in enumerate(self.onward[batch]):
            means[k + 1] += onward @ means[k]
        whitened -= self.white_reading[batch] @ means[:-1]
        return whitened, means

    def unwhiten(self, whitened: Array) -> tuple[Array, Array]:
        """Return ``L^-T whitened``, and its product with the later rows' reading of each final state."""
        shifts = np.zeros((self.m, self.generators.size, whitened.shape[2]))
        shifts[:-1] = transposed(self.white_reading[1:]) @ whitened[1:]
        for k in range(self.m - 2, 0, -1):
            shifts[k - 1] += self.onward[k].T @ shifts[k]
        return transposed(self.whitener) @ (whitened - transposed(self.gain) @ shifts), shifts

    @cached_property
    def precisions(self) -> Array:
        """``U' A^-1 U`` at each block, with U for the later rows' reading of its final state."""
        precisions = np.zeros_like(self.transition)
        precisions[:-1] = transposed(self.white_reading[1:]) @ self.white_reading[1:]
        for k in range(self.m - 2, 0, -1):
            precisions[k - 1] += self.onward[k].T @ precisions[k] @ self.onward[k]
        return precisions

    def inverse(self, batch: slice) -> tuple[Array, Array, Array]:
        """Return what the gradient needs of ``A^-1``, for each block in the batch.

        That is its square on the diagonal, and its rows times the earlier rows' writing to the starting state
        and times the later rows' reading of the final state.
        """
        back = transposed(self.whitener[batch])
        gain = back @ transposed(self.gain[batch])
        later = -gain @ self.precisions[batch]
        earlier = (
            -(later @ self.onward[batch] + back @ self.white_reading[batch]) @ self.explained[:-1][batch]
        )
        return back @ self.whitener[batch] - later @ transposed(gain), earlier, later

    def sums_beyond_blocks(self, weights: Array) -> tuple[Array, Array]:
        """Return weighted sums of the earlier rows' writing and of the later rows' reading, (m, k, p)."""
        earlier, later = np.zeros((2, self.m, weights.shape[2], self.generators.size))
        earlier[1:] = transposed(weights[:-1]) @ self.writing[:-1]
        later[:-1] = transposed(weights[1:]) @ self.reading[1:]
        for k in range(1, self.m - 1):
            earlier[k + 1] += earlier[k] @ self.transition[k].T
            later[-k - 2] += later[-k - 1] @ self.transition[-k - 1]
        return earlier, later
