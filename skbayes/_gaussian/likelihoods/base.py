"""The contract of a likelihood, and of the predictive distribution that it returns.

A likelihood stands on both sides of a Gaussian model. Before the fit it turns each target into a Gaussian
*pseudo-observation* of the latent function f, so that solvers never see which likelihood it is. After the fit
it turns the Gaussian belief about f into a distribution of the target. All arrays have one entry per row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._utils.typing import Array


class Latent(NamedTuple):
    """The Gaussian belief about f at each row, and the variance of the noise on the scale of f."""

    mean: Array
    variance: Array
    noise: Any = 0.0  # an array, or one number for all rows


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
    """How a target is distributed, given the latent function. Subclasses are frozen dataclasses."""

    warp: Warp = Warp()  # takes a target, or its mean, to the scale of f

    @property
    def scatters_as_stated(self) -> bool:
        """Whether pseudo-observations scatter as their variances say, so that evidence can scale those."""
        return False

    @abstractmethod
    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        """Return a Gaussian stand-in for each target.

        ``latent`` is the current belief, best without the row itself. Where the result depends on it, the
        caller conditions on the result and asks again, a few times.
        """

    @abstractmethod
    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        """Return the distribution of a new target or, without noise, that of its mean given f."""

    @abstractmethod
    def describe(self) -> str:
        """Say in a few words what this likelihood is."""

    def admits(self, y: Array) -> bool:
        """Return whether all of these targets are possible."""
        return True

    def censored(self, y: Array) -> Array:
        """Return which targets are only upper bounds."""
        return np.zeros(y.shape, bool)

    def mistakes(self, y: Array, latent: Latent) -> Array:
        """Return which targets are taken for gross mistakes, and so have no say in the fit."""
        return np.zeros(y.shape, bool)


def add_noise_scores(scores: Array, latent: Latent, rng: np.random.Generator) -> Array:
    """Return the standard normal scores of f plus noise, (n, n_samples), from those of f."""
    share = signal_share(latent)[:, None]
    return np.sqrt(share) * scores + np.sqrt(1 - share) * rng.normal(size=scores.shape)


def signal_share(latent: Latent) -> Array:
    """Return the share of each row's variance that belongs to f and not to the noise."""
    total = latent.variance + latent.noise
    return latent.variance / np.where(total > 0, total, 1)
