"""Split a table into columns of numbers or of labels, the same way for every container.

A gap is None, NaN, NaT, NA or blank text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from datetime import time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils import check_array

from skbayes._utils.tables.date_text import is_date
from skbayes._utils.tables.dates import is_time, times_as_seconds
from skbayes._utils.tables.frames import (
    as_array,
    as_table,
    column_names,
    declared_levels,
    distinct_rows,
    holds_only_numbers,
    is_table,
    objects,
    table_columns,
)
from skbayes._utils.tables.levels import label_of
from skbayes._utils.typing import Array

Kind = Literal["number", "boolean", "date", "duration", "category"]
SAMPLE_DATES = 3  # A row that was passed without its table seldom begins with so many dates.
MAX_EXACT_INTEGER = 2**53  # Larger ones, such as hashes, lose digits as floats.


class Numbers(NamedTuple):
    """A column of numbers, with NaN in its gaps. Dates and durations are in seconds."""

    values: Array
    kind: Kind
    source: Any = None  # the user's column, which holds long integers with all their digits, and time zones


class Labels(NamedTuple):
    """A column in which row i holds ``labels[codes[i]]``. The label of a gap is None."""

    codes: Array
    labels: list[Any]  # Two may be equal, such as those of None and NaN.
    is_declared: bool = False  # whether its type says that it is a category, as opposed to mere text
    order: tuple[Any, ...] = ()  # the order of the labels, if its type gives one

    def counts(self) -> Counter[Any]:
        """Return the number of rows of each label, gaps aside."""
        rows = np.bincount(self.codes, minlength=len(self.labels)).tolist()
        counts = Counter(dict(zip(self.labels, rows, strict=True)))
        if len(counts) < len(rows):
            counts.clear()
            for label, n_rows in zip(self.labels, rows, strict=True):
                counts[label] += n_rows
        del counts[None]
        return counts


def read_numbers(X: Any, estimator: Any = None) -> Array:
    """Return a table of numbers as a float array, with NaN in its gaps."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    return check_array(
        X, dtype=np.float64, order="C", ensure_all_finite="allow-nan", input_name="X", estimator=estimator
    )


def read_columns(X: Any, estimator: Any = None) -> list[Numbers | Labels]:
    """Return the columns of X. A one-dimensional X is one column if it holds dates, and else refused."""
    X = as_table(X)
    if is_table(X):
        check_array(np.empty(X.shape, bool), input_name="X", estimator=estimator)  # refuses an empty table
        return list(map(read_column, table_columns(X), column_names(X)))
    if holds_only_numbers(X):
        return [Numbers(values, "number") for values in read_numbers(X, estimator).T]
    table = as_array(X)
    if is_vector_of_times(table):
        return [read_column(table, "x0")]
    if table.ndim != 2 or not table.size:
        check_array(table, dtype=None, ensure_all_finite=False, input_name="X", estimator=estimator)
    return [read_column(column, f"x{j}") for j, column in enumerate(table.T)]


def is_vector_of_times(array: Array) -> bool:
    """Return whether an array has one dimension and holds times, or begins with dates as text."""
    if array.ndim != 1 or not len(array):
        return False
    return times_as_seconds(array) is not array or all(
        isinstance(v, str) and is_date(v) for v in array[:SAMPLE_DATES]
    )


def as_labels(column: Numbers | Labels) -> Labels:
    """Return a column as labels. Integer categories often come back as plain numbers."""
    if isinstance(column, Labels):
        return column
    if (
        column.source is not None
        and column.kind == "number"
        and (abs(column.values) >= MAX_EXACT_INTEGER).any()
    ):
        return factorize(list(column.source))
    distinct, codes = np.unique(column.values, return_inverse=True)
    labels = [label_of(value) for value in distinct]
    return Labels(codes, [v if v is None or column.kind != "boolean" else bool(v) for v in labels])


def factorize(items: list[Any]) -> Labels:
    """Return the labels of the distinct items, and each item's place among them."""
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(places.__getitem__, items), np.intp, len(items))
    return Labels(codes, list(map(label_of, places)))


def read_column(column: Any, name: Any) -> Numbers | Labels:
    """Return one column by what its type and those of its items say. Text stays text."""
    order = declared_levels(column)
    if (split := distinct_rows(column)) is None:
        return _read_items(as_array(column), name, order, column)
    distinct, codes = split
    read = _read_items(distinct, name, order, None)
    return (
        read._replace(codes=read.codes[codes])
        if isinstance(read, Labels)
        else Numbers(read.values[codes], read.kind, distinct[codes] if read.kind == "date" else None)
    )


def _read_items(values: Array, name: Any, order: tuple[Any, ...] | None, source: Any) -> Numbers | Labels:
    is_category = order is not None
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    if values.ndim > 1:
        raise _nested(name, "several values a row")
    if values.dtype.kind in "Mm":
        return Numbers(times_as_seconds(values), "date" if values.dtype.kind == "M" else "duration", source)
    if values.dtype.kind in "biuf" and not is_category:
        kind: Kind = "boolean" if values.dtype.kind == "b" else "number"
        return Numbers(values.astype(float, copy=False), kind, source)

    items = values.tolist()
    may_be_numbers = not is_category and not isinstance(items[0], str)
    if may_be_numbers and set(map(type, items)) <= {float, int, np.float64}:  # the quick way for objects
        return Numbers(values.astype(float), "number", values)
    try:
        codes, labels, _, _ = factorize(items)
    except TypeError:
        culprit = next((item for item in items if not isinstance(item, Hashable)), items[0])
        raise _nested(name, f"a {type(culprit).__name__}") from None
    types = set(map(type, labels)) - {type(None)}
    if tuple in types:
        raise _nested(name, "a tuple")
    if types and all(map(is_time, types)):
        seconds = times_as_seconds(objects(labels)).astype(float)
        is_duration = any(issubclass(cls, time | timedelta | np.timedelta64) for cls in types)
        return Numbers(seconds[codes], "duration" if is_duration else "date", values)
    if not is_category and all(issubclass(cls, Real | Decimal) and not is_time(cls) for cls in types):
        numbers = np.array([np.nan if label is None else float(label) for label in labels])
        return Numbers(numbers[codes], "boolean" if types == {bool} else "number", values)
    return Labels(codes, labels, is_category, tuple(map(label_of, order or ())))


def _nested(name: Any, what: str) -> TypeError:
    return TypeError(
        f"X holds {what} in column {name!r}, but each argument must be a string, a number or a date. "
        "Spread such values over columns of their own."
    )
