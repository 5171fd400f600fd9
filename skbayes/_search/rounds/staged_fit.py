"""One fit of a booster, scored at each stage.

Its result has three more keys. "curve" holds the "rounds" of each stage, with their "test_scores", "losses"
and, if asked for, "train_scores". "params" names the rounds of the stage that the result's own scores are
from. "predictions", if asked for, has those of the last stages.
"""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from skbayes._search.coded_labels import CodedLabels
from skbayes._search.ensemble import blended_rows, for_all_classes
from skbayes._search.ledger import FoldResult
from skbayes._search.libraries import final_step, through_steps
from skbayes._search.predictions import PredictionScorer
from skbayes._search.rounds.boosters import Booster, as_booster
from skbayes._search.rounds.curve import Curve, RoundsBudget
from skbayes._search.sklearn_private import (
    check_method_params,
    fit_and_score,
    score_model,
    take_rows,
)
from skbayes._utils.typing import Array

N_LOSSES = 3  # the losses of each stage
N_KEPT_STAGES = 14  # An ensemble gets the predictions of this many stages, which span a factor of ten.


class GrownModel(NamedTuple):
    """A fold's fitted estimator, whose booster has more rounds than the other folds will turn out to want."""

    estimator: Any
    booster: Booster

    def cut_to(self, rounds: int) -> Any:
        self.booster.truncate(rounds)
        return self.estimator


class StagedFit:
    """``arguments`` are those of scikit-learn's ``fit_and_score``, which still runs the fit and times it."""

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        parameters: dict[str, Any],
        budget: RoundsBudget,
        arguments: dict[str, Any],
    ) -> None:
        self.X, self.y, self.budget, self.arguments = X, y, budget, arguments
        self.parameters = parameters | {budget.name: budget.stages[-1]}
        self.estimator = estimator.set_params(**clone(self.parameters, safe=False))
        booster = as_booster(final_step(estimator)[1], arguments)
        assert booster is not None
        self.booster = booster
        self.scores: dict[str, list[Any]] = {"test_scores": []}
        self.predictions: list[Array] = []

    def run(self, keep_predictions: bool, keep_model: bool = False) -> FoldResult:
        self.booster.is_kept = keep_model and self.booster.can_truncate(self.booster.model.get_params())
        # A pipeline transforms the rows before it calls its last step, so that is where to step in.
        self.booster.model.fit = self._fit_booster
        # fit_and_score prints the parameters. It would also put a fresh clone in the place of the booster.
        shown = {name: value for name, value in self.parameters.items() if not hasattr(value, "get_params")}
        arguments = self.arguments | {"scorer": self._score_stages, "return_train_score": False}
        result = fit_and_score(self.estimator, self.X, self.y, parameters=shown, **arguments)
        if result["fit_error"] is not None or not self.scores["test_scores"]:
            return result | {"train_scores": result["test_scores"]}
        rounds = list(self.curve.stages[: len(self.curve.losses)])
        result |= {kind: scores[self.best_stage] for kind, scores in self.scores.items()}
        result["curve"] = {"rounds": rounds, "losses": self.curve.losses, **self.scores}
        result["params"] = {self.budget.name: rounds[self.best_stage]}
        if keep_predictions:
            all_classes = np.unique(self.y)
            kept = [for_all_classes(p, self.scorer.classes, all_classes) for p in self.predictions]
            result |= {"predictions": np.array(kept), "method": self.scorer.method}
        if self.booster.is_kept and not self.booster.keeps_model:  # Scoring has cut the other kind back.
            result["model"] = GrownModel(self.estimator, self.booster)
        return result

    def _fit_booster(self, X: Any, y: Any, **fit_params: Any) -> Any:
        model, test = self.booster.model, self.arguments["test"]
        del model.fit
        X_test, y_test = through_steps(self.estimator, take_rows(self.X, test))[1], take_rows(self.y, test)
        self._y_train = y
        if isinstance(self.estimator, CodedLabels):
            y_test = self.estimator.codes(y_test)
        self.curve = Curve(self.budget, self._evaluate)
        self.booster.fit(X, y, fit_params, X_test, y_test, self.curve)
        return model

    @cached_property
    def scorer(self) -> PredictionScorer:
        """It is made when the first predictions arrive, since a booster may know its classes only then."""
        test, has_classes = self.arguments["test"], is_classifier(self.booster.model)
        classes = self.booster.classes(self._y_train) if has_classes else None
        return PredictionScorer(
            self.arguments["scorer"],
            take_rows(self.y, test),
            self.estimator.classes_ if isinstance(self.estimator, CodedLabels) else classes,
            "predict_proba" if has_classes else "predict",
            self._score_params(test),
            self.arguments["error_score"],
        )

    def _score_params(self, rows: Any) -> dict[str, Any]:
        return check_method_params(self.X, params=self.arguments["score_params"], indices=rows)

    def _evaluate(self, predictions: Array, decisions: Array | None = None) -> list[float]:
        """Return a stage's three losses.

        The centred one carries a fit over the rise that weights cause, when they pull the predictions away
        from the rates of the test rows. The smooth one carries it over the plateaus of accuracy.
        """
        kept = predictions[blended_rows(len(predictions))]
        self.predictions = [*self.predictions[1 - N_KEPT_STAGES :], kept]
        losses = [self.scorer.centred_loss(predictions), self.scorer.loss(predictions)]
        if not self.booster.scores_predictions:
            return [*losses, losses[-1]]
        self.scores["test_scores"].append(scores := self.scorer(predictions, decisions))
        return [*losses, -float(self._steering(scores))]

    def _steering(self, scores: Any) -> float:
        if not isinstance(scores, dict):
            return scores
        return scores[self.budget.metric] if self.budget.metric in scores else next(iter(scores.values()))

    def _score_stages(self, estimator: Any, X_test: Any, y_test: Any, **params: Any) -> Any:
        """Act as the scorer: score all stages if that is still to do, and return the best one's scores."""
        if self.booster.keeps_model:
            self._score_truncated(X_test, y_test, params)
        steering = np.array([self._steering(scores) for scores in self.scores["test_scores"]], dtype=float)
        self.best_stage = int(np.where(np.isfinite(steering), steering, -np.inf).argmax())
        return copy.copy(self.scores["test_scores"][self.best_stage])

    def _score_truncated(self, X_test: Any, y_test: Any, params: dict[str, Any]) -> None:
        scorer, error_score, train = (self.arguments[key] for key in ("scorer", "error_score", "train"))
        parts = {} if self.booster.scores_predictions else {"test_scores": (X_test, y_test, scorer, params)}
        if self.arguments["return_train_score"]:
            X_train, y_train = take_rows(self.X, train), take_rows(self.y, train)
            parts["train_scores"] = X_train, y_train, scorer, self._score_params(train)
        scores: dict[str, list[Any]] = {kind: [] for kind in parts}
        for rounds in reversed(self.curve.stages[: len(self.curve.losses)]):
            self.booster.truncate(rounds)
            for kind, part in parts.items():
                scores[kind].insert(0, score_model(self.estimator, *part, error_score))
        self.scores |= scores
