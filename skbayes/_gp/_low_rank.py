"""For the inducing and Fourier solvers: a streamed linear model, and a posterior on inducing points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._gaussian._factorize import cholesky, log_determinant, solve, whiten
from skbayes._gp._blocks import BLAS_SIZED, map_blocks, row_blocks
from skbayes._gp._data import Data
from skbayes._gp._exact import kernel_mean
from skbayes._gp._kernel import Kernel
from skbayes._gp._pivots import pivoted_cholesky
from skbayes._gp._prior import Prior
from skbayes._gp._solver import Posterior, remove_own_row
from skbayes._typing import Array

JITTER = 1e-11  # relative, on the diagonal of the inducing points' covariance
CANDIDATES_PER_POINT = 16
PANEL = 192  # columns of one product


def choose_points(kernel: Kernel, data: Data, size: int, rng: np.random.Generator) -> Array:
    """Return at most ``size`` rows, chosen greedily; fewer if they already explain the others."""
    X = data.sample(max(CANDIDATES_PER_POINT * size, 8000), rng).X
    rows = pivoted_cholesky(kernel, X, size)[0]
    return X[rows] if len(rows) else X[:1]


class Basis:
    """The features ``L^-1 k(Z, x)``, with ``L L' = k(Z, Z)``; their weights are standard normal."""

    def __init__(self, kernel: Kernel, points: Array) -> None:
        covariance = kernel.matrix(points, points)
        covariance.flat[:: len(points) + 1] *= 1 + JITTER
        self.kernel, self.points = kernel, points
        # Products with the inverse are faster than triangular solves, and release the interpreter lock.
        self.whitener = whiten(cholesky(covariance, overwrite=True), np.eye(len(points)))

    def __call__(self, X: Array) -> Array:
        features = self.kernel.matrix(X, self.points)
        for stop in range(len(self.points), 0, -PANEL):  # in place, and without the zeros of the triangle
            columns = slice(max(stop - PANEL, 0), stop)
            features[:, columns] = features[:, :stop] @ self.whitener[columns, :stop].T
        return features


class LinearFit(NamedTuple):
    """The posterior of standard normal weights."""

    weights: Array
    factor: Array  # of their precision
    log_evidence: float
    explained: float  # the sum over rows of |features|² / noise


def fit_weights(
    features: Callable[[Array], Array],
    n_features: int,
    prior: Prior,
    data: Data,
    progress: Callable[[str], None],
) -> LinearFit:
    """Stream the rows through the features, with no more than a block of them in memory."""
    root = np.sqrt(data.precision / prior.noise)
    targets = root * (data.y - prior.mean)

    def moments(rows: slice) -> tuple[Array, Array]:
        block = features(data.X[rows])
        block *= root[rows, None]
        return block.T @ block, targets[rows] @ block

    gram, projection = np.zeros((n_features, n_features)), np.zeros(n_features)
    blocks = row_blocks(len(data), n_features, 2 * BLAS_SIZED)
    for done, (block_gram, block_projection) in enumerate(map_blocks(moments, blocks)):
        gram += block_gram
        projection += block_projection
        progress(f"{blocks[done].stop:,} of {len(data):,} rows")
    factor = cholesky(gram + np.eye(n_features), overwrite=True)
    weights = solve(factor, projection)
    misfit = targets @ targets - projection @ weights
    log_evidence = np.log(root).sum() - (misfit + log_determinant(factor) + len(data) * np.log(2 * np.pi)) / 2
    return LinearFit(weights, factor, float(log_evidence), float(gram.trace()))


@dataclass(eq=False)
class LowRankPosterior(Posterior):
    """A Gaussian over the weights of a ``Basis``, plus the part of the prior that the basis cannot express.

    That part keeps its prior variance, which is why the variance does not collapse away from the data.
    """

    prior: Prior
    log_evidence: float
    basis: Basis
    weights: Array
    root: Array  # the weights have the covariance root root'
    misfit: float = 0.0  # the least variance of that other part

    def mean(self, X: Array) -> Array:
        return kernel_mean(self.prior, self.basis.points, self.weights @ self.basis.whitener, X)

    def _moments(self, X: Array) -> Array:
        """Return the mean, and the variances inside and outside the basis."""

        def moments(rows: slice) -> Array:
            features = self.basis(X[rows])
            outside = self.prior.kernel.diagonal(X[rows]) - np.square(features).sum(axis=1)
            outside = np.maximum(outside, self.misfit)
            inside = np.square(features @ self.root).sum(axis=1)
            return np.array([self.prior.mean + features @ self.weights, inside, outside])

        return np.hstack(list(map_blocks(moments, row_blocks(len(X), len(self.weights), BLAS_SIZED))))

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, inside, outside = self._moments(X)
        return mean, inside + outside

    def covariance(self, X: Array) -> Array:
        features, covariance = self.basis(X), self.prior.kernel.matrix(X, X)
        covariance -= features @ features.T
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), self.misfit))
        features = features @ self.root
        covariance += features @ features.T
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        mean, inside, outside = self._moments(data.X)
        mean, inside = remove_own_row(self.prior, data, mean, inside)
        return mean, inside + outside
