"""The contract of a likelihood, and of the predictive distribution that it returns.

A likelihood stands on both sides of a Gaussian model. Before the fit it turns each target into a Gaussian
*pseudo-observation* of the latent function f, so that solvers never see which likelihood it is. After the fit
it turns the Gaussian belief about f into a distribution of the target. All arrays have one entry per row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize

from skbayes._gaussian.likelihoods.quadrature import tilted_moments
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._utils.typing import Array

MAX_VARIANCE_RATIO = 1e6  # A target that tells nothing gets this many times the usual variance.


class Latent(NamedTuple):
    """The Gaussian belief about f at each row, and the variance of the noise on the scale of f."""

    mean: Array
    variance: Array
    noise: Any = 0.0  # an array, or one number for all rows

    def take(self, rows: Array | slice) -> Latent:
        """Return the belief at some rows."""
        return Latent(*(values[rows] if np.ndim(values) else values for values in self))


class PseudoObservations(NamedTuple):
    """Values of f with Gaussian errors, which tell as much about f as the targets do."""

    values: Array
    variances: Array


class Predictive(ABC):
    """The distribution of the target at each of n rows, in the user's units."""

    @abstractmethod
    def mean(self) -> Array:
        """Return the mean, (n,)."""

    @abstractmethod
    def variance(self) -> Array:
        """Return the variance, (n,)."""

    @abstractmethod
    def quantiles(self, levels: Array) -> Array:
        """Return the quantiles at levels between 0 and 1, (n, len(levels))."""

    @abstractmethod
    def log_density(self, y: Array) -> Array:
        """Return the log density at y, (n,); at a value with a probability of its own, the log of that."""

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        """Return joint draws, (n, n_samples), given joint draws of f as standard normal scores."""
        raise NotImplementedError(f"{type(self).__name__} describes one row at a time.")

    def covariance(self, correlation: Array) -> Array:
        """Return the covariance between the rows, (n, n), given the correlation of f between them."""
        raise NotImplementedError(f"{type(self).__name__} describes one row at a time.")


class Likelihood(ABC):
    """How a target is distributed, given the latent function. Subclasses are frozen dataclasses.

    ``log_prob`` is all that the loop of sites needs. The methods that integrate it over a belief do so by
    quadrature, and a subclass may override them with closed forms.
    """

    warp: Warp = Warp()  # takes a target, or its mean, to the scale of f
    parameters: tuple[float, ...] = ()  # its own, such as a dispersion; any real numbers are valid
    has_noise: ClassVar[bool] = False  # whether the solver's noise, which a user may give, sets its scale
    targets: ClassVar[str] = "numbers"  # names those that it admits, in an error message
    step: ClassVar[float] = 0.8  # Sites go this share of their way, since all moving at once can overshoot.

    @property
    def information_share(self) -> float:
        """The share of its sites' precision that is information about f; the rest only steadies the loop."""
        return 1.0

    @abstractmethod
    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        """Return ``log p(y | f)``, for y of shape (n, 1) and f of shape (n, m).

        ``noise`` is the variance that the solver has learned, for a likelihood that leaves its scale to that.
        """

    def log_prior(self) -> float:
        """Return the log density of ``parameters``, up to a constant."""
        return -float(np.square(self.parameters).sum()) / 2

    def _tilted(self, y: Array, belief: Latent) -> tuple[Array, Array, Array, Array]:
        """Return the belief's standard deviation, and ``tilted_moments`` in units of that."""
        std = np.sqrt(np.maximum(belief.variance, self.warp.unit**2 / MAX_VARIANCE_RATIO))
        mean, noise = belief.mean[:, None], np.reshape(belief.noise, (-1, 1))
        return std, *tilted_moments(
            lambda z: self.log_prob(y[:, None], mean + std[:, None] * z, noise), len(y)
        )

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        """Return the log density of each target, with f integrated over the belief."""
        return self._tilted(y, belief)[1]

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        """Return the Gaussian observations that move the mean and the variance of f as the targets do.

        ``latent`` is the belief without the target itself.
        """
        std, _, shift, shrinkage = self._tilted(y, latent)
        least = std**2 / (std**2 + self.warp.unit**2) / MAX_VARIANCE_RATIO
        information = np.maximum(1 - shrinkage, least)
        return PseudoObservations(latent.mean + std * shift / information, std**2 * shrinkage / information)

    def tuned(self, y: Array, cavity: Latent, weights: Array, tolerance: float = 1e-3) -> Self:
        """Return the likelihood with the ``parameters`` under which the left-out targets are likeliest.

        The search ends once the mean log density has a slope under ``tolerance``.
        """
        if not self.parameters:
            return self

        def with_parameters(parameters: Array) -> Any:
            return replace(self, parameters=tuple(parameters.tolist()))  # type: ignore[type-var]

        def loss(parameters: Array) -> float:
            other = with_parameters(parameters)
            return -float(weights @ other.log_predictive(y, cavity) + other.log_prior()) / weights.sum()

        bounds = [(value - 3, value + 3) for value in self.parameters]
        options = {"gtol": tolerance, "ftol": tolerance**2, "eps": 1e-4}
        return with_parameters(optimize.minimize(loss, self.parameters, bounds=bounds, options=options).x)

    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        """Return the distribution of a new target or, without noise, that of its mean given f."""
        raise NotImplementedError(f"The targets of {type(self).__name__} are no numbers.")

    def describe(self) -> str:
        """Say in a few words what this likelihood is."""
        return type(self).__name__

    def admits(self, y: Array) -> Array:
        """Return which targets are possible."""
        return np.ones(y.shape, bool)

    def mistakes(self, y: Array, latent: Latent) -> Array:
        """Return which targets are taken for gross mistakes, and so have no say in the fit."""
        return np.zeros(len(y), bool)


def add_noise_scores(scores: Array, latent: Latent, rng: np.random.Generator) -> Array:
    """Return the standard normal scores of f plus noise, (n, n_samples), from those of f."""
    share = signal_share(latent)[:, None]
    return np.sqrt(share) * scores + np.sqrt(1 - share) * rng.normal(size=scores.shape)


def signal_share(latent: Latent) -> Array:
    """Return the share of each row's variance that belongs to f and not to the noise."""
    total = latent.variance + latent.noise
    return latent.variance / np.where(total > 0, total, 1)
