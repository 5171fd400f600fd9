"""The exact solver for a linear kernel on fewer features than rows: O(n m²) once, then O(m) a step."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gaussian.spectrum import Spectrum, diagonalize
from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.data import Data
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.maximize import maximize
from skbayes._gp.kernels.elementary import Linear
from skbayes._gp.prior import MEAN, Evidence, Prior
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.functional import Functional
from skbayes._gp.solvers.low_rank import update_weights
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.memory import check_memory
from skbayes._utils.typing import Array

# Each start of the search adds one of these to the log of the weights' typical prior variance.
START_WIDTHS = (0, 10, 25, 40)


@dataclass(eq=False)
class WeightPosterior(Posterior):
    """The function ``f(x) = prior.mean + x @ w``, with Gaussian weights w."""

    prior: Prior
    log_evidence: float
    weights: GaussianWeights

    def mean(self, X: Array) -> Array:
        return self.prior.mean + self.weights.predict(X)

    def swap_effects(self, X: Array, donors: Array) -> Array:
        return (donors - X) * self.weights.mean

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.mean(X), self.weights.variance(X)

    def covariance(self, X: Array) -> Array:
        return self.weights.covariance(X)

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        check_memory(X.shape[1] * int(n_samples), "Lower n_samples.")
        return self.prior.mean + self.weights.draw(X, n_samples, rng)

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        design = functional.cross(Linear(), np.eye(len(self.weights.mean)))  # L applied to each column
        mean = self.prior.mean * functional.of_one() + self.weights.predict(design)
        return mean, self.weights.variance(design)

    def extend(self, new: Data, everything: Data) -> WeightPosterior:
        weights, gain = update_weights(self.weights, lambda X: X, self.prior, new)
        return WeightPosterior(self.prior, self.log_evidence + gain, weights)


def _rotate(data: Data) -> tuple[Spectrum, Array, float]:
    """Return the spectrum of the weighted features, the columns ``[1, y - centre]`` rotated, and the centre.

    The rotated columns have a row for each singular vector, and two for what lies outside those vectors.
    """
    m, centre = data.X.shape[1], float(data.y.mean())
    triangle = np.zeros((m + 2, m + 2))
    for rows in row_blocks(len(data), m, 4 * BLAS_SIZED, min_rows=4 * m):
        block = np.column_stack([data.X[rows], np.ones_like(data.y[rows]), data.y[rows] - centre])
        stacked = np.vstack([triangle, block * np.sqrt(data.precision[rows, None])])
        triangle = np.asarray(np.linalg.qr(stacked, "r"))
    spectrum = diagonalize(triangle[:m, :m], triangle[:m, m:])
    return spectrum, np.vstack([spectrum.projections, triangle[m:, m:]]), centre


class WeightSpaceSolver(Solver):
    """The weight-space view (Rasmussen and Williams 2006, section 2.1), which ``solver="cholesky"`` uses."""

    name = "cholesky"
    _data: Data | None = None  # the rows that were rotated last

    def _diagonalized(self, prior: Prior, data: Data) -> tuple[Array, Array, Array]:
        """Return the signal's variance, a column of ones and ``y - mean``, in the singular basis."""
        if data is not self._data:
            self._spectrum, self._columns, self._centre = _rotate(data)
            self._data = data
        ones, targets = self._columns.T
        signal = np.append(np.exp(prior.kernel.theta[0]) * self._spectrum.singular_values**2, [0, 0])
        return signal, ones, targets - (prior.mean - self._centre) * ones

    def _with_best_mean(self, prior: Prior, data: Data) -> Prior:
        signal, ones, residuals = self._diagonalized(prior, data)
        weights = ones / (signal + prior.noise)
        return replace(prior, mean=prior.mean + float(weights @ residuals / (weights @ ones)))

    def evidence(self, prior: Prior, data: Data) -> Evidence:
        """Return the exact evidence, its gradient and the Fisher information."""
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

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        # If the features lie far from 0, the best mean is too far away for the search, so it is solved for.
        def profiled(prior: Prior) -> Prior:
            return self._with_best_mean(prior, data) if space.free[MEAN] else prior

        def objective(prior: Prior, _: Data) -> Evidence:
            return self.evidence(profiled(prior), data)

        # Such features, and features in unequal units, can need a far wider prior than their size suggests.
        starts = [space.typical.vector + np.array([width, -5 if width else 0, 0]) for width in START_WIDTHS]
        optima = [
            maximize(objective, space, space.typical.with_vector(start), data, tolerance=1e-6)
            for start in starts
        ]
        return profiled(max(optima, key=lambda optimum: optimum.value).prior)

    def relearn(self, space: HyperparameterSpace, start: Prior, data: Data, evaluations: int) -> Prior:
        return self.learn(space, data)  # The whole search costs no more than one decomposition.

    def condition(self, prior: Prior, data: Data) -> Posterior:
        signal, _, residuals = (values[:-2] for values in self._diagonalized(prior, data))
        # A spectrum describes standard normal weights, so their prior scale moves into its directions.
        directions = self._spectrum.directions * np.exp(prior.kernel.theta[0] / 2)
        scaled = Spectrum(np.sqrt(signal), directions, residuals[:, None], np.zeros(1))
        means, variances = scaled.update(np.array([prior.noise]))
        weights = GaussianWeights(directions @ means[:, 0], directions * np.sqrt(variances[:, 0]))
        return WeightPosterior(prior, self.evidence(prior, data).value, weights)
