"""Cross-fitted trees: each fold's trees grow without it, and new rows get the average of all folds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skbayes._learners.growing import Ensemble, Fold, boost, randomize
from skbayes._learners.targets import N_FOLDS, Responses
from skbayes._learners.trees import Nodes, Trees
from skbayes._utils.blocks import map_blocks
from skbayes._utils.threads import openmp_threads
from skbayes._utils.typing import Array

MAX_ROWS = 300_000  # A fold's trees grow on a sample of at most this many rows.
MIN_THREADED_ROWS = (
    50_000  # On fewer, one fold's boosting loses time to its threads. Later folds run abreast.
)


class View(NamedTuple):
    """All rows as the trees of one fold may see them."""

    X: Array
    columns: Array  # where the columns of X stand among those of new rows
    offset: Array  # (n, n_scores); the trees of amounts learn what this leaves unexplained


class CrossFitted(NamedTuple):
    """The trees of all folds, and each row's scores under those that have not seen it."""

    ensemble: Ensemble
    left_out: Array


def cross_fit_trees(
    view: Callable[[int], View],
    responses: Responses,
    is_boosted: bool,
    is_promising: Callable[[Array, Array], bool] = lambda rows, scores: True,
) -> CrossFitted | None:
    """Grow the trees of each fold. Return None unless the first fold's rows and scores are promising."""
    m, left_out = responses.n_scores, np.empty((len(responses), responses.n_scores))

    def ensemble(trees: list[Nodes], n_folds: int) -> Ensemble:
        return Ensemble(Trees.of(trees), n_folds, m, is_boosted, responses.log_shares)

    def grow(fold: int, n_rounds: int | None = None) -> list[Nodes]:
        (X, columns, offset), is_out = view(fold), responses.folds == fold
        rest = replace(responses, values=responses.values - offset) if offset.any() else responses
        inside = np.sort(np.random.default_rng(fold).permutation(np.flatnonzero(~is_out))[:MAX_ROWS])
        training, judged = (Fold(X[rows], rest.take(rows)) for rows in (inside, is_out))
        with openmp_threads(None if fold == 0 and len(X) > MIN_THREADED_ROWS else 1):
            trees = boost(training, judged, fold, n_rounds) if is_boosted else randomize(training, fold)
        left_out[is_out] = offset[is_out] + ensemble(trees, 1).scores(judged.X)
        return [tree._replace(columns=columns[tree.columns]) for tree in trees]

    first, rows = grow(0), np.flatnonzero(responses.folds == 0)
    if not is_promising(rows, left_out[rows]):
        return None
    others = [
        tree
        for trees in map_blocks(partial(grow, n_rounds=len(first) // m), range(1, N_FOLDS))
        for tree in trees
    ]
    return CrossFitted(ensemble(first + others, N_FOLDS), left_out)
