"""Nearest-neighbour prediction (local kriging): many small exact problems, solved in batches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.table import EmbeddedMatern
from skbayes._gp.prior import Prior
from skbayes._utils.blocks import map_blocks, row_blocks
from skbayes._utils.threads import core_count
from skbayes._utils.typing import Array

BATCH_ELEMENTS = 2**16  # elements of the covariances that are factorised together
NEAREST_RESIDUALS = 64  # how many neighbours' z-scores are kept for the calibration
JITTER = 1e-12  # the share added to the diagonal, so that rounding cannot make a prediction fail


def kernel_coordinates(kernel: Kernel, X: Array) -> Callable[[Array], Array]:
    """Return a function that gives rows their coordinates in length scales. X holds the training rows."""
    for _, term in kernel.terms():
        if isinstance(term, EmbeddedMatern):
            return term.sketch
    metric = kernel.metric(X.shape[1])
    if not metric.any():
        variances = X.var(axis=0)
        metric = 1 / np.where(variances > 0, variances, np.inf)
    origin, factors = X[0], np.sqrt(metric)
    return lambda rows: (rows - origin) * factors


class NeighborIndex:
    """Finds the nearest training rows in length-scaled space."""

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self.coordinates = kernel_coordinates(kernel, X)
        self.tree = KDTree(self.coordinates(X), leafsize=48, balanced_tree=False)

    def query(self, X: Array, size: int) -> Array:
        """Return the ``size`` nearest rows to each row of X, nearest first."""
        ranks = np.arange(1, min(size, self.tree.n) + 1)
        return self.tree.query(self.coordinates(X), ranks, workers=core_count())[1]

    def others(self, X: Array, rows: Array, size: int) -> Array:
        """Return the nearest rows to the training rows ``X[rows]``, without themselves."""
        nearest = self.query(X[rows], size + 1)
        order = np.argsort(nearest == rows[:, None], axis=1, kind="stable")
        return np.take_along_axis(nearest, order[:, :-1], axis=1)


class LocalFit(NamedTuple):
    """The posterior at some rows, each given its own neighbours."""

    mean: Array
    variance: Array
    residuals: Array  # (n, <= NEAREST_RESIDUALS): each neighbour's z-score given the farther ones


def _whitened(prior: Prior, data: Data, X: Array, neighbors: Array) -> Array:
    """Return the Cholesky factors L of the neighbourhoods, with ``L^-1 k`` and ``L^-1 y`` as two more rows.

    Appending k and y to the matrix makes NumPy's batched factorisation do the triangular solves too. Unlike
    SciPy's LAPACK, it lets other threads run.
    """
    inputs = np.concatenate([data.X[neighbors], X[:, None], X[:, None]], axis=1)
    C = prior.kernel(inputs, inputs)
    diagonal = np.einsum("bii->bi", C)
    diagonal[:, :-2] += JITTER * diagonal[:, :-2] + prior.noise / data.precision[neighbors]
    diagonal[:, -2:] = 1e300  # any value will do that keeps the matrix positive definite
    C[:, -1, :-2] = data.y[neighbors] - prior.mean
    return np.linalg.cholesky(C)[..., :-2]


def local_fit(prior: Prior, data: Data, X: Array, neighbors: Array) -> LocalFit:
    """Condition each row of X on its neighbours."""

    def fit(rows: slice) -> tuple[Array, Array, Array]:
        factors = _whitened(prior, data, X[rows], neighbors[rows, ::-1])
        cross, residuals = factors[:, -2], factors[:, -1]
        nearest = residuals[:, ::-1][:, :NEAREST_RESIDUALS].copy()
        return (cross * residuals).sum(axis=1), (cross * cross).sum(axis=1), nearest

    parts = map_blocks(fit, row_blocks(len(X), neighbors.shape[1] ** 2, BATCH_ELEMENTS))
    shift, explained, residuals = map(np.concatenate, zip(*parts, strict=True))
    return LocalFit(prior.mean + shift, np.maximum(prior.kernel.diagonal(X) - explained, 0), residuals)


def local_weights(prior: Prior, data: Data, X: Array, neighbors: Array) -> Array:
    """Return the weight of each neighbour's target in the mean at each row of X."""

    def solve(rows: slice) -> Array:
        factors = _whitened(prior, data, X[rows], neighbors[rows])
        return np.array([lapack.dtrtrs(factor[:-2].T, factor[-2])[0] for factor in factors])

    return np.concatenate(
        list(map_blocks(solve, row_blocks(len(X), neighbors.shape[1] ** 2, BATCH_ELEMENTS)))
    )
