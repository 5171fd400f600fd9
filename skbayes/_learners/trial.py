"""Fit the learners in two stages: a trial on one fold, then the other folds of those with promise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from skbayes._learners.design import Design
from skbayes._learners.folds import CrossFit
from skbayes._learners.inputs import TreeInputs
from skbayes._learners.learners import Learners
from skbayes._learners.levels import LevelBeliefs
from skbayes._learners.pooled import cross_fit, learn_penalties
from skbayes._learners.targets import N_FOLDS, Responses, bent
from skbayes._learners.weights import stacking_weights, worth_of_more
from skbayes._utils.hurry import share_of_time_used
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

MAX_BOOSTED_CLASSES = 30  # Boosting needs a tree for each class in each round.
CLEAR_WORTH = 8.0  # of a kernel's thorough fit beside the forest; boosting does not make up for so much
# A thorough fit takes 2 + (rows / 2,000)² times as long as all before it, until local solvers take over.
THOROUGH_ROWS, MOST_THOROUGH_COST = 2000, 25
LEAST_PROMISE = 0.1  # the weight that trees must earn on the first fold, for the other folds to be grown


class Rivals(NamedTuple):
    """Other models' scores of single targets, which may draw on the other targets of the same row."""

    rows: Array  # the distinct row of each target
    scores: Array  # (targets, n_scores, models), each without its target
    responses: Responses

    def take(self, targets: Array) -> Rivals:
        """Return some of the targets."""
        return Rivals(self.rows[targets], self.scores[targets], self.responses.take(targets))


@dataclass(frozen=True, eq=False)
class Trial:
    """The pooled effects, and trees that are yet to be grown."""

    responses: Responses
    inputs: TreeInputs
    levels: LevelBeliefs
    pooled: Array  # (n, n_scores): the pooled effects' scores at each row without its fold
    doubts: Array  # (n, 1): the variance of its levels' effects without that fold
    forest: CrossFit
    boosted: CrossFit

    @classmethod
    def start(cls, X: Array, encoder: ColumnEncoder, responses: Responses) -> Trial:
        """Fit the pooled effects to distinct rows."""
        with one_blas_thread():
            design = Design.of(X, encoder)
            matrix = design.matrix(X)
            penalties, noise = learn_penalties(matrix, design.sizes, responses)
            effects, without = cross_fit(matrix, penalties, responses)
            inputs = TreeInputs.of(design, encoder, matrix, effects, responses)
        priors, levels = noise / penalties[design.starts[: len(design.n_levels)], 0], design.levels(X)

        def beliefs(weights: Array) -> LevelBeliefs:
            return LevelBeliefs.before_data(priors).updated(levels, np.zeros(len(X)), weights / noise)

        pooled, doubts = np.empty((len(X), responses.n_scores)), np.empty((len(X), 1))
        for fold in range(N_FOLDS):
            is_out = responses.folds == fold
            pooled[is_out] = bent((matrix @ without[:, fold, fold])[is_out], responses.reach)
            doubts[is_out, 0] = beliefs(responses.weights * ~is_out).at(levels[is_out])[1].sum(axis=1)
        view = partial(inputs.view, X, responses, without)
        return cls(
            responses,
            inputs,
            beliefs(responses.weights),
            pooled,
            doubts,
            CrossFit(view, responses, False),
            CrossFit(view, responses, True),
        )

    @property
    def _kinds(self) -> list[CrossFit]:
        return [self.forest] + [self.boosted] * (self.responses.n_scores <= MAX_BOOSTED_CLASSES)

    def _on_first_fold(self, rivals: Rivals, kinds: list[CrossFit]) -> tuple[Array, Array, Responses]:
        """Return the rivals' scores, the learners' and the responses, at the rows of the first fold."""
        is_first = self.responses.folds == 0
        rows, scores, responses = rivals.take(is_first[rivals.rows])
        trials = (kind.trial[np.cumsum(is_first)[rows] - 1] for kind in kinds)
        return scores, np.dstack([self.pooled[rows], *trials]), responses

    def leaves_much_to(self, rivals: Rivals) -> bool:
        """Return whether the rivals explain much that the learners miss, and there is time to pursue it."""
        worth = worth_of_more(*self._on_first_fold(rivals, [self.forest]))
        cost = min(2 + (len(self.responses) / THOROUGH_ROWS) ** 2, MOST_THOROUGH_COST)
        if share_of_time_used() * (1 + cost) > 1:
            return False
        if 1 < worth < CLEAR_WORTH:  # Only then can boosting change the answer.
            worth = worth_of_more(*self._on_first_fold(rivals, self._kinds))
        return worth > 1

    def weights(self, rivals: Rivals, kinds: list[CrossFit] | None = None) -> Array:
        """Return the weights of the rivals, the pooled effects and the trees, by the first fold."""
        *scores, responses = self._on_first_fold(rivals, self._kinds if kinds is None else kinds)
        return stacking_weights(np.dstack(scores), responses)

    def promising(self, rivals: Rivals) -> list[CrossFit]:
        """Return the kinds of tree that add to the rivals. Without a useful forest, none is boosted."""
        if self.weights(rivals, [self.forest])[-1] < LEAST_PROMISE / 2:
            return []
        weights = self.weights(rivals)[-len(self._kinds) :]
        kinds = [kind for kind, weight in zip(self._kinds, weights, strict=True) if weight >= LEAST_PROMISE]
        while kinds and share_of_time_used(after=sum(kind.seconds_to_finish for kind in kinds)) > 1:
            kinds.pop()
        return kinds

    def finish(self, kinds: list[CrossFit]) -> tuple[Learners, Array]:
        """Return the learners, and their scores at each row without its fold, (n, n_scores, learners)."""
        grown = [kind.finish() for kind in kinds]
        learners = Learners(self.inputs, self.levels, tuple(ensemble for ensemble, _ in grown))
        return learners, np.dstack([self.pooled, *(scores for _, scores in grown)])
