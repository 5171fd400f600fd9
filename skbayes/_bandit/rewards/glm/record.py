"""What the model keeps of its data: sums by arm and moment, whose size has a bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._bandit.rewards.base import TINY, Decay, reorder_arms
from skbayes._bandit.rewards.glm.rows import Rows
from skbayes._utils.typing import Array

# Row i holds the coefficients of (r + 1)^i.
BINOMIALS = np.array([[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 2, 1, 0, 0], [1, 3, 3, 1, 0], [1, 4, 6, 4, 1]])


class Sums(NamedTuple):
    """The sites of many rows, as precision-weighted sums of ``v = [1, standardised context, value]``."""

    grams: Array  # (K, p + 1, p + 1): each arm's sum of v v'
    by_moment: Array  # (K, p + 1, T): each arm's sum of v in each moment

    def level_basis(self, plays: Array, noises: Array, variance: float, wanders: bool) -> Array:
        """Return the matrix that takes standard normal variables to the effects of the moments.

        These are independent, or a random walk whose clock is the share of the plays. Their mean by the
        sites' precisions is 0, so that an arm's level is as well known as all its plays make it.
        """
        shares, precisions = plays.sum(axis=0) / max(plays.sum(), TINY), 1 / noises @ self.by_moment[:, 0]
        basis = np.eye(len(shares))
        if wanders:
            basis = basis.cumsum(axis=0)[:, 1:] * np.sqrt((shares[1:] + shares[:-1]) / 2)
        return np.sqrt(variance) * (basis - precisions / max(precisions.sum(), TINY) @ basis)

    def restated(self, factors: Array, offsets: Array) -> Sums:
        """Return the sums of ``factors * v + offsets``."""
        grams = self.grams * factors * factors[:, None]
        cross = (grams[:, 0] + grams[:, 0, :1] * (offsets / 2))[:, None] * offsets[:, None]
        grams += cross
        grams += cross.swapaxes(1, 2)
        return Sums(grams, self.by_moment * factors[:, None] + self.by_moment[:, :1] * offsets[:, None])

    def squared_errors(self, weights: Array, effects: Array) -> Array:
        """Return each arm's weighted sum of ``(value - design @ weights - effect of the moment)^2``."""
        residual = np.concatenate([weights, np.full((len(weights), 1), -1.0)], axis=1)
        products = (self.grams @ residual[:, :, None])[:, :, 0] + 2 * (self.by_moment @ effects)
        return np.maximum((products * residual).sum(axis=1) + self.by_moment[:, 0] @ effects**2, 0)


@dataclass(frozen=True)
class Record:
    """Without context, the totals of each arm and moment are kept, and fitted anew at each update.

    Rows with a context, and the totals of merged moments, are settled instead: they live on only as sites.
    """

    bounds: Array  # (T + 1,): moment t holds the rows that came with a number from bounds[t] to the next
    effects: Array  # (T,): the latest estimate of what each moment adds to all arms
    plays: Array  # (K, T)
    totals: Array  # (K, T, 3): the sums of 1, r and r^2 over the plays that are not settled
    power_sums: Array  # (K, 5): the sums of r^0 to r^4 over all plays
    settled: Sums

    @classmethod
    def empty(cls, n_arms: int, n_columns: int) -> Record:
        size, plays = n_columns + 2, np.zeros((n_arms, 0))
        sums = Sums(np.zeros((n_arms, size, size)), np.zeros((n_arms, size, 0)))
        totals, power_sums = np.zeros((n_arms, 0, 3)), np.zeros((n_arms, 5))
        return cls(np.zeros(1, np.intp), np.zeros(0), plays, totals, power_sums, sums)

    def arm_decays(self, decay: Decay) -> Array:
        """Return each arm's mean decay over its plays, (K, 1)."""
        if not np.ndim(decay):
            return np.full((len(self.plays), 1), decay)
        return (self.plays @ decay[self.bounds[:-1]] / np.maximum(self.plays.sum(axis=1), TINY))[:, None]

    def discounted(self, decay: Decay) -> Record:
        if not np.ndim(decay) and decay == 1:
            return self
        by_arm, by_moment = self.arm_decays(decay), decay[self.bounds[:-1]] if np.ndim(decay) else decay
        plays, totals = self.plays * by_moment, self.totals * np.reshape(by_moment, (-1, 1))
        settled = Sums(*(sums * by_arm[:, None] for sums in self.settled))
        return Record(self.bounds, self.effects, plays, totals, self.power_sums * by_arm, settled)

    def rearranged(self, sources: Array) -> Record:
        parts = [reorder_arms(part, sources) for part in (self.plays, self.totals, self.power_sums)]
        settled = Sums(*(reorder_arms(sums, sources) for sums in self.settled))
        return Record(self.bounds, self.effects, parts[0], parts[1], parts[2], settled)

    def widened(self, n_new: int) -> Record:
        places = [-1] * n_new  # The last line of the sums is that of the values.
        grams, by_moment = (np.insert(sums, places, 0, axis=1) for sums in self.settled)
        return replace(self, settled=Sums(np.insert(grams, places, 0, axis=2), by_moment))

    def extended(self, n_numbers: int) -> Record:
        """Append an empty moment for each new number below ``n_numbers``. It starts at the latest level."""
        if (n_new := n_numbers - self.bounds[-1]) <= 0:
            return self
        (grams, by_moment), zeros = self.settled, np.zeros((len(self.plays), n_new))
        bounds = np.append(self.bounds, self.bounds[-1] + 1 + np.arange(n_new))
        effects = np.append(self.effects, [self.effects[-1:].sum()] * n_new)
        plays, totals = np.hstack([self.plays, zeros]), np.hstack([self.totals, np.dstack([zeros] * 3)])
        settled = Sums(grams, np.dstack([by_moment, np.zeros((*grams.shape[:2], n_new))]))
        return Record(bounds, effects, plays, totals, self.power_sums, settled)

    def counted(self, arms: Array, moments: Array, rewards: Array, weights: Array, shift: float) -> Record:
        """Add ``shift`` to the earlier rewards, and then count the new ones. The sites stay as they are."""
        cells, term, sums = arms * len(self.effects) + moments, weights, np.empty((*self.plays.shape, 5))
        for power in range(5):
            sums[:, :, power] = np.bincount(cells, term, self.plays.size).reshape(self.plays.shape)
            term = term * rewards
        totals, power_sums = self.totals, self.power_sums
        if shift:
            change = (BINOMIALS * shift ** abs(np.arange(5)[:, None] - np.arange(5))).T
            totals, power_sums = totals @ change[:3, :3], power_sums @ change
        if self.settled.grams.shape[1] == 2:  # There is no context.
            totals = totals + sums[:, :, :3]
        plays, power_sums = self.plays + sums[:, :, 0], power_sums + sums.sum(axis=1)
        return Record(self.bounds, self.effects, plays, totals, power_sums, self.settled)

    def open_rows(self, is_wanted: Any = True) -> Rows:
        """Return the totals that are not settled as rows: of all moments, or of those that are marked."""
        arms, moments = np.nonzero((self.totals[:, :, 0] > TINY) & is_wanted)
        weights, sums, squares = self.totals[arms, moments].T
        means = sums / weights
        return Rows(arms, moments, means, weights, np.maximum(squares / weights - means**2, 0))

    def merged(self, n_kept: int, settle: Callable[[Rows], Sums]) -> Record:
        """Pool neighbouring moments, once the differences between their effects have been taken out."""
        starts = _starts_of_groups(self.plays, n_kept)
        sizes = np.diff(starts, append=len(self.effects))
        is_merged = (sizes > 1).repeat(sizes)
        grams, by_moment = settle(self.open_rows(is_merged))
        weights = by_moment[:, 0].sum(axis=0) + TINY
        effects = np.add.reduceat(weights * self.effects, starts) / np.add.reduceat(weights, starts)
        excess = self.effects - effects.repeat(sizes)  # Each value is lowered by that of its moment.
        grams[:, -1, :] -= by_moment @ excess
        by_moment[:, -1] -= by_moment[:, 0] * excess
        grams[:, :, -1] -= by_moment @ excess
        return Record(
            np.append(self.bounds[starts], self.bounds[-1]),
            effects,
            np.add.reduceat(self.plays, starts, axis=1),
            np.add.reduceat(self.totals * ~is_merged[:, None], starts, axis=1),
            self.power_sums,
            Sums(grams, np.add.reduceat(by_moment, starts, axis=2)),
        )


def _starts_of_groups(plays: Array, n_groups: int) -> Array:
    """Group neighbours by Ward's criterion, on the Hellinger distance between their splits of the traffic.

    Moments that split it alike can be pooled without biasing a comparison of arms. The last stays apart.
    """
    starts = np.arange(plays.shape[1])
    while len(starts) > n_groups:
        grouped = np.add.reduceat(plays, starts, axis=1)[:, :-1]
        sizes = np.maximum(grouped.sum(axis=0), TINY)
        roots = np.sqrt(grouped / sizes)
        # Among equal splits, the small constant lets the smallest moments go first.
        costs = (1.001 - (roots[:, 1:] * roots[:, :-1]).sum(axis=0)) / (1 / sizes[1:] + 1 / sizes[:-1])
        # Pairs that are cheaper than both their neighbours do not overlap, so they can go in one step.
        beside = np.concatenate([[np.inf], costs, [np.inf]])
        pairs = np.flatnonzero((costs < beside[:-2]) & (costs <= beside[2:]))
        starts = np.delete(starts, 1 + pairs[costs[pairs].argsort()[: (len(starts) - n_groups + 1) // 2]])
    return starts
