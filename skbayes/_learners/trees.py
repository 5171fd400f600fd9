"""Fitted trees as plain arrays. All descend at once, so one row costs a few calls however many there are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbayes._utils.blocks import CACHE_SIZED, map_blocks, row_blocks
from skbayes._utils.typing import Array

SWEEP_DEPTH = 6  # After so many levels, the rows that have reached a leaf are put aside,
MIN_SWEPT = 2000  # if there are so many pairs of a row and a tree.


class Nodes(NamedTuple):
    """One tree as scikit-learn describes it. Its root comes first, and a leaf has the children 0 or -1."""

    columns: Array
    thresholds: Array  # A row goes left up to this value.
    left: Array
    right: Array
    values: Array  # (nodes, width)


@dataclass(frozen=True, eq=False)
class Trees:
    """A row at node i moves to ``children[i] + (x[columns[i]] > thresholds[i])``. A leaf is its own child."""

    columns: Array
    thresholds: Array
    children: Array
    values: Array  # (nodes, width), of which those of the leaves count
    n_trees: int  # whose roots follow one another
    depth: int
    first_root: int = 0

    @classmethod
    def of(cls, trees: Sequence[Nodes]) -> Trees:
        """Renumber the nodes level by level, so that siblings are neighbours."""
        sizes = np.array([len(tree.left) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        columns, thresholds, left, right, values = map(np.concatenate, zip(*trees, strict=True))
        splits, pairs = left > 0, np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        levels = [roots]
        while len(below := pairs[levels[-1][splits[levels[-1]]]].ravel()):
            levels.append(below)
        order = np.concatenate(levels)
        splits = splits[order]
        children = np.where(splits, len(trees) + 2 * (np.cumsum(splits) - 1), np.arange(len(order)))
        return cls(
            (columns[order] * splits).astype(np.int32),
            np.where(splits, thresholds[order], np.inf),
            children.astype(np.int32),
            values[order].astype(np.float32),
            len(trees),
            len(levels) - 1,
        )

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        return self.columns.astype(np.intp), self.children.astype(np.intp)  # ``take`` would convert them

    def leaves(self, X: Array) -> Array:
        """Return the leaf of each row in each tree, (n, n_trees)."""
        (columns, children), flat = self._indices, X.ravel()
        roots = np.arange(self.first_root, self.first_root + self.n_trees)
        if len(X) == 1:  # Here the number of calls is all that counts.
            nodes = roots
            for _ in range(self.depth):
                nodes = children[nodes] + (flat[columns[nodes]] > self.thresholds[nodes])
            return nodes[None]
        nodes = np.tile(roots, len(X))
        rows = np.arange(0, X.size, X.shape[1]).repeat(self.n_trees)
        found, moving = nodes, np.arange(len(nodes))
        for level in range(1, self.depth + 1):
            thresholds, places = self.thresholds.take(nodes), columns.take(nodes)
            places += rows
            nodes = children.take(nodes)
            nodes += flat.take(places) > thresholds
            if level % SWEEP_DEPTH == 0 and level < self.depth and len(nodes) > MIN_SWEPT:
                found[moving], going = nodes, np.flatnonzero(thresholds < np.inf)
                nodes, rows, moving = nodes.take(going), rows.take(going), moving.take(going)
        if len(nodes) < len(found):
            found[moving] = nodes
        return (found if len(nodes) < len(found) else nodes).reshape(len(X), -1)

    def totals(self, X: Array, n_sums: int = 1) -> Array:
        """Return sums of the leaves' values, (n, n_sums * width). Tree t adds to sum ``t % n_sums``."""

        def totals(rows: slice) -> Array:
            values = self.values.take(self.leaves(X[rows]), axis=0)
            return values.reshape(len(values), -1, n_sums * values.shape[2]).sum(axis=1, dtype=float)

        if len(X) * self.n_trees <= CACHE_SIZED:
            return totals(slice(None))
        return np.concatenate(list(map_blocks(totals, row_blocks(len(X), self.n_trees, CACHE_SIZED))))
