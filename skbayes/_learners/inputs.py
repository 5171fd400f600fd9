"""The columns on which trees split: numbers, the calendar, and the effects of levels and words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._learners.design import Design
from skbayes._learners.folds import View
from skbayes._learners.targets import N_FOLDS, Responses, bent
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

FEW_LEVELS = 32  # Up to so many, trees can tell the levels apart. Of more, they get the pooled effects.
N_DIRECTIONS = 3  # The effects on many classes are reduced to so many columns.
PRIOR_ROWS = 5  # A rare level is ranked as if it had so many more rows, with the overall mean.


@dataclass(frozen=True, eq=False)
class TreeInputs:
    """The columns are: the design's tracks; how common each level is, in categories of many; the effects of
    those, of words and of days; the sum of all effects; and in each fold, the ranks of few levels.
    """

    design: Design
    effects: Array  # (p, n_scores), given all rows
    gaps: Array  # (2, k): the tracks that have gaps, and the tracks that mark those
    is_few: Array  # of each category
    counts: Array  # (p,) the rows of each level
    ranks: Array  # (p, folds)
    pooled: Array  # the groups whose effects are columns
    directions: Array  # (pooled, n_scores, N_DIRECTIONS or fewer)
    reach: tuple[float, float]  # of the sum of the effects

    @classmethod
    def of(
        cls, design: Design, encoder: ColumnEncoder, matrix: Any, effects: Array, responses: Responses
    ) -> TreeInputs:
        """Lay out the columns, given the design's matrix and the effects that fit it."""
        tracks = {column: track for track, column in enumerate(design.numbers.tolist())}
        marked = ((encoder.positions(source)[0], marker) for source, marker in encoder.gap_markers.items())
        gaps = np.array([(tracks[a], tracks[b]) for a, b in marked if a in tracks and b in tracks], int)
        n_groups, n_categories = len(design.n_levels) + len(design.texts), len(design.categories)
        is_few = design.n_levels[:n_categories] <= FEW_LEVELS
        pooled = np.flatnonzero(
            (design.sizes[:n_groups] > FEW_LEVELS) | (np.arange(n_groups) >= len(design.n_levels))
        )
        spans = [slice(start, start + size) for start, size in zip(design.starts, design.sizes, strict=True)]
        m = responses.n_scores
        directions = [_leading_directions(effects[spans[group]]) for group in pooled]

        counts, ranks = matrix.sum(axis=0), np.zeros((len(effects), N_FOLDS))
        for fold in range(N_FOLDS) if is_few.any() else ():
            weights = responses.weights * (responses.folds != fold)
            centred = responses.values - weights @ responses.values / weights.sum()
            totals, sums = np.hsplit(
                matrix.T @ (weights[:, None] * np.column_stack([np.ones(len(weights)), centred])), [1]
            )
            for levels in (spans[group] for group in np.flatnonzero(is_few)):
                means = sums[levels] / (totals[levels] + PRIOR_ROWS)
                ranks[levels, fold] = means @ _leading_directions(means * np.sqrt(totals[levels]))[:, 0]
        shape = len(pooled), m, min(m, N_DIRECTIONS)
        return cls(
            design,
            effects,
            gaps.reshape(-1, 2).T,
            is_few,
            counts,
            ranks,
            pooled,
            np.reshape(directions, shape),
            responses.reach,
        )

    @cached_property
    def _projection(self) -> Array:
        """From each entry's effects to the columns of the pooled groups, (entries * n_scores, columns)."""
        members = self.design.groups[:, None] == self.pooled
        return np.einsum("eg,gmd->emgd", members, self.directions).reshape(
            len(members) * self.effects.shape[1], -1
        )

    def _columns(self, X: Array, effects: Array, is_new: bool) -> tuple[Array, Array]:
        (places, factors), tracks = self.design.entries(X), self.design.tracks(X)
        if self.gaps.size:  # A gap lies below all values, so that one split sets it apart.
            (_, spread, least, _), (values, marks) = self.design.lines, self.gaps
            tracks[:, values] = np.where(tracks[:, marks] > 0.5, (least - spread)[values], tracks[:, values])
        terms = effects[places] * factors[..., None]
        levels, is_known = places[:, : len(self.is_few)], factors[:, : len(self.is_few)]
        counts = (self.counts[levels] - (not is_new)) * is_known  # A training row does not count itself.
        ranks = (self.ranks[levels] * is_known[..., None])[:, self.is_few].reshape(len(X), -1)
        pooled, total = terms.reshape(len(X), -1) @ self._projection, bent(terms.sum(axis=1), self.reach)
        return np.concatenate([tracks, counts[:, ~self.is_few], pooled, total[:, :1], ranks], axis=1), total

    def columns(self, X: Array) -> tuple[Array, Array]:
        """Return the columns of new rows, and the sum of their effects."""
        return self._columns(X, self.effects, is_new=True)

    def view(self, X: Array, responses: Responses, without: Array, fold: int) -> View:
        """Return the training rows for one fold's trees, given the effects ``without`` each pair of folds."""
        width, n_ranks = self.columns(X[:1])[0].shape[1], N_FOLDS * self.is_few.sum()
        is_amount = responses.log_shares is None
        # Trees of labels cannot start from the sum of the effects, and as a column it draws their splits.
        kept = np.append(
            np.arange(width - n_ranks - (not is_amount)), np.arange(width - n_ranks + fold, width, N_FOLDS)
        )
        columns, totals = np.empty((len(X), len(kept))), np.empty((len(X), responses.n_scores))
        for other in range(N_FOLDS):
            effects, members = without[:, fold, other].copy(), np.flatnonzero(responses.folds == other)
            for rows in np.array_split(members, 1 + len(members) * responses.n_scores // 5000):
                found, totals[rows] = self._columns(X[rows], effects, is_new=False)
                columns[rows] = found[:, kept]
        return View(columns, kept, totals * is_amount)


def _leading_directions(effects: Array) -> Array:
    """Return the principal directions of the rows as columns, each with its largest entry positive."""
    directions = np.linalg.eigh(effects.T @ effects)[1][:, ::-1][:, :N_DIRECTIONS]
    return directions * np.sign(np.take_along_axis(directions, abs(directions).argmax(axis=0)[None], 0))
