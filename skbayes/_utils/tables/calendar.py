"""The cycles of the calendar that a column of dates can show. Dates are seconds since 1970, in UTC."""

from typing import NamedTuple

import numpy as np

from skbayes._utils.typing import Array

DAY = 86_400.0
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
