"""The containers of tables: frames, through narwhals, and the lists and dicts that stand for frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.utils import _safe_indexing

from skbayes._utils.typing import Array


@dataclass(frozen=True)
class Records:
    """A table that came as dicts. Its columns are found by name, and one that is absent holds gaps."""

    columns: dict[Any, Array]
    n_rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def aligned(self, names: Sequence[Any]) -> Records:
        """Return the table with these columns, in this order."""
        if unknown := self.columns.keys() - set(names):
            raise ValueError(
                f"X has the key {min(unknown, key=str)!r}, but the columns in fit were {list(names)[:20]}. "
                "Drop or rename it, or fit again with that key; None stands for a value that is missing."
            )
        gaps = np.full(self.n_rows, None)
        return Records({name: self.columns.get(name, gaps) for name in names}, self.n_rows)


def is_table(X: Any) -> bool:
    """Return whether X has named columns, as a pandas, polars or Arrow table has."""
    return isinstance(X, Records) or dependencies.is_into_dataframe(X)


def as_table(X: Any) -> Any:
    """Return a nested list as an array, dicts as ``Records``, and a frame or an array as it is."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):  # The DOK format is a dict.
        return X
    if dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame; pass X.collect().")
    if (pa := dependencies.get_pyarrow()) and isinstance(X, pa.RecordBatch):
        return pa.Table.from_batches([X])
    if isinstance(X, Mapping):
        return _from_columns(X) if X and all(map(_is_vector, X.values())) else _from_rows([X])
    if not isinstance(X, list | tuple):
        return X
    if X and isinstance(X[0], Mapping):
        return _from_rows(X)
    # Left to itself, NumPy would turn the numbers of a list into text if there is text beside them.
    table = np.array(X, dtype=object)
    if table.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in table):
        raise ValueError("The rows of X differ in length; give each row a value, or None, for every column.")
    if len(X) and all(isinstance(row, np.ndarray) and row.dtype.kind in "Mm" for row in X):
        return np.array(X)  # As objects, times in nanoseconds would become integers.
    return table.astype(float) if set(map(type, table.flat)) <= {float, int, np.float64} else table


def objects(items: Sequence[Any]) -> Array:
    """Return a vector of the items as they are, whatever NumPy would make of them."""
    return np.fromiter(items, object, len(items))


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


def _from_rows(rows: Sequence[Any]) -> Records:
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("Only some rows of X are dicts; give all of them in one form.")
    names = dict.fromkeys(name for row in rows for name in row)
    return Records({name: objects([row.get(name) for row in rows]) for name in names}, len(rows))


def _from_columns(columns: Mapping[Any, Any]) -> Records:
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise ValueError(f"The columns of X differ in length: {sorted(lengths)[:20]}.")
    arrays = (objects(c) if isinstance(c, list | tuple) else as_array(c) for c in columns.values())
    return Records(dict(zip(columns, arrays, strict=True)), lengths.pop())


def column_names(table: Any) -> list[Any]:
    """Return the names of a table's columns, and none for anything else."""
    if not is_table(table):
        return []
    return list(table.columns if isinstance(table, Records) else nw.from_native(table).columns)


def table_columns(table: Any) -> list[Any]:
    """Return the columns of a table, each as a narwhals series or as an array."""
    if isinstance(table, Records):
        return list(table.columns.values())
    return list(nw.from_native(table).iter_columns())


def row_index(table: Any) -> Any:
    """Return the pandas index of a table or a column, or None if it has none."""
    has_index = dependencies.is_pandas_like_dataframe(table) or dependencies.is_pandas_like_series(table)
    return table.index if has_index else None


def holds_only_numbers(X: Any, allow_sparse: bool = False) -> bool:
    """Return whether the type of X shows that it holds nothing but numbers and gaps.

    A frame with sparse columns counts only with ``allow_sparse``, and if it amounts to a sparse matrix.
    """
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X.dtype.kind in "biufc"
    if dependencies.is_pandas_like_dataframe(X):  # narwhals knows no sparse types
        dtypes = set(X.dtypes)
        fills = [dtype.fill_value for dtype in dtypes if hasattr(dtype, "fill_value")]
        is_matrix = allow_sparse and len(fills) == len(dtypes) and not any(fills)
        return all(dtype.kind in "biuf" for dtype in dtypes) and (is_matrix or not fills)
    if not dependencies.is_into_dataframe(X):
        return False
    return all(dtype.is_integer() or dtype.is_float() for dtype in nw.from_native(X).schema.dtypes())


def as_series(column: Any) -> Any:
    """Return a column of any frame library as a narwhals series, and anything else as it is."""
    if isinstance(column, np.ndarray | list | tuple):
        return column
    if dependencies.is_pandas_like_index(column) and column.nlevels == 1:
        column = column.to_series()
    native: Any = column.to_native() if isinstance(column, nw.Series) else column
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):  # pandas cannot convert all that Arrow holds
        column = getattr(native, "array", native).__arrow_array__()
    elif (pa := dependencies.get_pyarrow()) and isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    return nw.from_native(column, series_only=True, pass_through=True)


def as_array(column: Any) -> Array:
    """Return a column as an array, with its dates as ``datetime64`` in UTC rather than as slow objects."""
    if not isinstance(column := as_series(column), nw.Series):
        return np.asarray(column)
    if hasattr(getattr(native := column.to_native(), "dtype", None), "freq"):  # pandas periods
        return np.asarray(native.dt.to_timestamp())
    if not (column.implementation.is_pyarrow() and column.dtype == nw.Categorical):
        return column.to_numpy()
    # Arrow's conversion of a dictionary may refuse unsigned indices, and puts one of the levels in each gap.
    pa = dependencies.get_pyarrow()
    values = native.cast(pa.dictionary(pa.int64(), native.type.value_type)).to_numpy()
    gap = np.array("NaT", values.dtype) if values.dtype.kind in "Mm" else np.array(None)
    return np.where(column.is_null().to_numpy(), gap, values) if column.null_count() else values


def distinct_rows(column: Any) -> tuple[Array, Array] | None:
    """Return the distinct values of pandas' text or categories, and each row's place there; else None."""
    if not isinstance(column, nw.Series) or not column.implementation.is_pandas():
        return None
    if str((native := column.to_native()).dtype) not in ("str", "string", "category"):
        return None
    codes, distinct = native.factorize(use_na_sentinel=False)
    return np.asarray(distinct), codes


def declared_levels(column: Any) -> tuple[Any, ...] | None:
    """Return None unless a column has the type of a category, and else its levels if it orders them."""
    if not isinstance(column := as_series(column), nw.Series):
        return None
    dtype = column.dtype
    return dtype.categories if isinstance(dtype, nw.Enum) else () if dtype == nw.Categorical else None


def ordered_codes(column: Any) -> Array | None:
    """Return each row's place among the levels, if a column without gaps is of an ordered category."""
    if dependencies.is_into_dataframe(column) and len(columns := table_columns(column)) == 1:
        column = columns[0]
    if hasattr(column, "codes"):  # narwhals does not take a bare Categorical, as pandas.cut returns it
        return np.asarray(column.codes) if getattr(column, "ordered", False) else None
    if not isinstance(column := as_series(column), nw.Series) or not nw.is_ordered_categorical(column):
        return None
    if column.implementation.is_pyarrow():  # Each chunk has a dictionary of its own.
        return np.asarray(column.to_native().unify_dictionaries().combine_chunks().indices)
    native = column.to_native()
    return np.asarray(native.to_physical() if column.implementation.is_polars() else native.cat.codes)


def take_rows(X: Any, rows: Array) -> Any:
    """Return some rows of a table, an array or a narwhals series."""
    if isinstance(X, Records):
        return Records({name: column[rows] for name, column in X.columns.items()}, len(rows))
    if is_table(X):
        return nw.maybe_reset_index(nw.from_native(X)[rows, :]).to_native()
    return nw.maybe_reset_index(X[rows]) if isinstance(X, nw.Series) else X[rows]


def index_rows(X: Any, rows: Any) -> Any:
    """Return some rows of whatever a transformer takes. scikit-learn 1.6 cannot index an Arrow table."""
    return X.take(rows) if dependencies.is_pyarrow_table(X) else _safe_indexing(X, rows)


def with_column(X: Any, position: int, values: Any, zone: str | None = None) -> Any:
    """Return a table or an array with other values in one column. Dates in UTC are moved to ``zone``."""
    if not is_table(X):
        X = X.astype(np.result_type(X, values))
        X[:, position] = values
        return X
    name = column_names(X)[position]
    if isinstance(X, Records):
        return Records(X.columns | {name: values}, X.n_rows)
    frame = nw.from_native(X)
    if not isinstance(values, nw.Series):
        values = nw.new_series("values", values, backend=frame.implementation)
    if zone is not None:
        values = values.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return frame.with_columns(values.alias(name)).to_native()
