"""The near-exact solver that never holds the kernel matrix: O(n²) time an iteration, O(n) memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.composite import BLOCK_ROWS
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import refine
from skbayes._gp.prior import NOISE, Prior
from skbayes._gp.solvers.base import KernelExpansion, Posterior, Solver
from skbayes._gp.solvers.cg.evidence import N_PROBES, QUADRATURE_ERROR, StochasticEvidence
from skbayes._gp.solvers.cg.iterate import Solution, conjugate_gradients
from skbayes._gp.solvers.cg.recycle import DeflationSpace
from skbayes._gp.solvers.cg.system import KernelSystem
from skbayes._gp.solvers.cholesky import CholeskyPosterior, CholeskySolver
from skbayes._utils.blocks import row_blocks
from skbayes._utils.typing import Array

MAX_RANK = 1000  # the largest default rank of the preconditioner
MAX_RECYCLED = 256  # the largest dimension of the deflation space
NOISE_FLOOR_PER_ROW = 1e-9  # A learned noise stays above n times this share of the variance of y.
MEAN_ERROR = 0.01  # the error allowed in a predicted mean, in posterior standard deviations
VARIANCE_ERROR = 0.01  # the relative error allowed in a predicted variance; it is always upwards
MAX_LEAVE_ONE_OUT_ROWS = 10_000  # Leave-one-out takes the Cholesky factor, so more rows are refused.


@dataclass(eq=False)
class CGPosterior(KernelExpansion):
    """The weights are solved for once. Each variance takes a solve of its own, and errs on the high side."""

    prior: Prior
    log_evidence: float
    weights: Array
    data: Data
    size: int | None
    seed: int  # of the probes

    rows_to_leave_out = 0  # It takes the Cholesky factor, which a fit must do without.
    block_elements = 2**24  # the right-hand sides of one solve

    @cached_property
    def _operators(self) -> tuple[KernelSystem, DeflationSpace]:
        """They are far larger than the rows, so after a pickle the first variance repeats the solve."""
        solver = CGSolver(np.random.default_rng(self.seed), self.size)
        return solver.solve(self.prior, self.data, self.seed)._operators

    def _expansion(self) -> tuple[Array, Array]:
        return self.data.X, self.weights

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        return np.maximum(prior_variance - self._solve_for(cross, prior_variance).quadratic_form, 0)

    def covariance(self, X: Array) -> Array:
        # This is the covariance of the errors of the linear predictors x' y, so it is semidefinite:
        # K - k' x - x' k + x' C x = K - k' x - x' r.
        kernel, (x, residual) = self.prior.kernel, np.empty((2, len(self.weights), len(X)))
        cross, covariance = kernel.matrix(X, self.data.X), kernel.matrix(X, X)
        for rows in row_blocks(len(X), len(self.weights), self.block_elements):
            x[:, rows], residual[:, rows] = self._solve_for(cross[rows], kernel.diagonal(X[rows]))[:2]
        covariance -= cross @ x + x.T @ residual
        covariance = (covariance + covariance.T) / 2
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        if len(data) > MAX_LEAVE_ONE_OUT_ROWS:
            raise ValueError(
                f"Leave-one-out predictions under solver='cg' stop at {MAX_LEAVE_ONE_OUT_ROWS:,} distinct "
                f"rows; got {len(data):,}. Hold out a test set, or use another solver."
            )
        return CholeskyPosterior.given(self.prior, data).leave_one_out(data)

    def _solve_for(self, cross: Array, prior_variance: Array) -> Solution:
        """Solve ``C x = k`` for each row k of ``cross``."""
        system, subspace = self._operators
        share, floor = VARIANCE_ERROR / system.slack, 1e-14 * prior_variance
        rhs = np.ascontiguousarray(cross.T)
        return conjugate_gradients(
            system, subspace, rhs, lambda form: share * np.maximum(prior_variance - form, floor)
        )


class CGSolver(Solver):
    """Conjugate gradients; ``size`` is the rank of the preconditioner, which changes the speed alone."""

    name = "cg"

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        if len(data) <= BLOCK_ROWS:  # One block holds all rows, so the start would already be exact.
            return CholeskySolver(self.rng, progress=self.progress).learn(space, data)
        # Keep the noise where the iterations have digits to work with, even if the kernel's variance grows.
        floor = np.log(NOISE_FLOOR_PER_ROW * data.precision.sum() * space.spread**2)
        lower = space.lower.copy()
        lower[NOISE] = np.clip(floor, lower[NOISE], space.upper[NOISE])
        space = replace(space, lower=lower)
        start = super().learn(space, data)
        estimator = self._estimator(start, data)
        # The noise of the probes alone makes a step seem to gain about this many nats.
        tolerance = max(space.free.sum() / (2 * N_PROBES), 0.25)
        return refine(
            lambda prior, _: estimator.evidence(prior),
            replace(space, smoothness=()),
            start,
            data,
            tolerance=tolerance,
            progress=self.progress,
        ).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        return self.solve(prior, data, int(self.rng.integers(2**63)))

    def solve(self, prior: Prior, data: Data, seed: int) -> CGPosterior:
        """Return the posterior, with probes that depend on the seed alone."""
        estimator = replace(self, rng=np.random.default_rng(seed))._estimator(prior, data)
        system, rhs = estimator.system(prior)
        # An error e of the weights moves the mean by at most (e' C e)^1/2 prior standard deviations, and no
        # variance shrinks by more than the condition number.
        tolerance = np.append(
            MEAN_ERROR**2 / system.condition / system.slack, np.full(N_PROBES, QUADRATURE_ERROR * len(data))
        )
        found, value = estimator.solve_from_zero(system, rhs, tolerance)
        posterior = CGPosterior(prior, value, found.x[:, 0].copy(), data, self.size, seed)
        posterior._operators = system, estimator.subspace
        return posterior

    def _estimator(self, prior: Prior, data: Data) -> StochasticEvidence:
        # At a rank of a few sqrt(n), to build the preconditioner costs about as much as an iteration.
        rank = min(int(5 * np.sqrt(len(data))), MAX_RANK)
        recycled = min(rank // 2, MAX_RECYCLED)
        return StochasticEvidence(prior, data, self.size or rank, recycled, self.rng, self.progress)
