"""The surrogate's covariance, and the fit of its hyperparameters.

k(a, b) = amplitude * (Matérn52(r) + ripple * Matérn52(4 r)) + sum_j weight_j p(a_j)' p(b_j) + constant

r² adds up (w_j(a_j) - w_j(b_j))² / l_j² over the ordered columns and [a_j != b_j] / l_j² over the nominal
ones. w_j bends an axis, since a parameter often matters at one end of its range only. The ripple takes up
fine structure that would otherwise shorten the length scales. p holds Legendre polynomials, which carry
what a parameter does by itself to corners that no trial has come near.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from skbayes._gaussian._factorize import cholesky, log_determinant, lower_inverse, solve
from skbayes._gp._matern import matern52
from skbayes._optimize._space import Inputs
from skbayes._typing import Array

# Log-normal priors, as (median, standard deviation of the log), for warped scores on the unit cube.
LENGTH_PRIOR = 0.27, 1.0  # the median is multiplied by the root of the number of parameters
ADDITIVE_PRIOR = 0.3, 1.0  # the median is shared out among the parameters
STRETCH_PRIOR = 1.0, 2.0  # of an axis at its top, against its bottom
RIPPLE_PRIOR = 0.1, 1.0
AMPLITUDE_PRIOR = 1.0, 1.0
NOISE_PRIOR = 3e-4, 2.0
MAX_RATE = 2.5  # a sharper bend would shrink most of an axis to a point, never to be explored
CONSTANT = 1.0
RIPPLE_FREQUENCY = 4
N_POLYNOMIALS = 3
N_WAVES = 256
JITTER = 1e-8


def polynomials(positions: Array) -> Array:
    """Return Legendre polynomials of degrees 1 to 3, (n, 3 d), with less weight on the higher ones."""
    x = 2 * positions - 1
    square = x * x
    return np.concatenate([1.3 * x, 1.98 * square - 0.66, x * (1.95 * square - 1.17)], axis=1)


def bend(positions: Array, rates: Array) -> Array:
    """Return ``(exp(rate x) - 1) / (exp(rate) - 1)``, which maps [0, 1] onto itself."""
    return positions * special.exprel(rates * positions) / special.exprel(rates)


class Embedded(NamedTuple):
    """Rows in the form that one kernel works on. The trials are embedded once, and compared often."""

    scaled: Array  # (n, ordered columns): bent, and divided by the length scales
    labels: Array  # (n, nominal columns)
    effects: Array  # (n, 3 ordered columns): the polynomials, times the roots of their weights


class Kernel:
    """``hyperparameters`` holds logs, in the order of ``log_prior``."""

    def __init__(self, hyperparameters: Array, n_ordered: int) -> None:
        values = np.exp(hyperparameters)
        self.lengths = values[:n_ordered]
        self.rates = hyperparameters[n_ordered : 2 * n_ordered]
        self.effect_sizes = np.concatenate([np.sqrt(values[2 * n_ordered : 3 * n_ordered])] * N_POLYNOMIALS)
        self.mismatch_costs = values[3 * n_ordered : -3] ** -2
        self.ripple, self.amplitude, self.noise = values[-3:]

    def embed(self, inputs: Inputs) -> Embedded:
        scaled = (bend(inputs.positions, self.rates) - 0.5) / self.lengths
        return Embedded(scaled, inputs.labels, polynomials(inputs.positions) * self.effect_sizes)

    def squared_distances(self, a: Embedded, b: Embedded) -> Array:
        squared = cdist(a.scaled, b.scaled, "sqeuclidean")
        for column, cost in enumerate(self.mismatch_costs):
            squared += cost * (a.labels[:, column, None] != b.labels[:, column])
        return squared

    def __call__(self, a: Embedded, b: Embedded) -> Array:
        squared = self.squared_distances(a, b)
        correlation = matern52(squared)[0] + self.ripple * matern52(RIPPLE_FREQUENCY**2 * squared)[0]
        return self.amplitude * correlation + a.effects @ b.effects.T + CONSTANT

    def diagonal(self, rows: Embedded) -> Array:
        return (rows.effects**2).sum(axis=1) + (self.amplitude * (1 + self.ripple) + CONSTANT)

    def prior_draw(self, rows: Embedded, seed: int) -> Array:
        """Return one function of the prior, which the seed fixes, through random waves."""
        rng = np.random.default_rng(seed)
        angles = rows.scaled @ rng.normal(size=(len(self.lengths), N_WAVES))
        for column, cost in enumerate(self.mismatch_costs):
            levels = rng.normal(size=(64, N_WAVES)) * np.sqrt(cost / 2)
            angles += levels[rows.labels[:, column].astype(int) % len(levels)]
        angles *= np.sqrt(5 / rng.chisquare(5, N_WAVES))  # the spectrum of Matérn 5/2 is Student-t
        angles *= np.repeat([1, RIPPLE_FREQUENCY], N_WAVES // 2)
        variances = np.repeat([1, self.ripple], N_WAVES // 2) * 4 * self.amplitude / N_WAVES
        waves = np.cos(angles + rng.uniform(0, 2 * np.pi, N_WAVES)) @ rng.normal(scale=np.sqrt(variances))
        additive = rows.effects @ rng.normal(size=len(self.effect_sizes))
        return waves + additive + rng.normal(scale=np.sqrt(CONSTANT))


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
        self.diagonal = slice(None, None, len(targets) + 1)

    def __call__(self, hyperparameters: Array) -> tuple[float, Array]:
        kernel = Kernel(hyperparameters, self.inputs.positions.shape[1])
        rows = kernel.embed(self.inputs)
        squared = kernel.squared_distances(rows, rows)
        broad, broad_slope = matern52(squared)
        fine, fine_slope = matern52(RIPPLE_FREQUENCY**2 * squared)
        covariance = kernel.amplitude * (broad + kernel.ripple * fine)
        covariance += rows.effects @ rows.effects.T + CONSTANT
        covariance.flat[self.diagonal] += kernel.noise + JITTER + self.extra_noise
        factor = cholesky(covariance, overwrite=True)
        alpha = solve(factor, self.targets)
        loss = (self.targets @ alpha + log_determinant(factor)) / 2
        # dloss/dK = (K^-1 - alpha alpha') / 2
        weights = lower_inverse(factor, overwrite=True)
        weights.flat[self.diagonal] /= 2
        weights = (weights + weights.T - alpha[:, None] * alpha) / 2
        sloped = weights * (broad_slope + RIPPLE_FREQUENCY**2 * kernel.ripple * fine_slope) * kernel.amplitude
        pull = 2 * (sloped @ rows.scaled - sloped.sum(axis=1)[:, None] * rows.scaled)  # dloss/d(scaled)
        step = 1e-6  # the closed form of dbend/drate cancels near a rate of zero
        bending = (bend(self.inputs.positions, kernel.rates + step) - 0.5) / kernel.lengths - rows.scaled
        mismatches = [sloped[labels[:, None] != labels].sum() for labels in rows.labels.T]
        ripple = np.vdot(weights, fine) * kernel.ripple * kernel.amplitude
        gradient: list[Any] = [
            -(pull * rows.scaled).sum(axis=0),
            (pull * bending).sum(axis=0) / step,
            (weights @ rows.effects * rows.effects).sum(axis=0).reshape(N_POLYNOMIALS, -1).sum(axis=0),
            mismatches * kernel.mismatch_costs,
            [ripple, ripple + np.vdot(weights, broad) * kernel.amplitude, weights.trace() * kernel.noise],
        ]
        return loss, np.concatenate(gradient)


def fit_hyperparameters(loss: NegativeLogEvidence, n_dimensions: int, start: Array | None) -> Array:
    """Return the posterior's mode. From the previous fit's ``start``, a few steps are enough."""
    centre, spread = log_prior(loss.inputs, n_dimensions)

    limits = np.full(len(centre), 4.0)
    n_ordered = loss.inputs.positions.shape[1]
    limits[n_ordered : 2 * n_ordered] = MAX_RATE / STRETCH_PRIOR[1]

    def objective(deviation: Array) -> tuple[float, Array]:
        value, gradient = loss(centre + spread * deviation)
        return value + deviation @ deviation / 2, spread * gradient + deviation

    if start is None or start.shape != centre.shape:  # a checkpoint may come from another release's kernel
        start, n_steps = centre, 50
    else:
        n_steps = 12
    deviation = optimize.minimize(
        objective,
        np.clip((start - centre) / spread, -limits, limits),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-limits, limits),
        options={"maxiter": n_steps, "ftol": 1e-4},
    ).x
    return centre + spread * deviation
