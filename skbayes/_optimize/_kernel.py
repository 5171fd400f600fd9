"""The surrogate's covariance, and the fit of its hyperparameters.

k(a, b) = amplitude * (Matérn52(r) + ripple * Matérn52(4 r)) + sum_j weight_j p(a_j)' p(b_j) + constant

r² adds up (w_j(a_j) - w_j(b_j))² / l_j² over the ordered columns and [a_j != b_j] / l_j² over the nominal
ones. w_j bends an axis, since a parameter often matters at one end of its range only. The ripple takes up
fine structure that would otherwise shorten the length scales. p holds Legendre polynomials, which carry
what a parameter does by itself to corners that no trial has come near.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize, special

from skbayes._gaussian._factorize import cholesky, log_determinant, lower_inverse, solve
from skbayes._gp._matern import matern52, squared_distances
from skbayes._optimize._space import Inputs
from skbayes._typing import Array

# Log-normal priors, as (median, standard deviation of the log), for warped scores on the unit cube.
LENGTH_PRIOR = 0.3, 1.1  # the median is multiplied by the root of the number of parameters
ADDITIVE_PRIOR = 0.5, 1.0  # the median is shared out among the parameters
STRETCH_PRIOR = 1.0, 1.5  # of an axis at its top, against its bottom
RIPPLE_PRIOR = 0.05, 1.0
AMPLITUDE_PRIOR = 1.0, 1.0
NOISE_PRIOR = 3e-4, 2.0
CONSTANT = 1.0
RIPPLE_FREQUENCY = 4
N_POLYNOMIALS = 3
N_WAVES = 256
JITTER = 1e-8


def polynomials(positions: Array) -> Array:
    """Return Legendre polynomials of degrees 1 to 3, (n, 3 d), with less weight on the higher ones."""
    x = 2 * positions - 1
    square = x * x
    terms = [1.3 * x, 0.66 * (3 * square - 1), 0.39 * x * (5 * square - 3)]
    return np.stack(terms, axis=2).reshape(len(x), N_POLYNOMIALS * x.shape[1])


def bend(positions: Array, rates: Array) -> Array:
    """Return ``(exp(rate x) - 1) / (exp(rate) - 1)``, which maps [0, 1] onto itself."""
    return positions * special.exprel(rates * positions) / special.exprel(rates)


class Kernel:
    """``hyperparameters`` holds logs, in the order of ``log_prior``."""

    def __init__(self, hyperparameters: Array, n_ordered: int) -> None:
        values = np.exp(hyperparameters)
        self.lengths = values[:n_ordered]
        self.rates = hyperparameters[n_ordered : 2 * n_ordered]
        self.additive_weights = np.repeat(values[2 * n_ordered : 3 * n_ordered], N_POLYNOMIALS)
        self.mismatch_costs = values[3 * n_ordered : -3] ** -2
        self.ripple, self.amplitude, self.noise = values[-3:]

    def scaled(self, inputs: Inputs) -> Array:
        return (bend(inputs.positions, self.rates) - 0.5) / self.lengths

    def squared_distances(self, a: Inputs, b: Inputs) -> Array:
        scaled = self.scaled(a)
        squared = squared_distances(scaled, scaled if b is a else self.scaled(b))
        for column, cost in enumerate(self.mismatch_costs):
            squared += cost * (a.labels[:, column, None] != b.labels[:, column])
        return squared

    def __call__(self, a: Inputs, b: Inputs) -> Array:
        additive = (polynomials(a.positions) * self.additive_weights) @ polynomials(b.positions).T
        squared = self.squared_distances(a, b)
        correlation = matern52(squared)[0] + self.ripple * matern52(RIPPLE_FREQUENCY**2 * squared)[0]
        return self.amplitude * correlation + additive + CONSTANT

    def diagonal(self, inputs: Inputs) -> Array:
        additive = polynomials(inputs.positions) ** 2 @ self.additive_weights
        return self.amplitude * (1 + self.ripple) + additive + CONSTANT

    def prior_draw(self, inputs: Inputs, seed: int) -> Array:
        """Return one function of the prior, which the seed fixes, through random waves."""
        rng = np.random.default_rng(seed)
        angles = self.scaled(inputs) @ rng.normal(size=(len(self.lengths), N_WAVES))
        for column, cost in enumerate(self.mismatch_costs):
            levels = rng.normal(size=(64, N_WAVES)) * np.sqrt(cost / 2)
            angles += levels[inputs.labels[:, column].astype(int) % len(levels)]
        angles *= np.sqrt(5 / rng.chisquare(5, N_WAVES))  # the spectrum of Matérn 5/2 is Student-t
        angles *= np.repeat([1, RIPPLE_FREQUENCY], N_WAVES // 2)
        variances = np.repeat([1, self.ripple], N_WAVES // 2) * 4 * self.amplitude / N_WAVES
        waves = np.cos(angles + rng.uniform(0, 2 * np.pi, N_WAVES)) @ rng.normal(scale=np.sqrt(variances))
        slopes = rng.normal(scale=np.sqrt(self.additive_weights))
        return waves + polynomials(inputs.positions) @ slopes + rng.normal(scale=np.sqrt(CONSTANT))


def log_prior(inputs: Inputs, n_dimensions: int) -> tuple[Array, Array]:
    """Return the prior mean and standard deviation of each hyperparameter."""
    n_ordered, n_nominal = inputs.positions.shape[1], inputs.labels.shape[1]
    length = LENGTH_PRIOR[0] * np.sqrt(n_dimensions), LENGTH_PRIOR[1]
    additive = ADDITIVE_PRIOR[0] / n_dimensions, ADDITIVE_PRIOR[1]
    priors = [length] * n_ordered + [STRETCH_PRIOR] * n_ordered + [additive] * n_ordered
    priors += [length] * n_nominal + [RIPPLE_PRIOR, AMPLITUDE_PRIOR, NOISE_PRIOR]
    medians, spreads = np.transpose(priors)
    return np.log(medians), spreads


class NegativeLogEvidence:
    """The loss of zero-mean targets, some with extra noise, and its gradient in the hyperparameters."""

    def __init__(self, inputs: Inputs, targets: Array, extra_noise: Array) -> None:
        self.inputs, self.targets, self.extra_noise = inputs, targets, extra_noise
        self.features = polynomials(inputs.positions)

    def __call__(self, hyperparameters: Array) -> tuple[float, Array]:
        inputs, features = self.inputs, self.features
        kernel = Kernel(hyperparameters, inputs.positions.shape[1])
        squared = kernel.squared_distances(inputs, inputs)
        broad, broad_slope = matern52(squared)
        fine, fine_slope = matern52(RIPPLE_FREQUENCY**2 * squared)
        covariance = kernel.amplitude * (broad + kernel.ripple * fine)
        covariance += (features * kernel.additive_weights) @ features.T + CONSTANT
        diagonal = np.diag_indices(len(covariance))
        covariance[diagonal] += kernel.noise + JITTER + self.extra_noise
        factor = cholesky(covariance, overwrite=True)
        alpha = solve(factor, self.targets)
        loss = (self.targets @ alpha + log_determinant(factor)) / 2
        # dloss/dK = (K^-1 - alpha alpha') / 2
        weights = lower_inverse(factor, overwrite=True)
        weights[diagonal] /= 2
        weights = (weights + weights.T - alpha[:, None] * alpha) / 2
        sloped = weights * (broad_slope + RIPPLE_FREQUENCY**2 * kernel.ripple * fine_slope) * kernel.amplitude
        scaled = kernel.scaled(inputs)
        pull = 2 * (sloped @ scaled - sloped.sum(axis=1)[:, None] * scaled)  # dloss/d(scaled)
        step = 1e-5  # the closed form of dbend/drate cancels near a rate of zero
        bending = bend(inputs.positions, kernel.rates + step) - bend(inputs.positions, kernel.rates - step)
        mismatches = [sloped[labels[:, None] != labels].sum() for labels in inputs.labels.T]
        additive = np.einsum("ij,ij->j", weights @ features, features) * kernel.additive_weights
        ripple = np.vdot(weights, fine) * kernel.ripple * kernel.amplitude
        gradient: list[Any] = [
            -np.einsum("ij,ij->j", pull, scaled),
            np.einsum("ij,ij->j", pull, bending) / (2 * step * kernel.lengths),
            additive.reshape(-1, N_POLYNOMIALS).sum(axis=1),
            mismatches * kernel.mismatch_costs,
            [ripple, ripple + np.vdot(weights, broad) * kernel.amplitude, weights.trace() * kernel.noise],
        ]
        return loss, np.concatenate(gradient)


MAXITER = 12


def fit_hyperparameters(loss: NegativeLogEvidence, n_dimensions: int, start: Array | None) -> Array:
    """Return the posterior's mode. From the previous fit's ``start``, a few steps are enough."""
    centre, spread = log_prior(loss.inputs, n_dimensions)

    def objective(deviation: Array) -> tuple[float, Array]:
        value, gradient = loss(centre + spread * deviation)
        return value + deviation @ deviation / 2, spread * gradient + deviation

    is_warm = start is not None and start.shape == centre.shape
    deviation = optimize.minimize(
        objective,
        np.clip((start - centre) / spread, -4, 4) if is_warm else np.zeros(len(centre)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-4, 4),
        options={"maxiter": MAXITER if is_warm else 50, "ftol": 1e-4},
    ).x
    return centre + spread * deviation
