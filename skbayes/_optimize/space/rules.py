"""The rules that users give as ``allowed``."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.dimensions import is_finite
from skbayes._utils.stored import Stored
from skbayes._utils.validation import is_collection

Predicate: TypeAlias = Callable[[dict[str, Any]], Any]


def _checked_names(rule: Any) -> tuple[str, ...]:
    names = tuple(rule.parameters) if is_collection(rule.parameters) else ()
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"{rule!r}: parameters must list different names, as in ['flour', 'water'].")
    return names


@dataclass(frozen=True)
class Sum(Stored):
    """A rule for ``allowed``: some parameters, each times a weight, add up to something within limits.

    Proposals meet it by construction, with steps and integers too. A parameter that a branch of the space
    lacks counts as zero there, and a branch that has none of them is free of the rule.

    Parameters
    ----------
    parameters : list of str, or dict
        The names of the parameters, or a dict from each name to its weight.
    low, high : float, default=None
        The limits, both included. None leaves a side open, and equal limits make a mixture.

    Examples
    --------
    A mixture, a budget, and an ordering that keeps ``start`` at or below ``end``:

    >>> from skbayes import BayesianOptimizer, Real, Sum
    >>> mixture = Sum(["oil", "water", "wax"], 100, 100)
    >>> budget = Sum({"oil": 0.04, "wax": 0.12}, high=5)
    >>> ordering = Sum({"start": 1, "end": -1}, high=0)
    >>> space = dict.fromkeys(["oil", "water", "wax", "start", "end"], Real(0, 100, step=1))
    >>> params = BayesianOptimizer(space, allowed=[mixture, budget, ordering]).ask()
    >>> params["oil"] + params["water"] + params["wax"]
    100.0
    """

    parameters: Any
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if is_weighted := hasattr(self.parameters, "keys"):  # as a dict and a pandas Series have
            object.__setattr__(self, "parameters", dict(self.parameters))
        names = _checked_names(self)
        if not is_weighted:
            object.__setattr__(self, "parameters", names)
        limits = [limit for limit in (self.low, self.high) if limit is not None]
        if not limits or not all(map(is_number, limits)) or limits != sorted(limits):
            raise ValueError(f"{self!r}: give low, high or both as numbers, with low <= high.")
        if not all(is_number(weight) and is_finite(weight) for weight in self._weights.values()):
            raise ValueError(f"{self!r}: each weight must be a finite number. Without weights, give a list.")

    @property
    def _weights(self) -> Mapping[str, float]:
        return self.parameters if isinstance(self.parameters, dict) else dict.fromkeys(self.parameters, 1)


@dataclass(frozen=True)
class AtMost(Stored):
    """A rule for ``allowed``: at most ``k`` of some parameters are not zero.

    Parameters
    ----------
    k : int
        How many may be other than zero or False.
    parameters : list of str
        The names of the parameters.

    Examples
    --------
    >>> from skbayes import AtMost, BayesianOptimizer, Real, Sum
    >>> space = dict.fromkeys(["rye", "spelt", "wheat", "oat"], Real(0, 1))
    >>> optimizer = BayesianOptimizer(space, allowed=[Sum(list(space), 1, 1), AtMost(2, list(space))])
    >>> sum(share > 0 for share in optimizer.ask().values()) <= 2
    True
    """

    k: int
    parameters: Any

    def __post_init__(self) -> None:
        if not isinstance(self.k, numbers.Integral) or self.k < 0:
            raise ValueError(f"{self!r}: k must be a whole number, at least 0, and come before the names.")
        object.__setattr__(self, "parameters", _checked_names(self))


Rule: TypeAlias = Sum | AtMost
Allowed: TypeAlias = Rule | Predicate | list[Rule | Predicate] | tuple[Rule | Predicate, ...] | None


def read_allowed(allowed: Any) -> tuple[list[Rule], list[Predicate]]:
    """Return the rules and the functions."""
    entries = allowed if isinstance(allowed, list | tuple) else [] if allowed is None else [allowed]
    rules = [entry for entry in entries if isinstance(entry, Rule)]
    functions = [entry for entry in entries if callable(entry) and not isinstance(entry, type)]
    if len(rules) + len(functions) < len(entries):
        raise TypeError(
            "allowed must be a function of a dict of parameters, a Sum, an AtMost, or a list of these; "
            f"got {allowed!r}."
        )
    return rules, functions
