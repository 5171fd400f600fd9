"""Greedy choice of rows that span a kernel matrix."""

import numpy as np
from scipy.linalg import lapack

from skbayes._gaussian.factorize import whiten
from skbayes._gp.kernels.base import Kernel
from skbayes._utils.typing import Array

JITTER = 1e-11  # This share of the diagonal is added to the pivots' covariance, so that it can be factorised.
NEGLIGIBLE = 1e-10  # The search ends when no row has this share of the largest prior variance left.
CANDIDATES, PICKS = 256, 32  # Each round looks at this many rows, and picks at most this many.


def pivoted_cholesky(kernel: Kernel, X: Array, rank: int) -> tuple[Array, Array]:
    """Return at most ``rank`` rows, and L of shape (n, len(rows)) with ``L L'`` their Nyström matrix.

    Each row is the one that those before it explain least. They are picked in rounds, each among the
    candidates that the earlier rounds explain least, so that the work is in matrix products.
    """
    unexplained = kernel.diagonal(X)
    negligible = NEGLIGIBLE * unexplained.max()
    rank = min(rank, len(X))
    factor, rows = np.empty((rank, len(X))), np.empty(0, int)
    rng = np.random.default_rng(0)
    while len(rows) < rank and unexplained.max() > negligible:
        done = factor[: len(rows)]
        # Candidates are drawn in proportion to their unexplained variance. Simply taking the worst rows
        # would waste the round, because they tend to lie side by side.
        priority = unexplained / rng.exponential(size=len(X))
        candidates = np.argsort(-priority)[:CANDIDATES]
        candidates[-1] = unexplained.argmax() if len(X) > CANDIDATES else candidates[-1]
        residual = kernel(X[candidates], X[candidates]) - done[:, candidates].T @ done[:, candidates]
        tolerance = max(negligible, 1e-3 * residual.diagonal().max())
        triangle, order, found, _ = lapack.dpstrf(residual, tol=tolerance, lower=1)
        found = min(found, PICKS, rank - len(rows))
        if not found:
            break
        picks = candidates[order[:found] - 1]
        columns = whiten(triangle[:found, :found], kernel.matrix(X, X[picks]).T - done[:, picks].T @ done)
        factor[len(rows) : len(rows) + found] = columns
        unexplained = np.maximum(unexplained - np.einsum("ij,ij->j", columns, columns), 0)
        unexplained[picks] = 0
        rows = np.append(rows, picks)
    return rows, factor[: len(rows)].T
