"""Checks that a space fits its estimator, made before the first fit."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn.base import clone

from skbayes._optimize.space.axes import is_pair
from skbayes._optimize.space.space import Space


def _trial_settings(space: Space) -> Iterator[dict[str, Any]]:
    """Yield parameters of each branch, once for each choice of a step that has parameters of its own."""
    for branch in space.branches:
        params = {
            name: space.axes[j].value(space.axes[j].from_unit(np.zeros(1))[0]) for name, j in branch.items()
        }
        yield params
        for name, j in branch.items():
            if space.axes[j].is_nominal and any(other.startswith(f"{name}__") for other in branch):
                yield from (params | {name: space.axes[j].value(code)} for code in space.axes[j].all_codes())


def _raise_for_unknown_name(estimator: Any, params: dict[str, Any]) -> None:
    """Raise an error for the first unknown name. Outer steps are set first, since they decide the names."""
    for name in sorted(params, key=lambda name: name.count("__")):
        known = estimator.get_params()
        if name not in known:
            lower_case = {other.lower(): other for other in known}
            nearest = [other for key, other in lower_case.items() if key.endswith(f"__{name.lower()}")]
            nearest += [lower_case[key] for key in get_close_matches(name.lower(), lower_case, 1, cutoff=0)]
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            owner = known.get(name.rpartition("__")[0], estimator)
            raise ValueError(f"Invalid parameter {name!r} in param_grid: {owner!r} has none such.{hint}")
        estimator.set_params(**{name: clone(params[name], safe=False)})


def _warn_of_pairs(space: Space) -> None:
    """Warn of a tuple of two floats, which the optimiser and other tuners read as an interval."""
    for name, values in zip(space.names, space.written, strict=True):
        if is_pair(values) and not all(isinstance(value, int | np.integer) for value in values):
            warnings.warn(
                f"The values of {name!r} are a tuple, which means two choices. For an interval write "
                f"Real({min(values)}, {max(values)}); for two choices, write a list.",
                stacklevel=3,
            )


def check_names(estimator: Any, space: Space) -> None:
    """Refuse a parameter that the estimator does not take, and name the nearest that it does."""
    _warn_of_pairs(space)
    for params in _trial_settings(space):
        # Only set_params can tell: some estimators take names that get_params does not list.
        try:
            clone(estimator).set_params(**clone(params, safe=False))
        except (ValueError, AttributeError, TypeError):
            _raise_for_unknown_name(clone(estimator), params)
            raise
