"""Predict rows that hold a gap or an unseen level.

A gap stands for any of the values that its column took, and an unseen level for one more level like the
others. Each is replaced by its mean, and adds its variance to that of the prediction.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._gaussian.student import variance_ratio
from skbayes._gaussian.weights import scaled_grams
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.rows import RowSummary
from skbayes._linear.terms import encode
from skbayes._utils.blocks import blocks, dense
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.schema import UNSEEN_GAP
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class Rows:
    """New rows: their design, and the independent effects that it leaves open.

    Each row with gaps has one such effect. So has each unseen level, and its rows share it.
    """

    design: Any  # (n, p)
    members: Any = None  # sparse (n, m): 1 where a row has an effect
    dispersions: Any = None  # (m, k)

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    def __getitem__(self, rows: slice) -> Rows:
        return Rows(self.design[rows], None if self.members is None else self.members[rows], self.dispersions)

    def dispersion(self, joint: bool = False) -> Array | float:
        """Return what the effects add to the dispersion, (n, k), or if ``joint`` (n, n, k)."""
        if self.members is None:
            return 0.0
        return (
            scaled_grams(dense(self.members), self.dispersions) if joint else self.members @ self.dispersions
        )

    def deviations(self, n_samples: int, rng: np.random.Generator) -> Array | float:
        """Draw the sum of each row's effects, (n, k, n_samples)."""
        if self.members is None:
            return 0.0
        stds = np.sqrt(self.dispersions.T)[..., None]
        return np.stack([self.members @ (s * rng.standard_normal((len(s), n_samples))) for s in stds], axis=1)


def complete_rows(
    encoder: ColumnEncoder,
    values: Array,
    levels: dict[int, Array],
    seen: RowSummary,
    posterior: CoefficientPosterior,
) -> Rows:
    """Return the rows for the encoder's values. ``levels`` holds the terms of each category."""
    assert seen.store is not None
    mean, n_rows = seen.store.mean[: len(encoder.slots)], len(values)
    values, is_gap = values.copy(), np.isnan(values)
    is_marked = np.zeros(values.shape[1], bool)  # whether fit saw gaps in the column
    is_marked[[j for j, marker in encoder.gap_markers.items() if mean[marker] > 0]] = True
    members, dispersions = [], []
    stand_ins = []  # pairs of a mask of rows, and the terms that those rows get in place of a column's

    for j, terms in levels.items():
        codes, known = values[:, j], encoder.columns[j].levels
        is_gap[:, j] = codes == (known.index(None) if None in known else UNSEEN_GAP)
        is_new = ~np.isin(codes, encoder.marked_codes[terms]) & ~is_gap[:, j]
        stand_ins.append((is_new, terms, np.full(len(terms), 1 / len(terms))))
        stand_ins.append((is_gap[:, j] & ~is_marked[j], terms, mean[terms]))
        if is_new.any():
            distinct, effects = np.unique(codes[is_new], return_inverse=True)
            members.append(_members(is_new, effects))
            dispersions.append(np.tile(_new_level_dispersion(posterior, j, terms), (len(distinct), 1)))
        values[is_new | (is_gap[:, j] & ~is_marked[j]), j] = UNSEEN_GAP  # which no term marks
    for term, (j, role, _) in enumerate(encoder.slots):
        if role == "value" and not is_marked[j]:
            values[is_gap[:, j], j] = mean[term]
    has_gap = np.count_nonzero(is_gap, axis=1) > 0
    if has_gap.any():
        members.append(_members(has_gap, np.arange(has_gap.sum())))
        dispersions.append(_gap_dispersion(encoder, is_gap[has_gap], levels, seen, posterior))

    design = encode(encoder, values)
    for is_row, terms, shares in stand_ins:
        if is_row.any():
            row = sparse.csr_array((shares, terms, [0, len(terms)]), shape=(1, len(mean)))
            design = design + sparse.csr_array(is_row.reshape(n_rows, 1), dtype=float) @ row
    return (
        Rows(design, sparse.hstack(members, format="csr"), np.vstack(dispersions))
        if members
        else Rows(design)
    )


def _members(is_row: Array, effects: Array) -> Any:
    shape = len(is_row), effects.max() + 1
    return sparse.csr_array((np.ones(len(effects)), (np.flatnonzero(is_row), effects)), shape=shape)


def _new_level_dispersion(posterior: CoefficientPosterior, column: int, terms: Array) -> Array:
    """Return the dispersion of a new level's effect about the mean of the known ones, (k,)."""
    n_levels, effects = len(terms), posterior.coef[terms]
    if n_levels == 1:  # Nothing shows how far levels differ, so the noise stands in.
        return posterior.noise
    squares = ((effects - effects.mean(axis=0)) ** 2 + posterior.level_dispersions[column]).sum(axis=0)
    # A few levels say little about their spread, so it is widened as a Student-t would be.
    return squares / (n_levels - 1) * (1 + 1 / n_levels) * variance_ratio(n_levels + 1)


def _gap_dispersion(
    encoder: ColumnEncoder,
    is_gap: Array,
    levels: dict[int, Array],
    seen: RowSummary,
    posterior: CoefficientPosterior,
) -> Array:
    """Return how far the summed effect of each row's missing columns varied in training, (n, k)."""
    assert seen.store is not None
    coef_dispersion = posterior.weights.weight_variance()
    for j, dispersions in (posterior.level_dispersions or {}).items():
        coef_dispersion[levels[j]] = dispersions
    is_wanted, present_share = is_gap.sum(axis=0)[encoder.sources] > 0, np.ones(len(encoder.columns))
    markers = list(encoder.gap_markers.values())
    is_wanted[markers] = False
    present_share[list(encoder.gap_markers)] -= seen.store.mean[markers]
    terms = np.flatnonzero(is_wanted & (present_share[encoder.sources] > 1e-12))
    # The filled gaps of the training rows hid part of each column's variance.
    root = seen.covariance_root(terms) / np.sqrt(present_share[encoder.sources[terms]])
    lacks = is_gap[:, encoder.sources[terms]]
    dispersion = (lacks * (root**2).sum(axis=0)) @ coef_dispersion[terms]
    for rows in blocks(len(lacks), len(terms)):
        for output, coef in enumerate(posterior.coef[terms].T):
            dispersion[rows, output] += (((lacks[rows] * coef) @ root.T) ** 2).sum(axis=1)
    return dispersion
