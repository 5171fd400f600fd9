"""Dates and durations as numbers."""

from typing import Any

import numpy as np

from skbayes._typing import Array


def _seconds(times: Array) -> Array:
    elapsed = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return elapsed / np.timedelta64(1, "s")


def times_as_seconds(X: Any) -> Any:
    """Return X with dates as seconds since 1970, durations as seconds, and missing ones as NaN.

    A plain cast counts in whatever resolution each table happens to have, so that of ``fit`` and that of
    ``predict`` could differ a thousandfold with no sign of it.
    """
    if isinstance(X, np.ndarray):
        return _seconds(X) if X.dtype.kind in "Mm" else X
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
    if not any(is_time):
        return X
    pairs = zip(columns, is_time, strict=True)
    return np.column_stack([_seconds(column) if time else column for column, time in pairs])
