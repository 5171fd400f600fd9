"""Split a table into columns of numbers or of labels, the same way for every container.

The containers are pandas, polars and Arrow tables, arrays and nested lists. A gap is None, NaN, NaT, NA or
blank text.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from datetime import time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skbayes._utils.tables.dates import as_array, is_numeric, is_time, table_columns, times_as_seconds
from skbayes._utils.typing import Array

Kind = Literal["number", "boolean", "date", "duration", "category"]
MAX_EXACT_INTEGER = 2**53  # Larger ones, such as hashes, lose digits as floats.
LIST_METHODS = ("to_pylist", "to_list", "tolist")  # of Arrow, of polars and pandas, and of NumPy


class Numbers(NamedTuple):
    """A column of numbers, with NaN in its gaps. Dates and durations are in seconds."""

    values: Array
    kind: Kind
    source: Any = None  # the user's column, which holds long integers with all their digits


class Labels(NamedTuple):
    """A column in which row i holds ``labels[codes[i]]``. The label of a gap is None."""

    codes: Array
    labels: list[Any]  # Two may be equal, such as those of None and NaN.
    is_declared: bool = False  # whether its type says that it is a category, as opposed to mere text
    order: tuple[Any, ...] = ()  # the order of the labels, if its type gives one


def is_table(X: Any) -> bool:
    """Return whether X is a pandas, polars or Arrow table."""
    return hasattr(X, "columns")


def as_table(X: Any) -> Any:
    """Return a nested list as an array, and anything else as it is."""
    if type(X).__name__ == "LazyFrame":
        raise TypeError("X is a LazyFrame; pass X.collect().")
    first = X[0] if isinstance(X, list | tuple) and X else X
    if isinstance(first, Mapping) and not sparse.issparse(first):  # The DOK format is a dict.
        raise ValueError("X is a dict, or a list of them; pass a table, such as pandas.DataFrame(X).")
    if not isinstance(X, list | tuple):
        return X
    # Left to itself, NumPy would turn the numbers of a list into text if there is text beside them.
    table = np.array(X, dtype=object)
    if table.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in table):
        raise ValueError("The rows of X differ in length; give each row a value, or None, for every column.")
    if len(X) and all(isinstance(row, np.ndarray) and row.dtype.kind in "Mm" for row in X):
        return np.array(X)  # As objects, times in nanoseconds would become integers.
    return table.astype(float) if set(map(type, table.flat)) <= {float, int, np.float64} else table


def holds_only_numbers(X: Any) -> bool:
    """Return whether the type of X shows that it holds nothing but numbers and gaps."""
    if is_table(X):
        return hasattr(X, "dtypes") and all(map(is_numeric, X.dtypes))
    return (isinstance(X, np.ndarray) or sparse.issparse(X)) and X.dtype.kind in "biufc"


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
        return [_read_column(column) for column in table_columns(X)]
    if holds_only_numbers(X):
        return [Numbers(values, "number") for values in read_numbers(X, estimator).T]
    table = as_array(X)
    if table.ndim == 1 and times_as_seconds(table) is not table:
        return [_read_column(table)]
    if table.ndim != 2 or not table.size:
        check_array(table, dtype=None, ensure_all_finite=False, input_name="X", estimator=estimator)
    return [_read_column(column) for column in table.T]


def label_of(value: Any) -> Any:
    """Return the label of one value: None for a gap, text without its padding, and 3 for 3.0."""
    if isinstance(value, np.generic) and not is_time(type(value)):
        value = value.item()
    if isinstance(value, str):
        return value.strip() or None
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def label_key(label: Any) -> str | None:
    """Return what a level is looked up by, so that 7, 7.0 and "7" are one level in any container."""
    return None if label is None else str(int(label) if isinstance(label, bool) else label)


def find_labels(labels: Sequence[Any], levels: Sequence[Any]) -> list[int | None]:
    """Return the position of each label among the levels, or None.

    A column may change its type on the way, as through a CSV file: "007" becomes 7, True becomes "True" and
    0.1 a float32. A label therefore also finds the one level with its value, unless both are text.
    """
    by_key = {label_key(level): code for code, level in enumerate(levels)}
    found = [by_key.get(label_key(label)) for label in labels]
    if None not in found:
        return found
    by_value: dict[float | None, list[int]] = {}
    for code, level in enumerate(levels):
        by_value.setdefault(_rounded_value(level), []).append(code)
    by_value.pop(None, None)
    for place, label in enumerate(labels):
        codes = by_value.get(_rounded_value(label), []) if found[place] is None else []
        if len(codes) == 1 and _is_recast(label, levels[codes[0]]):
            found[place] = codes[0]
    return found


def _rounded_value(label: Any) -> float | None:
    """Return the number that a label spells, with a fraction rounded to float32; None if it spells none."""
    try:
        value = float({"true": 1, "false": 0}.get(str(label).lower(), label))
    except (TypeError, ValueError, OverflowError):
        return None
    return value if value.is_integer() else float(np.float32(value))


def _is_recast(label: Any, level: Any) -> bool:
    """Return whether two labels of nearly one value differ only as a change of type would make them."""
    if isinstance(label, str) or isinstance(level, str):
        return isinstance(label, str) != isinstance(level, str)
    if isinstance(label, int) and isinstance(level, int):
        return False  # They differ in digits that a float lacks.
    label, level = float(label), float(level)
    return label in (level, float(np.float32(level))) or level == float(np.float32(label))


def as_labels(column: Numbers | Labels) -> Labels:
    """Return a column as labels. Integer categories often come back as plain numbers."""
    if isinstance(column, Labels):
        return column
    if column.source is not None and (abs(column.values) >= MAX_EXACT_INTEGER).any():
        to_list = next(filter(None, (getattr(column.source, name, None) for name in LIST_METHODS)))
        return Labels(*_factorize(to_list()))
    distinct, codes = np.unique(column.values, return_inverse=True)
    labels = [label_of(value) for value in distinct]
    return Labels(codes, [v if v is None or column.kind != "boolean" else bool(v) for v in labels])


def as_numbers(column: Numbers | Labels) -> Array:
    """Return a column as numbers. Raise ``ValueError`` or ``TypeError`` if a label is not one."""
    if isinstance(column, Numbers):
        return column.values
    return np.array([np.nan if label is None else float(label) for label in column.labels])[column.codes]


def _is_category(column: Any) -> bool:
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    return str(dtype).lower().startswith(("categor", "enum", "dictionary"))


def _read_column(column: Any) -> Numbers | Labels:
    is_category, dtype = _is_category(column), getattr(column, "dtype", None)
    if hasattr(column, "iloc") and is_numeric(dtype):  # this covers the nullable types of pandas
        kind: Kind = "boolean" if column.dtype.kind == "b" else "number"
        return Numbers(column.to_numpy(float, na_value=np.nan), kind, column)
    values = as_array(column)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    if values.dtype.kind in "Mm":
        return Numbers(times_as_seconds(values), "date" if values.dtype.kind == "M" else "duration")
    if values.dtype.kind in "biuf" and not is_category:
        return Numbers(values.astype(float), "boolean" if values.dtype.kind == "b" else "number", column)

    items = values.tolist()
    if not is_category and set(map(type, items)) <= {float, int, np.float64}:  # the quick way for objects
        return Numbers(values.astype(float), "number", values)
    codes, labels = _factorize(items)
    present = [label for label in labels if label is not None]
    types = set(map(type, present))
    if any(map(is_time, types)) and not any(issubclass(cls, str) for cls in types):
        seconds = times_as_seconds(np.array(labels, dtype=object)).astype(float)
        is_duration = any(issubclass(cls, time | timedelta | np.timedelta64) for cls in types)
        return Numbers(seconds[codes], "duration" if is_duration else "date")
    if not is_category and all(issubclass(cls, Real | Decimal) for cls in types):
        return Numbers(as_numbers(Labels(codes, labels)), "boolean" if types == {bool} else "number", values)
    is_ordered = getattr(dtype, "ordered", False) or str(dtype).startswith("Enum")
    order = tuple(map(label_of, getattr(dtype, "categories", ()))) if is_ordered else ()
    return Labels(codes, labels, is_category, order)


def _factorize(items: list[Any]) -> tuple[Array, list[Any]]:
    """Return each item's place among the distinct ones, and the labels of those."""
    try:
        places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        culprit = next((item for item in items if not isinstance(item, Hashable)), items[0])
        raise TypeError(
            f"X holds a {type(culprit).__name__}, but each argument must be a string, a number or a date. "
            "Spread such values over columns of their own."
        ) from None
    return np.fromiter(map(places.__getitem__, items), np.intp, len(items)), list(map(label_of, places))
