"""One parameter of a space, in three forms.

The *value* is what the user's function gets. The *code* is a float that stands for it exactly: the
number itself, or the position in a list of choices. The *unit* is where it lies in [0, 1].
"""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from skbayes._optimize._dimensions import Categorical, Integer, Real
from skbayes._typing import Array

UNBOUNDED_TAIL = 1e-3  # the probability cut from each open end of a distribution


def is_number(value: Any) -> bool:
    """Tell whether a value has a place on the number line; booleans and NaN have none."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value


def is_distribution(value: Any) -> bool:
    return isinstance(getattr(value, "dist", None), stats.rv_continuous | stats.rv_discrete)


def _is_blank_estimator(value: Any) -> bool:
    """Tell whether a value is an estimator that its parameters describe in full."""
    if not isinstance(value, BaseEstimator):
        return False
    # Some constructors, such as SVC's, set constants too; fitted state and settings have underscores.
    return all(name == name.strip("_") for name in vars(value).keys() - value.get_params(deep=False).keys())


def identity(value: Any) -> Any:
    """Return a key that equal choices share. It keeps 1, 1.0 and True apart."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return type(value), value if value == value else "nan"
    if isinstance(value, list | tuple):
        return type(value), tuple(map(identity, value))
    if isinstance(value, dict):
        return dict, frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return np.ndarray, identity(value.tolist())
    if isinstance(value, Categorical):
        return identity(value.choices)
    if is_distribution(value):
        return value.dist.name, identity((value.args, value.kwds, getattr(value.dist, "xk", None)))
    if _is_blank_estimator(value):
        return type(value), identity(value.get_params(deep=False))
    return type(value), value if isinstance(value, Hashable) else id(value)


class Axis(ABC):
    """A parameter's values. The surrogate sees it as an ordered column, a nominal one, or both."""

    size: float = math.inf
    is_discrete = True
    is_ordered = True
    is_nominal = False
    is_log = False

    @abstractmethod
    def from_unit(self, units: Array) -> Array:
        """Return the codes at these places."""

    @abstractmethod
    def to_unit(self, codes: Array) -> Array:
        """Return the places of these codes."""

    @abstractmethod
    def code(self, value: Any) -> float | None:
        """Return the code of a value, or None if the axis lacks it."""

    def value(self, code: float) -> Any:
        return int(code) if self.is_discrete else float(code)

    def all_codes(self) -> Sequence[int]:
        """Return the codes of a finite axis, in the order in which they were written."""
        raise NotImplementedError

    def position(self, units: Array) -> Array:
        """Return the ordered column."""
        return units

    def label(self, units: Array) -> Array:
        """Return the nominal column, of which only equality counts."""
        raise NotImplementedError


class IntervalAxis(Axis):
    """A ``Real`` or an ``Integer``."""

    def __init__(self, dimension: Real | Integer) -> None:
        self.low, self.high = float(dimension.low), float(dimension.high)
        self.is_discrete = isinstance(dimension, Integer)
        self.is_log = dimension.prior == "log-uniform"
        margin = 0.5 if self.is_discrete else 0  # so that the end values get their full share
        self._start, self._stop = self._scale(np.array([self.low - margin, self.high + margin]))
        if self.is_discrete:
            self.size = int(self.high) - int(self.low) + 1

    def _scale(self, codes: Array) -> Array:
        return np.log(codes) if self.is_log else codes

    def from_unit(self, units: Array) -> Array:
        codes = self._start + units * (self._stop - self._start)
        codes = np.exp(codes) if self.is_log else codes
        codes = np.clip(np.round(codes) if self.is_discrete else codes, self.low, self.high)
        return np.where(units <= 0, self.low, np.where(units >= 1, self.high, codes))

    def to_unit(self, codes: Array) -> Array:
        return (self._scale(codes) - self._start) / (self._stop - self._start)

    def code(self, value: Any) -> float | None:
        inside = is_number(value) and self.low <= value <= self.high
        return float(value) if inside and not (self.is_discrete and value % 1) else None

    def all_codes(self) -> range:
        return range(int(self.low), int(self.high) + 1)


class DistributionAxis(Axis):
    """A frozen ``scipy.stats`` distribution, searched on the scale of its quantiles."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.is_discrete = isinstance(distribution.dist, stats.rv_discrete)
        self.is_log = distribution.dist.name in ("loguniform", "reciprocal", "lognorm")
        self.low, self.high = distribution.support()
        open_below = self.is_discrete or np.isinf(self.low) or distribution.pdf(self.low) == 0
        self._limits = UNBOUNDED_TAIL * open_below, 1 - UNBOUNDED_TAIL * np.isinf(self.high)

    def from_unit(self, units: Array) -> Array:
        return np.clip(self.distribution.ppf(np.clip(units, *self._limits)), self.low, self.high)

    def to_unit(self, codes: Array) -> Array:
        return self.distribution.cdf(codes) - (self.distribution.pmf(codes) / 2 if self.is_discrete else 0)

    def code(self, value: Any) -> float | None:
        inside = is_number(value) and self.low <= value <= self.high and math.isfinite(value)
        return float(value) if inside and (not self.is_discrete or self.distribution.pmf(value)) else None

    def value(self, code: float) -> Any:
        return int(code) if self.is_discrete and not code % 1 else float(code)


class RangeAxis(Axis):
    """A ``range``, which is never expanded."""

    def __init__(self, choices: range) -> None:
        self.choices = choices
        self.size = len(choices)

    def from_unit(self, units: Array) -> Array:
        return np.minimum(np.floor(units * self.size), self.size - 1)

    def to_unit(self, codes: Array) -> Array:
        return (codes + 0.5) / self.size

    def code(self, value: Any) -> float | None:
        whole = is_number(value) and math.isfinite(value) and not value % 1
        return self.choices.index(int(value)) if whole and int(value) in self.choices else None

    def value(self, code: float) -> int:
        return self.choices[int(code)]

    def all_codes(self) -> range:
        return range(len(self.choices))


class ChoiceAxis(Axis):
    """A list of anything. Its numbers are spaced evenly in sorted order; the others follow them."""

    def __init__(self, choices: Sequence[Any] | Array) -> None:
        self.choices = choices
        self.size = len(choices)
        if isinstance(choices, np.ndarray) and choices.dtype.kind in "iuf":
            firsts = np.unique(choices, return_index=True, return_inverse=True)
            self._order, self._slots = firsts[1:]
            self.n_numbers = int(np.sum(firsts[0] == firsts[0]))
        else:
            seen: dict[Hashable, int] = {}
            first = [seen.setdefault(identity(choice), i) for i, choice in enumerate(choices)]
            numeric = sorted((i for i in seen.values() if is_number(choices[i])), key=choices.__getitem__)
            self._order = np.array(numeric + [i for i in seen.values() if not is_number(choices[i])])
            slots = np.empty(len(choices), dtype=int)
            slots[self._order] = np.arange(len(self._order))
            self._slots = slots[first]
            self.n_numbers = len(numeric)
        self.n_distinct = len(self._order)
        self.is_ordered = self.n_numbers > 1
        self.is_nominal = self.n_distinct > max(self.n_numbers, 1)
        if self.n_numbers > 2:
            low, middle, high = (
                choices[self._order[i]] for i in (0, self.n_numbers // 2, self.n_numbers - 1)
            )
            self.is_log = bool(low > 0 and 30 * low <= high < math.inf and middle < high / 4)

    def _slot(self, units: Array) -> Array:
        return np.minimum(units * self.n_distinct, self.n_distinct - 1).astype(int)

    def from_unit(self, units: Array) -> Array:
        return self._order[self._slot(units)].astype(float)

    def to_unit(self, codes: Array) -> Array:
        return (self._slots[codes.astype(int)] + 0.5) / self.n_distinct

    def code(self, value: Any) -> float | None:
        key = identity(value)
        exact = (i for i, choice in enumerate(self.choices) if identity(choice) == key)
        # A frame or a file turns 1 into 1.0, and arithmetic leaves 0.30000000000000004 in a grid.
        close = (
            i
            for i, choice in enumerate(self.choices)
            if is_number(value) and is_number(choice) and math.isclose(choice, value, rel_tol=1e-12)
        )
        index = next(exact, None)
        index = next(close, None) if index is None else index
        return None if index is None else float(self._order[self._slots[index]])

    def value(self, code: float) -> Any:
        return self.choices[int(code)]

    def all_codes(self) -> range:
        return range(len(self.choices))

    def position(self, units: Array) -> Array:
        slot = self._slot(units)
        return np.where(slot < self.n_numbers, (slot + 0.5) / self.n_numbers, 0.5)

    def label(self, units: Array) -> Array:
        return np.maximum(self._slot(units) - self.n_numbers + 1, 0)


def _refuse_interval_tuple(name: str, values: Any) -> None:
    if not (isinstance(values, tuple | list) and len(values) == 3 and all(map(is_number, values[:2]))):
        return
    low, high, prior = values
    if isinstance(values, tuple) and isinstance(prior, str) and prior in ("uniform", "log-uniform"):
        kind = "Integer" if all(isinstance(v, numbers.Integral) for v in (low, high)) else "Real"
        raise ValueError(
            f"The values of {name!r} are a tuple, which means three choices. "
            f"For an interval write {kind}({low!r}, {high!r}, prior={prior!r})."
        )


def make_axis(name: str, values: Any) -> Axis:
    """Return the axis for what the user wrote, or say what is wrong with it."""
    _refuse_interval_tuple(name, values)
    if isinstance(values, Real | Integer):
        return IntervalAxis(values)
    if is_distribution(values):
        support = np.array(values.support())
        if support.ndim > 1 or np.isnan(support).any():
            raise ValueError(f"The distribution of {name!r} has invalid arguments {values.args}.")
        if values.dist.name == "randint":
            return RangeAxis(range(int(support[0]), int(support[1]) + 1))
        return DistributionAxis(values)
    values = values.choices if isinstance(values, Categorical) else values
    try:
        ParameterGrid({name: values.item() if getattr(values, "ndim", 1) == 0 else values})
    except TypeError as error:
        raise TypeError(
            f"{error} For an interval, use skbayes.Real, skbayes.Integer or scipy.stats."
        ) from None
    return RangeAxis(values) if isinstance(values, range) else ChoiceAxis(values)
