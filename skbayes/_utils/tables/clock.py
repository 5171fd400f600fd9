"""The local clock of dates that have a time zone. Times are seconds since 1970."""

from __future__ import annotations

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import narwhals.stable.v2 as nw
import numpy as np

from skbayes._utils.tables.calendar import DAY
from skbayes._utils.tables.columns import Labels, Numbers
from skbayes._utils.tables.date_text import written_offset
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import as_series
from skbayes._utils.typing import Array


def zone_name(column: Numbers | Labels) -> str:
    """Return the name of a column's zone, or "" if it has none, or only offsets from UTC."""
    if isinstance(column, Labels) or column.source is None:
        return ""
    if isinstance(series := as_series(column.source), nw.Series) and series.dtype == nw.Datetime:
        name = getattr(series.dtype, "time_zone", None)
    else:
        name = next((str(item.tzinfo) for item in series if getattr(item, "tzinfo", None)), None)
    try:
        return ZoneInfo(name).key if name else ""
    except (ZoneInfoNotFoundError, ValueError):
        return ""


def zone_offsets(seconds: Array, zone: str) -> Array:
    """Return how far the zone's clock is ahead of UTC at each time."""

    def look_up(times: Array) -> Array:
        deltas: Any = (datetime.fromtimestamp(t, ZoneInfo(zone)).utcoffset() for t in times.tolist())
        return np.array([delta.total_seconds() for delta in deltas])

    days, places = np.unique(np.nan_to_num(seconds) // DAY * DAY, return_inverse=True)
    at_midnight = look_up(days)
    offsets, changes = at_midnight[places], (at_midnight != look_up(days + DAY))[places] & ~np.isnan(seconds)
    offsets[changes] = look_up(seconds[changes])
    return offsets


def _own_offsets(column: Numbers | Labels, seconds: Array) -> Array:
    """Return the offset that each row states, or NaN."""
    if isinstance(column, Labels):
        return np.array([written_offset(label) for label in column.labels], dtype=float)[column.codes]
    if isinstance(series := as_series(column.source), nw.Series) and series.dtype == nw.Datetime:
        if getattr(series.dtype, "time_zone", None) is None:
            return np.full(len(seconds), np.nan)
        return np.round(times_as_seconds(series.dt.replace_time_zone(None)) - seconds)
    if series is None or getattr(series, "dtype", None) not in (object, nw.Object):
        return np.full(len(seconds), np.nan)
    return np.array([written_offset(item) for item in series], dtype=float)


def on_clock(seconds: Array, column: Numbers | Labels, zone: str) -> Array:
    """Return a column's times as the clock of a zone shows them or, if that is "", as their own does.

    Times that have no zone are on the clock already.
    """
    own = _own_offsets(column, seconds)
    if np.isnan(own).all():
        return seconds
    return seconds + np.where(np.isnan(own), 0, zone_offsets(seconds, zone) if zone else own)


def instants(clock: Array, zone: str) -> tuple[Array, Array]:
    """Return the first and the last time in UTC at which a zone's clock shows each time, or else NaN."""
    before, after = (clock - zone_offsets(clock + shift, zone) for shift in (-DAY, DAY))
    before, after = (
        np.where(each + zone_offsets(each, zone) == clock, each, np.nan) for each in (before, after)
    )
    return np.fmin(before, after), np.fmax(before, after)
