"""Checks that a space fits its estimator, made before the first fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn.base import clone

from skbayes._optimize._space import Space
from skbayes._typing import Array


def _probes(space: Space) -> Iterator[dict[str, Any]]:
    """Yield parameters of each branch, once for each choice of a step that has parameters of its own."""
    for branch in space.branches:
        params = {
            name: space.axes[j].value(space.axes[j].from_unit(np.zeros(1))[0]) for name, j in branch.items()
        }
        yield params
        for name, j in branch.items():
            if space.axes[j].is_nominal and any(other.startswith(f"{name}__") for other in branch):
                yield from (params | {name: space.axes[j].value(code)} for code in space.axes[j].all_codes())


def _name_the_fault(estimator: Any, params: dict[str, Any]) -> None:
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


def check_names(estimator: Any, space: Space) -> None:
    """Refuse a parameter that the estimator does not take, and name the nearest that it does."""
    for params in _probes(space):
        # Only set_params can tell: some estimators take names that get_params does not list.
        try:
            clone(estimator).set_params(**clone(params, safe=False))
        except (ValueError, AttributeError, TypeError):
            _name_the_fault(clone(estimator), params)
            raise


def initial_points(initial_params: Any, estimator: Any, space: Space) -> list[Array]:
    """Return the points to try first. A parameter that is left out has the estimator's value."""
    settings = [initial_params] if isinstance(initial_params, Mapping) else initial_params or []
    return [space.point(params, "initial_params", estimator.get_params()) for params in settings]
