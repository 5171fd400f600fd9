"""A quick reading of one clean row. Column by column, a frame costs more than the prediction does."""

from collections.abc import Callable, Sequence
from datetime import datetime
from math import inf, nan
from typing import Any

import narwhals.stable.v2 as nw
from narwhals import dependencies

from skbayes._utils.tables.dates import item_seconds
from skbayes._utils.tables.frames import Records
from skbayes._utils.tables.notation import Notation
from skbayes._utils.tables.schema import Column

CellReader = Callable[[Any], float | None]  # None leaves the row to the general reader


def cells_of_row(X: Any, names: list[Any]) -> Sequence[Any] | None:
    """Return the cells of a table that has one row and just these columns, and None for any other."""
    if isinstance(X, Records):
        return (
            [each[0] for each in X.columns.values()] if X.n_rows == 1 and list(X.columns) == names else None
        )
    if dependencies.is_pandas_dataframe(X):  # narwhals would cast the row to one type
        return X.to_numpy(object)[0].tolist() if len(X) == 1 and X.columns.tolist() == names else None
    if dependencies.is_into_dataframe(X) and len(frame := nw.from_native(X)) == 1 and frame.columns == names:
        return frame.row(0)
    return None


def cell_reader(column: Column) -> CellReader:
    """Return the function that reads a cell as ``read_values`` would, if it has the type that ``fit`` saw."""
    if column.n_words or column.zone is not None or column.notation != Notation():
        return lambda cell: None
    if column.is_ignored:
        return lambda cell: 0.0 if type(cell) in (str, int, float) else None
    if column.kind == "category":
        codes = {level: float(code) for code, level in enumerate(column.levels)}
        return lambda cell: (
            codes.get(cell) if type(cell) is str else codes.get(None) if _is_gap(cell) else None
        )
    if column.kind == "date":
        return lambda cell: item_seconds(cell) if isinstance(cell, datetime) else None
    types = {"number": (float, int), "boolean": (bool,)}.get(column.kind, ())
    return lambda cell: (
        float(cell) if type(cell) in types and -inf < cell < inf else nan if _is_gap(cell) else None
    )


def _is_gap(cell: Any) -> bool:
    return cell is None or (type(cell) is float and cell != cell)
