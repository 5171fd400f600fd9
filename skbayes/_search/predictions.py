"""Scoring predictions that are already made, such as a booster's at some round, or those of a blend."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.metaestimators import available_if

from skbayes._search.sklearn_private import plain_metric, score_model
from skbayes._utils.typing import Array

# These metrics follow from the loss below. scikit-learn's input checks would take fifty times as long.
METRICS_OF_LOSS: dict[Any, Callable[[float], float]] = {
    metrics.log_loss: float,
    metrics.mean_squared_error: float,
    metrics.root_mean_squared_error: np.sqrt,
}
N_RESCALINGS = 4  # One is enough for nearly constant probabilities, which is where a bias weighs most.


def labels_of(responses: Array, classes: Array) -> Array:
    """Return the classes that probabilities or decision values predict."""
    return classes[responses.argmax(axis=1) if responses.ndim == 2 else (responses > 0).astype(int)]


class _FixedRegressor(RegressorMixin, BaseEstimator):
    """Stands in for a model before a scorer, and answers with the given predictions."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Array:
        return self.predictions


class _FixedClassifier(ClassifierMixin, BaseEstimator):
    """The same for a classifier. It has the methods whose ``responses`` it is given, by name."""

    def __init__(self, responses: dict[str, Array], classes: Array) -> None:
        self.responses, self.classes_ = responses, classes

    @available_if(lambda self: "predict_proba" in self.responses)
    def predict_proba(self, X: Any) -> Array:
        return self.responses["predict_proba"]

    @available_if(lambda self: "decision_function" in self.responses)
    def decision_function(self, X: Any) -> Array:
        return self.responses["decision_function"]

    def predict(self, X: Any) -> Array:
        return labels_of(next(iter(self.responses.values())), self.classes_)


class PredictionScorer:
    """Scores predictions of ``y``, which are the output of ``method``. A regressor has no ``classes``."""

    def __init__(
        self,
        scorer: Any,
        y: Any,
        classes: Array | None,
        method: str,
        score_params: dict[str, Any],
        error_score: Any,
    ) -> None:
        self.scorer, self.y, self.classes, self.method = scorer, y, classes, method
        self.score_params, self.error_score = score_params, error_score
        if classes is None:
            self._targets = np.asarray(y, dtype=float)
        else:
            self._targets = np.asarray(y).reshape(-1, 1) == classes  # one-hot, (rows, classes)
        metric, self._sign = plain_metric(scorer, method)
        if classes is None:
            is_loss = metric is not metrics.log_loss and self._targets.ndim == 1
        else:
            has_same_classes = self._targets.any(axis=0).all() and self._targets.any(axis=1).all()
            # log_loss takes the columns to be in sorted order, which CatBoost's need not be.
            is_sorted = np.array_equal(classes, np.sort(classes))
            is_loss = bool(
                metric is metrics.log_loss and method == "predict_proba" and has_same_classes and is_sorted
            )
        self._from_loss = METRICS_OF_LOSS.get(metric) if is_loss and not score_params else None

    def loss(self, predictions: Array) -> float:
        """Return the mean squared error, or the log loss of probabilities."""
        if self.classes is None:
            return float(np.mean((predictions.reshape(self._targets.shape) - self._targets) ** 2))
        tiny = np.finfo(predictions.dtype).eps
        return float(-np.log(np.clip(predictions[self._targets], tiny, 1 - tiny), dtype=float).mean())

    def centred_loss(self, predictions: Array) -> float:
        """Return the same once the predictions are shifted to the mean of ``y``, or its classes' rates."""
        if self.classes is None:
            return float(np.var(predictions.reshape(self._targets.shape) - self._targets))
        probabilities = np.maximum(predictions, np.finfo(predictions.dtype).eps, dtype=float)
        counts, factors = self._targets.sum(axis=0), np.ones(len(self.classes))
        for _ in range(N_RESCALINGS if counts.any() else 0):  # iterative proportional fitting
            factors = counts / (1 / (probabilities @ factors) @ probabilities)
        return self.loss(probabilities * factors / (probabilities @ factors)[:, None])

    def __call__(self, predictions: Array, decisions: Array | None = None) -> Any:
        """Return the score, or a dict of them. ``decisions`` are the output of ``decision_function``."""
        if self._from_loss is not None:
            return self._sign * float(self._from_loss(self.loss(predictions)))
        model: Any = _FixedRegressor(predictions)
        if self.classes is not None:
            others = {} if decisions is None else {"decision_function": decisions}
            model = _FixedClassifier({self.method: predictions} | others, self.classes)
        # After a few rounds a booster may predict one class only, which is no news to the user.
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return score_model(model, None, self.y, self.scorer, self.score_params, self.error_score)
