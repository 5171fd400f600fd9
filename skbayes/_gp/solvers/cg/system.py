"""The covariance of the training rows as an operator, with its preconditioner."""

import numpy as np
from scipy.linalg import qr

from skbayes._gaussian.factorize import cholesky, whiten
from skbayes._gp.data import Data
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.pivots import JITTER
from skbayes._utils.blocks import map_blocks, row_blocks
from skbayes._utils.typing import Array

TILE = 256  # The kernel matrix is computed in square tiles of this size, one per core at a time.
MAX_CONDITION = 1e12  # Beyond this condition number, rounding errors swamp the iterations.


class KernelSystem:
    """The matrix ``C = K + noise`` and its preconditioner ``P = L L' + D``.

    ``L L'`` is the Nyström approximation of K on the pivots, and D gives P the diagonal of C. For a solution
    with the error e and the residual r, ``r' P^-1 r`` estimates ``e' C e``. The estimate is never too small
    by more than the factor ``slack``, because ``C - L L' - noise`` is positive semi-definite.
    """

    def __init__(self, prior: Prior, data: Data, pivots: Array, normals: Array) -> None:
        self.kernel, self.X, self.noise = prior.kernel, data.X, prior.noise / data.precision
        n, rank = len(data), len(pivots)
        pivot_covariance = self.kernel.matrix(pivots, pivots)
        pivot_covariance.flat[:: rank + 1] += JITTER * (pivot_covariance.diagonal().max() or prior.noise)
        # The QR factorisation of D^-1/2 L stacked on I gives both the inverse of P and its determinant.
        stacked = np.eye(n + rank, rank, -n, order="F")
        stacked[:n] = whiten(
            cholesky(pivot_covariance), self.kernel.matrix(self.X, pivots).T, overwrite=True
        ).T
        variances = self.kernel.diagonal(self.X)
        missed = variances - np.einsum("ij,ij->i", stacked[:n], stacked[:n])
        self.condition = 1 + float((variances / self.noise).sum())  # bounds that of C / noise
        self.diagonal = self.noise + missed.clip(variances.sum() / MAX_CONDITION)
        self.slack = float((self.diagonal / self.noise).max())
        root = np.sqrt(self.diagonal)[:, None]
        self.probes = stacked[:n] @ normals[n:] + root * normals[:n]  # draws from N(0, P)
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

        With the probes z, C^-1 is estimated as ``P^-1 + mean((C^-1 z - P^-1 z) (P^-1 z)')``. This is
        Hutchinson's estimator with the preconditioner as a control variate, which lowers its variance.
        """
        guesses, tiles = self.precondition(self.probes), self._tiles()
        left = np.hstack([-self.correction, (solved_probes - guesses) / guesses.shape[1]])
        right = np.hstack([self.correction, guesses])
        variates = np.zeros((len(weights), len(self.kernel.theta)))

        def strip(rows: slice) -> Array:
            traces = np.zeros(variates.shape[1])
            for columns in tiles:
                pullback = self.kernel.differentiate(self.X[rows], self.X[columns])[1]
                variates[rows] += pullback(weights[None, columns])
                inverse = left[rows] @ right[columns].T
                if columns is rows:
                    inverse.flat[:: len(inverse) + 1] += 1 / self.diagonal[rows]
                traces += pullback(inverse).sum(axis=0)
            return traces

        traces = sum(map_blocks(strip, tiles))
        noise_trace = self.noise @ (1 / self.diagonal + np.einsum("ij,ij->i", left, right))
        return np.column_stack([variates, self.noise * weights]), np.append(traces, noise_trace)

    def _tiles(self) -> list[slice]:
        return row_blocks(len(self.X), TILE, TILE**2)
