"""Forecast the end of a frame from earlier cut-offs, beside repeating the last season."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skbayes._forecast.frame import LongFrame
from skbayes._utils.lookup import nearest_places
from skbayes._utils.reports import Table
from skbayes._utils.typing import Array

# From the past and the future rows, it gives the mean and the ends of the interval, and the periods.
Forecast = Callable[[Array, Array], tuple[Array, list[float]]]
MIN_HISTORY = 2  # times


def _repeated(frame: LongFrame, is_past: Array, future: Array, period: float) -> Array:
    """Return each row's target as it was whole periods earlier or, at a period of 0, the last one."""
    values, is_future = np.full(len(frame.y), np.nan), np.isin(np.arange(len(frame.y)), future)
    for rows in frame.groups.values():
        if len(past := rows[is_past[rows]]):
            known, times = frame.times[past], frame.times[new := rows[is_future[rows]]]
            wanted = (
                times - period * np.ceil((times - known[-1] - frame.step / 2) / period) if period else times
            )
            values[new] = frame.y[past[nearest_places(known, wanted)]]
    return values[future]


def _naive(frame: LongFrame, is_past: Array, future: Array, periods: list[float]) -> Array:
    """Repeat the season that would have done best on the stretch before the cut-off."""
    times = frame.times
    start = times[is_past].max() - max(np.ptp(times[future]) + frame.step, np.ptp(times[is_past]) / 4)
    trial = np.flatnonzero(is_past & (times > start))

    def error(period: float) -> float:
        misses = abs(_repeated(frame, is_past & (times <= start), trial, period) - frame.y[trial])
        return float(np.nansum(misses))

    return _repeated(frame, is_past, future, min(periods, key=error, default=0.0))


def backtest(frame: LongFrame, forecast: Forecast, horizon: int, n_cutoffs: int) -> Table:
    """Return a row for each cut-off, and one for all."""
    has_target = ~np.isnan(frame.y)
    times = np.unique(frame.times[has_target])
    if len(times) < MIN_HISTORY + horizon * n_cutoffs:
        raise ValueError(
            f"horizon={horizon} and n_cutoffs={n_cutoffs} need over {horizon * n_cutoffs + 1} times, and X "
            f"has {len(times)}. Lower one of them."
        )
    ends = len(times) - 1 - horizon * np.arange(n_cutoffs, 0, -1)
    results = []
    for end in ends:
        is_past = has_target & (frame.times <= times[end])
        future = np.flatnonzero(has_target & ~is_past & (frame.times <= times[end + horizon]))
        (mean, lower, upper), periods = forecast(np.flatnonzero(frame.times <= times[end]), future)
        y, naive = frame.y[future], _naive(frame, is_past, future, periods)
        # An item that is new has no season to repeat, so the forecast stands in.
        results.append(
            np.array([y - mean, y - np.where(np.isnan(naive), mean, naive), (lower <= y) & (y <= upper)])
        )
    results.append(np.hstack(results))
    cutoffs: list[Any] = [*frame.shown(times[ends]), "all"]
    columns = {
        "cutoff": cutoffs,
        "rows": [each.shape[1] for each in results],
        "mae": [float(abs(each[0]).mean()) for each in results],
        "naive mae": [float(abs(each[1]).mean()) for each in results],
        "rmse": [float(np.sqrt(np.mean(each[0] ** 2))) for each in results],
        "naive rmse": [float(np.sqrt(np.mean(each[1] ** 2))) for each in results],
        "coverage": [float(each[2].mean()) for each in results],
    }
    return Table(f"Forecasts of {horizon} steps after each cut-off; naive repeats the last season", columns)
