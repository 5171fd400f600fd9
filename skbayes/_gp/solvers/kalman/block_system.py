"""The covariance ``C = A + F F'`` of a series: that of the block filter, plus features with fixed weights.

The weights stay out of the state, where each would cost as much as a harmonic. The filter whitens the
features as it does the targets, and what is left is a linear model.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from skbayes._gaussian.factorize import cholesky, inverse_root, log_determinant
from skbayes._gp.exact import assemble_evidence
from skbayes._gp.prior import MEAN, NOISE, Evidence
from skbayes._gp.solvers.kalman.block_filter import BlockFilter, transposed
from skbayes._utils.typing import Array

MAX_HELD = 2**24  # Whitened columns with more numbers are computed twice.


class BlockSystem:
    """The filter's pass over the features and the targets, and the posterior of the q weights."""

    def __init__(self, forward: BlockFilter, features: Array, targets: Array) -> None:
        self.forward, self.features = forward, features
        # The last column of each belongs to the targets.
        self.whitened, self.means = forward.whiten(forward.blocked(np.column_stack([features, targets])))
        flat, q = forward.flat(self.whitened), features.shape[1]
        gram = flat.T @ flat
        factor = cholesky(gram[:q, :q] + np.eye(q))
        log_volume = forward.log_determinant + log_determinant(factor)
        self.root = inverse_root(factor) if q else factor  # of the weights' posterior covariance
        self.weights = self.root @ (gram[q, :q] @ self.root)
        self.innovations = self.whitened @ np.append(-self.weights, 1)
        misfit = np.square(self.innovations).sum() + self.weights @ self.weights
        self.log_evidence = -float(misfit + log_volume + len(targets) * np.log(2 * np.pi)) / 2

    @cached_property
    def shifts(self) -> Array:
        """The second result of ``unwhiten``, for the features and the targets."""
        return self.forward.unwhiten(self.whitened)[1]

    @cached_property
    def _solved(self) -> tuple[Array, Array]:
        """``C^-1 y``, (m, b, 1), and the G of ``C^-1 = A^-1 - G G'``."""
        columns = np.dstack([self.whitened[..., :-1] @ self.root, self.innovations])
        solved = self.forward.unwhiten(columns)[0]
        return solved[..., -1:], solved[..., :-1]

    @property
    def solution(self) -> Array:
        """``C^-1 y``, by row."""
        return self.forward.flat(self._solved[0])[:, 0]

    @cached_property
    def inverse_diagonal(self) -> Array:
        """The diagonal of ``C^-1``."""
        forward = self.forward
        squares = [forward.inverse(batch)[0].diagonal(axis1=1, axis2=2).copy() for batch in forward.batches()]
        diagonal = forward.flat(np.vstack(squares))
        # Without noise the difference can be all rounding.
        return np.maximum(diagonal - forward.flat(np.square(self._solved[1]).sum(axis=2)), 1e-15 * diagonal)

    def products(self, columns: Callable[[slice], Array], width: int, only_squares: bool = False) -> Array:
        """Return ``V' C^-1 V``, or its diagonal, from a function that gives some rows of V.

        It is the misfit of each column's own linear model. Woodbury's difference would lose its digits.
        """
        forward, batches = self.forward, list(self.forward.batches(width=width))

        def whitened() -> Iterator[tuple[Array, Array]]:
            mean = None
            for batch in batches:
                features = self.whitened[batch].reshape(-1, len(self.root) + 1)[:, :-1]
                part, padded = (
                    columns(slice(batch.start * forward.b, batch.stop * forward.b)),
                    np.zeros((len(features), width)),
                )
                padded[: len(part)] = part
                own, means = forward.whiten(padded.reshape(-1, forward.b, width), batch, mean)
                mean = means[-1]
                yield features, own.reshape(-1, width)

        def square(values: Array) -> Array:
            return np.square(values).sum(axis=0) if only_squares else values.T @ values

        held = list(whitened()) if forward.n_rows * width <= MAX_HELD else None
        weights = self.root @ (self.root.T @ sum(features.T @ own for features, own in held or whitened()))
        return square(weights) + sum(square(own - features @ weights) for features, own in held or whitened())

    def evidence(self) -> Evidence:
        """Return the evidence, its gradient and the average information, as ``exact_evidence`` defines them.

        Within a block the kernel gives its own derivatives. Between blocks, a variance scales its entries of
        the state, and a length scale stretches the lag ``t - s``, which splits into a term for each row.
        """
        forward, (solution, G) = self.forward, self._solved
        (by_variance, of_weights), (fading, by_length) = (
            forward.generators.variance_slopes(),
            forward.generators.fading(),
        )
        times = forward.times - forward.times.mean()
        sums_before, sums_after = forward.sums_beyond_blocks(np.dstack([solution, times * solution, G]))
        directions, traces = (
            np.zeros((*times.shape[:2], by_length.shape[1] + 2)),
            np.zeros(by_length.shape[1] + 2),
        )
        for batch in reversed(list(forward.batches())):
            reading, writing, t, g = forward.reading[batch], forward.writing[batch], times[batch], G[batch]
            before, after, pullback = sums_before[batch], sums_after[batch], forward.differentiate(batch)[1]
            faded_reading, faded_writing = reading @ fading, writing @ fading.T

            inverse, earlier, later = forward.inverse(batch)
            inverse -= g @ transposed(g)
            earlier -= g @ before[:, 2:]
            later -= g @ after[:, 2:]
            stretched = (t * (faded_writing * later - faded_reading * earlier)).sum(axis=(0, 1))
            traces[:NOISE] += pullback(inverse).sum(axis=(0, 1))
            traces[:NOISE] += 2 * ((writing * later).sum(axis=(0, 1)) @ by_variance + stretched @ by_length)
            traces[NOISE] += np.einsum("kii,ki->", inverse, forward.noise[batch, :, 0])

            scaled = reading * before[:, :1] + writing * after[:, :1]
            stretched = faded_reading * (before[:, 1:2] - t * before[:, :1])
            stretched += faded_writing * (t * after[:, :1] - after[:, 1:2])
            within = pullback(transposed(solution[batch]))
            directions[batch, :, :NOISE] = within + scaled @ by_variance + stretched @ by_length
        traces[:NOISE] += (1 - np.square(self.root).sum(axis=1)) @ of_weights
        flat = forward.flat(directions)
        flat[:, :NOISE] += self.features @ (self.weights[:, None] * of_weights)
        flat[:, NOISE], flat[:, MEAN] = forward.flat(forward.noise * solution)[:, 0], 1
        products = self.products(flat.__getitem__, flat.shape[1])
        return assemble_evidence(self.log_evidence, self.solution @ flat, products, -traces / 2)
