"""The training rows of one output in a canonical form."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from skbayes._gaussian.sites import Sites
from skbayes._gp.data import Data
from skbayes._gp.rows import TrainingRows
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct pairs of an input and a target, sorted.

    They are the same however the user's rows were ordered, and whether a row was repeated or weighted.
    """

    X: Array
    y: Array
    censored: Array  # where the true target is only known to exceed y
    groups: Array  # equal where X is
    counts: Array
    noise_scale: Array
    weights: Array  # the counts, but with exact copies counted once, as ``Data.without_copies`` does

    def __len__(self) -> int:
        return len(self.y)

    @property
    def targets(self) -> Array:
        """The targets as a likelihood takes them: with a second column if some are censored."""
        return np.column_stack([self.y, self.censored]) if self.censored.any() else self.y

    def take(self, rows: Array) -> Examples:
        """Return some of the examples, whose order must stay."""
        return Examples(*(getattr(self, field.name)[rows] for field in fields(self)))

    def sample(self, size: int) -> Array:
        """Return the sorted indices of at most ``size`` random examples; the same ones at every call."""
        if len(self) <= size:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), size, replace=False))

    def sites(self, values: Array, precisions: Array) -> Sites:
        """Return sites for the examples. A cavity leaves out one count, or all of them if they are copies."""
        own = np.where(self.weights < self.counts, self.counts, np.minimum(self.counts, 1))
        rows = np.cumsum(np.append(0, np.diff(self.groups) > 0))
        return Sites(self.targets, rows, self.counts, own, values, precisions)

    def data(self, sites: Sites) -> Data:
        """Return the sites as a solver takes them."""
        starts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        X = self.X if len(starts) == len(self) else self.X[starts]
        return Data.merge(X, starts, sites.values, self.counts, sites.precisions**-0.5)


def distinct_examples(rows: TrainingRows, output: int) -> tuple[Examples, Array]:
    """Return the examples of one output, and the example of each row of non-zero count."""
    data, kept = rows.merged[output], rows.groups >= 0
    censored = np.zeros(len(kept), bool) if rows.censored is None else rows.censored[:, output]
    keys = groups, y, censored, scales = [
        values[kept] for values in (rows.groups, rows.Y[:, output], censored, rows.noise_scale)
    ]
    has_equal_inputs = len(groups) > len(data)
    order = np.lexsort(keys[::-1]) if has_equal_inputs else np.argsort(groups)
    is_new = np.append(True, np.diff([key[order] for key in keys]).any(axis=0))
    places = np.empty(len(y), dtype=int)
    places[order] = np.cumsum(is_new) - 1
    first, counts = order[is_new], np.bincount(places, rows.counts[kept])
    share = (data.without_copies().counts / data.counts)[groups[first]]
    X = data.X[groups[first]] if has_equal_inputs else data.X
    return Examples(
        X, y[first], censored[first], groups[first], counts, scales[first], counts * share
    ), places
