"""What is believed about each arm's expected reward, and the integrals that decisions need.

A belief has parameters of shape (n, K), for n contexts and K arms, and the arms are independent.
It lives on a latent scale, which ``reward`` maps to rewards without changing the order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import special

from skbayes._typing import Array

TAIL = 6.0  # nodes reach this many normal standard deviations, a tail of 1e-9
BLOCK_VALUES = 2**18
FAR_LOG_ODDS = -200.0  # below this, a Beta's distribution function is x^alpha / (alpha B(alpha, beta))
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True)
class BetaBelief:
    """Beta rates, over their log odds: with small parameters the rates themselves round to 0 or 1 and tie."""

    alpha: Array
    beta: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.alpha.shape

    def take(self, rows: slice | Array) -> BetaBelief:
        return BetaBelief(self.alpha[rows], self.beta[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # Gamma(a) is Gamma(a + 1) U^(1 / a), whose log does not underflow.
        shapes, size = np.array([self.alpha, self.beta]), (2, *shape)
        logs = np.log(rng.standard_gamma(shapes + 1, size)) - rng.standard_exponential(size) / shapes
        return logs[0] - logs[1]

    def _mirrored(self, where: Array) -> tuple[Array, Array, Array]:
        """Return alpha and beta, swapped where an upper tail is to be read as a lower, and log(alpha B)."""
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
class BellBelief:
    """Gaussian, or Student-t if ``dof`` is set, over log odds or over rewards less ``offset``."""

    location: Array
    scale: Array
    dof: Array | None = None  # (K,)
    offset: float = 0.0
    log_odds: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.location.shape

    def take(self, rows: slice | Array) -> BellBelief:
        return replace(self, location=self.location[rows], scale=self.scale[rows])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        unit = rng.standard_normal(shape) if self.dof is None else rng.standard_t(self.dof, shape)
        return self.location + self.scale * unit

    def cdf(self, x: Array) -> Array:
        unit = (x[:, :, None] - self.location[:, None]) / self.scale[:, None]
        return special.ndtr(unit) if self.dof is None else special.stdtr(self.dof, unit)

    def quantile(self, levels: Array) -> Array:
        unit = (
            special.ndtri(levels[:, None]) if self.dof is None else special.stdtrit(self.dof, levels[:, None])
        )
        return self.location[:, None] + self.scale[:, None] * unit

    def reward(self, latent: Array) -> Array:
        return special.expit(latent) if self.log_odds else latent + self.offset

    def mean_reward(self) -> Array:
        if not self.log_odds:
            return self.location + self.offset
        total = np.zeros(self.shape)
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            total += weight * special.expit(self.location + node * self.scale)
        return total


Belief: TypeAlias = BetaBelief | BellBelief


def probability_best(belief: Belief, excluded: Array | None = None) -> Array:
    """Return each arm's probability of being the best of those not excluded, (n, K).

    The maximum has the distribution function ``G = prod F_k``, and arm k attains it with probability
    ``int G d(log F_k)``. So each cell's rise of G is shared out in proportion to the rises of
    ``log F_k``, which needs no densities and sums to one.
    """
    result = np.empty(belief.shape)
    for rows, part, quantiles in _blocks(belief):
        if excluded is not None:
            quantiles = np.where(excluded[rows, None], -np.inf, quantiles)
        cdf = part.cdf(_nodes(quantiles, quantiles[:, 0].max(axis=1), belief))
        if excluded is not None:
            cdf = np.where(excluded[rows, None], 1.0, cdf)
        log_cdf = np.log(np.maximum(cdf, 1e-300))
        rises = np.maximum(np.diff(log_cdf, axis=1), 0)
        rate = np.diff(np.exp(log_cdf.sum(axis=2)), axis=1) / np.maximum(rises.sum(axis=2), 1e-300)
        result[rows] = (np.maximum(rate, 0)[:, None] @ rises)[:, 0]
    return result / result.sum(axis=1, keepdims=True)


def probability_of(belief: Belief, chosen: Array, excluded: Array | None) -> Array:
    """Return the probability that each draw's winner had, integrating once per distinct case."""
    cases = np.arange(len(chosen)) % belief.shape[0]
    if excluded is not None and belief.shape[0] == 1:
        excluded, inverse = np.unique(excluded, axis=0, return_inverse=True)
        belief, cases = belief.take(np.zeros(len(excluded), np.intp)), inverse.ravel() + cases
    elif excluded is not None:
        excluded = np.broadcast_to(excluded, belief.shape)
    return np.maximum(probability_best(belief, excluded)[cases, chosen], special.ndtr(-TAIL))


def expected_loss(belief: Belief) -> Array:
    """Return the expected reward of the best arm less that of each arm, (n, K).

    The leader's loss is ``int F_leader - G``, which stays accurate however small it is.
    """
    means = belief.mean_reward()
    leaders, loss = means.argmax(axis=1), means.max(axis=1, keepdims=True) - means
    for rows, part, quantiles in _blocks(belief):
        index = np.arange(len(quantiles))
        nodes = _nodes(quantiles, quantiles[index, 0, leaders[rows]], belief)
        cdf = part.cdf(nodes)
        gap = cdf[index, :, leaders[rows]] - cdf.prod(axis=2)
        loss[rows] += ((gap[:, 1:] + gap[:, :-1]) / 2 * np.diff(part.reward(nodes))).sum(
            axis=1, keepdims=True
        )
    return loss


def _resolution(belief: Belief) -> tuple[int, int]:
    """Return the quantiles per arm and the nodes in all: fewer where each context needs its own."""
    per_context = isinstance(belief, BellBelief) and belief.dof is None
    levels, most = (49, 128) if per_context else (257, 1024)
    return levels, min(levels * belief.shape[1], most)


def _blocks(belief: Belief) -> Iterator[tuple[slice, Belief, Array]]:
    (n_rows, n_arms), (n_levels, n_nodes) = belief.shape, _resolution(belief)
    levels, step = (
        special.ndtr(np.linspace(-TAIL, TAIL, n_levels)),
        max(BLOCK_VALUES // (n_nodes * n_arms), 1),
    )
    for start in range(0, n_rows, step):
        part = belief.take(rows := slice(start, start + step))
        yield rows, part, part.quantile(levels)


def _nodes(quantiles: Array, lowest: Array, belief: Belief) -> Array:
    """Space nodes evenly by rank among all arms' quantiles above ``lowest``, to resolve every width."""
    pool = np.sort(quantiles.reshape(len(quantiles), -1), axis=1)
    first, last = (pool < lowest[:, None]).sum(axis=1), pool.shape[1] - 1
    ranks = np.linspace(first, last, _resolution(belief)[1], axis=1)
    below = np.minimum(ranks.astype(int), last - 1)
    low, high = np.take_along_axis(pool, below, axis=1), np.take_along_axis(pool, below + 1, axis=1)
    return np.minimum(low + (ranks - below) * (high - low), high)
