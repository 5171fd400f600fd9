"""From what the user wrote for a parameter to its axis."""

from __future__ import annotations

import numbers
import sys
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from skbayes._optimize.space.axes import (
    Axis,
    DistributionAxis,
    IntegerAxis,
    IntervalAxis,
    RangeAxis,
    SteppedAxis,
    is_number,
)
from skbayes._optimize.space.choices import ChoiceAxis, DescribedAxis
from skbayes._optimize.space.dimensions import Categorical, Integer, Real
from skbayes._optimize.space.distributions import FAMILIES, family_name, is_distribution


def abridge(values: Any) -> str:
    """Return a parameter's values as a message shows them."""
    text = f"{values.dist.name}{values.args or values.kwds}" if hasattr(values, "dist") else repr(values)
    return text if len(text) <= 200 else text[:200] + "..."


def is_pair(values: Any) -> bool:
    """Tell whether values are a tuple of two numbers: an interval to the optimiser, choices to the search."""
    return isinstance(values, tuple) and len(values) == 2 and all(map(is_number, values))


def _kind_of_interval(low: float, high: float) -> type[Real | Integer]:
    return Integer if all(isinstance(bound, numbers.Integral) for bound in (low, high)) else Real


def interval_of_pair(name: str, pair: tuple[float, float]) -> Real | Integer:
    """Return the interval that a pair stands for, which is one of whole numbers if both bounds are ints."""
    try:
        return _kind_of_interval(*pair)(*pair)
    except ValueError as error:
        raise ValueError(
            f"The values of {name!r} are a tuple of two numbers, which means the interval {error} "
            "For two choices, write a list."
        ) from None


def _refuse_interval_tuple(name: str, values: Any) -> None:
    if not (isinstance(values, tuple | list) and len(values) == 3 and all(map(is_number, values[:2]))):
        return
    low, high, prior = values
    if isinstance(values, tuple) and isinstance(prior, str) and prior in ("uniform", "log-uniform"):
        kind = _kind_of_interval(low, high).__name__
        raise ValueError(
            f"The values of {name!r} are a tuple, which means three choices. "
            f"For an interval write {kind}({low!r}, {high!r}, prior={prior!r})."
        )


def make_axis(name: str, values: Any) -> Axis:
    """Return the axis for what the user wrote, or say what is wrong with it."""
    _refuse_interval_tuple(name, values)
    if isinstance(values, Integer):
        return IntegerAxis(values)
    if isinstance(values, Real):
        return IntervalAxis(values) if values.step is None else SteppedAxis(values, float(values.step))
    if is_distribution(values):
        support = np.array(values.support())
        if support.ndim > 1 or np.isnan(support).any():
            raise ValueError(f"The distribution of {name!r} has invalid arguments: {abridge(values)}.")
        if family_name(values) != "randint":
            return DistributionAxis(values)
        values = range(int(support[0]), int(support[1]) + 1)
    if isinstance(values, FAMILIES) or hasattr(values, "icdf"):
        raise TypeError(f"The distribution of {name!r} lacks its arguments. Call it, as in stats.gamma(2).")
    if isinstance(values, Categorical) and values.features is not None:
        return DescribedAxis(values.choices, values._descriptors)
    values = values.choices if isinstance(values, Categorical) else values
    if isinstance(values, range) and values[sys.maxsize :]:
        raise ValueError(f"The range of {name!r} has over {sys.maxsize:.0e} values. Use Real, or a step.")
    try:
        ParameterGrid({name: values.item() if getattr(values, "ndim", 1) == 0 else values})
    except TypeError as error:
        raise TypeError(
            f"{error} For an interval, use skbayes.Real, skbayes.Integer or scipy.stats."
        ) from None
    return RangeAxis(values) if isinstance(values, range) else ChoiceAxis(values)
