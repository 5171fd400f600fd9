"""A sample of the contexts so far, over which overall rewards are averaged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._bandit.rewards.base import TINY
from skbayes._gaussian.factorize import cholesky, solve
from skbayes._utils.typing import Array

SAMPLE_SIZE = 2048  # Up to so many distinct contexts are kept exactly.


@dataclass(frozen=True)
class Visitors:
    contexts: Array
    weights: Array
    mean: Array  # of all contexts, measured from the first that is kept
    is_sample: bool = False

    @classmethod
    def empty(cls, n_columns: int) -> Visitors:
        return cls(np.empty((0, n_columns)), np.empty(0), np.zeros(n_columns))

    def widened(self, n_new: int) -> Visitors:
        contexts, mean = np.pad(self.contexts, ((0, 0), (0, n_new))), np.pad(self.mean, (0, n_new))
        return Visitors(contexts, self.weights, mean, self.is_sample)

    def discounted(self, decay: float) -> Visitors:
        return Visitors(self.contexts, np.maximum(self.weights * decay, TINY), self.mean, self.is_sample)

    def updated(self, contexts: Array, weights: Array) -> Visitors:
        rows, counts = np.concatenate([self.contexts, contexts]), np.concatenate([self.weights, weights])
        first, total, is_sample = rows[0], counts.sum(), self.is_sample
        mean = (self.weights.sum() * self.mean + weights @ (contexts - first)) / total
        if len(rows) > 2 * SAMPLE_SIZE:
            keys = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
            _, kept, codes = np.unique(keys, return_index=True, return_inverse=True)
            counts = np.bincount(codes, counts)
            if len(kept) > SAMPLE_SIZE:  # Systematic sampling: each step along the weights picks one row.
                picks = np.diff(np.round(counts.cumsum() / total * SAMPLE_SIZE), prepend=0)
                kept, counts, is_sample = kept[picks > 0], picks[picks > 0] * total / SAMPLE_SIZE, True
            rows, mean = rows[kept], mean + (first - rows[kept[0]])
        return Visitors(rows, counts, mean, is_sample)

    @cached_property
    def shares(self) -> Array:
        """Each context's share, (n, 1). Those of a sample give the true mean (Deville and Sarndal 1992)."""
        shares = self.weights / self.weights.sum()
        if self.is_sample:
            rows = self.contexts - self.contexts[0]
            mean = shares @ rows
            spread = np.sqrt(shares @ (rows - mean) ** 2)
            spread[spread == 0] = np.inf
            rows = (rows - mean) / spread
            factor = cholesky(rows.T * shares @ rows + 1e-3 * np.eye(len(mean)))
            shares = shares * np.maximum(1 + rows @ solve(factor, (self.mean - mean) / spread), 0)
        return shares[:, None] / shares.sum()
