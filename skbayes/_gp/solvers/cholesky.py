"""The exact solver (Rasmussen and Williams 2006, algorithm 2.1). All others are tested against it."""

from __future__ import annotations

from abc import abstractmethod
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
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

MAX_PILOT_ROWS = 750  # Up to this many rows, every start of the search is tried on all of them.
PILOT_SAMPLE = 300  # With more rows, the starts are tried on a sample of this size.
# If the exact evidence gains more nats than this over the optimum of the blocks, nu is chosen again.
MAX_GAIN_OVER_BLOCKS = 25.0


class _ExactPosterior(KernelExpansion):
    """The mean is ``k' C^-1 y`` and the variance is ``k(x, x) - k' C^-1 k``; ``C = K + noise = L L'``."""

    rows_to_leave_out = 4000

    @abstractmethod
    def _whiten(self, cross: Array) -> Array:
        """Return ``L^-1 cross'``. It may overwrite ``cross``."""

    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        whitened = self._whiten(cross)
        return np.maximum(prior_variance - np.einsum("ij,ij->j", whitened, whitened), 0)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        kernel, (centres, weights) = self.prior.kernel, self._expansion()
        mean, variance = np.empty((2, len(X)))
        for rows in row_blocks(len(X), len(centres), BLAS_SIZED // 4, min_rows=256):
            cross = kernel.matrix(X[rows], centres)
            mean[rows] = np.einsum("ij,j->i", cross, weights)
            variance[rows] = self._remaining_variance(cross, kernel.diagonal(X[rows]))
        return self.prior.mean + mean, variance

    def covariance(self, X: Array) -> Array:
        whitened = self._whiten(self.prior.kernel.matrix(X, self._expansion()[0]))
        covariance = self.prior.kernel.matrix(X, X)
        covariance -= whitened.T @ whitened
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return covariance


@dataclass(eq=False)
class CholeskyPosterior(_ExactPosterior):
    """The exact posterior, from one factorisation."""

    prior: Prior
    log_evidence: float
    X: Array
    weights: Array  # C^-1 (y - mean)
    precision: Array  # of each row, as in ``Data``
    _factor: Array | None = None  # A pickle leaves it out.

    @classmethod
    def given(cls, prior: Prior, data: Data) -> CholeskyPosterior:
        """Condition the prior on the data."""
        with blas_threads_for(len(data)):
            factor, weights, log_evidence = factorize(prior, data)
        return cls(prior, log_evidence, data.X, weights, data.precision.copy(), factor)

    @property
    def factor(self) -> Array:
        """The lower Cholesky factor of C. If rounding on another machine defeats it, the noise is raised."""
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
        return vars(self) | {"_factor": None}

    def _expansion(self) -> tuple[Array, Array]:
        return self.X, self.weights

    def _whiten(self, cross: Array) -> Array:
        return whiten(self.factor, cross.T, overwrite=True)

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        inverse_factor = lapack.dtrtri(self.factor, lower=1)[0]
        variance = 1 / np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        return data.y - self.weights * variance, np.maximum(variance - self.prior.noise / data.precision, 0)

    def extend(self, new: Data, everything: Data) -> Posterior:
        return self._extensible().extend(new, everything)

    def _extensible(self) -> ExtendedPosterior:
        no_rows = np.empty((0, len(self.X))), np.empty((0, 0)), np.empty(0)
        return ExtendedPosterior(self.prior, self.log_evidence, self, self.X, self.precision, *no_rows)


@dataclass(eq=False)
class ExtendedPosterior(_ExactPosterior):
    """The exact posterior after k rows were added to n.

    Its factor is ``[[base.factor, 0], [border, corner]]``. The blocks are kept apart, because a copy of the
    n x n factor would take longer than the update.
    """

    prior: Prior
    log_evidence: float
    base: CholeskyPosterior
    X: Array  # (n + k, d)
    precision: Array  # (n + k,)
    border: Array  # (k, n)
    corner: Array  # (k, k)
    innovations: Array  # (k,) the last entries of L^-1 (y - mean)

    @cached_property
    def weights(self) -> Array:
        """``C^-1 (y - mean)``, which is solved for when it is first needed."""
        if not len(self.corner):
            return self.base.weights
        added = solve_triangular(self.corner, self.innovations, lower=True, trans="T", check_finite=False)
        shift = solve_triangular(
            self.base.factor, added @ self.border, lower=True, trans="T", check_finite=False
        )
        return np.append(self.base.weights - shift, added)

    def __getstate__(self) -> dict[str, Any]:
        base = CholeskyPosterior(self.prior, self.log_evidence, self.X, self.weights, self.precision)
        return vars(base._extensible())

    def _expansion(self) -> tuple[Array, Array]:
        return self.X, self.weights

    def _whiten(self, cross: Array) -> Array:
        n = len(self.base.X)
        old = whiten(self.base.factor, cross[:, :n].T)
        if not len(self.corner):
            return old
        return np.vstack([old, whiten(self.corner, cross[:, n:].T - self.border @ old)])

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        # The added rows are not in the order of ``data``, and leaving out costs O(n³) in any case.
        return CholeskyPosterior.given(self.prior, data).leave_one_out(data)

    def extend(self, new: Data, everything: Data) -> Posterior:
        prior, n = self.prior, len(self.base.X)
        cross = prior.kernel.matrix(new.X, self.X)
        whitened = self._whiten(cross).T
        # Given the earlier rows, the new targets have this mean and the Schur complement as their covariance.
        mean = prior.mean + cross[:, :n] @ self.base.weights + whitened[:, n:] @ self.innovations
        covariance = prior.kernel.matrix(new.X, new.X) - whitened @ whitened.T
        factor = cholesky(covariance + np.diag(prior.noise / new.precision))
        innovations = whiten(factor, new.y - mean)
        gain = -(innovations @ innovations + log_determinant(factor) + len(new) * np.log(2 * np.pi)) / 2
        return ExtendedPosterior(
            prior,
            self.log_evidence + float(gain),
            self.base,
            np.vstack([self.X, new.X]),
            np.append(self.precision, new.precision),
            np.vstack([self.border, whitened[:, :n]]),
            np.block([[self.corner, np.zeros((len(self.corner), len(new)))], [whitened[:, n:], factor]]),
            np.append(self.innovations, innovations),
        )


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
