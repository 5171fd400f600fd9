"""A Gaussian process for one outcome on the unit cube of a space. It knows nothing of scores or searches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.factorize import cholesky, log_determinant, lower_inverse, solve, whiten
from skbayes._gp.data import Data
from skbayes._gp.exact import factorize
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._optimize.model.kernel import SurrogateKernel
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

JITTER = 1e-8  # a variance on the diagonal that keeps the covariance of repeated points positive definite


class Loss(NamedTuple):
    """Minus a log marginal likelihood, and its derivatives."""

    value: float
    by_hyperparameters: Array
    by_values: Array
    by_noise: Array  # by each row's noise variance


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """The posterior given values of a spread near 1. ``dataclasses.replace`` gives it other data."""

    space: Space
    units: Array  # (n, axes), snapped
    inputs: Array  # ``space.inputs(units)``, which is too slow to find again at each step of a fit
    values: Array  # (n,)
    known_noise: Array  # (n,) each value's own noise variance, to which a learned, shared one is added
    hyperparameters: Array  # in the order of ``hyperprior``
    prior_mean: float = 0.0
    noise_scale: Array | float = 1.0  # (n,) multiplies the learned noise variance

    @cached_property
    def kernel(self) -> SurrogateKernel:
        return SurrogateKernel(self.hyperparameters[:-1], self.space.n_positions)

    @property
    def learned_noise(self) -> float:
        return float(np.exp(self.hyperparameters[-1]))

    @property
    def noise(self) -> Array:
        return self.learned_noise * self.noise_scale + JITTER + self.known_noise

    @cached_property
    def _posterior(self) -> CholeskyPosterior:
        prior, ones = Prior(self.kernel, 1.0, self.prior_mean), np.ones(len(self.values))
        data = Data(self.inputs, self.values, 1 / self.noise, ones, 0 * ones, 0 * ones)
        factor, weights, log_evidence = factorize(prior, data)
        return CholeskyPosterior(prior, log_evidence, self.inputs, weights, data.precision, factor)

    @property
    def log_evidence(self) -> float:
        return self._posterior.log_evidence

    def left_out_errors(self) -> Array:
        """Return how many standard deviations each value lies from what the others predict of it."""
        return self._posterior.weights / np.sqrt(lower_inverse(self._posterior.factor).diagonal())

    def loss(self) -> Loss:
        """Return minus the log marginal likelihood, up to a constant, with its derivatives.

        ``exact_evidence`` cannot add a known noise to a learned one.
        """
        covariance, pullback = self.kernel.differentiate(self.inputs, self.inputs)
        factor = cholesky(covariance + np.diag(self.noise), overwrite=True)
        residuals = self.values - self.prior_mean
        weights = solve(factor, residuals)
        loss = (float(residuals @ weights) + log_determinant(factor)) / 2
        # The loss has the derivative (C^-1 - weights weights') / 2 in the covariance C.
        lower = lower_inverse(factor, overwrite=True)
        lower.flat[:: len(lower) + 1] /= 2
        slopes = (lower + lower.T - weights[:, None] * weights) / 2
        by_learned_noise = self.learned_noise * (self.noise_scale * slopes.diagonal()).sum()
        return Loss(
            loss, np.append(pullback(slopes).sum(axis=0), by_learned_noise), weights, slopes.diagonal()
        )

    def noise_at(self, values: Array) -> Array:
        """Return the noise variance to expect of new values, from that of the process's own like them."""
        if np.ndim(self.noise_scale) == 0:
            return np.full(len(values), self.learned_noise)
        smoothed = self.smoothed_values()
        order = np.argsort(smoothed)
        return np.interp(values, smoothed[order], self.noise[order])

    def with_rows(self, units: Array, values: Array) -> GaussianProcess:
        """Return the posterior given these rows too."""
        return replace(
            self,
            units=np.vstack([self.units, units]),
            inputs=np.vstack([self.inputs, self.space.inputs(units)]),
            values=np.append(self.values, values),
            known_noise=np.append(self.known_noise, self.noise_at(values)),
            noise_scale=np.append(self.noise_scale * np.ones(len(self.units)), np.zeros(len(units))),
        )

    def smoothed_values(self) -> Array:
        """Return the posterior mean at the process's own rows."""
        return self.values - self.noise * self._posterior.weights

    def mean(self, units: Array) -> Array:
        return self._posterior.mean(self.space.inputs(units))

    def predict(self, units: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation, without noise."""
        mean, variance = self._posterior.marginals(self.space.inputs(units))
        return mean, np.sqrt(np.maximum(variance, 1e-12))

    def covariance_with(self, units: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
        """Return a function of other units: their means, variances and covariances (len(units), n)."""
        posterior, fixed = self._posterior, self.space.inputs(units)
        whitened_fixed = whiten(posterior.factor, self.kernel(self.inputs, fixed))

        def moments(others: Array) -> tuple[Array, Array, Array]:
            inputs = self.space.inputs(others)
            cross, with_fixed = np.split(
                self.kernel(np.vstack([self.inputs, fixed]), inputs), [len(self.inputs)]
            )
            whitened = whiten(posterior.factor, cross)
            variance = np.maximum(self.kernel.diagonal(inputs) - (whitened**2).sum(axis=0), 1e-12)
            mean = self.prior_mean + posterior.weights @ cross
            return mean, variance, with_fixed - whitened_fixed.T @ whitened

        return moments

    def correlation(self, units: Array) -> Array:
        """Return how alike each pair of these rows is, from 0 to 1."""
        inputs = self.space.inputs(units)
        return self.kernel.correlation(inputs, inputs)

    def draw(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return a function drawn from the posterior: a prior draw, corrected by Matheron's rule."""
        seed, posterior = int(rng.integers(2**62)), self._posterior
        noisy = self.kernel.prior_draw(self.inputs, seed) + rng.normal(scale=np.sqrt(self.noise))
        correction = replace(posterior, weights=posterior.weights - solve(posterior.factor, noisy))

        def function(units: Array) -> Array:
            inputs = self.space.inputs(units)
            return self.kernel.prior_draw(inputs, seed) + correction.mean(inputs)

        return function
