"""The models of a list, among which a candidate chooses by its parameter "model"."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skbayes._search.libraries import final_step
from skbayes._utils.tables.frames import ordered_codes
from skbayes._utils.tables.labels import read_labels
from skbayes._utils.validation import read_targets

MODEL = "model"  # the parameter that names a candidate's model
MAX_MODELS = 100


def is_list(estimator: Any) -> bool:
    return isinstance(estimator, list | tuple)


def _read_entry(entry: Any) -> tuple[Any, Any]:
    """Return an entry's model, and its space or None."""
    is_pair = is_list(entry) and len(entry) == 2 and isinstance(entry[1], Mapping | list | str)
    model, space = entry if is_pair else (entry, None)
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise TypeError(
            "Each entry of a list in estimator must be a model, such as Ridge(), or a pair of a model and "
            f"its space, such as (Ridge(), {{'alpha': [1, 10]}}); got {entry!r}."
        )
    return model, space


class Lineup(BaseEstimator):
    """``models`` maps a name to each model: that of its last step's class, with a number if that repeats."""

    def __init__(self, models: dict[str, Any]) -> None:
        self.models = models

    @classmethod
    def of(cls, entries: Any) -> Lineup:
        if not 0 < len(entries) <= MAX_MODELS:
            raise ValueError(f"A list in estimator must have 1 to {MAX_MODELS} models; got {len(entries)}.")
        models = [_read_entry(entry)[0] for entry in entries]
        if len(set(map(is_classifier, models))) > 1:
            raise ValueError("The list in estimator mixes classifiers with other models. Give one kind.")
        named, seen = {}, Counter[str]()
        for model in models:
            seen[name := type(final_step(model)[1]).__name__] += 1
            named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = model
        return cls(named)

    @property
    def first(self) -> Any:
        return next(iter(self.models.values()))

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.first)

    def spaces(self, entries: Any, param_grid: Any) -> dict[str, Any]:
        """Return each model's space as the user wrote it, or "auto"."""
        spaces = [_read_entry(entry)[1] for entry in entries]
        if not isinstance(param_grid, str):
            if not is_list(param_grid) or len(param_grid) != len(spaces) or spaces.count(None) < len(spaces):
                raise ValueError(
                    f"With a list of {len(spaces)} models, param_grid must be 'auto' or a list of as many "
                    "spaces. Or leave it out, and list pairs such as (Ridge(), {'alpha': [1, 10]})."
                )
            spaces = list(param_grid)
        for space in spaces:
            if isinstance(space, str) and space != "auto":
                raise ValueError(f"A model's space must be 'auto', a dict or a list of dicts; got {space!r}.")
        return {name: "auto" if s is None else s for name, s in zip(self.models, spaces, strict=True)}

    def read_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the data in a form that all models read alike, whose rows the folds can take."""
        if isinstance(X, Mapping):
            X = [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
        if y is not None and np.shape(y)[1:] == (1,):
            y = np.ravel(y)
        if y is not None and all(map(is_regressor, self.models.values())):
            return X, read_targets(y)
        if is_classifier(self) and np.ndim(y) == 1:
            classes, codes = read_labels(y)
            # Labels that need no mending stay as they are, since an ordered type says more than an array.
            is_clean = ordered_codes(y) is not None and np.array_equal(classes[codes], np.asarray(y))
            return X, y if is_clean else classes[codes]
        return X, y

    def fit_params(self, routed: Any) -> dict[str, Any]:
        """Return each model's arguments of ``fit``, given the search's, as scikit-learn has routed them."""
        given = routed.estimator.fit
        if get_config()["enable_metadata_routing"]:  # The search routes to the first model as "estimator".
            return {name: routed[name].fit if k else given for k, name in enumerate(self.models)}
        by_model = {name: _addressed(name, model, given) for name, model in self.models.items()}
        for key in given:
            if "__" in key and not any(key in params for params in by_model.values()):
                raise TypeError(f"fit got {key}, but no model of the list has that step. Check its name.")
        return by_model

    def name_in(self, params: Any, argument: str) -> str:
        """Return the model that some parameters name."""
        name = params.get(MODEL) if isinstance(params, Mapping) else None
        if not isinstance(name, str) or name not in self.models:
            raise ValueError(
                f"With a list of models, each setting in {argument} needs the key {MODEL!r}, with one of "
                f"{list(self.models)}; got {params!r}."
            )
        return name


def choose_model(estimator: Any, params: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the model that a candidate's parameters are for, and those that the model itself takes."""
    if not isinstance(estimator, Lineup):
        return estimator, dict(params)
    return estimator.models[params[MODEL]], {name: v for name, v in params.items() if name != MODEL}


def models_of(estimator: Any) -> list[Any]:
    return list(estimator.models.values()) if isinstance(estimator, Lineup) else [estimator]


def _addressed(name: str, model: Any, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Address the arguments of ``fit`` to a model's last step. One that names a step goes where that is."""
    prefix, last, _ = final_step(model)
    steps = {key for key in model.get_params() if "__" not in key}
    addressed = {}
    for key, value in fit_params.items():
        if "__" not in key and value is not None:
            if not (has_fit_parameter(last, key) or _takes_any_keyword(last)):
                raise TypeError(f"{name} takes no {key} in fit. Take it out of the list, or leave {key} out.")
            addressed[prefix + key] = value
        elif key.partition("__")[0] in steps:
            addressed[key] = value
    return addressed


def _takes_any_keyword(model: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(model.fit).parameters.values())
