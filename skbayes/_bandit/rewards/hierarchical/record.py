"""What a hierarchical model keeps of its data: sums by arm and period, whose size has a bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skbayes._bandit.rewards.base import insert_zeros, reorder_arms
from skbayes._utils.typing import Array

RECENT_PERIODS = 32  # The latest so many periods are never merged, so late rewards find them by their label.
OLD_PERIODS = 32  # All earlier periods are merged into this many.
TINY = 1e-300  # stands in for a weight of zero in a divisor


class Rows(NamedTuple):
    """Rewards with their place in the model. A row may stand for many plays, by their mean and variance."""

    design: Array  # (n, p): an intercept, and the context
    arms: Array
    periods: Array  # positions in the record
    rewards: Array
    weights: Array
    variances: Any = 0.0


@dataclass(frozen=True)
class Sites:
    """Gaussian stand-ins for the likelihood, as precision-weighted sums of ``v = [design, value]``."""

    grams: Array  # (K, p + 1, p + 1): each arm's sum of v v'
    by_period: Array  # (K, p + 1, T): each arm's sum of v in each period

    def plus(self, rows: Rows, values: Array, precisions: Array, scatter: Array) -> Sites:
        """Add rows that observe ``values``. ``scatter`` holds the sum of squares within each row."""
        n_arms, size, n_periods = self.by_period.shape
        table = np.column_stack([rows.design, values])
        weighted = (table * precisions[:, None]).ravel()
        # Entry j of a row goes to line ``arm * size + j``, so one sparse product sums over each arm's rows.
        lines = (rows.arms[:, None] * size + np.arange(size)).ravel()
        if size == 2:  # Without context, building a sparse matrix would take longer than the sums.
            products = np.column_stack(
                [np.bincount(lines, weighted * column.repeat(size), n_arms * size) for column in table.T]
            )
        else:
            starts = np.arange(0, len(lines) + 1, size)
            products = sparse.csc_array((weighted, lines, starts), shape=(n_arms * size, len(table))) @ table
        grams = self.grams + products.reshape(self.grams.shape)
        grams[:, -1, -1] += np.bincount(rows.arms, scatter, n_arms)
        sums = np.bincount(lines * n_periods + rows.periods.repeat(size), weighted, self.by_period.size)
        return Sites(grams, self.by_period + sums.reshape(self.by_period.shape))

    def squared_errors(self, weights: Array, effects: Array) -> Array:
        """Return each arm's weighted sum of ``(value - design @ weights - effect of the period)^2``."""
        residual = np.column_stack([-weights, np.ones(len(weights))])
        total = np.einsum("ki,kij,kj->k", residual, self.grams, residual)
        total -= 2 * np.einsum("ki,ki->k", residual, self.by_period @ effects)
        return np.maximum(total + self.by_period[:, 0] @ effects**2, 0)


@dataclass(frozen=True)
class Record:
    """Without context, the totals of each arm and period are kept, and fitted anew at each update.

    Rows with a context, and the totals of old periods, are settled instead: they live on only as sites.
    """

    labels: tuple[Any, ...]  # (T,): None for a period that was made by merging
    effects: Array  # (T,): the latest estimate of what each period adds to all arms
    plays: Array  # (K, T)
    totals: Array  # (K, T, 3): the sums of 1, r and r^2 over the plays that are not settled
    settled: Sites

    @classmethod
    def empty(cls, n_arms: int, n_columns: int) -> Record:
        size = n_columns + 2
        sites = Sites(np.zeros((n_arms, size, size)), np.zeros((n_arms, size, 0)))
        return cls((), np.zeros(0), np.zeros((n_arms, 0)), np.zeros((n_arms, 0, 3)), sites)

    def _map(self, change: Callable[[Array], Array]) -> Record:
        sites = Sites(change(self.settled.grams), change(self.settled.by_period))
        return Record(self.labels, self.effects, change(self.plays), change(self.totals), sites)

    def discounted(self, decay: float) -> Record:
        return self if decay == 1 else self._map(lambda sums: sums * decay)

    def rearranged(self, sources: Array) -> Record:
        return self._map(lambda sums: reorder_arms(sums, sources))

    def widened(self, n_new: int) -> Record:
        grams, by_period = self.settled.grams, self.settled.by_period
        sites = Sites(insert_zeros(grams, -1, n_new, 1, 2), insert_zeros(by_period, -1, n_new, 1))
        return replace(self, settled=sites)

    def with_periods(self, labels: list[Any]) -> Record:
        """Append those of the labels that are new."""
        new = [label for label in labels if label not in self.labels]
        if not new:
            return self
        n_old, n_new = len(self.labels), len(new)
        return Record(
            (*self.labels, *new),
            insert_zeros(self.effects, n_old, n_new, 0),
            insert_zeros(self.plays, n_old, n_new, 1),
            insert_zeros(self.totals, n_old, n_new, 1),
            Sites(self.settled.grams, insert_zeros(self.settled.by_period, n_old, n_new, 2)),
        )

    def counted(self, rows: Rows, in_totals: bool) -> Record:
        """Add the rows to the plays and, if asked, to the totals."""
        cells = rows.arms * len(self.labels) + rows.periods

        def table(power: int) -> Array:
            sums = np.bincount(cells, rows.weights * rows.rewards**power, self.plays.size)
            return sums.reshape(self.plays.shape)

        plays = table(0)
        totals = self.totals + np.dstack([plays, table(1), table(2)]) if in_totals else self.totals
        return replace(self, plays=self.plays + plays, totals=totals)

    def open_rows(self, n_periods: int | None = None) -> Rows:
        """Return the totals that are not settled as rows: of all periods, or of the first so many."""
        arms, periods = np.nonzero(self.totals[:, :n_periods, 0] > TINY)
        weights, sums, squares = self.totals[arms, periods].T
        means, design = sums / weights, np.ones((len(arms), self.settled.grams.shape[1] - 1))
        return Rows(design, arms, periods, means, weights, np.maximum(squares / weights - means**2, 0))

    def with_old_periods_merged(self, sites: Sites, average: Callable[[Array, Array], float]) -> Record:
        """Bring the number of periods back to its bound. ``sites`` also holds the old periods' totals.

        Periods that split their traffic alike can be pooled without biasing a comparison of arms. So the
        most alike are merged first, once the estimated difference between their effects has been taken out.
        ``average`` gives the effect of the merged period from theirs and from their plays.
        """
        n_old, labels = len(self.labels) - RECENT_PERIODS, list(self.labels)
        grams, by_period = sites.grams.copy(), sites.by_period.copy()
        effects, plays, totals = self.effects.copy(), self.plays.copy(), self.totals.copy()
        totals[:, :n_old] = 0
        old = list(range(n_old))
        while len(old) > OLD_PERIODS:
            first, second = pair = [old[index] for index in _most_alike(plays[:, old])]
            merged_effect = average(effects[pair], plays[:, pair].sum(axis=0))
            for period in pair:
                _lower_values(grams, by_period[:, :, period], effects[period] - merged_effect)
            by_period[:, :, first] += by_period[:, :, second]
            plays[:, first] += plays[:, second]
            labels[first], effects[first] = None, merged_effect
            old.remove(second)
        kept = [*old, *range(n_old, len(labels))]
        sites = Sites(grams, by_period[:, :, kept])
        return Record(tuple(labels[t] for t in kept), effects[kept], plays[:, kept], totals[:, kept], sites)


def _most_alike(plays: Array) -> tuple[int, int]:
    """Return the two periods to merge: by Ward's criterion, on the Hellinger distance of their splits."""
    sizes = np.maximum(plays.sum(axis=0), TINY)
    roots = np.sqrt(plays / sizes)
    costs = (1 - roots.T @ roots) / (1 / sizes + 1 / sizes[:, None])
    firsts, seconds = np.triu_indices(len(sizes), 1)
    best = costs[firsts, seconds].argmin()
    return firsts[best], seconds[best]


def _lower_values(grams: Array, period_sums: Array, amount: float) -> None:
    """Change the sums in place, as if all values of one period were lower by ``amount``."""
    grams[:, -1, :] -= amount * period_sums
    period_sums[:, -1] -= amount * period_sums[:, 0]
    grams[:, :, -1] -= amount * period_sums
