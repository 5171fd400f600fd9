"""The exact solver (Rasmussen and Williams 2006, algorithm 2.1). All others are tested against it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from skbayes._gaussian.factorize import cholesky, log_determinant, whiten
from skbayes._gp.data import Data
from skbayes._gp.exact import blas_threads_for, block_evidence, exact_evidence, factorize
from skbayes._gp.fitting.composite import local_blocks
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import multi_start, refine, search
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import KernelExpansion, Posterior, Solver
from skbayes._utils.typing import Array

MAX_PILOT_ROWS = 750  # Up to this many rows, every start of the search is tried on all of them.
PILOT_SAMPLE = 300  # With more rows, the starts are tried on a sample of this size.
# If the exact evidence gains more nats than this over the optimum of the blocks, nu is chosen again.
MAX_GAIN_OVER_BLOCKS = 25.0


@dataclass(eq=False)
class CholeskyPosterior(KernelExpansion):
    """The mean is ``k' C^-1 y`` and the variance is ``k(x, x) - k' C^-1 k``; ``C = K + noise = L L'``.

    After k rows were added to n, L is ``[[factor, 0], [border, corner]]``. The blocks are kept apart, because
    a copy of the n x n factor would take longer than the update.
    """

    prior: Prior
    log_evidence: float
    X: Array
    weights: Array  # C^-1 (y - mean), before rows were added
    precision: Array  # of each row, as in ``Data``
    _factor: Array | None = None  # A pickle leaves L out.
    _added: tuple[Array, Array, Array] | None = None  # border, corner, and the last k of L^-1 (y - mean)

    rows_to_leave_out = 4000

    @classmethod
    def given(cls, prior: Prior, data: Data) -> CholeskyPosterior:
        """Condition the prior on the data."""
        with blas_threads_for(len(data)):
            factor, weights, log_evidence = factorize(prior, data)
        return cls(prior, log_evidence, data.X, weights, data.precision.copy(), factor)

    @property
    def factor(self) -> Array:
        """L, before rows were added. If rounding on another machine defeats it, the noise is raised."""
        share = 1.0
        while self._factor is None:
            rows = Data(self.X, self.weights, share * self.precision, *np.zeros((3, len(self.X))))
            try:
                self._factor = self.given(self.prior, rows)._factor
            except np.linalg.LinAlgError:
                if (share := share / 10) < 1e-6:
                    raise
        return self._factor

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"weights": self._all_weights, "_factor": None, "_added": None}

    @cached_property
    def _all_weights(self) -> Array:
        if self._added is None:
            return self.weights
        border, corner, innovations = self._added
        added = solve_triangular(corner, innovations, lower=True, trans="T", check_finite=False)
        shift = solve_triangular(self.factor, added @ border, lower=True, trans="T", check_finite=False)
        return np.append(self.weights - shift, added)

    def _expansion(self) -> tuple[Array, Array]:
        return self.X, self._all_weights

    def _whiten(self, cross: Array) -> Array:
        """Return ``L^-1 cross'``. It may overwrite ``cross``."""
        old = whiten(self.factor, cross[:, : len(self.weights)].T, overwrite=True)
        if self._added is None:
            return old
        border, corner, _ = self._added
        return np.vstack([old, whiten(corner, cross[:, len(old) :].T - border @ old)])

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        whitened = self._whiten(cross)
        return np.maximum(prior_variance - np.einsum("ij,ij->j", whitened, whitened), 0)

    def covariance(self, X: Array) -> Array:
        whitened = self._whiten(self.prior.kernel.matrix(X, self.X))
        covariance = self.prior.kernel.matrix(X, X)
        covariance -= whitened.T @ whitened
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        # Added rows are not in the order of ``data``, and leaving out costs O(n³) in any case.
        if self._added is not None or not np.array_equal(self.X, data.X):
            return self.given(self.prior, data).leave_one_out(data)
        inverse_factor = lapack.dtrtri(self.factor, lower=1)[0]
        variance = 1 / np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        return data.y - self.weights * variance, np.maximum(variance - self.prior.noise / data.precision, 0)

    def extend(self, new: Data, everything: Data) -> Posterior:
        prior, n = self.prior, len(self.weights)
        border, corner, earlier = self._added or (np.empty((0, n)), np.empty((0, 0)), np.empty(0))
        cross = prior.kernel.matrix(new.X, self.X)
        # Given the earlier rows, the new targets have this mean and the Schur complement as their covariance.
        mean = prior.mean + cross[:, :n] @ self.weights
        whitened = self._whiten(cross).T
        mean += whitened[:, n:] @ earlier
        covariance = prior.kernel.matrix(new.X, new.X) - whitened @ whitened.T
        factor = cholesky(covariance + np.diag(prior.noise / new.precision))
        innovations = whiten(factor, new.y - mean)
        gain = -(innovations @ innovations + log_determinant(factor) + len(new) * np.log(2 * np.pi)) / 2
        corner = np.block([[corner, np.zeros((len(corner), len(new)))], [whitened[:, n:], factor]])
        added = np.vstack([border, whitened[:, :n]]), corner, np.append(earlier, innovations)
        X, precision = np.vstack([self.X, new.X]), np.append(self.precision, new.precision)
        log_evidence = self.log_evidence + float(gain)
        return CholeskyPosterior(prior, log_evidence, X, self.weights, precision, self.factor, added)


class CholeskySolver(Solver):
    """O(n³) time, and one n x n array."""

    name = "cholesky"
    max_whole_rows = 4000

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        rng = np.random.default_rng(0)  # An exact fit gives one answer, whatever the random state.
        is_small = len(data) <= MAX_PILOT_ROWS
        start = multi_start(space, data if is_small else data.sample(PILOT_SAMPLE, rng))
        if is_small or not space.smoothness:
            return search(exact_evidence, space, start, data, rng, progress=self.progress)
        # Four blocks cost a fraction of the whole, and are usually enough to choose nu and to come close.
        blocks = local_blocks(start.kernel, data, -(-len(data) // 4), 4, rng)
        blocks.append(data.sample(len(blocks[0]), rng))  # A random block sees across the others' borders.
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
        return (climb(space, best.prior) if best.gain > MAX_GAIN_OVER_BLOCKS else best).prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        return CholeskyPosterior.given(prior, data)
