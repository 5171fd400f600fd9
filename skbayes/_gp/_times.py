"""Dates and durations as numbers."""

from typing import Any

import numpy as np

from skbayes._typing import Array


def _seconds(times: Array) -> Array:
    """Return dates and durations as seconds, and anything else as it is."""
    if times.dtype.kind not in "Mm":
        return times
    elapsed = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return elapsed / np.timedelta64(1, "s")


def times_as_seconds(X: Any) -> Any:
    """Return X with dates as seconds since 1970, durations as seconds, and missing ones as NaN.

    A plain cast counts in whatever resolution each table happens to have, so that of ``fit`` and that of
    ``predict`` could differ a thousandfold with no sign of it.
    """
    if isinstance(X, np.ndarray | list | tuple):
        values = np.asarray(X)
        return _seconds(values) if values.dtype.kind in "Mm" else X
    if not hasattr(X, "columns") or not hasattr(X, "dtypes"):
        return X
    if hasattr(X, "iloc"):  # pandas; the base of a type with a time zone is UTC
        is_time = [dtype.kind in "Mm" for dtype in X.dtypes]
        columns = (
            column.to_numpy(getattr(column.dtype, "base", None) if column.dtype.kind in "Mm" else None)
            for _, column in X.items()
        )
    else:
        is_time = [dtype.is_temporal() for dtype in X.dtypes]
        columns = (column.to_numpy() for column in X)
    return np.column_stack([_seconds(column) for column in columns]) if any(is_time) else X


def time_resolutions(X: Any) -> list[str]:
    """Return the unit, such as "ms", of each column of dates or durations in an array or a frame."""
    dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype]
    units = (
        np.datetime_data(dtype.base)[0]
        if getattr(dtype, "kind", "") in ("M", "m")
        else getattr(dtype, "time_unit", None)
        for dtype in dtypes
    )
    return [unit for unit in units if unit]
