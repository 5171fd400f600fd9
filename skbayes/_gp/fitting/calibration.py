"""Calibration: correct predictive variances so that they match the errors on rows that were left out.

An approximate solver, or a set of learned features, can be surer of itself than it should be. There are two
corrections. ``unexplained_variance`` is one constant to add. ``Calibration`` holds factors that vary from
place to place, for a solver that knows each row's neighbours.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from skbayes._gp.data import Data
from skbayes._gp.local import LocalFit
from skbayes._utils.typing import Array


def squared_errors(data: Data, mean: Array) -> Array:
    """Return the mean squared error over the original rows that each merged row stands for."""
    return (data.y - mean) ** 2 + data.scatter / data.precision


def log_loss(data: Data, mean: Array, variance: Array, noise: Array | float) -> float:
    """Return the mean negative log predictive density of the original rows."""
    total = variance + noise * data.counts / data.precision
    losses = squared_errors(data, mean) / total + np.log(2 * np.pi * total)
    return float(np.average(losses, weights=data.counts)) / 2


def validation_loss(data: Data, mean: Array, variance: Array, noise: Array) -> float:
    """Return the average of the log loss and the log of the RMSE, by which two solvers are compared."""
    error = np.average(squared_errors(data, mean), weights=data.counts)
    return (log_loss(data, mean, variance, noise) + np.log(max(error, 1e-300)) / 2) / 2


def unexplained_variance(errors: Array, variance: Array, weights: Array) -> float:
    """Return how much must be added to the predicted variance to match the squared errors on average."""
    return max(float(np.average(errors**2 - variance, weights=weights)), 0.0)


@dataclass(frozen=True)
class Calibration:
    """Factors that widen the variances where the nearest targets surprise the model, and narrow them if not.

    The local factor is a weighted mean of the neighbours' squared z-scores, which is 1 for a correct model.
    """

    signal: float = 1.0  # an overall factor on the variance of the function
    noise: float = 1.0  # an overall factor on the noise variance
    reach: float = 10.0  # the number of neighbours over which their weights fall by a factor of e
    anchor: float = 1.0  # the weight of an extra squared z-score of 1, which shrinks the mean towards 1
    power: float = 0.0  # the exponent of the local factor; 0 switches it off

    def factors(self, fit: LocalFit, prior_variance: Array) -> tuple[Array, Array]:
        """Return the factors on the function's variance and on the noise."""
        weights = np.exp(-np.arange(fit.residuals.shape[1]) / self.reach)
        local = ((self.anchor + fit.residuals**2 @ weights) / (self.anchor + weights.sum())) ** self.power
        # Far from the data the neighbours say nothing, so both factors go back to 1 there.
        far = (fit.variance / np.where(prior_variance > 0, prior_variance, 1)) ** 2
        return far + (1 - far) * self.signal * local, far + (1 - far) * self.noise * local


def calibrate(fit: LocalFit, prior_variance: Array, noise: float, rows: Data) -> Calibration:
    """Return the calibration under which the left-out ``rows`` are likeliest."""

    def build(x: Array) -> Calibration:
        """Read the first four fields as logarithms relative to their defaults, and the power as it is."""
        return Calibration(*np.append(np.exp(x[:4]) * [1, 1, 10, 1], x[4]).tolist())

    def loss(x: Array) -> float:
        on_signal, on_noise = build(x).factors(fit, prior_variance)
        penalty = 2 * (x @ x) / len(rows)  # a normal prior that favours no correction
        return log_loss(rows, fit.mean, on_signal * fit.variance, on_noise * noise) + penalty

    offset = loss(np.zeros(5))  # subtracted, so that the test of convergence ignores the units of y
    start, bounds = [0, 0, 0, 0, 0.5], [(-3, 3), (-3, 6), (-2.5, 2.5), (-5, 5), (0, 1.5)]
    result = optimize.minimize(lambda x: loss(x) - offset, start, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    return build(result.x)
