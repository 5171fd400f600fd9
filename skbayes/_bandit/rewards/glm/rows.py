"""The rewards of one fit, laid out so that each arm's rows meet its weights in one matrix product."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.factorize import compress_root
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array


class Block(NamedTuple):
    """The rows of one arm, in order of their moments."""

    arm: int
    rows: slice
    table: Array  # (n, p + 1): the design, and a column for the values of the sites
    starts: Array  # the first row of each moment


class Rows(NamedTuple):
    """Without context there are no blocks, and a row holds all the plays of an arm in one moment."""

    arms: Array
    moments: Array  # positions in the record
    rewards: Array
    weights: Array
    variances: Any = 0.0  # among the plays of a row
    blocks: tuple[Block, ...] = ()

    @classmethod
    def of_plays(cls, table: Array, arms: Array, moments: Array, rewards: Array, weights: Array) -> Rows:
        """Sort plays by arm and moment. ``table`` holds their design and one more column."""
        cells = arms * (moments.max() + 1) + moments
        order = cells.argsort(kind="stable")
        table, arms, cells = table[order], arms[order], cells[order]
        starts = np.concatenate([[0], 1 + (cells[1:] != cells[:-1]).nonzero()[0]])
        edges = np.concatenate([[0], np.bincount(arms).cumsum()])
        spans = zip(pairwise(edges.tolist()), pairwise(starts.searchsorted(edges).tolist()), strict=True)
        blocks = [
            Block(arm, slice(first, end), table[first:end], starts[low:high] - first)
            for arm, ((first, end), (low, high)) in enumerate(spans)
            if end > first
        ]
        return cls(arms, moments[order], rewards[order], weights[order], 0.0, tuple(blocks))

    def with_shared(self, table: Array) -> Rows:
        """Give each arm the same design, as when labels tell about all arms. The rows must be by arm."""
        spans = enumerate(pairwise(range(0, len(self.arms) + 1, len(table))))
        return self._replace(blocks=tuple(Block(k, slice(*span), table, np.array([0])) for k, span in spans))

    def beliefs(self, weights: GaussianWeights) -> tuple[Array, Array]:
        """Return the mean and the variance of ``design @ weights`` of each row's arm."""
        if not self.blocks:
            return weights.mean[self.arms, 0], (weights.root[:, 0] ** 2).sum(axis=1)[self.arms]
        means, variances = np.empty((2, len(self.arms)))
        for arm, rows, table, _ in self.blocks:
            design, root = table[:, :-1], weights.root[arm]
            loadings = design @ (compress_root(root) if len(design) > 8 * len(root) + 500 else root)
            means[rows] = design @ weights.mean[arm]
            variances[rows] = np.einsum("ij,ij->i", loadings, loadings)
        return means, variances

    def add_products(self, grams: Array, by_moment: Array, values: Array, precisions: Array) -> None:
        """Add the rows' sites to each arm's sums, in place."""
        for arm, rows, table, starts in self.blocks:
            table[:, -1] = values[rows]
            weighted = table * precisions[rows, None]
            grams[arm] += weighted.T @ table
            by_moment[arm, :, self.moments[rows][starts]] += np.add.reduceat(weighted, starts)
        if len(self.arms) and not self.blocks:
            pulls = precisions * values
            for line, terms in enumerate([precisions, pulls]):
                by_moment[self.arms, line, self.moments] += terms
                grams[:, 0, line] += np.bincount(self.arms, terms, len(grams))
            grams[:, 1, 0] = grams[:, 0, 1]
            grams[:, -1, -1] += np.bincount(self.arms, pulls * values, len(grams))
