"""How each library's booster is watched while it grows, and cut back afterwards."""

from __future__ import annotations

import inspect
import itertools
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skbayes._search.libraries import LIGHTGBM_ROUNDS, is_library_class, known_class, lightgbm_kinds
from skbayes._search.rounds.curve import Curve
from skbayes._search.sklearn_private import called_methods, n_rows, take_rows
from skbayes._utils.typing import Array


class Booster(ABC):
    """Wraps one unfitted model. Its predictions are probabilities for a classifier.

    ``arguments`` are those of scikit-learn's ``fit_and_score``, and decide what is needed of the model.
    """

    rounds_names: tuple[str, ...] = ("n_estimators",)  # the parameters that set the number of rounds
    methods = frozenset({"predict", "predict_proba", "decision_function"})  # those that it gives as it grows

    def __init__(self, model: Any, arguments: Mapping[str, Any]) -> None:
        self.model, called = model, called_methods(arguments.get("scorer"), model)
        # Scikit-learn's scorers can work from the predictions that the booster makes as it grows. Any other
        # scorer may ask the model anything, so it gets the real one, cut back to each stage after the fit.
        self.scores_predictions = is_library_class(type(model)) and called <= self.methods
        self.gives_decisions = self.scores_predictions and "decision_function" in called
        # If False, only the curve is wanted, and the model may stay unfitted.
        self.keeps_model = arguments.get("return_train_score") or not self.scores_predictions
        self.is_kept = False  # Whether the model is wanted afterwards, as a member of a blend.

    def can_truncate(self, params: Mapping[str, Any]) -> bool:
        return True

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        """Tell whether, with these parameters, the first n rounds of a fit are the model of n rounds."""
        return True

    @abstractmethod
    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        """Fit the model, and give ``curve`` the predictions for ``X_test`` until it is done."""

    @abstractmethod
    def truncate(self, rounds: int) -> None:
        """Cut the fitted model back to one of the stages that it passed."""

    def classes(self, y: Any) -> Array:
        """Return the classes in the order of the predictions' columns, once there are predictions."""
        return np.unique(y)


def _placeholder_targets(y: Any, X_test: Any) -> Array:
    """Return targets for a library's validation set. The true ones may hold a class that ``y`` lacks."""
    return np.repeat(np.asarray(y)[:1], n_rows(X_test))


def _as_vector(values: Array) -> Array:
    return values.ravel() if values.shape[1:] == (1,) else values


class HistGradientBoosting(Booster):
    """It has no callback, so it grows by warm starts."""

    rounds_names = ("max_iter",)

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        is_warm, model = self.model.warm_start, self.model.set_params(warm_start=True)
        methods = ["predict_proba" if is_classifier(model) else "predict"]
        methods += ["decision_function"] if self.gives_decisions else []
        while not curve.is_done:
            # A warm start would carry the model on past its own early stop.
            rounds = curve.stages[-1] if self._stops_itself(X) else max(curve.horizon, curve.next_stage)
            model.set_params(**{self.rounds_names[0]: rounds}).fit(X, y, **fit_params)
            stages, n_read = zip(*(getattr(model, f"staged_{m}")(X_test) for m in methods), strict=True), 0
            while not curve.is_done and curve.next_stage <= rounds:
                outputs = next(itertools.islice(stages, curve.next_stage - n_read - 1, None), None)
                if outputs is None:  # It has stopped itself, so more rounds would change nothing.
                    outputs = tuple(getattr(model, method)(X_test) for method in methods)
                n_read = curve.next_stage
                # The staged decision values of two classes are a column, and the plain ones a vector.
                curve.record(outputs[0].copy(), *(_as_vector(values).copy() for values in outputs[1:]))
        model.warm_start = is_warm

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
    # These override n_estimators, stop the fit by a rule of their own, or change what predict gives.
    RIVAL_NAMES = (
        f"{LIGHTGBM_ROUNDS} early_stopping_round early_stopping_rounds early_stopping n_iter_no_change "
        "pred_early_stop"
    )
    OBJECTIVE_NAMES = ("objective", "objective_type", "application", "app", "loss")

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        # DART reweights its earlier trees, and the predictions of a custom objective are raw scores.
        is_custom = any(callable(params.get(name)) for name in self.OBJECTIVE_NAMES)
        has_rival = any(params.get(name) for name in self.RIVAL_NAMES.split())
        return lightgbm_kinds(params) <= {"gbdt", "gbrt", "goss", "bagging"} and not (is_custom or has_rival)

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        lightgbm = sys.modules["lightgbm"]
        self._n_trees: dict[int, int] = {}  # A round that finds no split adds no tree.
        decisions: Any = None

        def record(predictions: Array, data: Any) -> list[Any]:
            is_binary = is_classifier(self.model) and predictions.ndim == 1
            curve.record(
                np.column_stack([1 - predictions, predictions]) if is_binary else predictions.copy(),
                decisions,
            )
            return []

        def after_round(env: Any) -> None:
            nonlocal decisions
            if env.iteration + 1 == curve.next_stage:
                n_read, n_trees = max(self._n_trees.values(), default=0), env.model.current_iteration()
                self._n_trees[curve.next_stage] = n_trees
                # Probabilities round to 1, so they cannot give the decision values.
                if self.gives_decisions and n_trees > n_read:
                    decisions = self._add_trees(env.model, X_test, n_read, decisions)
                env.model.eval_valid(record)
                if curve.is_done:
                    stop = lightgbm.callback.EarlyStopException(env.iteration, [])
                    raise stop if self.keeps_model or self.is_kept else _CurveDone

        if isinstance(X_test, list | tuple | np.ndarray) or sparse.issparse(X_test):
            # LightGBM converts only the training rows itself.
            X_test = check_array(X_test, accept_sparse="csr", ensure_all_finite=False)
        validation: dict[str, Any] = {"eval_set": [(X_test, _placeholder_targets(y, X_test))]}
        # LightGBM 4.7 warns of eval_set. It takes eval_y as it is, without encoding the classes.
        if "eval_X" in inspect.signature(lightgbm.LGBMModel.fit).parameters:
            validation = {"eval_X": X_test, "eval_y": np.zeros(n_rows(X_test))}
        self.model.set_params(metric="None")  # Its own metric would be computed in every round.
        with suppress(_CurveDone):
            self.model.fit(X, y, callbacks=[after_round], **validation, **fit_params)

    @staticmethod
    def _add_trees(trees: Any, X_test: Any, n_read: int, decisions: Array | None) -> Array:
        """Return the decision values of all trees, given those of the first ``n_read``."""
        predict = partial(trees.predict, raw_score=True, num_threads=1)
        if decisions is None:
            return predict(X_test)
        decisions = decisions + predict(X_test, n_read)
        # The order of a sum decides near ties, and with them a metric of ranks. So those rows are read anew.
        order = np.argsort(decisions, axis=None)
        is_close = np.isclose(decisions.flat[order[1:]], decisions.flat[order[:-1]], rtol=1e-12, atol=1e-12)
        rows = np.unique(
            np.unravel_index(np.r_[order[1:][is_close], order[:-1][is_close]], decisions.shape)[0]
        )
        if len(rows):
            decisions[rows] = predict(take_rows(X_test, rows))
        return decisions

    def truncate(self, rounds: int) -> None:
        self.model.set_params(n_estimators=rounds)
        trees = self.model.booster_
        trees.model_from_string(trees.model_to_string(num_iteration=self._n_trees[rounds]))
        trees.best_iteration = 0


class XGBoost(Booster):
    methods = frozenset({"predict", "predict_proba"})
    RIVAL_NAMES = ("callbacks", "early_stopping_rounds", "rate_drop", "one_drop")

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        objective = params.get("objective")
        gives_probabilities = objective in ("binary:logistic", "multi:softprob")
        return (
            params.get("booster") in (None, "gbtree")
            and np.size(params.get("quantile_alpha", 0)) == 1  # Each quantile has a column of predictions.
            and (gives_probabilities if is_classifier(self.model) else not callable(objective))
            and not any(params.get(name) for name in self.RIVAL_NAMES)
        )

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        model, keeps_model = self.model, self.keeps_model or self.is_kept
        predict = model.predict_proba if is_classifier(model) else model.predict
        copies: dict[int, Any] = {}  # A slice of the trees would lose the table of the categories.
        self._copies = copies

        class Watch(sys.modules["xgboost"].callback.TrainingCallback):  # type: ignore[misc, name-defined]
            def after_iteration(self, trees: Any, epoch: int, evals_log: Any) -> bool:
                if epoch + 1 == curve.next_stage:
                    # An eval_set would send some categories down other branches than predict does.
                    model._Booster = trees
                    curve.record(predict(X_test))
                    if keeps_model:
                        copies[epoch + 1] = trees.copy()
                return curve.is_done

        model.set_params(callbacks=[Watch()]).fit(X, y, **fit_params)
        model.callbacks = None

    def truncate(self, rounds: int) -> None:
        self.model.n_estimators = rounds
        self.model._Booster = self._copies.pop(rounds)


class CatBoost(Booster):
    """Its callback gets no predictions, so it stops by its own metric, and the curve is read afterwards."""

    rounds_names = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    methods = XGBoost.methods
    # Unless these are given, CatBoost chooses them by the number of rounds.
    NEEDED_NAMES = ("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity")
    RIVAL_NAMES = "early_stopping_rounds od_type od_wait od_pval use_best_model eval_fraction save_snapshot"
    # These shrink the earlier trees in each round.
    SHRINKING_NAMES = "model_shrink_rate monotone_constraints langevin posterior_sampling"
    # With these, the columns of its predictions are not one target, or the classes of y.
    OUTPUT_NAMES = ("class_names", "classes_count", "target_border")
    WIDE_LOSSES = ("RMSEWithUncertainty", "MultiQuantile")
    PATIENCE = 5  # It stops after this many rounds without a gain, divided by the learning rate.
    REGROWTH = 3  # A fit that has stopped too soon is run again with this many times the rounds.

    def can_truncate(self, params: Mapping[str, Any]) -> bool:
        # shrink works only on symmetric trees over plain columns.
        has_derived_columns = any(
            params.get(name) is not None for name in ("text_features", "embedding_features")
        )
        return params.get("grow_policy") in (None, "SymmetricTree") and not has_derived_columns

    def has_stages(self, params: Mapping[str, Any]) -> bool:
        loss = str(params.get("objective") or params.get("loss_function"))
        return (
            all(params.get(name) for name in self.NEEDED_NAMES)
            and not any(params.get(name) for name in f"{self.RIVAL_NAMES} {self.SHRINKING_NAMES}".split())
            and all(params.get(name) is None for name in self.OUTPUT_NAMES)
            and not loss.startswith(self.WIDE_LOSSES)
            and (self.can_truncate(params) or not self.keeps_model)
            and params.get("task_type") in (None, "CPU")  # A GPU takes no callback.
            and params.get("counter_calc_method") in (None, "SkipTest")  # Others count the test rows too.
        )

    def classes(self, y: Any) -> Array:
        return self.model.classes_  # It sorts labels such as "2" and "10" by value, or as class_weights does.

    def fit(self, X: Any, y: Any, fit_params: dict[str, Any], X_test: Any, y_test: Any, curve: Curve) -> None:
        model, first_stage = self.model, curve.next_stage
        patience = int(self.PATIENCE / model.get_params()["learning_rate"]) + first_stage
        limit = math.inf if curve.is_first_fold else curve.horizon

        class Stop:
            def after_iteration(self, info: Any) -> bool:
                return info.iteration < first_stage or not (curve.is_late or info.iteration >= limit)

        if is_classifier(model):  # It refuses a class that it has not trained on.
            y_test = np.where(np.isin(y_test, np.unique(y)), y_test, _placeholder_targets(y, X_test))
        validation = {
            "eval_set": (X_test, y_test),
            "use_best_model": False,
            "early_stopping_rounds": patience,
        }
        predict = model.predict_proba if is_classifier(model) else model.predict
        n_trees, earlier = 0, None
        while True:
            model.fit(X, y, callbacks=[Stop()], **(validation if limit == math.inf else {}), **fit_params)
            if (
                model.tree_count_ < n_trees
            ):  # Time ran out. The model must still hold each stage of the curve.
                model.__setstate__(earlier)
            for stage in curve.stages[len(curve.losses) :]:
                if stage <= model.tree_count_:
                    curve.record(predict(X_test, ntree_end=stage))
            # Its own metric may turn before the curve does, as under class weights. Then it starts again.
            if curve.is_done or not curve.is_falling or model.tree_count_ <= n_trees:
                return
            n_trees, earlier = model.tree_count_, model.__getstate__()
            limit = max(self.REGROWTH * n_trees, curve.next_stage)

    def truncate(self, rounds: int) -> None:
        self.model.shrink(min(rounds, self.model.tree_count_))  # Beyond its trees it would crash the process.


_STEMS: dict[str, type[Booster]] = {
    "HistGradientBoosting": HistGradientBoosting,
    "GradientBoosting": GradientBoosting,
    "LGBM": LightGBM,
    "XGB": XGBoost,
    "CatBoost": CatBoost,
}
BOOSTERS = {stem + task: booster for stem, booster in _STEMS.items() for task in ("Classifier", "Regressor")}


def as_booster(model: Any, arguments: Mapping[str, Any] | None = None) -> Booster | None:
    """Return the wrapper of a model, or None if it is no booster that we know."""
    cls = known_class(model, BOOSTERS)
    return None if cls is None else BOOSTERS[cls.__name__](model, arguments or {})
