"""Dates as seconds since 1970 and durations as seconds, the same in every container.

Casting a date to a number counts in the table's own resolution, such as milliseconds or nanoseconds. The
numbers that ``fit`` and ``predict`` see could then differ a thousandfold, with no sign of it. Here a date
without a time zone counts as UTC, a period as its start, and a time of day as the time since midnight.
A missing time is NaN.
"""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._utils.tables.frames import as_array, holds_only_numbers, is_table, table_columns, take_rows
from skbayes._utils.typing import Array

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = np.timedelta64(1, "s")
TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)


def times_as_seconds(X: Any) -> Any:
    """Return a table, a column or a single value as an array with its times in seconds.

    If it holds no times, X itself comes back, so ``times_as_seconds(X) is X`` tells which it was.
    """
    if sparse.issparse(X):
        return X
    if not is_table(X):
        return _column_seconds(X)
    if holds_only_numbers(X, allow_sparse=True):
        return X
    columns = table_columns(X)
    converted = [_column_seconds(column) for column in columns]
    if all(new is old for new, old in zip(converted, columns, strict=True)):
        return X
    return np.column_stack(converted)


def refuse_times(values: Any, name: str) -> None:
    """Refuse dates and durations in values, such as y, whose unit the user has to choose."""
    if times_as_seconds(values) is not values:
        raise ValueError(
            f"{name} holds dates or durations. Drop any that are missing (NaT), and convert the rest to "
            "numbers in the unit that you want, for example by dividing durations by np.timedelta64(1, 'D')."
        )


def time_resolutions(X: Any) -> list[str]:
    """Return the unit, such as "ms", that a plain cast would give each column of dates or durations."""
    if sparse.issparse(X):
        return []
    # The first row shows the type, also of dates that are held as categories or by Arrow.
    firsts = map(as_array, table_columns(take_rows(X, np.arange(min(X.shape[0], 1)))) if is_table(X) else [X])
    return [np.datetime_data(first.dtype)[0] for first in firsts if first.dtype.kind in "Mm"]


def _column_seconds(column: Any) -> Any:
    """Return an array or a nested list with its times in seconds, or the same object if it has none."""
    values = as_array(column)
    if isinstance(column, list | tuple) and values.dtype.kind in "mO":
        # A list goes item by item, because NumPy reads an integer beside a duration as a duration too.
        items = [item_seconds(item) if is_time(type(item)) else _column_seconds(item) for item in column]
        if all(new is old for new, old in zip(items, column, strict=True)):
            return column
        values = np.array(items, dtype=object)
    elif values.dtype.kind in "Mm":
        return _numpy_seconds(values)
    elif values.dtype != object or not any(map(is_time, set(map(type, values.flat)))):
        return column
    values = np.array([item_seconds(item) for item in values.flat], dtype=object).reshape(values.shape)
    return values.astype(float) if all(isinstance(item, float) for item in values.flat) else values


def is_time(kind: type) -> bool:
    """Return whether a class is one of dates, durations or times of day."""
    return issubclass(kind, TIME_TYPES) or kind.__name__ == "Period"


def is_missing(item: Any) -> bool:
    """Return whether an item is None, or pandas' NA or NaT."""
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _numpy_seconds(times: Array) -> Array:
    """Convert whole seconds and the rest apart, so that every resolution rounds to the same float."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    elif np.datetime_data(times.dtype)[0] in ("Y", "M"):
        raise ValueError("A duration in months or years has no fixed length; give it in days.")
    whole = times.astype("m8[s]")
    return np.asarray(whole / SECOND + (times - whole) / SECOND)


def item_seconds(item: Any) -> Any:
    """Return one time as seconds, a missing value as NaN, and anything else as it is."""
    if is_missing(item):
        return np.nan
    if not is_time(type(item)):
        return item
    if isinstance(item, np.generic):
        return float(_numpy_seconds(np.asarray(item)))
    item = getattr(item, "start_time", item)
    if isinstance(item, time):
        item = datetime.combine(EPOCH, item)
    if isinstance(item, datetime):
        item = (item if item.tzinfo else item.replace(tzinfo=UTC)) - EPOCH
    elif isinstance(item, date):
        item = item - EPOCH.date()
    nanoseconds = 1000 * item.microseconds + getattr(item, "nanoseconds", 0)
    return 86400 * item.days + item.seconds + nanoseconds / 1e9
