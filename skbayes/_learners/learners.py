"""Fit the pooled effects and both kinds of tree, and score new rows with them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from skbayes._learners.design import Design
from skbayes._learners.folds import cross_fit_trees
from skbayes._learners.growing import Ensemble
from skbayes._learners.inputs import TreeInputs
from skbayes._learners.pooled import cross_fit, learn_penalties
from skbayes._learners.targets import N_FOLDS, Responses
from skbayes._learners.weights import stacking_weights
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

MIN_ROWS, MIN_ROWS_WITH_WORDS = 200, 20  # On fewer distinct rows, the kernel stands alone.
MAX_COLUMNS = 500  # and so it does on more columns, unless there are words
MAX_BOOSTED_CLASSES = 30  # Boosting needs a tree for each class in each round.
LEAST_PROMISE = 0.1  # the weight that trees must earn on their first fold, for the other folds to be grown


@dataclass(frozen=True, eq=False)
class Learners:
    """The pooled effects, and then the ensembles of trees."""

    inputs: TreeInputs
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

    def keeping(self, weights: Array) -> tuple[Learners, Array]:
        """Return the learners without the trees that have no weight, and which of them remain."""
        is_kept = np.append(True, weights[1:] > 0)
        return replace(self, ensembles=tuple(compress(self.ensembles, is_kept[1:]))), is_kept


def suits_learners(X: Array, encoder: ColumnEncoder) -> bool:
    """Return whether learners could add to a kernel on these distinct rows. One number is the kernel's own."""
    if encoder.is_word.any():
        return len(X) >= MIN_ROWS_WITH_WORDS
    varies = np.ptp(X, axis=0) > 0
    return len(X) >= MIN_ROWS and 1 < varies.sum() + (varies & encoder.is_date).any() <= MAX_COLUMNS


def describe_weights(learners: Learners, weights: Array) -> str:
    """Say which share the kernel and each learner have in the predictions."""
    pairs = zip(["kernel", *learners.names], weights / weights.sum(), strict=True)
    return f"Model: {', '.join(f'{name} {share:.0%}' for name, share in pairs if share)}."


def fit_learners(
    X: Array,
    encoder: ColumnEncoder,
    responses: Responses,
    rivals: Array | None = None,
    progress: Callable[[str], None] = lambda status: None,
    kinds: tuple[bool, ...] | None = None,
) -> tuple[Learners, Array]:
    """Return the learners, and their scores at each row without its fold, (n, n_scores, learners).

    ``rivals`` holds such scores of other models. Trees that add nothing to those are given up early.
    ``kinds`` says of each ensemble whether it is boosted; None is both kinds, as far as they suit.
    """
    progress("pooling effects")
    # scikit-learn changes the filters of warnings, which threads would leave changed.
    with one_blas_thread(), warnings.catch_warnings():
        design = Design.of(X, encoder)
        matrix = design.matrix(X)
        effects, without = cross_fit(matrix, learn_penalties(matrix, design.sizes, responses), responses)
        inputs, ensembles = TreeInputs.of(design, encoder, matrix, effects, responses), []
        left_out = np.empty((len(X), responses.n_scores, 1))
        for fold in range(N_FOLDS):
            rows = np.flatnonzero(responses.folds == fold)
            left_out[rows, :, 0] = matrix[rows] @ without[:, fold, fold]
        del matrix

        def is_promising(rows: Array, scores: Array) -> bool:
            if rivals is None:
                return True
            all_scores = np.dstack([rivals[rows], left_out[rows], scores])
            return bool(stacking_weights(all_scores, responses.take(rows))[-1] >= LEAST_PROMISE)

        view = partial(inputs.view, X, responses, without)
        for is_boosted in kinds or [True] * (responses.n_scores <= MAX_BOOSTED_CLASSES) + [False]:
            progress("growing trees")
            if (grown := cross_fit_trees(view, responses, is_boosted, is_promising)) is not None:
                ensembles.append(grown.ensemble)
                left_out = np.dstack([left_out, grown.left_out])
    return Learners(inputs, tuple(ensembles)), left_out
