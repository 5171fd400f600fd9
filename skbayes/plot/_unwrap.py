"""Find the regressor inside searches and pipelines, and the names of its inputs and outputs."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from skbayes._gaussian.classifier import ProbabilisticClassifier
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array


def unwrap(model: Any, method: str = "predict_interval", *alternatives: str) -> tuple[Any, list[Any]]:
    """Return the estimator at the end of any searches and pipelines, and the transformers before it."""
    transformers: list[Any] = []
    while isinstance(model := getattr(model, "best_estimator_", model), Pipeline):
        transformers += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model[-1]
    is_ours = isinstance(model, ProbabilisticRegressor | ProbabilisticClassifier)
    if not is_ours or not any(hasattr(type(model), name) for name in (method, *alternatives)):
        raise TypeError(
            f"model must be a skbayes regressor with {method}, or a pipeline or fitted search that ends in "
            f"one; got {type(model).__name__}."
        )
    return model, transformers


def transform(transformers: list[Any], X: Any) -> Any:
    for step in transformers:
        X = step.transform(X)
    return X


def one_output(values: Array, output: int, ndim: int, axis: int = 1) -> Array:
    """Return one output's part of an array that has ``ndim`` axes if there is a single output."""
    values = values if values.ndim > ndim else np.expand_dims(values, axis)
    check_scalar(output, "output", Integral, min_val=0, max_val=values.shape[axis] - 1)
    return values.take(output, axis)


def output_names(y: Any) -> list[Any]:
    """Return the names that y carries, or else "y" or "y0", "y1" and so on."""
    if np.ndim(y) < 2:
        return [getattr(y, "name", None) or "y"]
    return column_names(y) or [f"y{k}" for k in range(np.shape(y)[1])]


def input_names(steps: list[Any], n_columns: int, given: Any) -> list[Any]:
    """Return the ``given`` names, or else those of the columns that go into the last of the steps."""
    if given is not None:
        if len(given) != n_columns:
            raise ValueError(f"feature_names has {len(given)} names for {n_columns} columns.")
        return list(given)
    names = None
    for step in steps[:-1]:
        names = getattr(step, "feature_names_in_", names)
        names = step.get_feature_names_out(names) if hasattr(step, "get_feature_names_out") else None
    names = getattr(steps[-1], "feature_names_in_", names)
    return [f"x{j}" for j in range(n_columns)] if names is None else list(names)
