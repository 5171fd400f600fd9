"""Local variances that match the errors of left-out rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from skbayes._gp._data import Data
from skbayes._gp._local import LocalFit
from skbayes._typing import Array


def squared_errors(data: Data, mean: Array) -> Array:
    """Return the mean squared error over the rows that each row of ``data`` stands for."""
    return (data.y - mean) ** 2 + data.scatter / data.precision


def log_loss(data: Data, mean: Array, variance: Array, noise: Array | float) -> float:
    """Return the mean negative log density of those rows."""
    total = variance + noise * data.counts / data.precision
    return (
        float(np.average(squared_errors(data, mean) / total + np.log(2 * np.pi * total), weights=data.counts))
        / 2
    )


@dataclass(frozen=True)
class Calibration:
    """Factors on the variances, from how surprising the nearest targets are to the model.

    The local factor is a mean of the neighbours' squared z-scores, with weights that fall off over about
    ``reach`` neighbours and a weight of ``anchor`` on 1, raised to ``power``.
    """

    signal: float = 1.0
    noise: float = 1.0
    reach: float = 10.0
    anchor: float = 1.0
    power: float = 0.0

    def factors(self, fit: LocalFit, prior_variance: Array) -> tuple[Array, Array]:
        """Return the factors on the function's variance and on the noise."""
        weights = np.exp(-np.arange(fit.residuals.shape[1]) / self.reach)
        local = ((self.anchor + fit.residuals**2 @ weights) / (self.anchor + weights.sum())) ** self.power
        # Far from the data the neighbours say nothing, and the prior must come back whole.
        far = (fit.variance / np.where(prior_variance > 0, prior_variance, 1)) ** 2
        return far + (1 - far) * self.signal * local, far + (1 - far) * self.noise * local


def calibrate(fit: LocalFit, prior_variance: Array, noise: float, rows: Data) -> Calibration:
    """Return the calibration under which the left-out ``rows`` are likeliest."""

    def build(x: Array) -> Calibration:
        return Calibration(*np.append(np.exp(x[:4]) * [1, 1, 10, 1], x[4]).tolist())

    def loss(x: Array) -> float:
        on_signal, on_noise = build(x).factors(fit, prior_variance)
        return log_loss(rows, fit.mean, on_signal * fit.variance, on_noise * noise) + 2 * (x @ x) / len(rows)

    offset = loss(np.zeros(5))  # keeps the units of y out of the test of convergence
    bounds = [(-3, 3), (-3, 6), (-2.5, 2.5), (-5, 5), (0, 1.5)]
    return build(
        optimize.minimize(
            lambda x: loss(x) - offset, [0, 0, 0, 0, 0.5], method="L-BFGS-B", bounds=bounds, tol=1e-6
        ).x
    )
