"""What a trial measures: named numbers, of which some are objectives and some have limits.

A result is a row of *values* in the user's units, with a column for each outcome. NaN is a missing value.
An infinity is a measurement that failed, and so is a row with no value at all.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from skbayes._optimize.pareto import is_undominated
from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.dimensions import is_finite
from skbayes._utils.typing import Array

SIGNS = {"minimize": -1, "maximize": 1}
PLAIN_NAME = "value"  # the name of an objective that the user did not name
MAX_OBJECTIVES = 4  # With more, nearly every result is on the front, and its volume is slow to find.


def _is_target(way: Any) -> bool:
    return is_number(way) and is_finite(way)


def _check_direction(direction: Any) -> dict[str, Any]:
    named = dict(direction) if isinstance(direction, Mapping) else {PLAIN_NAME: direction}
    if not named or not all(
        _is_target(way) or (isinstance(way, str) and way in SIGNS) for way in named.values()
    ):
        raise ValueError(
            "direction must be 'minimize', 'maximize', a number to aim at, or a dict with one of these "
            f"for each objective, such as {{'yield': 'maximize'}}; got {direction!r}."
        )
    if len(named) > MAX_OBJECTIVES:
        raise ValueError(
            f"There can be at most {MAX_OBJECTIVES} objectives; got {len(named)}: {list(named)}. "
            "Turn some into constraints, or combine them."
        )
    return named


def _check_limits(name: str, limits: Any) -> tuple[float, float]:
    is_pair = isinstance(limits, tuple | list | np.ndarray) and len(limits) == 2
    if is_pair and all(limit is None or isinstance(limit, numbers.Real) for limit in limits):
        low = -np.inf if limits[0] is None else float(limits[0])
        high = np.inf if limits[1] is None else float(limits[1])
        if low < high:
            return low, high
    raise ValueError(
        f"constraints[{name!r}] must be a pair (low, high) with low < high, and None for an open side, "
        f"such as (0.95, None); got {limits!r}."
    )


def has_failed(values: Array) -> Array:
    """Tell for each row whether its run failed, wholly or in part."""
    return np.asarray(np.isinf(values).any(axis=1) | np.isnan(values).all(axis=1))


class Outcomes:
    """The columns of a result: the objectives, then the other outcomes that have limits."""

    def __init__(self, direction: Any = "maximize", constraints: Any = None) -> None:
        objectives = _check_direction(direction)
        if constraints is not None and not isinstance(constraints, Mapping):
            raise TypeError(
                f"constraints must be a dict, as {{'purity': (0.95, None)}}; got {constraints!r}."
            )
        limits = {name: _check_limits(name, pair) for name, pair in (constraints or {}).items()}
        self.names = list(objectives | limits)
        if not all(isinstance(name, str) for name in self.names):
            raise TypeError(f"The names in direction and constraints must be strings; got {self.names}.")
        self.n_objectives = len(objectives)
        self.is_named = isinstance(direction, Mapping) or len(self.names) > 1
        # A *reading* is a value times its sign. It is the *score*, of which more is better, unless the
        # outcome has a target. Then the score is minus the distance to that.
        ways = [objectives.get(name, "maximize") for name in self.names]
        self.signs = np.array([SIGNS.get(way, 1) for way in ways])
        self.targets = {column: float(way) for column, way in enumerate(ways) if _is_target(way)}
        self.lows, self.highs = np.transpose([limits.get(name, (-np.inf, np.inf)) for name in self.names])
        self.limited = [column for column, name in enumerate(self.names) if name in limits]

    @property
    def is_plain(self) -> bool:
        """Whether there is one objective, without a target, and no limit."""
        return self.n_objectives == 1 and not (self.limited or self.targets)

    def numbers(self, result: Any, argument: str = "value") -> list[float | None]:
        """Return the number for each outcome, or None, from a dict or from a lone outcome's number."""
        is_dict = isinstance(result, Mapping)
        if isinstance(result, float | np.floating) and (len(self.names) == 1 or not np.isfinite(result)):
            return [float(result)] * len(self.names)
        if is_dict and (unknown := [name for name in result if name not in self.names]):
            raise ValueError(
                f"{argument} has {unknown[0]!r}, which is not one of the outcomes {self.names}. "
                "Leave it out, or name it in direction or constraints."
            )
        if not is_dict and len(self.names) > 1:
            raise ValueError(f"{argument} must be a dict with numbers for {self.names}; got {result!r}.")
        entries = [result.get(name) for name in self.names] if is_dict else [result]
        for name, entry in zip(self.names, entries, strict=True):
            array = np.ravel(entry)
            if not (entry is None and is_dict) and (array.dtype.kind not in "biuf" or len(array) != 1):
                where = f"{argument}[{name!r}]" if is_dict else argument
                raise ValueError(f"{where} must be one number, or NaN for a failure; got {entry!r}.")
        return [None if entry is None else float(np.ravel(entry)[0]) for entry in entries]

    def read(self, result: Any) -> Array:
        """Return the row of a result. NaN in it is a failure; an absent outcome, or None, is missing."""
        entries = self.numbers(result)
        if all(entry is None for entry in entries):
            raise ValueError(f"value has none of the outcomes {self.names}. For a failed run, give NaN.")
        return np.array([np.nan if e is None else e if np.isfinite(e) else np.inf for e in entries])

    def readings(self, values: Array) -> Array:
        """Return the values with their signs, and NaN where they are not finite."""
        return np.where(np.isfinite(values), self.signs * values, np.nan)

    def scores(self, values: Array) -> Array:
        """Return the readings, with minus its distance in the place of one that has a target."""
        scores = self.readings(values)
        for column, target in self.targets.items():
            scores[..., column] = -np.abs(scores[..., column] - target)
        return scores

    def is_feasible(self, values: Array) -> Array:
        """Tell which rows are known to meet every limit."""
        is_met = np.isfinite(values) & (self.lows <= values) & (values <= self.highs)
        return is_met[:, self.limited].all(axis=1)

    def front(self, values: Array) -> Array:
        """Return the numbers of the feasible rows that have every objective, and that no other dominates."""
        scores = self.scores(values)[:, : self.n_objectives]
        rows = np.flatnonzero(self.is_feasible(values) & np.isfinite(scores).all(axis=1))
        return rows[is_undominated(scores[rows])]

    def best_row(self, values: Array) -> int | None:
        """Return the feasible row that is best in the first objective, if there is one."""
        scores = np.where(self.is_feasible(values), self.scores(values)[:, 0], np.nan)
        return None if np.isnan(scores).all() else int(np.nanargmax(scores))

    def nearest_row(self, values: Array) -> int:
        """Return the row that misses the limits least, with each outcome in units of its range."""
        total = np.zeros(len(values))
        for column in self.limited:
            is_known = np.isfinite(values[:, column])
            known = values[is_known, column]
            misses = np.maximum(np.maximum(self.lows[column] - known, known - self.highs[column]), 0)
            total[~is_known] = np.inf
            if is_known.any():
                total[is_known] += misses / (np.ptp(known) or 1)
        return int(np.argmin(total))

    def describe_misses(self, row: Array) -> str:
        """Say which limits one row of values misses."""
        misses = []
        for column in self.limited:
            name, value, low, high = self.names[column], row[column], self.lows[column], self.highs[column]
            if not np.isfinite(value):
                misses.append(f"{name} is unknown")
            elif not low <= value <= high:
                misses.append(
                    f"{name}={value:g} is " + (f"below {low:g}" if value < low else f"above {high:g}")
                )
        return ", and ".join(misses)
