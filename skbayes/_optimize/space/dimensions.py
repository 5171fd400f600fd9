"""The notation in which users write a search space."""

from __future__ import annotations

import copy
import math
import numbers
import sys
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from skbayes._optimize.space.descriptors import Descriptors
from skbayes._utils.stored import Stored

MAX_INTEGER = 2**53  # floats hold every integer up to here
STEP_TOLERANCE = 1e-3  # A value this share of a step away from a step is on it, but for rounding.
MAX_STEPS = 1e12  # Farther from zero than this many steps, rounding errors exceed that tolerance.
MAX_DESCRIBED = 1_000_000  # the most choices that can have features


def is_finite(number: Any) -> bool:
    """Tell whether a float holds the number; ``math.isfinite`` raises for 10**400."""
    return abs(number) <= sys.float_info.max if isinstance(number, int) else math.isfinite(number)


@dataclass(frozen=True)
class _Interval(Stored):
    low: float
    high: float
    prior: Literal["uniform", "log-uniform"] = "uniform"

    def __post_init__(self) -> None:
        for name, bound in [("low", self.low), ("high", self.high)]:
            if not isinstance(bound, numbers.Real) or not is_finite(bound):
                raise ValueError(f"{self!r}: {name} must be a finite number.")
        if self.prior not in ("uniform", "log-uniform"):
            raise ValueError(f"{self!r}: prior must be 'uniform' or 'log-uniform'.")
        if self.low >= self.high:
            raise ValueError(f"{self!r}: low must be less than high. For one value, write [{self.low!r}].")
        if self.prior == "log-uniform" and self.low <= 0:
            raise ValueError(f"{self!r}: a log-uniform prior cannot reach zero; make low positive.")


@dataclass(frozen=True, repr=False)
class Real(_Interval):
    """Any number between two bounds.

    Parameters
    ----------
    low, high : float
        The bounds, both included.
    prior : {"uniform", "log-uniform"}, default="uniform"
        The scale of the search. "log-uniform" gives each power of ten the same room.
    step : float, default=None
        Keep to ``low``, ``low + step``, ``low + 2 * step`` and so on, as far as they do not pass ``high``.

    Examples
    --------
    >>> from skbayes import Real
    >>> Real(0.001, 100, prior="log-uniform")
    Real(low=0.001, high=100, prior='log-uniform')
    >>> Real(20, 80, step=0.5)
    Real(low=20, high=80, prior='uniform', step=0.5)
    """

    step: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is None:
            return
        if not isinstance(self.step, numbers.Real) or not is_finite(self.step) or self.step <= 0:
            raise ValueError(f"{self!r}: step must be a positive number, or None.")
        if self.step * (1 - STEP_TOLERANCE) > self.high - self.low:
            raise ValueError(f"{self!r}: step is wider than the range. For one value, write [{self.low!r}].")
        if max(-self.low, self.high) / self.step > MAX_STEPS:
            raise ValueError(f"{self!r}: step is too fine for numbers of this size. Leave it out.")

    def __repr__(self) -> str:
        step = "" if self.step is None else f", step={self.step!r}"
        return f"Real(low={self.low!r}, high={self.high!r}, prior={self.prior!r}{step})"


@dataclass(frozen=True)
class Integer(_Interval):
    """Any whole number between two bounds.

    Parameters
    ----------
    low, high : int
        The bounds, both included, at most 2**53 in size.
    prior : {"uniform", "log-uniform"}, default="uniform"
        The scale of the search. "log-uniform" gives each power of ten the same room.

    Examples
    --------
    >>> from skbayes import Integer
    >>> Integer(1, 30)
    Integer(low=1, high=30, prior='uniform')
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise ValueError(f"{self!r}: low and high must be whole numbers; for fractions use Real.")
        if max(-self.low, self.high) > MAX_INTEGER:
            raise ValueError(f"{self!r}: low and high must be at most 2**53 in size.")


@dataclass(frozen=True)
class Categorical(Stored):
    """One of several choices. A plain list means the same.

    Parameters
    ----------
    choices : sequence
        Anything: strings, numbers, ``None``, tuples, estimators. Numbers are modelled as ordered.
    features : DataFrame, dict or array, default=None
        Describes each choice, so that similar ones inform one another: a frame that is indexed by choice or
        has a column of them, a dict from each choice to its features, or one row for each choice, in order.
        Columns may be text, have gaps, and be many and correlated. There may be rows for other choices too.

    Examples
    --------
    >>> from skbayes import Categorical
    >>> Categorical(["rbf", "poly"])
    Categorical(choices=('rbf', 'poly'))
    >>> solvents = {"water": [1.85, 100], "ethanol": [1.69, 78], "hexane": [0.0, 69]}
    >>> Categorical(list(solvents), features=solvents)
    Categorical(choices=('water', 'ethanol', 'hexane'))
    """

    choices: Any
    features: Any = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.choices, str | Set | Mapping) or not np.iterable(self.choices):
            raise TypeError(f"{self!r}: choices must be a list, whose order makes the search repeatable.")
        choices = (
            copy.copy(self.choices) if isinstance(self.choices, range | np.ndarray) else tuple(self.choices)
        )
        if len(choices) == 0:
            raise ValueError(f"{self!r}: choices is empty; give at least one.")
        object.__setattr__(self, "choices", choices)
        if self.features is not None:
            if len(choices) > MAX_DESCRIBED:
                raise ValueError(
                    f"features can describe at most {MAX_DESCRIBED:,} choices; got {len(choices):,}."
                )
            object.__setattr__(self, "features", copy.deepcopy(self.features))  # The user may edit theirs.
            _ = self._descriptors  # This refuses features that do not fit.

    def __copy__(self) -> Categorical:
        return self

    @cached_property
    def _descriptors(self) -> Descriptors:
        return Descriptors.read(self.features, list(self.choices))
