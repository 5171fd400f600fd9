"""Titsias's (2009) variational approximation on greedily chosen points: for smooth functions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gaussian._factorize import solve, whiten
from skbayes._gp._blocks import BLAS_SIZED, map_blocks, row_blocks, single_threaded_blas
from skbayes._gp._composite import learn_from_blocks
from skbayes._gp._data import Data
from skbayes._gp._exact import assemble_evidence
from skbayes._gp._learn import refine
from skbayes._gp._low_rank import JITTER, Basis, LinearFit, LowRankPosterior, choose_points, fit_weights
from skbayes._gp._prior import NOISE, Evidence, Prior
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

DEFAULT_SIZE, LEARNING_SIZE = 1024, 512
LEARNING_ROWS = 16_000


def _unexplained(prior: Prior, data: Data, fit: LinearFit) -> float:
    """Return ``tr((K - Q) / noise)``, half of which the bound pays for what the points miss."""
    return float(prior.kernel.diagonal(data.X) @ data.precision / prior.noise - fit.explained)


def titsias_bound(points: Array, prior: Prior, data: Data) -> Evidence:
    """Return the bound ``log N(y; mean, Q + noise) - tr((K - Q) / noise) / 2``, with ``Q = Kfu Kuu^-1 Kuf``.

    The information is the average information of the first term, as in ``exact_evidence``.
    """
    kernel, X, m = prior.kernel, data.X, len(points)
    basis = Basis(kernel, points)
    fit = fit_weights(basis, m, prior, data, lambda status: None)
    unexplained, precision = _unexplained(prior, data, fit), data.precision / prior.noise
    whitener, identity = basis.whitener, np.eye(m)
    resolved = identity - solve(fit.factor, identity)
    through_cross = whitener.T @ resolved @ whitener
    through_points = whitener.T @ (fit.factor @ fit.factor.T - identity - resolved) @ whitener
    through_points.flat[:: m + 1] *= 1 + JITTER
    coefficients = fit.weights @ whitener
    alpha, pushes = np.empty(len(X)), np.empty((len(X), len(prior.vector)))
    blocks = row_blocks(len(X), m, BLAS_SIZED // 8)

    def differentiate(rows: slice) -> tuple[Array, Array]:
        cross, pullback = kernel.differentiate(X[rows], points)
        alpha[rows] = precision[rows] * (data.y[rows] - prior.mean - cross @ coefficients)
        pushes[rows, :NOISE] = pullback(coefficients[None])
        traces = precision[rows] @ (pullback(cross @ through_cross) - kernel.diagonal_gradient(X[rows]) / 2)
        return traces, kernel.differentiate(points, X[rows])[1](alpha[None, rows])

    parts = list(map_blocks(differentiate, blocks))
    traces, at_points = (np.sum(values, axis=0) for values in zip(*parts, strict=True))
    pullback = kernel.differentiate(points, points)[1]
    traces = traces - pullback(through_points).sum(axis=0) / 2
    at_points = at_points - pullback(coefficients[None])
    at_points -= JITTER * coefficients[:, None] * kernel.diagonal_gradient(points)
    at_points = whitener.T @ (whitener @ at_points)
    pushes[:, NOISE:] = np.column_stack([alpha / precision, np.ones(len(X))])

    def complete(rows: slice) -> Array:  # pushes becomes (dQ / dtheta) alpha
        cross = kernel(X[rows], points)
        pushes[rows, :NOISE] += cross @ at_points
        return cross.T @ (precision[rows, None] * pushes[rows])

    absorbed = whiten(fit.factor, whitener @ sum(map_blocks(complete, blocks)))
    products = pushes.T @ (precision[:, None] * pushes) - absorbed.T @ absorbed
    rest = np.append(traces, [(unexplained + resolved.trace() - len(X)) / 2, 0])
    return assemble_evidence(fit.log_evidence - unexplained / 2, alpha @ pushes, products, rest)


class InducingSolver(Solver):
    """O(n m²) time and O(m²) memory for m points."""

    name = "inducing"

    def learn(self, space: Space, data: Data) -> Prior:
        start = learn_from_blocks(space, data, self.rng, self.progress)
        rows = data.sample(LEARNING_ROWS, self.rng)
        with single_threaded_blas():
            bound = partial(
                titsias_bound, choose_points(start.kernel, rows, self.size or LEARNING_SIZE, self.rng)
            )
            tolerance = max(len(rows) / 2000, 0.1)
            space = replace(space, smoothness=())
            return refine(bound, space, start, rows, tolerance=tolerance, progress=self.progress).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        basis = Basis(prior.kernel, choose_points(prior.kernel, data, self.size or DEFAULT_SIZE, self.rng))
        fit = fit_weights(basis, len(basis.points), prior, data, self.progress)
        bound = fit.log_evidence - _unexplained(prior, data, fit) / 2
        return LowRankPosterior(
            prior, bound, basis, fit.weights, whiten(fit.factor, np.eye(len(fit.weights))).T
        )
