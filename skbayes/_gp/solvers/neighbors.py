"""Local kriging: each prediction is an exact Gaussian process on the nearest rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.stats import norm

from skbayes._gp.data import Data
from skbayes._gp.exact import factorize
from skbayes._gp.fitting.calibration import Calibration, calibrate, squared_errors
from skbayes._gp.fitting.composite import BLOCK_ROWS
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.local import LocalFit, NeighborIndex, local_fit, local_weights
from skbayes._gp.prior import MEAN, NOISE, Prior
from skbayes._gp.solvers.base import ALL_ROWS, Posterior, Solver, judged_order
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.functional import Functional
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

SIZES = (50, 100, 200, 400)  # the numbers of neighbours that are tried, in this order
DEFAULT_SIZE = 200  # the number of neighbours if no hyperparameter is learned
WORTHWHILE_GAIN = 0.03  # The next size is tried if the last doubling cut the squared error by this share.
SIZING_ROWS = 1200  # the left-out rows that choose the size
CALIBRATION_ROWS = 5000  # the most left-out rows that calibrate the variances
EVIDENCE_ROWS = 2000  # about how many terms of the evidence are computed
REGION_ROWS = 4000  # the rows from which the variance of an integral is bounded
REGION_FACTOR_ROWS = 256  # the points of its region over which the calibration's factor is averaged


@dataclass(eq=False)
class NeighborPosterior(Posterior):
    """The mean is linear in the targets, and the covariance is that of its errors under the prior."""

    prior: Prior
    log_evidence: float
    data: Data
    size: int
    calibration: Calibration

    follows_noise = True

    @property
    def rows_to_leave_out(self) -> float:
        return 3000 if self.size <= DEFAULT_SIZE else 1000

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.prior.kernel, self.data.X)

    @cached_property
    def _left_out(self) -> Array:
        """The results of ``leave_one_out_with_noise`` so far, and NaN for the other rows."""
        return np.full((3, len(self.data)), np.nan)

    def _moments(self, X: Array, leave_out: Array | None = None) -> Array:
        """Return the mean, the variance, the calibration's factor on that variance, and the noise, (4, n).

        If X holds training rows, ``leave_out`` gives their indices, and no row is its own neighbour.
        """
        moments = np.empty((4, len(X)))
        for rows in row_blocks(len(X), self.size, BLAS_SIZED):
            if leave_out is None:
                neighbors = self._index.query(X[rows], self.size)
            else:
                neighbors = self._index.others(self.data.X, leave_out[rows], self.size)
            fit = local_fit(self.prior, self.data, X[rows], neighbors)
            on_signal, on_noise = self.calibration.factors(fit, self.prior.kernel.diagonal(X[rows]))
            moments[:, rows] = fit.mean, on_signal * fit.variance, on_signal, on_noise * self.prior.noise
        return moments

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.marginals_with_noise(X)[:2]

    def marginals_with_noise(self, X: Array) -> tuple[Array, Array, Array]:
        mean, variance, _, noise = self._moments(X)
        return mean, variance, noise

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        mean, variance, _ = self.leave_one_out_with_noise(data)
        return mean, variance

    def leave_one_out_with_noise(self, data: Data, rows: Array | slice = ALL_ROWS) -> Array:
        rows = np.arange(len(data))[rows]
        if len(new := rows[np.isnan(self._left_out[0, rows])]):
            self._left_out[:, new] = self._moments(data.X[new], new)[[0, 1, 3]]
        return self._left_out[:, rows]

    def covariance(self, X: Array) -> Array:
        # The errors are f(X) - B y, so their covariance is K** - B K.* - K*. B' + B (K + noise) B'.
        kernel, neighbors = self.prior.kernel, self._index.query(X, self.size)
        used, columns = np.unique(neighbors.ravel(), return_inverse=True)
        weights = local_weights(self.prior, self.data, X, neighbors).ravel()
        B = sparse.csr_array((weights, columns, np.arange(len(X) + 1) * neighbors.shape[1]))
        by_column, inputs = B.tocsc(), self.data.X[used]
        noise = self.prior.noise / self.data.precision[used]
        covariance = kernel.matrix(X, X)
        for rows in row_blocks(len(used), len(used) + len(X), 4 * BLAS_SIZED):
            block = kernel.matrix(inputs, inputs[rows])
            np.einsum("ii->i", block[rows])[:] += noise[rows]
            touched = np.unique(by_column[:, rows].indices)
            covariance[touched] += (
                by_column[:, rows][touched] @ (B @ block - 2 * kernel.matrix(X, inputs[rows])).T
            )
        _, variance, on_signal, _ = self._moments(X)
        covariance = (covariance + covariance.T) * np.sqrt(on_signal / 4) * np.sqrt(on_signal)[:, None]
        np.fill_diagonal(covariance, variance)
        return covariance

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        parts = functional.local_parts()
        if not parts:
            # The covariance across a region would take too long. An exact posterior on fewer rows bounds it.
            sample = self.data.sample(REGION_ROWS, np.random.default_rng(0))
            variance = CholeskyPosterior.given(self.prior, sample).apply(functional, with_variance)[1]
            regions = functional.stencil(self.prior.kernel).points[:, :REGION_FACTOR_ROWS]
            factors = [self._moments(points)[2].mean() for points in regions]
            return super().apply(functional, with_variance=False)[0], variance * factors
        # The mean jumps where the neighbours change, so a slope is that of one fixed neighbourhood.
        X = np.array([row for row, _ in parts])
        moments = [
            CholeskyPosterior.given(self.prior, self.data.take(neighbors)).apply(part, with_variance)
            for (_, part), neighbors in zip(parts, self._index.query(X, self.size), strict=True)
        ]
        mean, variance = np.hstack(moments)
        return mean, variance * self._moments(X)[2] if with_variance else variance

    def extend(self, new: Data, everything: Data) -> NeighborPosterior:
        mean, variance = self.marginals(new.X)
        gain = norm.logpdf(new.y, mean, np.sqrt(variance + self.prior.noise / new.precision)).sum()
        return replace(self, data=everything, log_evidence=self.log_evidence + float(gain))


class NeighborSolver(Solver):
    """O(n log n) to fit, and O(size³) for each prediction."""

    name = "neighbors"
    handles = "a kernel that fades with distance, such as Matern, RBF or RationalQuadratic"
    calibration = Calibration()
    tuned_on: tuple[Prior, Data, Array, Array] | None = None  # the arguments and the result of ``tune``

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        return bool(kernel.metric(n_columns).any())

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        prior = super().learn(space, data)
        if len(data) > 1:
            self.tune(space, prior, data)
        return prior

    def relearn(self, space: HyperparameterSpace, start: Prior, data: Data, evaluations: int) -> Prior:
        # A few blocks say little of the mean, and each local fit would pass on a share of its error.
        prior = super().relearn(space, start, data, evaluations)
        return replace(prior, mean=data.target_moments()[0]) if space.free[MEAN] else prior

    def tune(self, space: HyperparameterSpace, prior: Prior, data: Data) -> tuple[Array, Array]:
        """Choose the size and the calibration by leave-one-out predictions of a sample of rows.

        Return the indices of those rows, and their predicted mean, variance and noise, (3, n).
        """
        index, rows = NeighborIndex(prior.kernel, data.X), judged_order(len(data))[:CALIBRATION_ROWS]

        def left_out(rows: Array, size: int) -> LocalFit:
            self.progress(f"validating {size} neighbours")
            return local_fit(prior, data, data.X[rows], index.others(data.X, rows, size))

        few, last_error = rows[:SIZING_ROWS], np.inf
        for size in SIZES if self.size is None else [self.size]:
            fit = left_out(few, size)
            error = np.average(squared_errors(data.take(few), fit.mean), weights=data.counts[few])
            if error > (1 - WORTHWHILE_GAIN) * last_error:
                break
            last_error = error
        self.size = size
        rows = rows[: max(2 * SIZING_ROWS, int(CALIBRATION_ROWS * (200 / size) ** 2))]
        if len(rows) > len(few):
            fit = LocalFit(*map(np.concatenate, zip(fit, left_out(rows[len(few) :], size), strict=True)))
        prior_variance = prior.kernel.diagonal(data.X[rows])
        if space.free[NOISE]:
            self.calibration = calibrate(fit, prior_variance, prior.noise, data.take(rows))
        on_signal, on_noise = self.calibration.factors(fit, prior_variance)
        moments = np.array([fit.mean, on_signal * fit.variance, on_noise * prior.noise])
        self.tuned_on = prior, data, rows, moments
        return rows, moments

    def condition(self, prior: Prior, data: Data) -> Posterior:
        size = self.size or DEFAULT_SIZE
        posterior = NeighborPosterior(
            prior, self._log_evidence(prior, data, size), data, size, self.calibration
        )
        if self.tuned_on is not None and self.tuned_on[0] is prior and self.tuned_on[1] is data:
            posterior._left_out[:, self.tuned_on[2]] = self.tuned_on[3]
        return posterior

    def _log_evidence(self, prior: Prior, data: Data, size: int) -> float:
        """Estimate ``sum log p(y_i | earlier neighbours)`` (Vecchia 1988) from a sample of its terms."""
        order, done = self.rng.permutation(len(data)), max(size, BLOCK_ROWS)
        with one_blas_thread():
            total = factorize(prior, data.take(order[:done]))[2]
        while done < len(data):
            self.progress("estimating the evidence")
            earlier, later = data.take(order[:done]), order[done : int(1.5 * done)]
            rows = data.take(later[: 50 + EVIDENCE_ROWS * len(later) // len(data)])
            neighbors = NeighborIndex(prior.kernel, earlier.X).query(rows.X, min(size, 100))
            mean, variance, _ = local_fit(prior, earlier, rows.X, neighbors)
            variance += prior.noise / rows.precision
            total -= len(later) * np.mean((rows.y - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
            done += len(later)
        return float(total)
