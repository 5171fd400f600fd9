"""The exact solver, against which all others are held."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from skbayes._gaussian._factorize import whiten
from skbayes._gp._blocks import BLAS_SIZED, row_blocks
from skbayes._gp._composite import local_blocks
from skbayes._gp._data import Data
from skbayes._gp._exact import blas_threads_for, block_evidence, exact_evidence, factorize, kernel_mean
from skbayes._gp._learn import pilot, refine, search
from skbayes._gp._prior import Prior
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

MAX_PILOT_ROWS, PILOT_SAMPLE = 750, 300  # up to the first, every start is tried on all rows
MISLED_BY_BLOCKS = 25.0  # nats; if the exact evidence gains more over their optimum, nu is chosen again


@dataclass(eq=False)
class CholeskyPosterior(Posterior):
    """With ``C = K + noise = L L'``: the mean is ``k' C^-1 y``, and ``k' C^-1 k`` leaves the variance."""

    prior: Prior
    log_evidence: float
    X: Array
    factor: Array
    weights: Array

    def mean(self, X: Array) -> Array:
        return kernel_mean(self.prior, self.X, self.weights, X)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, explained = np.empty((2, len(X)))
        for rows in row_blocks(len(X), len(self.X), BLAS_SIZED // 4, min_rows=256):
            cross = self.prior.kernel.matrix(X[rows], self.X)
            mean[rows] = np.einsum("ij,j->i", cross, self.weights)
            whitened = whiten(self.factor, cross.T, overwrite=True)
            explained[rows] = np.einsum("ij,ij->j", whitened, whitened)
        return self.prior.mean + mean, np.maximum(self.prior.kernel.diagonal(X) - explained, 0)

    def covariance(self, X: Array) -> Array:
        whitened = whiten(self.factor, self.prior.kernel.matrix(X, self.X).T, overwrite=True)
        covariance = self.prior.kernel.matrix(X, X)
        covariance -= whitened.T @ whitened
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        inverse_factor = lapack.dtrtri(self.factor, lower=1)[0]
        variance = 1 / np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        return data.y - self.weights * variance, np.maximum(variance - self.prior.noise / data.precision, 0)


class CholeskySolver(Solver):
    """O(n³) time, and one n x n array."""

    name = "cholesky"

    def learn(self, space: Space, data: Data) -> Prior:
        rng = np.random.default_rng(0)  # an exact fit gives one answer, whatever the random state
        is_small = len(data) <= MAX_PILOT_ROWS
        start = pilot(space, data if is_small else data.sample(PILOT_SAMPLE, rng))
        if is_small or not space.smoothness:
            return search(exact_evidence, space, start, data, rng, progress=self.progress)
        # A few blocks cost a fraction of the whole, and as a rule suffice to choose nu and to come close.
        blocks = local_blocks(start.kernel, data, -(-len(data) // 4), 4, rng)
        blocks.append(data.sample(len(blocks[0]), rng))  # sees across the cuts
        start = search(
            partial(block_evidence, blocks),
            space,
            start,
            Data.join(blocks),
            rng,
            dense_rows=data,
            tolerance=0.5,
            progress=self.progress,
        )
        climb = partial(refine, exact_evidence, data=data, tolerance=0.5, progress=self.progress)
        best = climb(replace(space, smoothness=()), start)
        return (climb(space, best.prior) if best.gain > MISLED_BY_BLOCKS else best).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        with blas_threads_for(len(data)):
            factor, weights, log_evidence = factorize(prior, data)
        return CholeskyPosterior(prior, log_evidence, data.X, factor, weights)
