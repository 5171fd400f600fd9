"""The blend of the candidates so far under a smooth loss, which shows what a further candidate would add."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from skbayes._search.ensemble import MAX_MEMBERS, select_weights
from skbayes._search.planning.score_table import ScoreTable
from skbayes._utils.typing import Array

MAX_COMPARED = 60  # Members come from this many of the best complete candidates.
TRIAL_SHARES = np.array([0.1, 0.25, 0.5])  # the weights at which a candidate is tried in the blend
LEAST_GAIN = 1e-3  # the share of the blend's loss that a candidate must save
LEAST_PROBABILITY = 1e-4  # A forest's probability of 0 only says that no tree of some hundreds voted so.


class BlendTable:
    """``targets`` has those of each fold's kept rows: amounts, or the positions of classes.

    A candidate enters by its *errors*, or by the probabilities that it gave the true classes. Both are
    linear in the weights, so a blend costs one sum of vectors.
    """

    def __init__(
        self, score_table: ScoreTable, targets: list[Array], row_weights: list[Array], has_classes: bool
    ) -> None:
        self.score_table, self.targets, self.row_weights = score_table, targets, row_weights
        self.has_classes = has_classes
        self._chosen: tuple[list[int], dict[int, float]] = [], {}

    def _errors(self, candidate: int, folds: list[int]) -> Array:
        return self._as_errors(
            np.concatenate([self.score_table.predictions[candidate][k] for k in folds]), folds
        )

    def _as_errors(self, predictions: Array, folds: list[int]) -> Array:
        y = np.concatenate([self.targets[fold] for fold in folds])
        if self.has_classes:
            return predictions[np.arange(len(y)), y, None].astype(float)
        return predictions.reshape(len(y), -1) - y.reshape(len(y), -1)

    def loss(self, predictions: Array, folds: list[int]) -> float:
        """Return the smooth loss of predictions for the kept rows of some folds."""
        return float(self._loss_on(folds)(self._as_errors(predictions, folds)))

    def _loss_on(self, folds: list[int]) -> Any:
        """Return the mean log loss or squared error on some folds, as a function of the errors."""
        weights = np.concatenate([self.row_weights[fold] for fold in folds])
        weights = weights / (weights.sum() or 1)
        if self.has_classes:
            return lambda errors: -weights @ np.log(np.maximum(errors[:, 0], LEAST_PROBABILITY))
        return lambda errors: weights @ np.square(errors).sum(axis=1)

    @property
    def weights(self) -> dict[int, float]:
        """The weight of each member, heaviest first. Empty if the leader's output has no smooth loss."""
        table = self.score_table
        if (complete := np.flatnonzero(table.is_complete).tolist()) != self._chosen[0]:
            self._chosen = complete, self._choose(table.ranked())
        return self._chosen[1]

    def _choose(self, ranked: list[int]) -> dict[int, float]:
        predictions = self.score_table.predictions
        if not (folds := sorted(predictions[ranked[0]]) if ranked else []):
            return {}
        pool = [c for c in ranked if predictions[c].keys() >= set(folds)][:MAX_COMPARED]
        errors, loss = np.array([self._errors(c, folds) for c in pool]), self._loss_on(folds)
        order = np.argsort(list(map(loss, errors)), kind="stable")
        weights = select_weights(errors[order], lambda blend: -loss(blend))
        return {pool[order[row]]: weight for row, weight in weights.items()}

    def likely_members(self) -> list[int]:
        return list(self.weights) or self.score_table.ranked()[:MAX_MEMBERS]

    def error_ratio(self, weights: Mapping[int, float], others: Mapping[int, float]) -> float:
        """Return a blend's root mean squared error over the mean one of other candidates, or at most 1."""
        folds = self._common_folds([*weights, *others])
        if not folds:
            return 1.0
        loss = self._loss_on(folds)
        theirs = np.average([loss(self._errors(c, folds)) ** 0.5 for c in others], weights=[*others.values()])
        ours = loss(self._blended(weights, folds)) ** 0.5
        return float(ours / theirs) if ours < theirs else 1.0

    def _common_folds(self, candidates: list[int]) -> list[int]:
        return sorted(set.intersection(*(set(self.score_table.predictions[c]) for c in candidates)))

    def _blended(self, weights: Mapping[int, float], folds: list[int]) -> Array:
        return np.sum([weight * self._errors(member, folds) for member, weight in weights.items()], axis=0)

    def would_add(self, candidate: int) -> bool:
        """Tell whether a share for a candidate improves the blend, on the folds that it has run."""
        if not self.weights or not (folds := self._common_folds([candidate, *self.weights])):
            return False
        blend = self._blended(self.weights, folds)
        step, loss = self._errors(candidate, folds) - blend, self._loss_on(folds)
        return bool(
            min(loss(blend + share * step) for share in TRIAL_SHARES) < (1 - LEAST_GAIN) * loss(blend)
        )
