"""Recognising the estimators of other libraries without importing them."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from skbayes._search.coded_labels import CodedLabels

LIBRARIES = ("sklearn", "imblearn", "lightgbm", "xgboost", "catboost")
# LightGBM's other names for n_estimators.
LIGHTGBM_ROUNDS = (
    "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
    "num_boost_round max_iter"
)


def lightgbm_kinds(params: Mapping[str, Any]) -> set[str]:
    """Return the kinds of boosting and of sampling that LightGBM's parameters name, such as "goss"."""
    names = "boosting_type", "boosting", "boost", "data_sample_strategy"
    return {str(params[name]).lower() for name in names if params.get(name)}


def is_library_class(cls: type) -> bool:
    """Tell a library's own class from a user's, which may behave in any way."""
    return cls.__module__.partition(".")[0] in LIBRARIES


def source_library(estimator: Any) -> str | None:
    """Return the library of the nearest library class from which an estimator derives."""
    nearest = next(filter(is_library_class, type(estimator).__mro__), None)
    return None if nearest is None else nearest.__module__.partition(".")[0]


def known_class(estimator: Any, names: Container[str]) -> type | None:
    """Return the nearest library class from which an estimator derives, if it has one of these names."""
    nearest = next(filter(is_library_class, type(estimator).__mro__), None)
    return nearest if nearest is not None and nearest.__name__ in names else None


def final_step(estimator: Any) -> tuple[str, Any, list[Any]]:
    """Look inside pipelines. Return the last step's prefix, that step, and the pipelines around it."""
    prefix, pipelines = "", []
    while isinstance(estimator, Pipeline) and (
        is_library_class(type(estimator)) or type(estimator) is CodedLabels
    ):
        pipelines.append(estimator)
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator, pipelines


def through_steps(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the last step of a fitted pipeline, and new rows as they reach it."""
    _, last, pipelines = final_step(estimator)
    for pipeline in pipelines:
        for _, step in pipeline.steps[:-1]:
            # A sampler, as in imbalanced-learn, acts on the training rows only.
            if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
                X = step.transform(X)
    return last, X
