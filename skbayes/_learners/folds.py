"""Cross-fitted trees: each fold's trees grow without it, and new rows get the average of all folds."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from skbayes._learners.growing import Ensemble, Fold, boost, randomize
from skbayes._learners.targets import N_FOLDS, Responses
from skbayes._learners.trees import Nodes, Trees
from skbayes._utils.blocks import map_blocks
from skbayes._utils.threads import openmp_threads, threaded_fits
from skbayes._utils.typing import Array

MAX_ROWS = 300_000  # A fold's trees grow on a sample of at most this many rows.
MIN_THREADED_ROWS = 20_000  # On fewer, the first fold loses time to its threads. Later folds run abreast.


class View(NamedTuple):
    """All rows as the trees of one fold may see them."""

    X: Array
    columns: Array  # where the columns of X stand among those of new rows
    offset: Array  # (n, n_scores); the trees of amounts learn what this leaves unexplained


@dataclass(frozen=True, eq=False)
class CrossFit:
    """One kind of tree. Its first fold is a trial, and the others are grown only on request."""

    view: Callable[[int], View]
    responses: Responses
    is_boosted: bool

    @cached_property
    def _first(self) -> tuple[list[Nodes], Array, float]:
        start = time.monotonic()
        with threaded_fits():
            return *self._grow(0), time.monotonic() - start

    @property
    def seconds_to_finish(self) -> float:
        """About how long the other folds will take."""
        return (N_FOLDS - 1) * self._first[2]

    @property
    def trial(self) -> Array:
        """The scores at the rows of the first fold."""
        return self._first[1]

    def finish(self) -> tuple[Ensemble, Array]:
        """Return the trees of all folds, and each row's scores under those that have not seen it."""
        grow = partial(self._grow, n_rounds=len(self._first[0]) // self.responses.n_scores)
        with threaded_fits():
            folds = [self._first[:2], *map_blocks(grow, range(1, N_FOLDS))]
        left_out = np.empty((len(self.responses), self.responses.n_scores))
        for fold, (_, scores) in enumerate(folds):
            left_out[self.responses.folds == fold] = scores
        return self._ensemble([tree for trees, _ in folds for tree in trees], N_FOLDS), left_out

    def _ensemble(self, trees: list[Nodes], n_folds: int) -> Ensemble:
        responses = self.responses
        return Ensemble(Trees.of(trees), n_folds, responses.n_scores, self.is_boosted, responses.log_shares)

    def _grow(self, fold: int, n_rounds: int | None = None) -> tuple[list[Nodes], Array]:
        (X, columns, offset), responses = self.view(fold), self.responses
        rest = replace(responses, values=responses.values - offset) if offset.any() else responses
        is_out = responses.folds == fold
        inside = np.sort(np.random.default_rng(fold).permutation(np.flatnonzero(~is_out))[:MAX_ROWS])
        training, judged = (Fold(X[rows], rest.take(rows)) for rows in (inside, is_out))
        with openmp_threads(None if fold == 0 and len(X) > MIN_THREADED_ROWS else 1):
            trees = boost(training, judged, fold, n_rounds) if self.is_boosted else randomize(training, fold)
        scores = offset[is_out] + self._ensemble(trees, 1).scores(judged.X)
        return [tree._replace(columns=columns[tree.columns]) for tree in trees], scores
