"""The exact solver for a linear kernel on fewer features than rows: O(n m²) once, then O(m) a step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skbayes._gp._blocks import BLAS_SIZED, row_blocks
from skbayes._gp._data import Data
from skbayes._gp._elementary import Linear
from skbayes._gp._kernel import Kernel, Scaled
from skbayes._gp._maximize import maximize
from skbayes._gp._prior import MEAN, Evidence, Prior
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

START_WIDTHS = (0, 10, 25, 40)  # added to the log of the typical prior variance of the weights


def is_weight_space(kernel: Kernel, X: Array) -> bool:
    """Return whether the kernel is that of a linear model with fewer weights than X has rows."""
    return isinstance(kernel, Scaled) and isinstance(kernel.kernel, Linear) and X.shape[1] < len(X)


@dataclass(eq=False)
class WeightPosterior(Posterior):
    """``f(x) = mean + x . w``, where w has the mean ``weights`` and the covariance ``root root'``."""

    prior: Prior
    log_evidence: float
    weights: Array
    root: Array

    def mean(self, X: Array) -> Array:
        return self.prior.mean + X @ self.weights

    def marginals(self, X: Array) -> tuple[Array, Array]:
        blocks = row_blocks(len(X), X.shape[1], BLAS_SIZED)
        return self.mean(X), np.concatenate([np.square(X[rows] @ self.root).sum(axis=1) for rows in blocks])

    def covariance(self, X: Array) -> Array:
        projected = X @ self.root
        return projected @ projected.T

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        return self.mean(X)[:, None] + X @ (self.root @ rng.normal(size=(X.shape[1], n_samples)))


@dataclass(eq=False)
class _Spectrum:
    """The data in the singular basis of the weighted features, where the covariance is diagonal."""

    data: Data

    @cached_property
    def parts(self) -> tuple[Array, Array, Array, Array, float]:
        """Return the singular values and vectors, [1, y - centre] along and across them, and the centre."""
        data, m = self.data, self.data.X.shape[1]
        centre = float(data.y.mean())
        triangle = np.zeros((m + 2, m + 2))
        for rows in row_blocks(len(data), m, 4 * BLAS_SIZED, min_rows=4 * m):
            block = np.column_stack([data.X[rows], np.ones_like(data.y[rows]), data.y[rows] - centre])
            stacked = np.vstack([triangle, block * np.sqrt(data.precision[rows, None])])
            triangle = np.asarray(np.linalg.qr(stacked, "r"))
        left, singular, right = np.linalg.svd(triangle[:m, :m])
        return singular, right.T, left.T @ triangle[:m, m:], triangle[m:, m:], centre


class WeightSpaceSolver(Solver):
    """What ``solver="cholesky"`` runs where it is cheaper than the n x n matrix."""

    name = "cholesky"
    _spectrum: _Spectrum | None = None

    def _parts(self, data: Data) -> tuple[Array, Array, Array, Array, float]:
        if self._spectrum is None or self._spectrum.data is not data:
            self._spectrum = _Spectrum(data)
        return self._spectrum.parts

    def _diagonalized(self, prior: Prior, data: Data) -> tuple[Array, Array, Array]:
        """Return the signal's variance, a column of ones and ``y - mean``, in the singular basis."""
        singular, _, along, across, centre = self._parts(data)
        ones, targets = np.vstack([along, across]).T
        signal = np.append(np.exp(prior.kernel.theta[0]) * singular**2, [0, 0])
        return signal, ones, targets - (prior.mean - centre) * ones

    def _with_best_mean(self, prior: Prior, data: Data) -> Prior:
        signal, ones, residuals = self._diagonalized(prior, data)
        weights = ones / (signal + prior.noise)
        return replace(prior, mean=prior.mean + float(weights @ residuals / (weights @ ones)))

    def evidence(self, prior: Prior, data: Data) -> Evidence:
        signal, ones, residuals = self._diagonalized(prior, data)
        total = signal + prior.noise
        noise_only = len(data) - len(total)
        log_determinant = (
            np.log(total).sum() + noise_only * np.log(prior.noise) - np.log(data.precision).sum()
        )
        value = -(residuals @ (residuals / total) + log_determinant + len(data) * np.log(2 * np.pi)) / 2
        shares = np.array([signal, np.full(len(total), prior.noise)]) / total
        gradient = np.append(shares @ (residuals**2 / total - 1) / 2, ones @ (residuals / total))
        gradient[1] -= noise_only / 2
        information = np.diag([0, max(noise_only, 0) / 2, ones @ (ones / total)])
        information[:2, :2] += shares @ shares.T / 2
        return Evidence(float(value), gradient, information)

    def learn(self, space: Space, data: Data) -> Prior:
        # Features that lie far from 0 put the mean too far from y to climb to, so it is solved for.
        def complete(prior: Prior) -> Prior:
            return self._with_best_mean(prior, data) if space.free[MEAN] else prior

        def objective(prior: Prior, _: Data) -> Evidence:
            return self.evidence(complete(prior), data)

        # They also need a far wider prior than their size suggests, as do features in unequal units.
        starts = [space.typical.vector + np.array([width, -5 if width else 0, 0]) for width in START_WIDTHS]
        optima = [
            maximize(objective, space, space.typical.with_vector(start), data, tolerance=1e-6)
            for start in starts
        ]
        return complete(max(optima, key=lambda optimum: optimum.value).prior)

    def condition(self, prior: Prior, data: Data) -> Posterior:
        singular, vectors, along, _, centre = self._parts(data)
        variances = 1 / (np.exp(-prior.kernel.theta[0]) + singular**2 / prior.noise)
        residuals = along[:, 1] - (prior.mean - centre) * along[:, 0]
        weights = vectors @ (variances * singular * residuals / prior.noise)
        return WeightPosterior(prior, self.evidence(prior, data).value, weights, vectors * np.sqrt(variances))
