"""Read the forecaster's targets, and find its columns of times and of items."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from skbayes._utils.extremes import check_magnitude
from skbayes._utils.tables.dates import refuse_times
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import as_array, as_table, is_table, objects, table_columns
from skbayes._utils.tables.levels import label_of
from skbayes._utils.tables.text import is_placeholder
from skbayes._utils.typing import Array
from skbayes._utils.validation import refuse_text_and_gaps


def with_index(X: Any, names: list[Any]) -> Any:
    """Return a table. The levels of a pandas index that hold the times or the items become its columns."""
    if dependencies.is_pandas_like_series(X):
        X = X.to_frame()
    if not dependencies.is_pandas_like_dataframe(X):
        return as_table(X)

    def holds_times(values: Any) -> bool:
        return bool(values.dtype.kind == "M" or hasattr(values.dtype, "freq"))

    needs_times = names[0] is None and not any(holds_times(column) for _, column in X.items())
    levels = [
        k
        for k, name in enumerate(X.index.names)
        if name not in X.columns
        and (
            (name is not None and name in names) or (needs_times and holds_times(X.index.get_level_values(k)))
        )
    ]
    return X.reset_index(levels) if levels else X


def read_gapped_targets(y: Any) -> Array:
    """Return a vector of targets, with NaN in its gaps."""
    if y is None:
        raise ValueError("BayesianForecaster requires y to be passed, but the target y is None.")
    refuse_times(y, "y")
    if is_table(y) and len(columns := table_columns(y)) == 1:
        y = columns[0]
    values = y if sparse.issparse(y) else as_array(y)
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y has {values.shape[1]} columns, but the forecaster takes one. Stack them in a long frame, and "
            "name the column of the item in series."
        )
    if (values := column_or_1d(values, warn=True)).dtype.kind in "OUS":
        labels = objects([None if is_placeholder(label) else label for label in map(label_of, values)])
        refuse_text_and_gaps(labels[is_known := np.not_equal(labels, None)])  # type: ignore[call-overload]
        values = np.where(is_known, labels, np.nan)
    values = check_array(
        values, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y", copy=True
    )
    check_magnitude(np.nan_to_num(values)[:, None], "y", smallest=0)
    return values


def named_position(parameter: str, column: Any, names: list[Any]) -> int:
    """Return the position of the column that a parameter names."""
    if (
        isinstance(column, Integral)
        and not isinstance(column, bool)
        and -len(names) <= int(column) < len(names)
    ):
        return int(column) % len(names)
    if not isinstance(column, str) or column not in names:
        raise ValueError(
            f"{parameter}={column!r} is not the name or position of one column of X, which has {names[:20]}."
        )
    return names.index(column)


def _counts_evenly(values: Array, items: Array) -> bool:
    """Return whether numbers run in even steps, mostly once for each item, as week numbers do."""
    known = ~np.isnan(values)
    gaps, n_pairs = np.diff(np.unique(values[known])), len(np.unique(values[known] + 1j * items[known]))
    return len(gaps) > 2 and n_pairs == known.sum() and np.mean(np.isclose(gaps, np.median(gaps))) > 0.9


def time_position(encoder: ColumnEncoder, values: Array, series: int | None) -> int:
    """Return the only column of dates or, without any, the only one whose numbers count the rows."""
    others = [j for j in range(len(encoder.columns)) if j != series]
    items = np.zeros(len(values)) if series is None else values[:, series]
    for kind in "date", "duration", "number":
        found = [j for j in others if encoder.columns[j].kind == kind]
        if kind == "number" and len(others) > 1:
            found = [j for j in found if _counts_evenly(values[:, j], items)]
        if len(found) == 1:
            return found[0]
        if found:
            names = [encoder.columns[j].name for j in found]
            raise ValueError(
                f"X has several columns of times, {names[:20]}. Choose one, as in time={names[0]!r}."
            )
    raise ValueError(
        "X has no column of dates. Add one or, if the times are numbers, name their column in time; X has "
        f"{[column.name for column in encoder.columns[:20]]}."
    )
