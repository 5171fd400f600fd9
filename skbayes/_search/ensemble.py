"""A weighted blend of candidates, chosen on their out-of-fold predictions (Caruana et al., 2004).

For it a fit's result has two more keys: "predictions" of some test rows, and the "method" that made them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.multiclass import type_of_target

from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._optimize.space.space import Space
from skbayes._search.goals import Goals
from skbayes._search.sklearn_private import n_rows, reads_only, split_rows
from skbayes._utils.typing import Array

MAX_ROWS = 2000  # The weights are chosen on at most this many test rows of a fold, which bounds the memory.
MAX_POOL = 12  # The members come from this many of the best candidates.
MAX_MEMBERS = 5  # Each member costs a refit, and a prediction whenever the blend predicts.
MAX_FOLD_MODELS, LEAST_USE = (
    10,
    0.75,
)  # the most folds whose models predict, and the least share that has a row
N_STEPS = 20  # Each step of the selection adds one share of weight.


def response_method(estimator: Any) -> str:
    """Return the method whose output is averaged."""
    methods = ["predict_proba", "decision_function"] if is_classifier(estimator) else ["predict"]
    return next((method for method in methods if hasattr(estimator, method)), "")


def _has_own_rule(param: tuple[str, Any]) -> bool:
    """Tell whether a parameter makes a classifier predict another class than that of its highest output."""
    name, value = param
    is_one_vs_one = name.endswith("decision_function_shape") and value == "ovo"
    return is_one_vs_one or isinstance(value, FixedThresholdClassifier | TunedThresholdClassifierCV)


def _possible_params(estimator: Any, space: Space) -> Iterator[tuple[str, Any]]:
    """Yield the estimator and the choices of the space, each with its own parameters."""
    choices = [
        (name, choice)
        for name, axis in zip(space.names[1:], space.axes[1:], strict=True)
        if isinstance(axis, ChoiceAxis)
        for choice in axis.choices
    ]
    for name, value in [("", estimator), *choices]:
        yield name, value
        if isinstance(value, BaseEstimator):
            yield from value.get_params().items()


def check_ensemble(
    estimator: Any, space: Space, y: Any, scorer: Any, splits: Sequence[Any], goals: Goals
) -> None:
    """Refuse a search whose candidates could not be blended."""
    method = response_method(estimator)
    is_supported = y is not None and bool(method) and (is_classifier(estimator) or is_regressor(estimator))
    if not is_supported or (is_classifier(estimator) and type_of_target(y) not in ("binary", "multiclass")):
        need = "a regressor, or a classifier of one target that has predict_proba or decision_function"
    elif any(map(_has_own_rule, _possible_params(estimator, space))):
        need = (
            "a classifier that predicts its top class: no threshold of its own, and no 'ovo' decision values"
        )
    elif not goals.refit:
        need = "refit, to fit its members; set refit=True"
    elif goals.has_trade_off:
        need = "a single objective, and no constraint on a time, which a blend would break"
    elif not reads_only(scorer, {"predict", method}):
        need = (
            f"a scoring that works from predict or {method} alone: give a scorer's name, or use make_scorer"
        )
    elif any(np.isin(split.test, split.train).any() for split in splits):
        need = "out-of-fold predictions, but cv tests on rows that it also trains on; use KFold or the like"
    else:
        return
    raise ValueError(f"ensemble=True needs {need}.")


def folds_can_predict(splits: Sequence[Any], y: Any, has_classes: bool) -> bool:
    """Tell whether a booster's models of the folds, averaged, are as good as a refit.

    They are if each row trained most of them: their averaging then makes up for the rows that each one lacks.
    """
    if len(splits) > MAX_FOLD_MODELS:
        return False
    uses = np.bincount(np.concatenate([np.unique(split.train) for split in splits]), minlength=n_rows(y))
    labels = np.unique(y, return_inverse=True)[1] if has_classes else np.zeros(n_rows(y))
    has_all_classes = all(len(np.unique(labels[split.train])) == labels.max() + 1 for split in splits)
    return has_all_classes and bool(uses.min() >= LEAST_USE * len(splits))


def blended_rows(n_test: int) -> slice:
    """Return the positions, among a fold's test rows, of those whose predictions are kept."""
    return slice(None, None, -(-n_test // MAX_ROWS))


def for_all_classes(predictions: Array, classes: Array | None, all_classes: Array) -> Array:
    """Return predictions to keep. A class that a fold did not train on gets the lowest value of each row."""
    if classes is None:
        return np.asarray(predictions, dtype=float)  # A target such as a date needs all its digits.
    if len(classes) < len(all_classes):
        known = np.column_stack([-predictions, predictions]) if predictions.ndim == 1 else predictions
        predictions = np.tile(np.minimum(known.min(axis=1, keepdims=True), 0), len(all_classes))
        predictions[:, np.searchsorted(all_classes, classes)] = known
    elif predictions.ndim == 2:
        predictions = predictions[:, np.argsort(classes)]  # CatBoost's classes need not be sorted.
    return predictions.astype(np.float32)


def out_of_fold(model: Any, X: Any, y: Any, train: Any, test: Any) -> dict[str, Any]:
    """Return what the result of a fit needs for a blend."""
    if not (method := response_method(model)):
        return {}
    X_test, _ = split_rows(model, X, y, test[blended_rows(len(test))], train)
    predictions = np.asarray(getattr(model, method)(X_test))
    classes = model.classes_ if is_classifier(model) else None
    return {"predictions": for_all_classes(predictions, classes, np.unique(y)), "method": method}


def select_weights(predictions: Array, score: Callable[[Array], float]) -> dict[int, float]:
    """Return the weights of some rows, by forward selection with replacement. Row 0 is the winner's."""
    counts, total = Counter([0]), predictions[0].copy()
    best_score, best_counts = score(total), counts.copy()
    for size in range(2, N_STEPS + 1):
        rows = list(range(len(predictions)) if len(counts) < MAX_MEMBERS else counts)
        scores = [score((total + predictions[row]) / size) for row in rows]
        row = rows[int(np.argmax(scores))]
        counts[row] += 1
        total += predictions[row]
        if max(scores) > best_score and not np.isclose(max(scores), best_score, rtol=1e-9, atol=0):
            best_score, best_counts = max(scores), counts.copy()
    return {row: count / best_counts.total() for row, count in best_counts.most_common()}
