"""Titsias's (2009) variational approximation on greedily chosen points: for smooth functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.exact import assemble_evidence
from skbayes._gp.fitting.composite import BLOCK_ROWS, ROUGH_BLOCKS, learn_roughly
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import refine
from skbayes._gp.prior import NOISE, Evidence, Prior
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.low_rank import (
    ROUGH_SIZE,
    Basis,
    LinearFit,
    LowRankPosterior,
    choose_points,
    fit_weights,
)
from skbayes._gp.solvers.pivots import JITTER
from skbayes._utils.blocks import BLAS_SIZED, map_blocks, row_blocks
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

DEFAULT_SIZE = 1024  # the number of inducing points in the posterior
LEARNING_SIZE = 512  # their number while the hyperparameters are learned
LEARNING_ROWS = 16_000  # The hyperparameters are learned on a sample of at most this many rows.


def _unexplained(prior: Prior, data: Data, fit: LinearFit) -> float:
    """Return ``tr((K - Q) / noise)``, the variance that the inducing points cannot explain."""
    return float(prior.kernel.diagonal(data.X) @ data.precision / prior.noise - fit.gram.trace())


def titsias_bound(points: Array, prior: Prior, data: Data) -> Evidence:
    """Return the bound ``log N(y; mean, Q + noise) - tr((K - Q) / noise) / 2``, with ``Q = Kfu Kuu^-1 Kuf``.

    The information is the average information of the first term, as in ``exact_evidence``.
    """
    kernel, X, m = prior.kernel, data.X, len(points)
    basis = Basis(kernel, points)
    fit = fit_weights(basis, m, prior, data, lambda status: None)
    unexplained, precision = _unexplained(prior, data, fit), data.precision / prior.noise
    whitener, root = basis.whitener, fit.weights.root
    resolved = np.eye(m) - root @ root.T  # the weights' prior covariance minus their posterior one
    # The bound depends on the kernel through Kfu and Kuu. These two matrices weigh their derivatives.
    through_cross = whitener.T @ resolved @ whitener
    through_points = whitener.T @ (fit.gram - resolved) @ whitener
    through_points.flat[:: m + 1] *= 1 + JITTER
    coefficients = fit.weights.mean @ whitener
    # With C = Q + noise, alpha is C^-1 (y - mean), and column p of variates becomes (dC / dtheta_p) alpha.
    alpha, variates = np.empty(len(X)), np.empty((len(X), len(prior.vector)))
    blocks = row_blocks(len(X), m, BLAS_SIZED // 8)

    def differentiate(rows: slice) -> tuple[Array, Array]:
        cross, pullback = kernel.differentiate(X[rows], points)
        alpha[rows] = precision[rows] * (data.y[rows] - prior.mean - cross @ coefficients)
        variates[rows, :NOISE] = pullback(coefficients[None])
        traces = precision[rows] @ (pullback(cross @ through_cross) - kernel.diagonal_gradient(X[rows]) / 2)
        return traces, kernel.differentiate(points, X[rows])[1](alpha[None, rows])

    parts = list(map_blocks(differentiate, blocks))
    traces, at_points = (np.sum(values, axis=0) for values in zip(*parts, strict=True))
    pullback = kernel.differentiate(points, points)[1]
    traces = traces - pullback(through_points).sum(axis=0) / 2
    at_points = at_points - pullback(coefficients[None])
    at_points -= JITTER * coefficients[:, None] * kernel.diagonal_gradient(points)
    at_points = whitener.T @ (whitener @ at_points)
    variates[:, NOISE:] = np.column_stack([alpha / precision, np.ones(len(X))])

    def complete(rows: slice) -> Array:
        """Add the terms that needed a sum over all rows, and project the result on the points."""
        cross = kernel(X[rows], points)
        variates[rows, :NOISE] += cross @ at_points
        return cross.T @ (precision[rows, None] * variates[rows])

    projected = root.T @ (whitener @ sum(map_blocks(complete, blocks)))
    products = variates.T @ (precision[:, None] * variates) - projected.T @ projected
    rest = np.append(traces, [(unexplained + resolved.trace() - len(X)) / 2, 0])
    return assemble_evidence(fit.log_evidence - unexplained / 2, alpha @ variates, products, rest)


def on_basis(basis: Basis, prior: Prior, data: Data, progress: Callable[[str], None]) -> LowRankPosterior:
    """Return the posterior on given points, with the bound as its evidence."""
    fit = fit_weights(basis, len(basis.points), prior, data, progress)
    bound = fit.log_evidence - _unexplained(prior, data, fit) / 2
    return LowRankPosterior(prior, bound, basis, fit.weights, data=data)


class InducingSolver(Solver):
    """O(n m²) time and O(m²) memory for m points."""

    name = "inducing"

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        start = super().learn(space, data)
        rows = data.sample(LEARNING_ROWS, self.rng)
        with one_blas_thread():
            bound = partial(
                titsias_bound, choose_points(start.kernel, rows, self.size or LEARNING_SIZE, self.rng)
            )
            tolerance = max(len(rows) / 2000, 0.1)
            space = replace(space, smoothness=())
            return refine(bound, space, start, rows, tolerance=tolerance, progress=self.progress).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        basis = Basis(prior.kernel, choose_points(prior.kernel, data, self.size or DEFAULT_SIZE, self.rng))
        return on_basis(basis, prior, data, self.progress)


class RoughSolver(InducingSolver):
    """Few points, at hyperparameters from a few small blocks of rows."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.size = ROUGH_SIZE

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        return learn_roughly(space, data, self.rng, self.progress)

    def relearn(self, space: HyperparameterSpace, start: Prior, data: Data, evaluations: int) -> Prior:
        return super().relearn(space, start, data.sample(ROUGH_BLOCKS * BLOCK_ROWS, self.rng), evaluations)
