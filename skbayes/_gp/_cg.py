"""The near-exact solver that never holds the kernel matrix: O(n²) time an iteration, O(n) memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp._blocks import row_blocks
from skbayes._gp._cg_evidence import N_PROBES, QUADRATURE_ERROR, Climb
from skbayes._gp._cg_iterate import Solution, solve
from skbayes._gp._cg_recycle import Subspace
from skbayes._gp._cg_system import System
from skbayes._gp._cholesky import CholeskySolver
from skbayes._gp._composite import BLOCK_ROWS, learn_from_blocks
from skbayes._gp._data import Data
from skbayes._gp._exact import kernel_mean
from skbayes._gp._learn import refine
from skbayes._gp._prior import NOISE, Prior
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

MAX_RANK, MAX_RECYCLED = 1000, 256
NOISE_FLOOR_PER_ROW = 1e-9  # as a share of the variance of y
MEAN_ERROR = 0.01  # in posterior standard deviations
VARIANCE_ERROR = 0.01  # relative, and always upwards
LEAVE_ONE_OUT_ERROR = 1e-6  # relative, of the diagonal of the inverse
MAX_LEAVE_ONE_OUT_ROWS = 10_000
BLOCK = 2**24  # elements in the right-hand sides of one solve


@dataclass(eq=False)
class CGPosterior(Posterior):
    """The weights are solved for once. Each variance takes a solve of its own, and errs on the high side."""

    prior: Prior
    log_evidence: float
    system: System
    subspace: Subspace
    weights: Array

    def mean(self, X: Array) -> Array:
        return kernel_mean(self.prior, self.system.X, self.weights, X)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        explained = np.concatenate([self._solve_for(X[rows]).explained for rows in self._blocks(len(X))])
        return self.mean(X), np.maximum(self.prior.kernel.diagonal(X) - explained, 0)

    def covariance(self, X: Array) -> Array:
        # This is the covariance of the errors of the linear predictors x' y, so it is semidefinite:
        # K - k' x - x' k + x' C x = K - k' x - x' r.
        x, residual = np.empty((2, len(self.weights), len(X)))
        for rows in self._blocks(len(X)):
            x[:, rows], residual[:, rows] = self._solve_for(X[rows])[:2]
        covariance = self.prior.kernel.matrix(X, X)
        covariance -= self.prior.kernel.matrix(X, self.system.X) @ x + x.T @ residual
        covariance = (covariance + covariance.T) / 2
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        n = len(data)
        if n > MAX_LEAVE_ONE_OUT_ROWS:
            raise ValueError(
                "Leave-one-out predictions under solver='cg' take a solve for every row, and stop at "
                f"{MAX_LEAVE_ONE_OUT_ROWS:,} distinct rows; got {n:,}. Hold out a test set, or use another "
                "solver."
            )
        variance, share = np.empty(n), LEAVE_ONE_OUT_ERROR / self.system.slack
        for rows in self._blocks(n):
            units = np.eye(n, rows.stop - rows.start, -rows.start)
            found = solve(self.system, self.subspace, units, lambda explained: share * explained)
            variance[rows] = 1 / found.explained
        return data.y - self.weights * variance, np.maximum(variance - self.system.noise, 0)

    def _blocks(self, n_columns: int) -> list[slice]:
        return row_blocks(n_columns, len(self.weights), BLOCK)

    def _solve_for(self, X: Array) -> Solution:
        own = self.prior.kernel.diagonal(X)
        return solve(
            self.system,
            self.subspace,
            self.prior.kernel.matrix(self.system.X, X),
            lambda explained: VARIANCE_ERROR / self.system.slack * np.maximum(own - explained, 1e-14 * own),
        )


class CGSolver(Solver):
    """Conjugate gradients; ``size`` is the rank of the preconditioner, which changes the speed alone."""

    name = "cg"
    max_recycled = MAX_RECYCLED

    def learn(self, space: Space, data: Data) -> Prior:
        if len(data) <= BLOCK_ROWS:  # the start is then exact, and the estimates could only spoil it
            return CholeskySolver(self.rng, progress=self.progress).learn(space, data)
        # Keep the noise where the iterations have digits to work with, even if the kernel's variance grows.
        floor, lower = (
            np.log(NOISE_FLOOR_PER_ROW * data.precision.sum() * space.spread**2),
            space.lower.copy(),
        )
        lower[NOISE] = np.clip(floor, lower[NOISE], space.upper[NOISE])
        space = replace(space, lower=lower)
        start = learn_from_blocks(space, data, self.rng, self.progress)
        climb = self._climb(start, data)
        # The probes' noise alone promises about this much.
        tolerance = max(space.free.sum() / (2 * N_PROBES), 0.25)
        return refine(
            lambda prior, _: climb.evidence(prior),
            replace(space, smoothness=()),
            start,
            data,
            tolerance=tolerance,
            progress=self.progress,
        ).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        climb = self._climb(prior, data)
        system, rhs = climb.system(prior)
        # An error e of the weights moves the mean by at most (e' C e)^1/2 prior standard deviations, and no
        # variance shrinks by more than the condition number.
        allowed = np.append(
            MEAN_ERROR**2 / system.condition / system.slack, np.full(N_PROBES, QUADRATURE_ERROR * len(data))
        )
        found, value = climb.solve_afresh(system, rhs, allowed)
        return CGPosterior(prior, value, system, climb.subspace, found.x[:, 0].copy())

    def _climb(self, prior: Prior, data: Data) -> Climb:
        # At a rank of a few sqrt(n), to build the preconditioner costs about as much as an iteration.
        rank = min(int(5 * np.sqrt(len(data))), MAX_RANK)
        recycled = min(rank // 2, self.max_recycled)
        return Climb(prior, data, self.size or rank, recycled, self.rng, self.progress)
