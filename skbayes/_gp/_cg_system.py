"""The covariance of the training rows as an operator, with its preconditioner."""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr

from skbayes._gaussian._factorize import cholesky, whiten
from skbayes._gp._blocks import map_blocks, row_blocks
from skbayes._gp._data import Data
from skbayes._gp._prior import Prior
from skbayes._typing import Array

TILE = 256  # rows and columns of the pieces of the kernel matrix, which exist one per core at a time
JITTER = 1e-11
MAX_CONDITION = 1e12  # beyond it, rounding rules the iterations


class System:
    """``C = K + noise``, and ``P = L L' + D``: Nyström's approximation, with the diagonal of C.

    ``r' P^-1 r`` estimates the error ``e' C e`` of a solution with the residual r. As ``L L' + noise`` is
    below C, the estimate is never too small by more than the factor ``slack``.
    """

    def __init__(self, prior: Prior, data: Data, pivots: Array, shocks: Array) -> None:
        self.kernel, self.X, self.noise = prior.kernel, data.X, prior.noise / data.precision
        n, rank = len(data), len(pivots)
        corner = self.kernel.matrix(pivots, pivots)
        corner.flat[:: rank + 1] += JITTER * (corner.diagonal().max() or prior.noise)
        stacked = np.eye(n + rank, rank, -n, order="F")
        stacked[:n] = whiten(cholesky(corner), self.kernel.matrix(self.X, pivots).T, overwrite=True).T
        variances = self.kernel.diagonal(self.X)
        missed = variances - np.einsum("ij,ij->i", stacked[:n], stacked[:n])
        self.condition = 1 + float((variances / self.noise).sum())  # a bound, for C scaled by the noise
        self.diagonal = self.noise + missed.clip(variances.sum() / MAX_CONDITION)
        self.slack = float((self.diagonal / self.noise).max())
        root = np.sqrt(self.diagonal)[:, None]
        self.probes = stacked[:n] @ shocks[n:] + root * shocks[:n]  # draws from N(0, P)
        stacked[:n] /= root
        orthogonal, triangle = qr(stacked, mode="economic", overwrite_a=True, check_finite=False)
        self.correction = orthogonal[:n] / root  # U of P^-1 = D^-1 - U U'
        self.log_preconditioner = np.log(self.diagonal).sum() + 2 * np.log(abs(triangle.diagonal())).sum()

    def precondition(self, V: Array) -> Array:
        """Return ``P^-1 V``."""
        return V / self.diagonal[:, None] - self.correction @ (self.correction.T @ V)

    def multiply(self, V: Array) -> Array:
        """Return ``C V``, in one pass over the tiles on and above the diagonal."""
        tiles, V = self._tiles(), np.ascontiguousarray(V)

        def strip(index: int) -> list[Array]:
            rows = tiles[index]
            own = self.kernel(self.X[rows], self.X[rows]) @ V[rows]
            below = []
            for columns in tiles[index + 1 :]:
                K = self.kernel(self.X[rows], self.X[columns])
                own += K @ V[columns]
                below.append(K.T @ V[rows])
            return [own, *below]

        result = self.noise[:, None] * V
        for index, parts in enumerate(map_blocks(strip, range(len(tiles)))):
            for rows, part in zip(tiles[index:], parts, strict=True):
                result[rows] += part
        return result

    def derivatives(self, weights: Array, solved_probes: Array) -> tuple[Array, Array]:
        """Return ``dC weights``, (n, p + 1), and estimates of ``tr(C^-1 dC)``, for theta and the log noise.

        With the probes z, C^-1 is estimated as ``P^-1 + mean((C^-1 z - P^-1 z) (P^-1 z)')``: only what the
        preconditioner misses is left to chance.
        """
        guesses, tiles = self.precondition(self.probes), self._tiles()
        left = np.hstack([-self.correction, (solved_probes - guesses) / guesses.shape[1]])
        right = np.hstack([self.correction, guesses])
        pushes = np.zeros((len(weights), len(self.kernel.theta)))

        def strip(rows: slice) -> Array:
            traces = np.zeros(pushes.shape[1])
            for columns in tiles:
                pullback = self.kernel.differentiate(self.X[rows], self.X[columns])[1]
                pushes[rows] += pullback(weights[None, columns])
                inverse = left[rows] @ right[columns].T
                if columns is rows:
                    inverse.flat[:: len(inverse) + 1] += 1 / self.diagonal[rows]
                traces += pullback(inverse).sum(axis=0)
            return traces

        traces = sum(map_blocks(strip, tiles))
        noise_trace = self.noise @ (1 / self.diagonal + np.einsum("ij,ij->i", left, right))
        return np.column_stack([pushes, self.noise * weights]), np.append(traces, noise_trace)

    def _tiles(self) -> list[slice]:
        return row_blocks(len(self.X), TILE, TILE**2)
