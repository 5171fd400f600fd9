"""The terms of the model of a long frame, and the features on which they act."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._forecast.calendar import DAILY_STEP, Block, Calendar
from skbayes._forecast.columns import FEW_COLUMNS, Covariate
from skbayes._forecast.delays import with_delays
from skbayes._forecast.frame import LongFrame
from skbayes._forecast.holidays import Holidays
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.season import FIXED_MEMORY, Season
from skbayes._gp.kernels.stationary import Matern
from skbayes._gp.kernels.structural import Seasonal, Trend
from skbayes._gp.model.terms import NamedTerm, effect
from skbayes._gp.series.harmonics import Series, parabolas, without_effects, without_typos
from skbayes._gp.series.leaves import Leaf, season_name
from skbayes._gp.series.periods import USUAL_ODDS, calendar_odds, further_periods
from skbayes._gp.series.seasons import SEARCH_HARMONICS
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.calendar import DAY
from skbayes._utils.tables.encoder import ColumnEncoder, Slot
from skbayes._utils.typing import Array

MAX_DRIFTING_ROWS = 40  # A season of more rows keeps its shape, unless it is the day.
TIME = np.array([0])


@dataclass(frozen=True, eq=False)
class Design:
    """A ``FeatureMap``. A narrow row has its time, its rank at that time, and the covariates' columns."""

    step: float
    periods: list[float]
    calendar: Calendar | None  # None unless the times are dates
    covariates: list[Covariate]

    @property
    def holidays(self) -> Holidays | None:
        """Those of its calendar."""
        return self.calendar.holidays if self.calendar else None

    def narrow(self, times: Array, values: Array) -> Array:
        """Return the narrow rows of one item, whose times are sorted."""
        ranks = np.arange(len(times)) - np.searchsorted(times, times)
        return np.column_stack(
            [
                times,
                ranks,
                *(each.narrow(times, values[:, each.source], self.step) for each in self.covariates),
            ]
        )

    def _own_columns(self, rows: Array) -> Iterator[tuple[Covariate, Array]]:
        first = 2
        for each in self.covariates:
            yield each, rows[:, first : (first := first + each.width)]

    def blocks(self, rows: Array) -> list[Block]:
        """Return the features at narrow rows."""
        blocks = list(self.calendar.blocks(rows[:, 0])) if self.calendar else []
        for each, own in self._own_columns(rows):
            found = list(each.blocks(rows[:, 0], own, self.calendar))
            if len(self.covariates) > FEW_COLUMNS:  # One variance for each keeps the search quick.
                found = [Block(each.name, np.hstack([block.size * block.values for block in found]), 0.5)]
            blocks += found
        return [block for block in blocks if block.values.shape[1]]

    def __call__(self, rows: Array) -> Array:
        return np.hstack([rows, *(block.values for block in self.blocks(rows))])

    def unknowns(self, rows: Array) -> dict[str, tuple[Array, float]]:
        """Return the share of each column's spread that its gaps leave open, and its memory."""
        pairs = self._own_columns(rows)
        return {
            each.name: (np.sqrt(1 - own[:, 1] ** 2), each.memory)
            for each, own in pairs
            if own[:, 1].min() < 1
        }


def _pooled_series(frame: LongFrame, sources: list[int]) -> Series:
    """Return the mean of the items' standardised targets, without typos and the other columns' effects."""
    times, values = [], []
    for rows in frame.longest(200):
        rows = rows[~np.isnan(frame.y[rows])]
        others = frame.values[rows][:, sources]
        others = np.where(np.isnan(others), [frame.encoder.columns[j].fill for j in sources], others)
        y = without_effects(frame.times[rows], without_typos(frame.y[rows]), parabolas(others))
        times.append(frame.times[rows])
        values.append((y - y.mean()) / (y.std() or 1))
    return Series.of(np.concatenate(times), np.concatenate(values), np.ones(sum(map(len, times))))


def _covariates(frame: LongFrame, step: float) -> list[Covariate]:
    """Return the other columns that change within some item. The item's level takes in any other."""
    order = np.concatenate(list(frame.groups.values()))
    is_next, covariates = np.diff(frame.items[order], prepend=np.nan) == 0, []
    table = frame.gapped()[order]
    for j, column in enumerate(frame.encoder.columns):
        values = table[:, j]
        known = np.flatnonzero(~np.isnan(values))
        changes = (np.diff(values[known]) != 0) & (np.diff(frame.items[order][known]) == 0)
        if j not in (frame.time, frame.series) and changes.any():
            name = f"{column.name}{' (column)' * (column.name in ('trend', 'holidays', 'season'))}"
            covariates.append(Covariate.of(name, j, values, column.kind == "category", is_next, step))
    return covariates


def _deviations(calendar: Calendar | None) -> list[NamedTerm]:
    """Return the deviations that dense dates can show, beside those of ``Trend``."""

    def matern(length: float, nu: float, size: float) -> NamedTerm:
        return NamedTerm("trend", Selected(Matern(np.array([length]), nu=nu), TIME), size)

    if calendar is None or calendar.step > 8 * DAY:
        return []
    # A yearly season that has not come round yet shows as a slow swing.
    terms = [] if calendar.has_years else [matern(90 * DAY, 2.5, 0.2)]
    if calendar.n_daily:  # Each day departs smoothly from the usual shape.
        shape = Selected(Season(DAY, min(calendar.n_daily, 4), smoothness=1.5, memory=1.5), TIME)
        return [*terms, matern(max(3 * calendar.step, 7200), 1.5, 0.4), NamedTerm("season (day)", shape, 0.3)]
    return [*terms, matern(3 * DAY, 0.5, 0.25)] if calendar.step < DAILY_STEP else terms


def design_of(frame: LongFrame, holidays: Any) -> tuple[Design, Structure]:
    """Return the features and the terms that suit a frame."""
    column, times = frame.encoder.columns[frame.time], np.unique(frame.times[~np.isnan(frame.y)])
    is_dated, step = column.kind == "date", frame.step
    if holidays is not None and not is_dated:
        raise ValueError(f"holidays needs dates, but column {column.name!r} holds {column.kind}s.")
    calendar = (
        Calendar.of(times, step, None if holidays is None else Holidays.of(holidays, times))
        if is_dated
        else None
    )
    covariates = _covariates(frame, step)
    series = _pooled_series(frame, [each.source for each in covariates])
    has_unit = column.kind in ("date", "duration")
    periods = [period for period, odds in calendar_odds(series).items() if odds == USUAL_ODDS and has_unit]
    periods = sorted(periods + further_periods(series, has_unit, periods, SEARCH_HARMONICS))
    if covariates:
        values = frame.gapped()
        items = [(frame.times[rows], values[rows], frame.y[rows]) for rows in frame.longest(20)]
        covariates = with_delays(covariates, items, step, periods)
    design = Design(step, periods, calendar, covariates)

    clock = ColumnEncoder((column,), (Slot(0, "value"),), one_hot=False)
    lengths = [Leaf(None, clock, TIME).in_users_units(period) for period in periods]
    seasons = [
        Seasonal(
            length,
            memory=None if period <= MAX_DRIFTING_ROWS * step or length == "day" else 10 * FIXED_MEMORY,
        )
        for period, length in zip(periods, lengths, strict=True)
    ]
    kernel = reduce(sk.Sum, seasons, Trend(origin=float(times[0])))
    sample = design.narrow(times[:1], frame.values[:1])
    terms, first = _deviations(calendar), sample.shape[1]
    for block in design.blocks(sample):
        terms.append(effect(block.name, np.arange(first, first := first + block.values.shape[1]), block.size))
    check_memory(8.0 * len(times) * first + 8.0 * first**2, "Pass fewer columns in X, or fewer times.")
    names = ["trend", *map(season_name, lengths)]
    terms = [term for term in terms if term.name in names or not term.name.startswith("season (")]
    return design, Structure(kernel, lengths, clock, terms, design)
