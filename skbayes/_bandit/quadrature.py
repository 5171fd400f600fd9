"""Integrals over the arms' posteriors: the probability of being the best, and the expected loss.

F_k is the distribution function of arm k. For independent arms, ``G = prod F_k`` is that of the best arm's
reward. For arms that depend on each other, the integrals are averages over fixed draws.
"""

from collections.abc import Iterator

import numpy as np
from scipy import integrate, special

from skbayes._bandit.marginals import CorrelatedMarginals, DependentMarginals, IndependentMarginals, Marginals
from skbayes._utils.blocks import row_blocks
from skbayes._utils.typing import Array

TAIL_STDS = 6.0  # The nodes reach this many normal standard deviations, which leaves out a tail of 1e-9.


def probability_best(marginals: Marginals, excluded: Array | None = None) -> Array:
    """Return each arm's probability of being the best of those not excluded, (n, K).

    Arm k is the best with probability ``int G d(log F_k)``. So the rise of G between two nodes is shared
    among the arms in proportion to their rises of ``log F_k``. That needs no densities and sums to one.
    """
    if isinstance(marginals, CorrelatedMarginals) and marginals.shape[1] == 2 and excluded is None:
        leads = marginals.own.location @ [[1, -1], [-1, 1]]
        shared = ((marginals.design @ (marginals.loadings[0] - marginals.loadings[1])) ** 2).sum(axis=1)
        return special.ndtr(leads / np.sqrt(shared + (marginals.own.scale**2).sum(axis=1))[:, None])
    if isinstance(marginals, DependentMarginals):
        return _share_of_wins(marginals, excluded)
    result = np.empty(marginals.shape)
    for rows, part, quantiles in _blocks(marginals):
        if excluded is not None:
            quantiles = np.where(excluded[rows, None], -np.inf, quantiles)
        cdf = part.cdf(_nodes(quantiles, quantiles[:, 0].max(axis=1), marginals))
        if excluded is not None:
            cdf = np.where(excluded[rows, None], 1.0, cdf)
        log_cdf = np.log(np.maximum(cdf, 1e-300))
        rises = np.maximum(np.diff(log_cdf, axis=1), 0)
        rate = np.diff(np.exp(log_cdf.sum(axis=2)), axis=1) / np.maximum(rises.sum(axis=2), 1e-300)
        result[rows] = (np.maximum(rate, 0)[:, None] @ rises)[:, 0]
    return result / result.sum(axis=1, keepdims=True)


def _share_of_wins(marginals: DependentMarginals, excluded: Array | None) -> Array:
    wins = np.zeros(marginals.shape)
    for rows, draws in marginals.fixed_draws():
        if excluded is not None:
            draws = np.where(excluded[rows, None], -np.inf, draws)
        cells = draws.argmax(axis=2) + wins.shape[1] * np.arange(len(draws))[:, None]
        wins[rows] = np.bincount(cells.ravel(), minlength=wins[rows].size).reshape(len(draws), -1)
    return wins / marginals.n_fixed_draws


def probability_of(marginals: Marginals, chosen: Array, excluded: Array | None) -> Array:
    """Return the probability that each chosen arm had. Without context, equal masks share one integral."""
    cases = np.arange(len(chosen)) % marginals.shape[0]
    if excluded is not None and marginals.shape[0] == 1:
        excluded, inverse = np.unique(excluded, axis=0, return_inverse=True)
        marginals, cases = marginals.take(np.zeros(len(excluded), np.intp)), inverse.ravel() + cases
    elif excluded is not None:
        excluded = np.broadcast_to(excluded, marginals.shape)
    # An arm that was chosen had a chance, even if that is below what the integral resolves.
    least = special.ndtr(-TAIL_STDS)
    if isinstance(marginals, DependentMarginals):
        least = 1 / marginals.n_fixed_draws
    return np.maximum(probability_best(marginals, excluded)[cases, chosen], least)


def expected_loss(marginals: Marginals) -> Array:
    """Return the expected reward of the best arm less that of each arm, (n, K).

    The leader is the arm with the best mean. Its loss is ``int (F_leader - G)``, which stays accurate
    however small it is. Every other arm loses that much, plus its distance from the leader's mean.
    """
    means = marginals.mean_reward()
    leaders, loss = means.argmax(axis=1), means.max(axis=1, keepdims=True) - means
    if isinstance(marginals, DependentMarginals):
        for rows, draws in marginals.fixed_draws():
            leading = draws[np.arange(len(draws)), :, leaders[rows]]
            gaps = marginals.reward(draws.max(axis=2)) - marginals.reward(leading)
            loss[rows] += gaps.mean(axis=1, keepdims=True)
        return loss
    for rows, part, quantiles in _blocks(marginals):
        index = np.arange(len(quantiles))
        nodes = _nodes(quantiles, quantiles[index, 0, leaders[rows]], marginals)
        cdf = part.cdf(nodes)
        gap = cdf[index, :, leaders[rows]] - cdf.prod(axis=2)
        loss[rows] += integrate.trapezoid(gap, part.reward(nodes))[:, None]
    return loss


def _blocks(marginals: IndependentMarginals) -> Iterator[tuple[slice, IndependentMarginals, Array]]:
    """Yield blocks of contexts, each with its marginals and their quantiles, (n, levels, K)."""
    (n_rows, n_arms), (n_levels, n_nodes) = marginals.shape, marginals.resolution
    levels = special.ndtr(np.linspace(-TAIL_STDS, TAIL_STDS, n_levels))
    for rows in row_blocks(n_rows, min(n_levels * n_arms, n_nodes) * n_arms):
        part = marginals.take(rows)
        yield rows, part, part.quantile(levels)


def _nodes(quantiles: Array, lowest: Array, marginals: IndependentMarginals) -> Array:
    """Return nodes above ``lowest`` that follow all arms' quantiles, so narrow posteriors get their share."""
    pool = np.sort(quantiles.reshape(len(quantiles), -1), axis=1)
    first, last = (pool < lowest[:, None]).sum(axis=1), pool.shape[1] - 1
    ranks = np.linspace(first, last, min(pool.shape[1], marginals.resolution[1]), axis=1)
    below = np.minimum(ranks.astype(int), last - 1)
    low, high = np.take_along_axis(pool, below, axis=1), np.take_along_axis(pool, below + 1, axis=1)
    return np.minimum(low + (ranks - below) * (high - low), high)
