"""New rows that hold a gap or an unseen level.

A gap is an unknown, given the row's other columns, and an unseen level is one more level like the others.
Each is replaced by its mean, and adds its variance to that of the prediction.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._gaussian.student import variance_ratio
from skbayes._gaussian.weights import scaled_grams
from skbayes._linear.fit import Fit
from skbayes._linear.functions import Functions
from skbayes._linear.gaps import fill_gaps, training_sample
from skbayes._linear.memory import Memory
from skbayes._linear.terms import categories, encode, find_gaps
from skbayes._utils.blocks import dense
from skbayes._utils.extremes import refuses_overflow
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.schema import UNSEEN_GAP
from skbayes._utils.typing import Array

FAR_ROWS = "X lies too far from the rows that fit saw; check its units."  # the advice after an overflow


@dataclass(frozen=True)
class Rows:
    """New rows: their design, and the independent effects that it leaves open.

    Each row with gaps has one such effect. So has each unseen level, and its rows share it.
    """

    design: Any  # (n, p)
    members: Any = None  # sparse (n, m): 1 where a row has an effect
    dispersions: Any = None  # (m, k)
    values: Any = None  # the rows as the encoder read them

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    @refuses_overflow(FAR_ROWS)
    def mean(self, functions: Functions) -> Array:
        """Return the functions' means, (n, k)."""
        return functions.mean(self.design)

    @refuses_overflow(FAR_ROWS)
    def total_dispersion(self, functions: Functions, joint: bool = False) -> Array:
        """Return the functions' dispersion, with that of the effects."""
        dispersion = functions.dispersion(self.design, joint)
        dispersion += self.dispersion(joint)
        return dispersion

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


def complete_rows(encoder: ColumnEncoder, given: Array, fit: Fit, memory: Memory) -> Rows:
    """Return the rows for the encoder's values."""
    terms, values, is_gap = fit.terms, given.copy(), find_gaps(encoder, given)
    members, dispersions, stand_ins = [], [], []
    for j in categories(encoder):
        levels, codes = terms.levels.get(j, np.arange(0)), given[:, j]
        is_new = ~np.isin(codes, encoder.marked_codes[levels]) & ~is_gap[:, j]
        if is_new.any() and len(levels):
            distinct, effects = np.unique(codes[is_new], return_inverse=True)
            members.append(_members(is_new, effects))
            dispersions.append(np.tile(_new_level_dispersion(fit, j), (len(distinct), 1)))
            if j not in terms.grouped:  # There the intercept is that of the mean level already.
                stand_ins.append((is_new, levels))
        values[is_new | (is_gap[:, j] & (j not in terms.marks)), j] = UNSEEN_GAP  # which no term marks
    for term, (j, role, _) in enumerate(encoder.slots if is_gap.any() else ()):
        if role == "value" and j not in terms.marks:
            values[is_gap[:, j], j] = terms.mean[term]

    design = encode(encoder, values)
    for is_row, levels in stand_ins:
        shape = 1, design.shape[1]
        row = sparse.csr_array((np.full(len(levels), 1 / len(levels)), levels, [0, len(levels)]), shape=shape)
        design = design + sparse.csr_array(is_row[:, None], dtype=float) @ row
    if (has_gap := np.count_nonzero(is_gap, axis=1) > 0).any():
        sizes = len(encoder.slots), len(encoder.columns)
        design, gaps = fill_gaps(
            design, is_gap, terms, fit.known_blocks, lambda: training_sample(encoder, memory, *sizes)
        )
        functions = fit.functions
        dispersion = functions.coef_dispersion()
        for j, levels in terms.levels.items():
            dispersion[levels] = fit.level_dispersions[j]
        members.append(_members(has_gap, np.arange(has_gap.sum())))
        dispersions.append(
            gaps.variances(functions.coef, dispersion, fit.solution.prior_variance)[0][has_gap]
        )
    if not members:
        return Rows(design, values=given)
    return Rows(design, sparse.hstack(members, format="csr"), np.vstack(dispersions), given)


def _members(is_row: Array, effects: Array) -> Any:
    shape = len(is_row), effects.max() + 1
    return sparse.csr_array((np.ones(len(effects)), (np.flatnonzero(is_row), effects)), shape=shape)


def _new_level_dispersion(fit: Fit, column: int) -> Array:
    """Return the dispersion of a new level's effect about the mean of the known ones, (k,)."""
    effects = fit.functions.coef[fit.terms.levels[column]]
    if (n_levels := len(effects)) == 1:  # Nothing shows how far levels differ, so the noise stands in.
        return fit.solution.noise
    squares = ((effects - effects.mean(axis=0)) ** 2 + fit.level_dispersions[column]).sum(axis=0)
    # A few levels say little about their spread, so it is widened as a Student-t would be.
    return squares / (n_levels - 1) * (1 + 1 / n_levels) * variance_ratio(n_levels + 1)
