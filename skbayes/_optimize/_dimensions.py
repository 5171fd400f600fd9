"""The notation in which users write a search space."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

MAX_INTEGER = 2**53  # floats hold every integer up to here


@dataclass(frozen=True)
class _Interval:
    low: float
    high: float
    prior: Literal["uniform", "log-uniform"] = "uniform"

    def __post_init__(self) -> None:
        for name, bound in [("low", self.low), ("high", self.high)]:
            if not isinstance(bound, numbers.Real) or not math.isfinite(bound):
                raise ValueError(f"{self!r}: {name} must be a finite number.")
        if self.prior not in ("uniform", "log-uniform"):
            raise ValueError(f"{self!r}: prior must be 'uniform' or 'log-uniform'.")
        if self.low >= self.high:
            raise ValueError(f"{self!r}: low must be less than high. For one value, write [{self.low!r}].")
        if self.prior == "log-uniform" and self.low <= 0:
            raise ValueError(f"{self!r}: a log-uniform prior cannot reach zero; make low positive.")


@dataclass(frozen=True)
class Real(_Interval):
    """Any number between two bounds.

    Parameters
    ----------
    low, high : float
        The bounds, both included.
    prior : {"uniform", "log-uniform"}, default="uniform"
        The scale of the search. "log-uniform" gives each power of ten the same room.

    Examples
    --------
    >>> from skbayes import Real
    >>> Real(0.001, 100, prior="log-uniform")
    Real(low=0.001, high=100, prior='log-uniform')
    """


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
class Categorical:
    """One of several choices. A plain list means the same.

    Parameters
    ----------
    choices : sequence
        Anything: strings, numbers, ``None``, tuples, estimators. Numbers are modelled as ordered.

    Examples
    --------
    >>> from skbayes import Categorical
    >>> Categorical(["rbf", "poly"])
    Categorical(choices=('rbf', 'poly'))
    """

    choices: Any

    def __post_init__(self) -> None:
        if isinstance(self.choices, str | Set | Mapping) or not np.iterable(self.choices):
            raise TypeError(f"{self!r}: choices must be a list, whose order makes the search repeatable.")
        choices = self.choices if isinstance(self.choices, range | np.ndarray) else tuple(self.choices)
        if len(choices) == 0:
            raise ValueError(f"{self!r}: choices is empty; give at least one.")
        object.__setattr__(self, "choices", choices)
