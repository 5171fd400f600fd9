"""The surrogate's covariance, and the fit of its hyperparameters.

k(a, b) = amplitude * Matérn52(r) + sum_j weight_j p(a_j)' p(b_j), where r² adds up (a_j - b_j)² / l_j² over
the ordered columns and [a_j != b_j] / l_j² over the nominal ones, and p holds Legendre polynomials.
The second term carries what a parameter does by itself to corners that no trial has come near.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from skbayes._gaussian._factorize import cholesky, log_determinant, lower_inverse, solve
from skbayes._gp._matern import matern52, squared_distances, weighted_squared_differences
from skbayes._optimize._space import Inputs
from skbayes._typing import Array

# Log-normal priors, as (median, standard deviation of the log), for warped scores on the unit cube.
LENGTH_PRIOR = 0.25, 1.1  # the median is multiplied by the root of the number of parameters
AMPLITUDE_PRIOR = 1.0, 1.0
NOISE_PRIOR = 2.5e-3, 2.0
ADDITIVE_PRIOR = 1.0, 1.0  # the median is shared out among the parameters
N_POLYNOMIALS = 3
N_WAVES = 256
JITTER = 1e-8


def polynomials(positions: Array) -> Array:
    """Return Legendre polynomials of degrees 1 to 3, (n, 3 d), with less weight on the higher ones."""
    x = 2 * positions - 1
    terms = [1.3 * x, 0.66 * (3 * x**2 - 1), 0.39 * x * (5 * x**2 - 3)]
    return np.stack(terms, axis=2).reshape(len(x), N_POLYNOMIALS * x.shape[1])


class Kernel:
    """``hyperparameters`` holds the logs of the length scales, additive weights, amplitude and noise."""

    def __init__(self, hyperparameters: Array, n_ordered: int) -> None:
        values = np.exp(hyperparameters)
        n_lengths = len(values) - n_ordered - 2
        self.lengths = values[:n_ordered]
        self.mismatch_costs = values[n_ordered:n_lengths] ** -2
        self.additive_weights = np.repeat(values[n_lengths:-2], N_POLYNOMIALS)
        self.amplitude, self.noise = values[-2:]

    def scaled(self, inputs: Inputs) -> Array:
        return (inputs.positions - 0.5) / self.lengths

    def squared_distances(self, a: Inputs, b: Inputs) -> Array:
        squared = squared_distances(self.scaled(a), self.scaled(b))
        for column, cost in enumerate(self.mismatch_costs):
            squared += cost * (a.labels[:, column, None] != b.labels[:, column])
        return squared

    def __call__(self, a: Inputs, b: Inputs) -> Array:
        additive = (polynomials(a.positions) * self.additive_weights) @ polynomials(b.positions).T
        return self.amplitude * matern52(self.squared_distances(a, b))[0] + additive

    def diagonal(self, inputs: Inputs) -> Array:
        return self.amplitude + polynomials(inputs.positions) ** 2 @ self.additive_weights

    def prior_draw(self, inputs: Inputs, seed: int) -> Array:
        """Return one function of the prior, which the seed fixes, through random waves."""
        rng = np.random.default_rng(seed)
        angles = self.scaled(inputs) @ rng.normal(size=(len(self.lengths), N_WAVES))
        for column, cost in enumerate(self.mismatch_costs):
            levels = rng.normal(size=(64, N_WAVES)) * np.sqrt(cost / 2)
            angles += levels[inputs.labels[:, column].astype(int) % len(levels)]
        angles *= np.sqrt(5 / rng.chisquare(5, N_WAVES))  # the spectrum of Matérn 5/2 is Student-t
        heights = rng.normal(size=N_WAVES) * np.sqrt(2 * self.amplitude / N_WAVES)
        slopes = rng.normal(size=len(self.additive_weights)) * np.sqrt(self.additive_weights)
        return (
            np.cos(angles + rng.uniform(0, 2 * np.pi, N_WAVES)) @ heights
            + polynomials(inputs.positions) @ slopes
        )


def log_prior(inputs: Inputs, n_dimensions: int) -> tuple[Array, Array]:
    """Return the prior mean and standard deviation of each hyperparameter."""
    n_ordered, n_nominal = inputs.positions.shape[1], inputs.labels.shape[1]
    priors = [(LENGTH_PRIOR[0] * np.sqrt(n_dimensions), LENGTH_PRIOR[1])] * (n_ordered + n_nominal)
    priors += [(ADDITIVE_PRIOR[0] / n_dimensions, ADDITIVE_PRIOR[1])] * n_ordered
    medians, spreads = np.transpose([*priors, AMPLITUDE_PRIOR, NOISE_PRIOR])
    return np.log(medians), spreads


class NegativeLogEvidence:
    """The loss of zero-mean targets, some with extra noise, and its gradient in the hyperparameters."""

    def __init__(self, inputs: Inputs, targets: Array, extra_noise: Array) -> None:
        self.inputs, self.targets, self.extra_noise = inputs, targets, extra_noise
        self.features = polynomials(inputs.positions)

    def __call__(self, hyperparameters: Array) -> tuple[float, Array]:
        inputs, features = self.inputs, self.features
        kernel = Kernel(hyperparameters, inputs.positions.shape[1])
        correlation, slope = matern52(kernel.squared_distances(inputs, inputs))
        covariance = kernel.amplitude * correlation + (features * kernel.additive_weights) @ features.T
        diagonal = np.diag_indices(len(covariance))
        covariance[diagonal] += kernel.noise + JITTER + self.extra_noise
        factor = cholesky(covariance, overwrite=True)
        alpha = solve(factor, self.targets)
        loss = (self.targets @ alpha + log_determinant(factor)) / 2
        # dloss/dK = (K^-1 - alpha alpha') / 2, with the lower triangle standing for both.
        weights = lower_inverse(factor, overwrite=True)
        weights[diagonal] /= 2
        weights -= alpha[:, None] * alpha / 2
        sloped = weights * slope * kernel.amplitude
        mismatches = [sloped[labels[:, None] != labels].sum() for labels in inputs.labels.T]
        additive = np.einsum("ij,ij->j", weights @ features, features) * kernel.additive_weights
        gradient: list[Any] = [
            weighted_squared_differences(sloped, kernel.scaled(inputs)),
            mismatches * kernel.mismatch_costs,
            additive.reshape(-1, N_POLYNOMIALS).sum(axis=1),
            [np.sum(weights * correlation) * kernel.amplitude, weights.trace() * kernel.noise],
        ]
        return loss, np.concatenate(gradient)


def fit_hyperparameters(loss: NegativeLogEvidence, n_dimensions: int, start: Array | None) -> Array:
    """Return the posterior's mode. From the previous fit's ``start``, a few steps are enough."""
    centre, spread = log_prior(loss.inputs, n_dimensions)

    def objective(hyperparameters: Array) -> tuple[float, Array]:
        value, gradient = loss(hyperparameters)
        deviation = (hyperparameters - centre) / spread
        return value + deviation @ deviation / 2, gradient + deviation / spread

    is_warm = start is not None and start.shape == centre.shape
    return optimize.minimize(
        objective,
        start if is_warm else centre,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(centre - 5 * spread, centre + 4 * spread),
        options={"maxiter": 15 if is_warm else 50, "ftol": 1e-4},
    ).x
