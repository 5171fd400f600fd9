"""The posterior of each arm's expected reward, at each context on its own.

Parameters have the shape (n, K), for n contexts and K arms. Draws, quantiles and distribution functions use
a latent scale, such as the log odds. ``reward`` maps that scale to rewards and keeps the order, so the best
arm is the same on both.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import special
from scipy.stats import qmc

from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

FAR_LOG_ODDS = -200.0  # Below this, a Beta's distribution function is x^alpha / (alpha B(alpha, beta)).
FEW_ARMS = 32  # Up to so many arms, their covariance is factorised, which takes the fewest normal variables.
HERMITE_NODES, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)  # for means under a Gaussian
MAX_LOG_REWARD = 300.0  # A log link stops here, so that a wild context cannot overflow a sum of rewards.
SOBOL_DIMENSIONS = 64  # Beyond these, quasi-random points are hardly better than random ones.


class Link(NamedTuple):
    """The map from an expected reward to the latent scale, its inverse, and the slope of that inverse."""

    latent: Callable[[Any], Array]
    reward: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    low: float = -np.inf
    high: float = np.inf

    def of_mean(self, mean: Any) -> Array:
        """Return the latent value of a mean, which may have been rounded to the end of its range."""
        return self.latent(np.clip(mean, self.low, self.high))


def _bounded_exp(latent: Array) -> Array:
    return np.exp(np.minimum(latent, MAX_LOG_REWARD))


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOG = Link(np.log, _bounded_exp, _bounded_exp, 1e-200)
LOGIT = Link(special.logit, special.expit, lambda f: special.expit(f) * special.expit(-f), 1e-200, 1 - 1e-15)


@dataclass(frozen=True)
class BetaMarginals:
    """Independent Beta rates. They are drawn as log odds, since extreme rates would round to 0 or 1."""

    alpha: Array
    beta: Array
    resolution: ClassVar = 257, 1024  # of integrals: the quantiles of each arm, and the most nodes

    @property
    def shape(self) -> tuple[int, ...]:
        return self.alpha.shape

    def take(self, rows: slice | Array) -> BetaMarginals:
        return BetaMarginals(self.alpha[rows], self.beta[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # The log odds are the log ratio of two Gamma variables. Each Gamma(a) is drawn as
        # Gamma(a + 1) U^(1 / a) with a uniform U, because the log of that cannot underflow.
        shapes = np.empty((2, *shape))
        shapes[0], shapes[1] = self.alpha, self.beta
        flat = shapes.ravel()  # NumPy draws much faster along one axis.
        logs = np.log(rng.standard_gamma(flat + 1.0)) - rng.standard_exponential(len(flat)) / flat
        return (logs[: len(flat) // 2] - logs[len(flat) // 2 :]).reshape(shape)

    def _mirrored(self, where: Array) -> tuple[Array, Array, Array]:
        """Return alpha, beta and log(alpha B(alpha, beta)), with alpha and beta swapped at ``where``.

        The swap turns an upper tail into a lower one, which floating point resolves far better.
        """
        alpha, beta = self.alpha[:, None], self.beta[:, None]
        near, far = np.where(where, beta, alpha), np.where(where, alpha, beta)
        return near, far, np.log(near) + special.betaln(alpha, beta)

    def cdf(self, x: Array) -> Array:
        """Map (n, m) points to (n, m, K) probabilities."""
        is_upper, x = x[:, :, None] > 0, -abs(x[:, :, None])
        alpha, beta, log_divisor = self._mirrored(is_upper)
        tail = special.betainc(alpha, beta, special.expit(x))
        np.exp(alpha * x - log_divisor, out=tail, where=x < FAR_LOG_ODDS)
        return np.where(is_upper, 1 - tail, tail)

    def quantile(self, levels: Array) -> Array:
        """Map (m,) levels to (n, m, K) points."""
        is_upper = levels[:, None] > special.betainc(self.alpha, self.beta, 0.5)[:, None]
        alpha, beta, log_divisor = self._mirrored(is_upper)
        tail = np.where(is_upper, 1 - levels[:, None], levels[:, None])
        x = (np.log(tail) + log_divisor) / alpha
        x = np.where(x < FAR_LOG_ODDS, x, special.logit(special.betaincinv(alpha, beta, tail)))
        return np.where(is_upper, -x, x)

    def reward(self, latent: Array) -> Array:
        return special.expit(latent)

    def mean_reward(self) -> Array:
        return self.alpha / (self.alpha + self.beta)


@dataclass(frozen=True)
class GaussianMarginals:
    """Independent Gaussians on the scale of ``link(reward - offset)``."""

    location: Array
    scale: Array
    offset: float = 0.0
    link: Link = IDENTITY
    resolution: ClassVar = 49, 128  # It is lower, as there may be many contexts.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.location.shape

    def take(self, rows: slice | Array) -> GaussianMarginals:
        return replace(self, location=self.location[rows], scale=self.scale[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.location + self.scale * rng.standard_normal(shape)

    def cdf(self, x: Array) -> Array:
        return special.ndtr((x[:, :, None] - self.location[:, None]) / self.scale[:, None])

    def quantile(self, levels: Array) -> Array:
        return self.location[:, None] + self.scale[:, None] * special.ndtri(levels[:, None])

    def reward(self, latent: Array) -> Array:
        return self.link.reward(latent) + self.offset

    def mean_reward(self) -> Array:
        if self.link is IDENTITY:
            return self.reward(self.location)
        if self.link is LOG:
            return self.reward(self.location + self.scale**2 / 2)
        means, weights = np.empty(self.shape), HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()
        for rows in row_blocks(len(means), len(weights) * self.shape[1]):
            latent = self.location[rows, :, None] + self.scale[rows, :, None] * HERMITE_NODES
            means[rows] = self.reward(latent) @ weights
        return means


class DependentMarginals(ABC):
    """Arms that depend on each other, given as a function of independent standard normal variables.

    Their integrals have no product form, so they are averages over one fixed set of quasi-random points.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def n_normals(self) -> int:
        """The number of normal variables behind one draw of all arms."""

    @property
    @abstractmethod
    def is_contextual(self) -> bool: ...

    @abstractmethod
    def at(self, normals: Array) -> Array:
        """Map (n or 1, m, n_normals) normal variables to (n, m, K) draws."""

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def quantile(self, levels: Array) -> Array:
        """Map (m,) levels to (n, m, K) points."""

    @abstractmethod
    def reward(self, latent: Array) -> Array: ...

    @abstractmethod
    def mean_reward(self) -> Array: ...

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        normals = rng.standard_normal((shape[0], self.n_normals))
        if self.shape[0] == 1:
            return self.at(normals[None])[0]
        parts = self._blocks(n_draws=1)
        return np.concatenate([self.take(rows).at(normals[rows, None])[:, 0] for rows in parts])

    @property
    def n_fixed_draws(self) -> int:
        """A power of two. It is smaller with contexts and with very many arms, to save time."""
        most = 2**11 if self.is_contextual else 2**14
        return int(np.clip(2 ** (23 - self.n_normals.bit_length()), 2**7, most))

    def fixed_draws(self) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of contexts, each with its draws at the fixed points, (n, n_fixed_draws, K)."""
        normals = fixed_normals(self.n_fixed_draws, self.n_normals)
        for rows in self._blocks(len(normals)):
            yield rows, self.take(rows).at(normals[None])

    def _blocks(self, n_draws: int) -> list[slice]:
        n_rows, n_arms = self.shape
        return row_blocks(n_rows, n_arms * max(n_draws, self.n_normals, 256), BLAS_SIZED)


@dataclass(frozen=True)
class CorrelatedMarginals(DependentMarginals):
    """Gaussian arms, with an error of their own and one that they share."""

    own: GaussianMarginals
    design: Array  # (n, p)
    loadings: Array  # (K, p, G): arm k's shared error is ``design @ loadings[k] @ N(0, I)``

    @property
    def shape(self) -> tuple[int, ...]:
        return self.own.shape

    @property
    def n_normals(self) -> int:
        n_arms = len(self.loadings)
        return n_arms if n_arms <= FEW_ARMS else n_arms + self.loadings.shape[2]

    @property
    def is_contextual(self) -> bool:
        return self.design.shape[1] > 1

    @cached_property
    def _roots(self) -> Array:
        """For few arms, a square root of their whole covariance; else that of its shared part. (n, G, K)"""
        shared = (self.design @ self.loadings).transpose(1, 2, 0)
        if (n_arms := len(self.loadings)) > FEW_ARMS:
            return shared
        covariances = shared.swapaxes(1, 2) @ shared
        diagonals = covariances.reshape(len(shared), -1)[:, :: n_arms + 1]
        diagonals += 1e-13 * diagonals + self.own.scale**2 + 1e-300
        return np.linalg.cholesky(covariances).swapaxes(1, 2)

    def at(self, normals: Array) -> Array:
        n_shared = self._roots.shape[1]
        draws = normals[..., :n_shared] @ self._roots
        if n_shared < normals.shape[-1]:
            draws += normals[..., n_shared:] * self.own.scale[:, None]
        draws += self.own.location[:, None]
        return draws

    def take(self, rows: slice | Array) -> CorrelatedMarginals:
        return CorrelatedMarginals(self.own.take(rows), self.design[rows], self.loadings)

    def each_alone(self) -> GaussianMarginals:
        """Return the same marginals without their dependence."""
        shared = GaussianWeights(self.loadings[:, :, 0], self.loadings).variance(self.design)
        return replace(self.own, scale=np.sqrt(self.own.scale**2 + shared))

    def quantile(self, levels: Array) -> Array:
        return self.each_alone().quantile(levels)

    def reward(self, latent: Array) -> Array:
        return self.own.reward(latent)

    def mean_reward(self) -> Array:
        return self.each_alone().mean_reward()


@lru_cache(maxsize=4)
def fixed_normals(n_points: int, n_dimensions: int) -> Array:
    """Return scrambled Sobol points, padded with random ones, as standard normal variables."""
    rng, n_even = np.random.default_rng(0), min(n_dimensions, SOBOL_DIMENSIONS)
    even = special.ndtri(qmc.Sobol(n_even, seed=rng).random(n_points).clip(1e-10))
    return np.hstack([even, rng.standard_normal((n_points, n_dimensions - n_even))])


IndependentMarginals: TypeAlias = BetaMarginals | GaussianMarginals
Marginals: TypeAlias = IndependentMarginals | DependentMarginals


def draw_rewards(marginals: Marginals, n_samples: int, rng: np.random.Generator) -> Array:
    """Draw the expected rewards from marginals of one row, (K, n_samples)."""
    return marginals.reward(marginals.draw(rng, (n_samples, marginals.shape[1]))).T
