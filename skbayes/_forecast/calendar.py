"""The features of the calendar: the kinds of day, and holidays with the days around them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._forecast.holidays import WEEKEND, Holidays
from skbayes._gp.kernels.season import Season
from skbayes._gp.kernels.structural import YEAR
from skbayes._utils.tables.calendar import DAY
from skbayes._utils.typing import Array

NEIGHBORS = np.array([-3, -2, -1, 1, 2, 3])  # the days around a holiday that it may affect
MAX_NAMES = 100  # Only so many of the commonest holidays get effects of their own.
DAILY_HARMONICS = 12
DAILY_STEP = 1.5 * DAY  # Rows that lie closer than this each belong to one day.
DAWN = 5 * 3600  # The small hours belong to the day before, as people live them.


class Block(NamedTuple):
    """Features whose weights share a variance."""

    name: str  # of their component
    values: Array  # (n, k)
    size: float  # the median of their effect, in usual changes from one row to the next


def crossed(left: Array, right: Array) -> Array:
    """Return the product of each column of one with each of the other."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])


def shape_features(times: Array, period: float, n_harmonics: int, calendar: str | None = None) -> Array:
    """Return the harmonics of a period, scaled so that the finer ones count less."""
    if not n_harmonics:
        return np.empty((len(times), 0))
    season = Season(period, n_harmonics, 1.5, np.inf, calendar)
    return season.waves(times) * np.sqrt(season.shares)


@dataclass(frozen=True, eq=False)
class Calendar:
    """What the dates of a series can show."""

    step: float  # between the rows
    n_daily: int  # the harmonics of the day; 0 unless it has several rows
    has_weekends: bool  # whether there are rows both on weekends and on other days
    has_years: bool
    holidays: Holidays | None = None
    names: tuple[str, ...] = ()  # of the holidays near the fitted rows

    @staticmethod
    def of(times: Array, step: float, holidays: Holidays | None) -> Calendar:
        """Return the calendar of distinct times."""
        n_daily = min(int(DAY / step / 2 + 0.25), DAILY_HARMONICS)
        is_off = _is_weekend(times // DAY, holidays)
        counts = (
            {}
            if holidays is None
            else {
                name: np.count_nonzero(
                    (times[0] - 4 * DAY < days * DAY) & (days * DAY < times[-1] + max(step, 4 * DAY))
                )
                for name, days in holidays.around(times).items()
            }
        )
        names = [name for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]][:MAX_NAMES]
        has_weekends = bool(step < DAILY_STEP and is_off.any() and not is_off.all())
        return Calendar(step, n_daily, has_weekends, bool(np.ptp(times) > YEAR), holidays, tuple(names))

    def days(self, times: Array) -> Array:
        """Return the day to which each time belongs."""
        return (times - DAWN * bool(self.n_daily)) // DAY

    def daily_shape(self, times: Array, n_harmonics: int = DAILY_HARMONICS) -> Array:
        """Return the features of a change in the daily shape."""
        return shape_features(times, DAY, min(self.n_daily, n_harmonics))

    def weekends(self, times: Array) -> Array:
        """Return a centred column that tells weekends from other days, or none if all days are alike."""
        is_off = _is_weekend(self.days(times), self.holidays)[:, None]
        return (is_off - 2 / 7)[:, : self.has_weekends]

    def blocks(self, times: Array) -> Iterator[Block]:
        """Yield the features at these times."""
        shape, weekends = self.daily_shape(times), self.weekends(times)
        if self.n_daily:
            yield Block("season (week)", np.hstack([weekends, crossed(weekends, shape)]), 1.0)
        yield Block(
            "season (year)", crossed(weekends, shape_features(times, YEAR, 12 * self.has_years, "year")), 0.2
        )
        if self.holidays is not None:
            yield from self._holiday_blocks(times, self.holidays.around(times))

    @property
    def _neighbors(self) -> Array:
        # A longer row may be named after its end, so its neighbours also serve for the holiday itself.
        return NEIGHBORS if self.step < DAILY_STEP else np.array([-1, 1])

    def marks(self, times: Array, days: Array) -> Array:
        """Return whether one of the sorted days falls into each row, and then into each of its neighbours."""
        length = 1 if self.step < DAILY_STEP else self.step / DAY
        starts = self.days(times)[:, None] - length * np.append(0, self._neighbors)
        return 1.0 * (np.searchsorted(days, starts + length) > np.searchsorted(days, starts))

    def _holiday_blocks(self, times: Array, days: dict[str, Array]) -> Iterator[Block]:
        """Yield the effects that all holidays share, and how each departs from them."""
        is_daily, today, neighbors = self.step < DAILY_STEP, self.days(times), self._neighbors
        others = np.unique(
            np.concatenate([[], *(each for name, each in days.items() if name not in self.names)])
        )
        named = np.dstack(
            [
                self.marks(times, each)
                for each in (*(days.get(name, others[:0]) for name in self.names), others)
            ]
        )
        common = named.max(axis=2)
        is_off = _is_weekend(today, self.holidays)[:, None] & is_daily
        kinds = np.hstack([~is_off, is_off])[:, : 1 + self.has_weekends]
        # A holiday is no other's neighbour, and it does less on a day that is off anyway.
        falloff, strength = (1 - common[:, :1]) / abs(neighbors), np.where(is_off, 0.4, 1)
        on_the_day, near = common[:, :1] * kinds, common[:, 1:] * falloff
        bridges = [_bridges(today, common, self.holidays)] if is_daily else []
        yield Block("holidays", on_the_day, 2.0)
        yield Block(
            "holidays",
            np.hstack([named[:, 0] * strength, named[:, 0] * is_off * 0.5 * self.has_weekends]),
            1.0,
        )
        yield Block("holidays", np.hstack([crossed(near, kinds), *bridges]), 0.4)
        yield Block("holidays", (named[:, 1:] * (falloff * strength)[..., None]).reshape(len(times), -1), 0.4)
        yield Block("holidays", crossed(common[:, :1] * strength, self.daily_shape(times)), 1.0)


def _is_weekend(days: Array, holidays: Holidays | None) -> Array:
    return np.isin((days + 3) % 7, WEEKEND if holidays is None else holidays.weekend)


def _bridges(today: Array, common: Array, holidays: Holidays | None) -> Array:
    """Mark the working days between a holiday and a weekend."""
    before, after = (
        common[:, 1 + NEIGHBORS.tolist().index(side)] * _is_weekend(today + side, holidays)
        for side in (-1, 1)
    )
    return ((before + after).clip(max=1) * ~_is_weekend(today, holidays) * (1 - common[:, 0]))[:, None]
