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

from skbayes._optimize.space.dimensions import STEP_TOLERANCE, Categorical, Integer, Real, is_finite
from skbayes._optimize.space.distributions import (
    family_name,
    is_discrete,
    is_distribution,
    quantiles,
    shape_of,
    with_quantiles,
)
from skbayes._utils.typing import Array

TAIL = 1e-3  # the probability cut from each end of a distribution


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
        described = None if value.features is None else value._descriptors.of_choices.tobytes()
        return identity(value.choices) if described is None else (identity(value.choices), described)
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
    n_positions = 1  # its number of ordered columns, if it has any
    n_dimensions = 1.0  # how many parameters it counts as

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

    def all_codes(self) -> Sequence[float] | Array:
        """Return the codes of a finite axis, in the order in which they were written."""
        raise NotImplementedError

    def position(self, units: Array) -> Array:
        """Return the ordered columns."""
        return units[:, None]

    def label(self, units: Array) -> Array:
        """Return the nominal column, of which only equality counts."""
        raise NotImplementedError

    def amounts(self, codes: Array) -> Array:
        """Return the values of these codes as floats, for rules to add up."""
        return codes

    @abstractmethod
    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        """Return the codes of the values nearest to these amounts, or of those ``shift`` steps further up."""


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

    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        return np.clip(self._round(amounts + shift * self.step), self.low, self.high)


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

    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        amounts = np.clip(amounts + shift * self.is_discrete, *self.from_unit(np.arange(2.0)))
        return self.from_unit(self.to_unit(amounts.round())) if self.is_discrete else amounts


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

    def amounts(self, codes: Array) -> Array:
        return self.choices.start + codes * self.choices.step

    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        start, step = self.choices.start, self.choices.step
        return np.clip(np.round((amounts - start) / step) + shift * np.sign(step), 0, self.size - 1)
