"""For the inducing and Fourier solvers: a streamed linear model, and a posterior on inducing points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.factorize import cholesky, log_determinant, whiten
from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import ALL_ROWS, KernelExpansion, remove_own_row
from skbayes._gp.solvers.pivots import JITTER, pivoted_cholesky
from skbayes._utils.blocks import BLAS_SIZED, evenly_spaced, map_blocks, row_blocks
from skbayes._utils.typing import Array

CANDIDATES_PER_POINT = 16  # The inducing points are picked from a sample this many times their number.
ROUGH_SIZE = 200  # With so few points, leaving out every row costs less than blocks of rows do.
ADDED_POINTS = 8  # the most that one batch of rows in a new region adds
COVERAGE_ROWS = 1000  # New rows are compared with a sample of this many, to see if the basis covers them.
MAX_REFITTED_ROWS = 20_000  # With up to so many rows, the weights are fitted again rather than pickled.
PANEL = 192  # A product with a triangular matrix is done in panels of this many columns.


def choose_points(kernel: Kernel, data: Data, size: int, rng: np.random.Generator) -> Array:
    """Return at most ``size`` rows, chosen greedily; fewer if they already explain the others."""
    X = data.sample(max(CANDIDATES_PER_POINT * size, 0 if size == ROUGH_SIZE else 8000), rng).X
    rows = pivoted_cholesky(kernel, X, size)[0]
    return X[rows] if len(rows) else X[:1]


@dataclass(eq=False)
class Basis:
    """The features ``L^-1 k(Z, x)`` of the points Z, with ``L L' = k(Z, Z)``. Their weights are N(0, I)."""

    kernel: Kernel
    points: Array

    @cached_property
    def whitener(self) -> Array:
        """``L^-1``. Products with it are faster than triangular solves, and release the interpreter lock."""
        covariance = self.kernel.matrix(self.points, self.points)
        covariance.flat[:: len(self.points) + 1] *= 1 + JITTER
        return whiten(cholesky(covariance, overwrite=True), np.eye(len(self.points)))

    def __call__(self, X: Array) -> Array:
        features = self.kernel.matrix(X, self.points)
        # Going from the last panel to the first works in place, and skips the zeros of the triangle.
        for stop in range(len(self.points), 0, -PANEL):
            columns = slice(max(stop - PANEL, 0), stop)
            features[:, columns] = features[:, :stop] @ self.whitener[columns, :stop].T
        return features


class LinearFit(NamedTuple):
    """A Bayesian linear regression whose weights have a standard normal prior."""

    weights: GaussianWeights
    log_evidence: float
    gram: Array  # the sum over the rows of features features' / noise


def fit_weights(
    features: Callable[[Array], Array],
    n_features: int,
    prior: Prior,
    data: Data,
    progress: Callable[[str], None],
) -> LinearFit:
    """Regress y on ``features(X)``, which is computed one block of rows at a time."""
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
    weights = GaussianWeights.from_precision(gram + np.eye(n_features), projection)
    misfit = targets @ targets - np.square(projection @ weights.root).sum()
    volume = len(data) * np.log(2 * np.pi) - log_determinant(weights.root)  # The root is triangular.
    return LinearFit(weights, float(np.log(root).sum() - (misfit + volume) / 2), gram)


def update_weights(
    weights: GaussianWeights, features: Callable[[Array], Array], prior: Prior, new: Data
) -> tuple[GaussianWeights, float]:
    """Return the weights after more rows, and the log evidence of those rows."""
    # In ``w = mean + root @ z``, the z are standard normal: they are the weights of a fresh regression.
    residuals = replace(new, y=new.y - weights.predict(features(new.X)))
    root = weights.root
    fit = fit_weights(lambda X: features(X) @ root, root.shape[1], prior, residuals, lambda status: None)
    return GaussianWeights(weights.mean + root @ fit.weights.mean, root @ fit.weights.root), fit.log_evidence


@dataclass(eq=False)
class LowRankPosterior(KernelExpansion):
    """A Gaussian over the weights of a ``Basis``, plus the part of the prior that the basis cannot express.

    That part keeps its prior variance, which is why the variance does not collapse away from the data.
    """

    prior: Prior
    log_evidence: float
    basis: Basis
    _weights: GaussianWeights | None
    misfit: float = 0.0  # a lower bound on the variance of the part outside the basis
    data: Data | None = None  # the rows, if the weights are their regression on the basis

    @property
    def rows_to_leave_out(self) -> float:
        return np.inf if len(self.basis.points) <= ROUGH_SIZE else 3000

    @property
    def weights(self) -> GaussianWeights:
        """The posterior of the weights, which a pickle leaves out if ``data`` is there and small."""
        if self._weights is None:
            assert self.data is not None
            fit = fit_weights(self.basis, len(self.basis.points), self.prior, self.data, lambda status: None)
            self._weights = fit.weights
        return self._weights

    def __getstate__(self) -> dict[str, Any]:
        is_quick = self.data is not None and len(self.data) <= MAX_REFITTED_ROWS
        return vars(self) | {"_weights" if is_quick else "data": None}

    def _expansion(self) -> tuple[Array, Array]:
        return self.basis.points, self.weights.mean @ self.basis.whitener

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        features = cross @ self.basis.whitener.T
        return self.weights.variance(features) + (prior_variance - np.square(features).sum(axis=1)).clip(0)

    def _moments(self, X: Array) -> Array:
        """Return the mean, and the variances inside and outside the basis."""
        weights = self.weights  # If they must be fitted again, that is done before the threads start.

        def moments(rows: slice) -> Array:
            features = self.basis(X[rows])
            outside = self.prior.kernel.diagonal(X[rows]) - np.square(features).sum(axis=1)
            outside = np.maximum(outside, self.misfit)
            mean = self.prior.mean + weights.predict(features)
            return np.array([mean, weights.variance(features), outside])

        return np.hstack(list(map_blocks(moments, row_blocks(len(X), len(self.basis.points), BLAS_SIZED))))

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, inside, outside = self._moments(X)
        return mean, inside + outside

    def covariance(self, X: Array) -> Array:
        features, covariance = self.basis(X), self.prior.kernel.matrix(X, X)
        covariance -= features @ features.T
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), self.misfit))
        covariance += self.weights.covariance(features)
        return covariance

    def leave_one_out_with_noise(self, data: Data, rows: Array | slice = ALL_ROWS) -> Array:
        return super().leave_one_out_with_noise(data.take(rows))

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        """Each row is treated on its own, so ``data`` may be any subset of the training rows."""
        mean, inside, outside = self._moments(data.X)
        mean, inside = remove_own_row(self.prior, data, mean, inside)
        return mean, inside + outside

    def widened(self, X: Array) -> Basis:
        """Return the basis with further points among the rows that it covers worst."""
        outside = self._moments(X)[2]
        uncovered, kernel = X[outside >= outside.max() / 2], self.prior.kernel
        return Basis(
            kernel,
            np.vstack([self.basis.points, uncovered[pivoted_cholesky(kernel, uncovered, ADDED_POINTS)[0]]]),
        )

    def extend(self, new: Data, everything: Data) -> LowRankPosterior | None:
        # Rows in a new region lie outside the basis and could not move the mean. They need new points.
        usual = self._moments(evenly_spaced(everything.X, COVERAGE_ROWS))[2]
        if self._moments(new.X)[2].max() > self.prior.noise + np.quantile(usual, 0.99):
            return None
        weights, gain = update_weights(self.weights, self.basis, self.prior, new)
        data = None if self.data is None else everything
        return replace(self, _weights=weights, log_evidence=self.log_evidence + gain, data=data)
