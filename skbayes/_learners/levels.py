"""What is still unknown of each level's effect, and what further rows teach of it.

The levels are taken to be independent, as they nearly are where there are many.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._utils.typing import Array

N_PASSES = 4  # of backfitting, where a row has levels of several categories
MAX_LEVELS = 1_000_000  # A later day than so many, or a level without a code, stays unknown.


@dataclass(frozen=True, eq=False)
class LevelBeliefs:
    """For each category, the change in each level's effect since the fit, and the effect's variance.

    The methods take the rows' levels, (n, categories). An unknown level has the category's prior variance.
    """

    shifts: list[Array]
    variances: list[Array]
    priors: Array

    @classmethod
    def before_data(cls, priors: Array) -> LevelBeliefs:
        """Return the beliefs of categories with these prior variances."""
        return cls([np.zeros(0)] * len(priors), [np.zeros(0)] * len(priors), priors)

    def at(self, levels: Array) -> tuple[Array, Array]:
        """Return each row's summed shift, and the variance of each of its effects, (n, categories)."""
        shift, variances = np.zeros(len(levels)), np.tile(self.priors, (len(levels), 1))
        for j, codes in enumerate(levels.T):
            known = np.flatnonzero((codes >= 0) & (codes < len(self.shifts[j])))
            shift[known] += self.shifts[j][codes[known]]
            variances[known, j] = self.variances[j][codes[known]]
        return shift, variances

    def updated(self, levels: Array, errors: Array, precisions: Array) -> LevelBeliefs:
        """Return the beliefs after rows with these errors, whose noise has these precisions."""
        is_coded = (levels >= 0) & (levels < MAX_LEVELS)
        levels, weights = levels * is_coded, precisions[:, None] * is_coded
        shifts, variances, steps = [], [], np.zeros(levels.shape)
        for j, codes in enumerate(levels.T):
            padding = 0, max(codes.max() + 1 - len(self.shifts[j]), 0)
            shifts.append(np.pad(self.shifts[j], padding))
            before = np.pad(self.variances[j], padding, constant_values=self.priors[j])
            variances.append(1 / (1 / before + np.bincount(codes, weights[:, j], len(before))))
        changes = [np.zeros(len(each)) for each in shifts]
        for j in N_PASSES * np.argsort(-self.priors).tolist():
            rest = errors - steps.sum(axis=1) + steps[:, j]
            changes[j] = variances[j] * np.bincount(levels[:, j], weights[:, j] * rest, len(shifts[j]))
            steps[:, j] = changes[j][levels[:, j]] * is_coded[:, j]
        return replace(self, shifts=list(map(np.add, shifts, changes)), variances=variances)
