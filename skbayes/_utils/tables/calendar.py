"""The cycles of the calendar that a column of dates can show. Dates are seconds since 1970, in UTC."""

from typing import NamedTuple

import numpy as np

from skbayes._utils.typing import Array

DAY = 86_400.0
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
MIN_CYCLES = 1.5  # In fewer, a season cannot be told from the trend.


class Cycle(NamedTuple):
    """One cycle of the calendar."""

    name: str
    period: float
    start: float  # a time at which it begins
    n_steps: int  # into which people divide it
    resolution: float  # Dates that lie farther apart than this do not show it.

    def position(self, seconds: Array) -> Array:
        """Return how many steps have passed since the cycle last began, with their fraction."""
        return (seconds - self.start) % self.period / (self.period / self.n_steps)


HOUR = Cycle("hour", DAY, 0.0, 24, DAY / 2)
WEEKDAY = Cycle("weekday", 7 * DAY, 4 * DAY, 7, 3.5 * DAY)  # Monday is 0.
TIME_OF_YEAR = Cycle("time of year", 365.2425 * DAY, 0.0, 12, 190 * DAY)
CYCLES = {cycle.name: cycle for cycle in (HOUR, WEEKDAY, TIME_OF_YEAR)}


def shown_cycles(seconds: Array) -> list[Cycle]:
    """Return the cycles that these dates go through more than once, in steps that are fine enough."""
    times = np.unique(seconds[~np.isnan(seconds)])
    if len(times) < 2:
        return []
    span, step = np.ptp(times), np.quantile(np.diff(times), 0.1)
    return [c for c in CYCLES.values() if span >= MIN_CYCLES * c.period and step <= c.resolution]


def month_numbers(seconds: Array) -> Array:
    """Return how many whole months have passed since 1970."""
    return (seconds // DAY).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def month_starts(months: Array) -> Array:
    """Return the first second of each of these months."""
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64) * DAY


def calendar_phases(seconds: Array, name: str) -> tuple[Array, Array | float]:
    """Return how far a month, a quarter or a year has run, (..., n_phases), and the derivative of that.

    A date has one phase in every year, since the leap day shares its time with the day before. Months and
    quarters have two phases, which count the days from their start and from their end.
    """
    length = MONTHS_IN[name]
    first = month_numbers(seconds) // length * length
    start, end = month_starts(first), month_starts(first + length)
    if name != "year":
        longest = {"month": 31, "quarter": 92}[name] * DAY
        return np.stack([seconds - start, seconds - end], axis=-1) / longest, 1 / longest
    days, is_leap = (seconds - start) / DAY, end - start > 365.5 * DAY
    is_slow = is_leap & (abs(days - 59) < 1)
    return (days - is_leap * np.clip(days / 2 - 29, 0, 1))[..., None] / 365, (1 - is_slow[..., None] / 2) / (
        365 * DAY
    )
