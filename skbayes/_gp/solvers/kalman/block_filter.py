"""A Kalman filter that takes a block of consecutive rows at each step, for kernels with a large state.

A season has two entries in the state for each harmonic. A step over one row would then cost as much as a
step over a hundred, which BLAS does as a small dense Gaussian process. In terms of matrices, this is the
block Cholesky factorisation of ``C = K + noise``, whose blocks off the diagonal have the rank of the state.
The backward pass is the smoother of Durbin and Koopman (2012, section 4.4).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.factorize import cholesky, inverse_root, log_determinant
from skbayes._gp.exact import assemble_evidence
from skbayes._gp.prior import NOISE, Evidence, Prior
from skbayes._gp.solvers.kalman.generators import Generators
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

BLOCK_ROWS = 128  # This balances the interpreter's cost per block against the dense algebra within it.


class Block(NamedTuple):
    """One step of the filter over b rows, with a state of p entries."""

    rows: slice
    reading: Array  # (b, p) of the state at the block's start
    writing: Array  # (b, p) to the state at its end
    transition: Array  # (p, p) from its start to its end
    explained: Array  # (p, p) the part of the starting state's prior covariance that earlier rows explain
    whitener: Array  # (b, b) the inverse Cholesky factor of the rows' covariance, given the earlier rows
    gain: Array  # (p, b) the covariance of the final state with the whitened rows

    def explained_at_end(self) -> Array:
        """Return ``explained`` for the next block."""
        explained = self.transition @ self.explained @ self.transition.T + self.gain @ self.gain.T
        return (explained + explained.T) / 2


class Smoothed(NamedTuple):
    """What the backward pass knows at one block. With U for the later rows' reading of its final state:"""

    shift: Array  # (p,) U' C^-1 y
    precision: Array  # (p, p) U' C^-1 U
    weights: Array  # (b,) the block's entries of C^-1 y
    inverse: Array  # (b, b) the block's square of C^-1
    earlier: Array  # (b, p) its rows of C^-1, times the earlier rows' writing to its starting state
    later: Array  # (b, p) its rows of C^-1, times U


class BlockFilter:
    """The forward pass over rows that are sorted by the column of times, with a noise variance for each.

    It takes over the ``settled`` first blocks of an earlier pass, which must have had the same rows there.
    """

    def __init__(
        self, prior: Prior, X: Array, column: int, targets: Array, noise: Array, settled: Sequence[Block] = ()
    ) -> None:
        self.prior, self.X, self.times, self.noise = prior, X, X[:, column], noise
        self.generators = Generators(prior.kernel, X.shape[1])
        # Block k runs from the time ``edges[k]`` to ``edges[k + 1]``.
        self.edges = np.append(self.times[::BLOCK_ROWS], self.times[-1])
        with one_blas_thread():
            self.blocks = self._factorize(settled)
            steps = list(self.whiten(targets[block.rows] for block in self.blocks))
        self.means, self.innovations = zip(*steps, strict=True)
        misfit = sum(innovations @ innovations for innovations in self.innovations)
        log_volume = -sum(log_determinant(block.whitener) for block in self.blocks)
        self.log_evidence = -float(misfit + log_volume + len(X) * np.log(2 * np.pi)) / 2

    def _factorize(self, settled: Sequence[Block]) -> list[Block]:
        """Return all blocks."""
        blocks, first = list(settled), len(settled) * BLOCK_ROWS
        indices = np.arange(first, len(self.X)) // BLOCK_ROWS
        readings = self.generators.reading(self.edges[indices], self.X[first:])
        writings = self.generators.writing(self.X[first:], self.edges[indices + 1])
        for index, transition in enumerate(self.generators.transitions(self.edges[len(settled) :])):
            within = slice(index * BLOCK_ROWS, (index + 1) * BLOCK_ROWS)
            rows = slice(first + within.start, first + within.stop)
            reading, writing = readings[within], writings[within]
            explained = blocks[-1].explained_at_end() if blocks else np.zeros_like(transition)
            known = reading @ explained
            covariance = self.prior.kernel(self.X[rows], self.X[rows]) - known @ reading.T
            covariance.flat[:: len(covariance) + 1] += self.noise[rows]
            whitener = inverse_root(cholesky(covariance, overwrite=True)).T
            gain = (whitener @ (writing - known @ transition.T)).T
            blocks.append(Block(rows, reading, writing, transition, explained, whitener, gain))
        return blocks

    def whiten(self, values: Iterable[Array]) -> Iterator[tuple[Array, Array]]:
        """Filter values, given block by block. Yield each starting state's mean, and ``L^-1 values``."""
        mean = None
        for block, part in zip(self.blocks, values, strict=True):
            mean = np.zeros((self.generators.size, *part.shape[1:])) if mean is None else mean
            innovations = block.whitener @ (part - block.reading @ mean)
            yield mean, innovations
            mean = block.transition @ mean + block.gain @ innovations

    def smooth(self) -> Iterator[tuple[Block, Smoothed]]:
        """Run the backward pass, from the last block to the first."""
        shift, precision = np.zeros(self.generators.size), np.zeros((self.generators.size,) * 2)
        for block, innovations in zip(self.blocks[::-1], self.innovations[::-1], strict=True):
            whitener, gain = block.whitener, block.gain
            reading = whitener @ block.reading
            onward = block.transition - gain @ reading  # takes the error of the state's mean across the block
            weighted_gain = gain.T @ precision
            yield (
                block,
                Smoothed(
                    shift,
                    precision,
                    weights=whitener.T @ (innovations - shift @ gain),
                    inverse=whitener.T @ (whitener + weighted_gain @ gain @ whitener),
                    earlier=whitener.T @ (weighted_gain @ onward - reading) @ block.explained,
                    later=-whitener.T @ weighted_gain,
                ),
            )
            shift = innovations @ reading + shift @ onward
            precision = reading.T @ reading + onward.T @ precision @ onward

    def evidence(self) -> Evidence:
        """Return the evidence, its gradient and the average information, as ``exact_evidence`` defines them.

        Within a block the kernel gives its own derivatives. Between blocks, a variance scales its entries of
        the state, and a length scale stretches the lag ``t - s``, which splits into a term for each row.
        """
        by_variance, by_length = self.generators.jacobians()
        fading, times = self.generators.fading(), self.times - self.times.mean()
        weights, directions = np.empty(len(times)), np.ones((len(times), len(self.prior.vector)))
        traces = np.zeros(directions.shape[1])
        with one_blas_thread():
            for block, smoothed in self.smooth():
                rows = block.rows
                weights[rows] = smoothed.weights
                pullback = self.prior.kernel.differentiate(self.X[rows], self.X[rows])[1]
                directions[rows, :NOISE] = pullback(smoothed.weights[None])
                stretched = (
                    block.writing @ fading.T * smoothed.later - block.reading @ fading * smoothed.earlier
                )
                traces[:NOISE] += pullback(smoothed.inverse).sum(axis=0)
                traces[:NOISE] += 2 * (block.writing * smoothed.later).sum(axis=0) @ by_variance
                traces[:NOISE] += 2 * times[rows] @ stretched @ by_length
                traces[NOISE] += smoothed.inverse.diagonal() @ self.noise[rows]

            sums = self._sums_beyond_blocks(np.array([weights, times * weights]))
            for block, (earlier, timed_earlier), (later, timed_later) in zip(self.blocks, *sums, strict=True):
                t = times[block.rows, None]
                scaled = block.reading * earlier + block.writing * later
                stretched = block.reading @ fading * (timed_earlier - t * earlier)
                stretched += block.writing @ fading.T * (t * later - timed_later)
                directions[block.rows, :NOISE] += scaled @ by_variance + stretched @ by_length
            directions[:, NOISE] = self.noise * weights
            whitened = np.vstack([part for _, part in self.whiten(directions[b.rows] for b in self.blocks)])
        return assemble_evidence(self.log_evidence, weights @ directions, whitened.T @ whitened, -traces / 2)

    def _sums_beyond_blocks(self, weights: Array) -> tuple[list[Array], list[Array]]:
        """Return, for each block, weighted sums of the earlier rows' writing and the later rows' reading."""
        zeros = np.zeros((len(weights), self.generators.size))
        earlier, later = [zeros], [zeros]
        for block in self.blocks[:-1]:
            earlier.append(earlier[-1] @ block.transition.T + weights[:, block.rows] @ block.writing)
        for block in self.blocks[:0:-1]:
            later.append(later[-1] @ block.transition + weights[:, block.rows] @ block.reading)
        return earlier, later[::-1]
