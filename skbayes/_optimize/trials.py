"""The trials so far, as the proposer and the reports read them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skbayes._optimize.outcomes import Outcomes, has_failed
from skbayes._utils.typing import Array

EXACT = np.finfo(float).tiny  # the error of a reading that is known to have none, since 0 means unknown
# A reading is a penalty for a failed run if it is this many times the size of all better ones,
CLIFF, TIED_CLIFF = 1e6, 100.0  # or this many times, where the very same number comes again.
# Real readings tower over zeros that rounding has left, too. So a penalty must be a large number in itself,
LEAST_PENALTY, SURE_PENALTY = 100.0, 1e12  # and a vast one if most distinct readings would be penalties.


def _are_penalties(readings: Array) -> Array:
    """Tell which readings, of which lower is worse, are too huge to have been measured."""
    levels, counts = np.unique(readings[np.isfinite(readings)], return_counts=True)
    if len(levels) < 3:
        return np.zeros(len(readings), dtype=bool)
    depths, ranks = -levels[:-2], np.arange(len(levels) - 2)
    sizes = np.maximum(np.abs(levels[1:-1]), abs(levels[-1]))  # the largest of the readings above each level
    is_cliff = depths / np.where((ranks == 0) & (counts[0] > 1), TIED_CLIFF, CLIFF) > sizes
    is_cliff &= depths >= np.where(2 * ranks < len(levels) - 1, LEAST_PENALTY, SURE_PENALTY)
    return readings <= levels[:-2][is_cliff].max(initial=-np.inf)


@dataclass(eq=False)
class Trials:
    """One row for each trial. With one outcome, ``values`` and ``errors`` may be given as vectors."""

    points: Array
    values: Array  # (n, outcomes), as ``Outcomes`` describes them; NaN for a pending trial
    errors: Array  # (n, outcomes), the standard errors of values where they are known, and otherwise 0
    pending: Array  # True for a trial that has been proposed and has no result yet
    seconds: Array | None = None  # given where cheap trials are preferred; NaN where unknown
    resolution: float = 0.0  # Differences in the first objective below this are too small to matter.
    outcomes: Outcomes = field(default_factory=Outcomes)

    def __post_init__(self) -> None:
        shape = len(self.points), len(self.outcomes.names)
        self.values, self.errors = np.reshape(self.values, shape), np.reshape(self.errors, shape)

    @cached_property
    def scores(self) -> Array:
        """The first objective, signed so that higher is better; NaN where there is none."""
        return self.outcomes.scores(self.values)[:, 0]

    @cached_property
    def _is_penalty(self) -> Array:
        outcomes, readings = self.outcomes, self.outcomes.readings(self.values)
        is_penalty = np.column_stack(list(map(_are_penalties, readings.T)))
        for column in {*outcomes.targets, *range(outcomes.n_objectives, len(outcomes.names))}:
            is_penalty[:, column] |= _are_penalties(
                -readings[:, column]
            )  # Here either sign may be the bad one.
        return is_penalty

    @cached_property
    def readings(self) -> Array:
        """What the surrogates model: the signed values, with NaN for a failure and for its penalty."""
        return np.where(self._is_penalty, np.nan, self.outcomes.readings(self.values))

    @property
    def failed(self) -> Array:
        return (has_failed(self.values) | self._is_penalty.any(axis=1)) & ~self.pending

    @cached_property
    def noisy_outcomes(self) -> list[bool | None]:
        """Whether each outcome is noisy, to judge by its errors and repeats; None if it has neither."""
        verdicts: list[bool | None] = []
        for values, errors in zip(self.readings.T, self.errors.T, strict=True):
            rows = np.flatnonzero(np.isfinite(values))
            firsts: dict[bytes, int] = {}
            first_rows = [firsts.setdefault(self.points[row].tobytes(), row) for row in rows.tolist()]
            if (values[rows] != values[first_rows]).any() or (errors > EXACT).any():
                verdicts.append(True)
            else:
                # Readings of few digits can tie by chance, so one such repeat proves nothing.
                repeats = values[rows[rows != first_rows]].tolist()
                is_exact = len(repeats) > 1 or any(value != float(f"{value:.6g}") for value in repeats)
                verdicts.append(False if is_exact or errors.any() else None)
        return verdicts

    @property
    def is_noisy(self) -> bool | None:
        """Whether any outcome is noisy; None if none is known to be, but one may be."""
        return True in self.noisy_outcomes or (None if None in self.noisy_outcomes else False)

    def take(self, rows: Array) -> Trials:
        """Return some of the trials."""
        columns = {name: getattr(self, name)[rows] for name in ("points", "values", "errors", "pending")}
        return replace(self, **columns, seconds=None if self.seconds is None else self.seconds[rows])

    def finished(self) -> Trials:
        return self.take(~self.pending)
