"""One parameter of a space, in three forms.

The *value* is what the user's function gets. The *code* is a float that stands for it exactly: the
number itself, or the position in a list of choices. The *unit* is where it lies in [0, 1].
An axis is *ordered* if near values should score alike, and *nominal* if values are just equal or different.
"""

from __future__ import annotations

import math
import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from skbayes._optimize.space.dimensions import STEP_TOLERANCE, Categorical, Integer, Real, is_finite
from skbayes._optimize.space.distributions import (
    FAMILIES,
    family_name,
    is_discrete,
    is_distribution,
    quantiles,
    shape_of,
    with_quantiles,
)
from skbayes._utils.typing import Array

TAIL = 1e-3  # the probability cut from each end of a distribution
ROUNDING = 1e-14  # the relative error that arithmetic leaves in a grid, as in 0.1 + 0.2


def is_number(value: Any) -> bool:
    """Tell whether a value has a place on the number line; booleans, durations and NaN have none."""
    return (
        isinstance(value, numbers.Real) and not isinstance(value, (bool, np.timedelta64)) and value == value
    )


def _is_unfitted_estimator(value: Any) -> bool:
    """Tell whether a value is an estimator that its parameters describe in full."""
    if not isinstance(value, BaseEstimator):
        return False
    # Some constructors, such as SVC's, also set constants. Only names with underscores hold other state.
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
        arguments = getattr(value, "args", ()), getattr(value, "kwds", {})
        return family_name(value), identity(arguments), shape_of(value)
    if _is_unfitted_estimator(value):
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

    def outside_code(self, value: Any) -> float | None:
        """Return a code for a value that the axis lacks, if its scale can be extended to that value."""
        return None

    def value(self, code: float) -> Any:
        return int(code) if self.is_discrete and not code % 1 else float(code)

    def all_codes(self) -> Sequence[float]:
        """Return the codes of a finite axis, in the order in which they were written."""
        raise NotImplementedError

    def position(self, units: Array) -> Array:
        """Return the ordered column."""
        return units

    def label(self, units: Array) -> Array:
        """Return the nominal column, of which only equality counts."""
        raise NotImplementedError


class IntervalAxis(Axis):
    """A ``Real`` without a step. Its subclasses keep to values that are ``step`` apart."""

    def __init__(self, dimension: Real | Integer, step: float = 0) -> None:
        self.low, self.high, self.step = float(dimension.low), float(dimension.high), step
        self.is_log = dimension.prior == "log-uniform"
        self.is_discrete = step > 0
        # The scale reaches half a step past each end, so that the end values get their full share.
        start = max(self.low - step / 2, self.low / 2) if self.is_log else self.low - step / 2
        self._start, self._stop = self._scale(np.array([start, self.high + step / 2]))
        if self._start == self._stop:
            raise ValueError(f"{dimension!r}: low and high are equal up to rounding. Write [{self.low!r}].")

    def _scale(self, codes: Array) -> Array:
        return np.log(codes) if self.is_log else codes / 2  # halved, so that every width is finite

    def _round(self, numbers: Array) -> Array:
        """Return the nearest values that the axis would have if it had no ends."""
        return numbers

    def from_unit(self, units: Array) -> Array:
        codes = self._start + units * (self._stop - self._start)
        with np.errstate(over="ignore"):
            codes = np.exp(codes) if self.is_log else 2 * codes
        codes = np.clip(self._round(codes), self.low, self.high)
        return np.where(units <= 0, self.low, np.where(units >= 1, self.high, codes))

    def to_unit(self, codes: Array) -> Array:
        return (self._scale(codes) - self._start) / (self._stop - self._start)

    def code(self, value: Any) -> float | None:
        return float(value) if is_number(value) and self.low <= value <= self.high else None

    def outside_code(self, value: Any) -> float | None:
        is_on_scale = is_number(value) and is_finite(value) and (value > 0 or not self.is_log)
        return float(value) if is_on_scale else None


class IntegerAxis(IntervalAxis):
    """An ``Integer``."""

    def __init__(self, dimension: Integer) -> None:
        super().__init__(dimension, step=1)
        self.size = int(self.high) - int(self.low) + 1

    def _round(self, numbers: Array) -> Array:
        return np.round(numbers)

    def code(self, value: Any) -> float | None:
        code = super().code(value)
        return None if code is None or value % 1 else code

    def all_codes(self) -> range:
        return range(int(self.low), int(self.high) + 1)


class SteppedAxis(IntervalAxis):
    """A ``Real`` with a step. Its values have the decimals that were written: 0.3, not 0.1 + 2 * 0.1."""

    def __init__(self, dimension: Real, step: float) -> None:
        self.low, self.step = float(dimension.low), step
        self._decimals = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, step))
        self.size = math.floor((dimension.high - self.low) / step + STEP_TOLERANCE) + 1
        last = min(self._after(np.array(self.size - 1)).item(), dimension.high)
        super().__init__(Real(self.low, last, dimension.prior), step)

    def _after(self, n_steps: Array) -> Array:
        values = self.low + n_steps * self.step
        return np.round(values, self._decimals) if self._decimals <= sys.float_info.dig else values

    def _round(self, numbers: Array) -> Array:
        return self._after(np.round((numbers - self.low) / self.step))

    def code(self, value: Any) -> float | None:
        if not (is_number(value) and self.low - self.step <= value <= self.high + self.step):
            return None
        nearest = float(np.clip(self._round(np.array(float(value))), self.low, self.high))
        return nearest if abs(value - nearest) <= STEP_TOLERANCE * self.step else None

    def value(self, code: float) -> float:
        return float(code)

    def all_codes(self) -> list[float]:
        return np.clip(self._after(np.arange(self.size)), self.low, self.high).tolist()


class DistributionAxis(Axis):
    """A ``scipy.stats`` distribution, searched on the scale of its quantiles."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = with_quantiles(distribution)
        self.is_discrete = is_discrete(distribution)
        self.is_log = family_name(distribution) in ("loguniform", "reciprocal", "lognorm", "lognormal")
        self.low, self.high = map(float, distribution.support())
        self._limits = TAIL, 1 if self.is_discrete and math.isfinite(self.high) else 1 - TAIL
        self._ends = self.low, self.high
        if not self.is_discrete:
            # A draw never lands on an edge such as C=0, but a steep distribution's quantile rounds to it.
            self._ends = (
                max(math.nextafter(self.low, math.inf), self.low + sys.float_info.min),
                min(math.nextafter(self.high, -math.inf), self.high - sys.float_info.min),
            )

    def from_unit(self, units: Array) -> Array:
        return np.clip(quantiles(self.distribution, np.clip(units, *self._limits)), *self._ends)

    def to_unit(self, codes: Array) -> Array:
        return self.distribution.cdf(codes) - (self.distribution.pmf(codes) / 2 if self.is_discrete else 0)

    def code(self, value: Any) -> float | None:
        inside = is_number(value) and self.low <= value <= self.high and math.isfinite(value)
        return float(value) if inside and (not self.is_discrete or self.distribution.pmf(value)) else None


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
        return self.choices[min(int(code), len(self.choices) - 1)]  # past 2**53, a code may round up

    def all_codes(self) -> range:
        return range(len(self.choices))


class ChoiceAxis(Axis):
    """A list of anything. Its numbers are spaced evenly in sorted order; the others follow them.

    Each distinct choice has a *slot*, an equal share of [0, 1]. ``_slots`` maps codes to slots, and
    ``_order`` maps each slot to the code of its first choice.
    """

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
        self._merge_close_floats()
        self.n_distinct = len(self._order)
        self.is_ordered = self.n_numbers > 1
        self.is_nominal = self.n_distinct > max(self.n_numbers, 1)
        if self.n_numbers > 2:  # Numbers such as 0.1, 1, 10 are shown on a log scale.
            low, middle, high = (
                choices[self._order[i]] for i in (0, self.n_numbers // 2, self.n_numbers - 1)
            )
            self.is_log = bool(low > 0 and high < math.inf and 30 * float(low) <= high and middle < high / 4)

    def _merge_close_floats(self) -> None:
        """Give floats that are equal up to rounding one slot."""
        numeric = (self.choices[i] for i in self._order[: self.n_numbers])
        halves = np.array([number / 2 if isinstance(number, float) else np.nan for number in numeric])
        is_repeat = np.zeros(len(self._order), dtype=bool)
        is_repeat[1 : max(len(halves), 1)] = np.isclose(halves[1:], halves[:-1], rtol=ROUNDING, atol=0)
        self._order, self._slots = self._order[~is_repeat], (np.cumsum(~is_repeat) - 1)[self._slots]
        self.n_numbers -= int(is_repeat.sum())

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
