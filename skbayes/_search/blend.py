"""The predictions of an ensemble's members, as one model's."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from skbayes._search.ensemble import response_method
from skbayes._search.libraries import final_step, through_steps
from skbayes._search.predictions import labels_of
from skbayes._utils.typing import Array

FAR_TAIL = 1e-6  # Quantiles this far out stand for the bounds of a member's distribution.


def has_quantiles(model: Any) -> bool:
    return hasattr(final_step(model)[1], "predict_quantiles") and not is_classifier(model)


def has_std(model: Any) -> bool:
    parameters = inspect.signature(final_step(model)[1].predict).parameters
    return "return_std" in parameters


def _blends(method: str) -> Callable[[Blend], bool]:
    return lambda blend: response_method(blend.members[0]["estimator"]) == method


class Blend(BaseEstimator):
    """Predicts with the members of ``ensemble_``. It is made when it is needed, and is never stored.

    ``stand_in`` is a model outside the blend, which gives the spread if no member does. ``narrowing`` is the
    size of the blend's errors over that of the models that give the spread, where some members give none.
    """

    def __init__(self, members: list[dict[str, Any]], stand_in: Any = None, narrowing: float = 1.0) -> None:
        self.members, self.stand_in, self.narrowing = members, stand_in, narrowing

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.members[0]["estimator"])

    @property
    def classes_(self) -> Array:
        return self.members[0]["estimator"].classes_

    def _having(self, has_spread: Callable[[Any], bool]) -> list[tuple[Any, float]]:
        """Return the models that give the spread, with their weights."""
        found = [(m["estimator"], m["weight"]) for m in self.members if has_spread(m["estimator"])]
        return found or ([] if self.stand_in is None else [(self.stand_in, 1.0)])

    def _average(self, method: str, X: Any, **params: Any) -> Any:
        if len(self.members) == 1:
            return getattr(self.members[0]["estimator"], method)(X, **params)
        if params:
            raise ValueError(
                f"An ensemble passes on return_std only; got {list(params)}. Ask best_estimator_, or one of "
                "the members in ensemble_."
            )
        outputs = [getattr(member["estimator"], method)(X) for member in self.members]
        if method == "predict_proba":  # Each CatBoost model may have its own order of the classes.
            ranks = np.argsort(np.argsort(self.classes_))
            orders = (np.argsort(member["estimator"].classes_)[ranks] for member in self.members)
            outputs = [np.asarray(output)[:, order] for output, order in zip(outputs, orders, strict=True)]
        outputs = [np.reshape(output, np.shape(outputs[0])) for output in outputs]
        average = np.average(outputs, axis=0, weights=[member["weight"] for member in self.members])
        # Some boosters' probabilities have single precision, and so do not add up to 1.
        return average / average.sum(axis=1, keepdims=True) if method == "predict_proba" else average

    def predict(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        if return_std:
            return self._with_std(X, **params)
        method = response_method(self.members[0]["estimator"]) if len(self.members) > 1 else "predict"
        responses = self._average(method, X, **params)
        return responses if method == "predict" else labels_of(responses, self.classes_)

    def _with_std(self, X: Any, **params: Any) -> tuple[Array, Array]:
        # Where no signature tells, a wrapper may still pass the keyword on.
        having = self._having(has_std) or self._having(lambda model: True)
        if len(self.members) == 1 and having[0][0] is self.members[0]["estimator"]:
            return self._average("predict", X, return_std=True, **params)
        mean, (models, weights) = self._average("predict", X, **params), zip(*having, strict=True)
        means, stds = np.swapaxes([model.predict(X, return_std=True) for model in models], 0, 1)
        if len(models) < len(self.members) or models[0] is self.stand_in:
            return mean, self.narrowing * np.average(stds, axis=0, weights=weights)
        # The variance of a mixture is the mean of the variances plus the variance of the means.
        return mean, np.sqrt(np.average(stds**2 + (means - mean) ** 2, axis=0, weights=weights))

    @available_if(lambda blend: bool(blend._having(has_quantiles)))
    def predict_quantiles(self, X: Any, quantiles: Any, **params: Any) -> Array:
        """Average the members' quantiles (Vincent, 1912), each moved from its mean to the blend's."""
        models, weights = zip(*self._having(has_quantiles), strict=True)
        if len(self.members) == 1 and models[0] is self.members[0]["estimator"]:
            last, rows = through_steps(models[0], X)
            return last.predict_quantiles(rows, quantiles, **params)
        mean, moved = self.predict(X), []
        for model in models:
            last, rows = through_steps(model, X)
            own = last.predict_quantiles(rows, [FAR_TAIL, *np.ravel(quantiles), 1 - FAR_TAIL], **params)
            low, own, high = own[..., :1], own[..., 1:-1], own[..., -1:]
            new = mean[..., None] + self.narrowing * (own - last.predict(rows)[..., None])
            new = new.round() if (own == own.round()).all() else new  # Counts stay counts.
            # A pile of targets at a bound, such as zero, does not move.
            moved.append(np.where((own == low) | (own == high), own, np.clip(new, low, high)))
        average = moved[0] if len(moved) == 1 else np.average(moved, axis=0, weights=weights)
        return average if np.ndim(quantiles) else average[..., 0]

    @available_if(_blends("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Array:
        return self._average("predict_proba", X, **params)

    @available_if(_blends("predict_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, **params))

    @available_if(lambda blend: all(hasattr(m["estimator"], "decision_function") for m in blend.members))
    def decision_function(self, X: Any, **params: Any) -> Array:
        if not hasattr(self, "predict_proba"):
            return self._average("decision_function", X, **params)
        # The blend is one of probabilities, so its decision values must follow from them.
        logs = np.log(np.maximum(self.predict_proba(X, **params), np.finfo(np.float32).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))
