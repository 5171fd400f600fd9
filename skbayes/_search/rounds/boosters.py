"""How each library's booster is watched while it grows, and cut back afterwards."""

from __future__ import annotations

import inspect
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skbayes._search.libraries import LIGHTGBM_ROUNDS, known_class
from skbayes._search.rounds.curve import Curve
from skbayes._search.sklearn_private import n_rows
from skbayes._utils.typing import Array


class Booster(ABC):
    """Wraps one unfitted model. Its predictions are probabilities for a classifier."""

    rounds_names: tuple[str, ...] = ("n_estimators",)  # the parameters that set the number of rounds

    def __init__(self, model: Any) -> None:
        self.model = model
        self.keeps_model = True  # If False, only the curve is wanted, and the model may stay unfitted.

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        """Tell whether, with these parameters, the first n rounds of a fit are the model of n rounds."""
        return True

    @abstractmethod
    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        """Fit the model, and give ``curve`` the predictions for ``X_test`` until it is done."""

    @abstractmethod
    def truncate(self, rounds: int) -> None:
        """Cut the fitted model back to one of the stages that it passed."""

    def _both_classes(self, predictions: Array) -> Array:
        """Return a copy of a library's predictions, with a column for each class of a binary problem."""
        if is_classifier(self.model) and predictions.ndim == 1:
            return np.column_stack([1 - predictions, predictions])
        return predictions.copy()


def _placeholder_targets(y: Any, X_test: Any) -> Array:
    """Return targets for a library's validation set. The true ones may hold a class that ``y`` lacks."""
    return np.repeat(np.asarray(y)[:1], n_rows(X_test))


class HistGradientBoosting(Booster):
    """It has no callback, so it grows by warm starts."""

    rounds_names = ("max_iter",)

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        model = self.model.set_params(warm_start=True)
        staged_predict = model.staged_predict_proba if is_classifier(model) else model.staged_predict
        while not curve.is_done:
            # A warm start would carry the model on past its own early stop.
            rounds = curve.stages[-1] if self._stops_itself(X) else max(curve.horizon, curve.next_stage)
            model.set_params(**{self.rounds_names[0]: rounds}).fit(X, y, **fit_params)
            stages, n_read = staged_predict(X_test), 0
            while not curve.is_done and curve.next_stage <= rounds:
                predictions = next(itertools.islice(stages, curve.next_stage - n_read - 1, None), None)
                if predictions is None:  # It has stopped itself, so more rounds would change nothing.
                    predictions = (
                        model.predict_proba(X_test) if is_classifier(model) else model.predict(X_test)
                    )
                n_read = curve.next_stage
                curve.record(predictions.copy())

    def _stops_itself(self, X: Any) -> bool:
        setting = self.model.early_stopping
        return n_rows(X) > 10_000 if setting == "auto" else bool(setting)

    def truncate(self, rounds: int) -> None:
        self.model.max_iter = rounds
        del self.model._predictors[rounds:]


class GradientBoosting(HistGradientBoosting):
    rounds_names = ("n_estimators",)

    def _stops_itself(self, X: Any) -> bool:
        return self.model.n_iter_no_change is not None

    def truncate(self, rounds: int) -> None:
        self.model.n_estimators = rounds
        self.model.estimators_ = self.model.estimators_[:rounds]
        self.model.n_estimators_ = len(self.model.estimators_)


class _CurveDone(Exception):
    """Leaves LightGBM's fit before it turns its trees into text and back, which takes a tenth of its time."""


class LightGBM(Booster):
    # These override n_estimators, or stop the fit by a rule of their own.
    RIVAL_NAMES = (
        f"{LIGHTGBM_ROUNDS} early_stopping_round early_stopping_rounds early_stopping n_iter_no_change"
    )

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        # DART reweights its earlier trees, and the predictions of a custom objective are raw scores.
        kinds = {params.get(name) for name in ("boosting_type", "boosting", "boost")}
        has_rival = any(params.get(name) for name in self.RIVAL_NAMES.split())
        return kinds <= {"gbdt", "goss", None} and not callable(params.get("objective")) and not has_rival

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        lightgbm = sys.modules["lightgbm"]
        self._n_trees: dict[int, int] = {}  # A round that finds no split adds no tree.

        def record(predictions: Array, data: Any) -> list[Any]:
            curve.record(self._both_classes(predictions))
            return []

        def after_round(env: Any) -> None:
            if env.iteration + 1 == curve.next_stage:
                self._n_trees[curve.next_stage] = env.model.current_iteration()
                env.model.eval_valid(record)
                if curve.is_done:
                    stop = lightgbm.callback.EarlyStopException(env.iteration, [])
                    raise stop if self.keeps_model else _CurveDone

        if isinstance(X_test, list | tuple | np.ndarray):  # LightGBM converts only the training rows itself.
            X_test = check_array(X_test, ensure_all_finite=False)
        validation: dict[str, Any] = {"eval_set": [(X_test, _placeholder_targets(y, X_test))]}
        # LightGBM 4.7 warns of eval_set. It takes eval_y as it is, without encoding the classes.
        if "eval_X" in inspect.signature(lightgbm.LGBMModel.fit).parameters:
            validation = {"eval_X": X_test, "eval_y": np.zeros(n_rows(X_test))}
        self.model.set_params(metric="None")  # Its own metric would be computed in every round.
        with suppress(_CurveDone):
            self.model.fit(X, y, callbacks=[after_round], **validation, **fit_params)

    def truncate(self, rounds: int) -> None:
        self.model.set_params(n_estimators=rounds)
        trees = self.model.booster_
        trees.model_from_string(trees.model_to_string(num_iteration=self._n_trees[rounds]))
        trees.best_iteration = 0


class XGBoost(Booster):
    def has_stages(self, params: Mapping[str, Any]) -> bool:
        objective = params.get("objective")
        gives_probabilities = objective in ("binary:logistic", "multi:softprob")
        return (
            params.get("booster") in (None, "gbtree")
            and np.size(params.get("quantile_alpha", 0)) == 1  # Each quantile has a column of predictions.
            and (gives_probabilities if is_classifier(self.model) else not callable(objective))
            and not any(params.get(name) for name in ("callbacks", "early_stopping_rounds", "rate_drop"))
        )

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        rounds = itertools.count(1)

        def record(targets: Array, predictions: Array) -> float:
            if next(rounds) == curve.next_stage:
                curve.record(self._both_classes(predictions))
            return 0.0

        class Stop(sys.modules["xgboost"].callback.TrainingCallback):  # type: ignore[misc, name-defined]
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                return curve.is_done

        own_metric = self.model.eval_metric
        self.model.set_params(eval_metric=record, callbacks=[Stop()])
        validation = {"eval_set": [(X_test, _placeholder_targets(y, X_test))], "verbose": False}
        self.model.fit(X, y, **fit_params | validation)
        self.model.eval_metric, self.model.callbacks = own_metric, None

    def truncate(self, rounds: int) -> None:
        self.model.n_estimators = rounds
        self.model._Booster = self.model.get_booster()[:rounds]


class CatBoost(Booster):
    """Its callback gets no predictions, so it stops by its own metric, and the curve is read afterwards."""

    rounds_names = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    # Unless these are given, CatBoost chooses them by the number of rounds.
    NEEDED_NAMES = ("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity")
    RIVAL_NAMES = ("early_stopping_rounds", "od_type", "od_wait", "use_best_model", "model_shrink_rate")
    # With these, the columns of its predictions are not one target, or the sorted classes of y.
    OUTPUT_NAMES = ("class_names", "classes_count", "target_border")
    WIDE_LOSSES = ("RMSEWithUncertainty", "MultiQuantile")
    PATIENCE = 5  # It stops after this many rounds without a gain, divided by the learning rate.

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        # Monotone constraints and Langevin boosting shrink the earlier trees in each round.
        shrinks = any(params.get(name) for name in ("monotone_constraints", "langevin", "posterior_sampling"))
        has_rival = any(params.get(name) for name in self.RIVAL_NAMES)
        has_needed = all(params.get(name) for name in self.NEEDED_NAMES)
        return has_needed and self._has_usual_columns(params) and not (shrinks or has_rival)

    def _has_usual_columns(self, params: Mapping[str, Any]) -> bool:
        weights = params.get("class_weights")  # The order of a dict becomes that of the classes.
        return (
            all(params.get(name) is None for name in self.OUTPUT_NAMES)
            and not str(params.get("objective") or params.get("loss_function")).startswith(self.WIDE_LOSSES)
            and (not isinstance(weights, Mapping) or list(weights) == sorted(weights))
        )

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        model, first_stage = self.model, curve.next_stage
        patience = int(self.PATIENCE / model.get_params()["learning_rate"]) + first_stage

        class Stop:
            def after_iteration(self, info: Any) -> bool:
                is_due = curve.is_late or (not curve.is_first_fold and info.iteration >= curve.horizon)
                return info.iteration < first_stage or not is_due

        if is_classifier(model):  # It refuses a class that it has not trained on.
            y_test = np.where(np.isin(y_test, np.unique(y)), y_test, _placeholder_targets(y, X_test))
        validation = {
            "eval_set": (X_test, y_test),
            "use_best_model": False,
            "early_stopping_rounds": patience,
        }
        model.fit(X, y, callbacks=[Stop()], **(validation if curve.is_first_fold else {}), **fit_params)
        predict = model.predict_proba if is_classifier(model) else model.predict
        for stage in curve.stages:
            if stage <= model.tree_count_:
                curve.record(predict(X_test, ntree_end=stage))

    def truncate(self, rounds: int) -> None:
        self.model.shrink(rounds)


_STEMS: dict[str, type[Booster]] = {
    "HistGradientBoosting": HistGradientBoosting,
    "GradientBoosting": GradientBoosting,
    "LGBM": LightGBM,
    "XGB": XGBoost,
    "CatBoost": CatBoost,
}
BOOSTERS = {stem + task: booster for stem, booster in _STEMS.items() for task in ("Classifier", "Regressor")}


def as_booster(model: Any) -> Booster | None:
    """Return the wrapper of a model, or None if it is no booster that we know."""
    cls = known_class(model, BOOSTERS)
    return None if cls is None else BOOSTERS[cls.__name__](model)
