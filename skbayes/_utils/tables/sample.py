"""A few raw rows, kept as plain arrays, whose cells can be mixed with those of new rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skbayes._utils.tables.frames import Records, as_array, as_table, column_names, is_table, table_columns
from skbayes._utils.typing import Array


class Cells(NamedTuple):
    """The columns of a table. A row is written as the place of its cell in each of them."""

    columns: list[Array]

    @classmethod
    def of(cls, X: Any, rows: Array | slice = slice(None)) -> Cells | None:
        """Return some rows of a frame or of a dense matrix, and None for anything else."""
        if is_table(X := as_table(X)):
            return (
                None
                if isinstance(X, Records)
                else cls([as_array(each)[rows].copy() for each in table_columns(X)])
            )
        return None if sparse.issparse(X) or np.ndim(X) != 2 else cls(list(np.asarray(X)[rows].T.copy()))

    def followed_by(self, other: Cells) -> Cells:
        """Return these rows and then the others."""
        return Cells([np.concatenate(pair) for pair in zip(self.columns, other.columns, strict=True)])

    def ordered(self) -> tuple[Cells, Array]:
        """Return the cells with those of numbers and times in order, and the places of the rows."""
        columns, places = [], []
        for column in self.columns:
            distinct, found = (
                np.unique(column, return_inverse=True)
                if column.dtype != object
                else (column, np.arange(len(column)))
            )
            columns.append(distinct)
            places.append(found)
        return Cells(columns), np.column_stack(places)

    def table(self, places: Array, like: Any) -> Any:
        """Return the rows in the container of ``like``."""
        columns = [column[each] for column, each in zip(self.columns, places.T, strict=True)]
        if not is_table(like):
            return np.column_stack(columns)
        named = {
            name: c.tolist() if c.dtype == object else c
            for name, c in zip(column_names(like), columns, strict=True)
        }
        return nw.from_dict(named, backend=nw.from_native(like).implementation).to_native()
