"""One fit of a booster, scored at each stage.

Its result has three more keys. "curve" holds the "rounds" of each stage, with their "test_scores", "losses"
and, if asked for, "train_scores". "params" names the rounds of the stage that the result's own scores are
from. "predictions", if asked for, has those of the last stages.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from skbayes._search.ensemble import blended_rows, for_all_classes
from skbayes._search.ledger import FoldResult
from skbayes._search.libraries import final_step, is_library_class
from skbayes._search.predictions import PredictionScorer
from skbayes._search.rounds.boosters import as_booster
from skbayes._search.rounds.curve import Curve, RoundsBudget
from skbayes._search.sklearn_private import (
    check_method_params,
    fit_and_score,
    reads_only,
    score_model,
    take_rows,
)
from skbayes._utils.typing import Array

N_KEPT_STAGES = 12  # An ensemble gets the predictions of this many stages, which span a factor of seven.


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
        _, model, self.pipelines = final_step(estimator)
        booster = as_booster(model)
        assert booster is not None
        self.booster = booster
        # Scikit-learn's scorers can work from the predictions that the booster makes as it grows. Any other
        # scorer may ask the model anything, so it gets the real one, cut back to each stage after the fit.
        booster.keeps_model = (
            arguments["return_train_score"]
            or not is_library_class(type(model))
            or not reads_only(arguments["scorer"], {"predict", "predict_proba"})
        )
        self.scores: dict[str, list[Any]] = {"test_scores": []}
        self.predictions: list[Array] = []

    def run(self, keep_predictions: bool) -> FoldResult:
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
        return result

    def _fit_booster(self, X: Any, y: Any, **fit_params: Any) -> Any:
        model, test = self.booster.model, self.arguments["test"]
        del model.fit
        X_test, y_test = take_rows(self.X, test), take_rows(self.y, test)
        for pipeline in self.pipelines:
            for _, step in pipeline.steps[:-1]:
                # A sampler, as in imbalanced-learn, acts on the training rows only.
                if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
                    X_test = step.transform(X_test)
        classes, method = (np.unique(y), "predict_proba") if is_classifier(model) else (None, "predict")
        self.scorer = PredictionScorer(
            self.arguments["scorer"],
            y_test,
            classes,
            method,
            self._score_params(test),
            self.arguments["error_score"],
        )
        self.curve = Curve(self.budget, self._evaluate)
        self.booster.fit(X, y, fit_params, X_test, y_test, self.curve)
        return model

    def _score_params(self, rows: Any) -> dict[str, Any]:
        return check_method_params(self.X, params=self.arguments["score_params"], indices=rows)

    def _evaluate(self, predictions: Array) -> list[float]:
        """Return a stage's losses. The smooth one carries a fit over the plateaus of accuracy."""
        kept = predictions[blended_rows(len(predictions))]
        self.predictions = [*self.predictions[1 - N_KEPT_STAGES :], kept]
        losses = [self.scorer.loss(predictions)]
        if not self.booster.keeps_model:
            self.scores["test_scores"].append(scores := self.scorer(predictions))
            losses.append(-float(self._steering(scores)))
        return losses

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
        parts = {"test_scores": (X_test, y_test, scorer, params)}
        if self.arguments["return_train_score"]:
            X_train, y_train = take_rows(self.X, train), take_rows(self.y, train)
            parts["train_scores"] = X_train, y_train, scorer, self._score_params(train)
        scores: dict[str, list[Any]] = {kind: [] for kind in parts}
        for rounds in reversed(self.curve.stages[: len(self.curve.losses)]):
            self.booster.truncate(rounds)
            for kind, part in parts.items():
                scores[kind].insert(0, score_model(self.estimator, *part, error_score))
        self.scores = scores
