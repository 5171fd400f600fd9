"""The fitted pooled effects and trees, and the scores that they give new rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from skbayes._learners.growing import Ensemble
from skbayes._learners.inputs import TreeInputs
from skbayes._learners.levels import LevelBeliefs
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

MIN_ROWS, MIN_ROWS_WITH_WORDS = 200, 20  # On fewer distinct rows, the kernel stands alone.
MAX_COLUMNS = 500  # and so it does on more columns, unless there are words


@dataclass(frozen=True, eq=False)
class Learners:
    """The pooled effects, and then the ensembles of trees."""

    inputs: TreeInputs
    levels: LevelBeliefs  # if the responses are amounts
    ensembles: tuple[Ensemble, ...]

    @property
    def names(self) -> list[str]:
        """What each learner is called."""
        kinds = ("boosted" if each.is_boosted else "randomised" for each in self.ensembles)
        return ["pooled effects", *(f"{kind} trees" for kind in kinds)]

    def scores(self, X: Array) -> Array:
        """Return each learner's scores at finite rows, (n, n_scores, learners)."""
        size = len(self.inputs.design.groups) * max(self.inputs.effects.shape[1], 8)
        if len(X) * size > BLAS_SIZED and len(X) > 1:
            return np.concatenate([self.scores(X[rows]) for rows in row_blocks(len(X), size, BLAS_SIZED)])
        columns, pooled = self.inputs.columns(X)
        trees = (each.scores(columns) + pooled * (each.log_shares is None) for each in self.ensembles)
        return np.stack([pooled, *trees], axis=2)

    def of_fold(self, fold: int) -> Learners:
        """Return the learners with the trees of one fold, which take a share of the time."""
        return replace(self, ensembles=tuple(each.of_fold(fold) for each in self.ensembles))

    def keeping(self, weights: Array) -> tuple[Learners, Array]:
        """Return the learners without the trees that have no weight, and which of them remain."""
        is_kept = np.append(True, weights[1:] > 0)
        return replace(self, ensembles=tuple(compress(self.ensembles, is_kept[1:]))), is_kept


def suits_learners(X: Array, encoder: ColumnEncoder) -> bool:
    """Return whether learners could add to a kernel on these distinct rows. On one number they cannot."""
    if encoder.is_word.any():
        return len(X) >= MIN_ROWS_WITH_WORDS
    varies = np.ptp(X, axis=0) > 0
    return len(X) >= MIN_ROWS and 1 < varies.sum() + (varies & encoder.is_date).any() <= MAX_COLUMNS


def describe_weights(learners: Learners, weights: Array) -> str:
    """Say which share the kernel and each learner have in the predictions."""
    pairs = zip(["kernel", *learners.names], weights / weights.sum(), strict=True)
    return f"Model: {', '.join(f'{name} {share:.0%}' for name, share in pairs if share)}."
