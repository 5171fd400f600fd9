"""A line through the inputs of a regressor: one column varies, and the others keep a typical row's values."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from sklearn.utils import _safe_indexing

from skbayes._typing import Array
from skbayes.plot._style import label

N_POINTS = 400


class Slice:
    """Rows along one column of X, in X's own kind of table, so that a pipeline accepts them."""

    def __init__(self, X: Any, column: int | str | None) -> None:
        self.X = X if hasattr(X, "columns") else np.asarray(X)
        if len(self.X.shape) != 2 or not self.X.shape[0]:
            raise ValueError(f"X must be a dense table of rows and columns; got shape {self.X.shape}.")
        names = list(getattr(X, "columns", (f"x{j}" for j in range(self.X.shape[1]))))
        self.is_whole = len(names) == 1
        if column is None and self.is_whole:
            self.index = 0
        elif column in names:
            self.index = names.index(column)
        elif isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            self.index = int(column) % len(names)
        else:
            raise ValueError(f"column must be the name or position of one of {names[:20]}; got {column!r}.")
        self.name, self.values = names[self.index], self._column(self.index)
        if self.values.dtype.kind not in "iufM":
            raise ValueError(f"column {self.name!r} must hold numbers or dates to be plotted along.")
        dtype = _safe_indexing(self.X, self.index, axis=1).dtype
        self.zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)  # the values are in UTC
        self.anchor = self._typical_row()

    def grid(self, limits: tuple[Any, Any] | None) -> Array:
        """Return even values of the column, by default over its range."""
        ends = np.array([np.nanmin(self.values), np.nanmax(self.values)] if limits is None else limits)
        is_date = self.values.dtype.kind == "M"
        ends = ends.astype("datetime64[us]" if is_date else float)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise ValueError(f"Column {self.name!r} needs limits=(low, high) with low < high; got {ends}.")
        grid = ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, N_POINTS)
        if self.values.dtype.kind in "iu" and not self.is_whole:  # such as codes, which an encoder looks up
            return np.unique(grid.round()).astype(np.int64)
        return grid

    def rows(self, values: Array) -> Any:
        """Return copies of the typical row, with these values in the column."""
        rows = _safe_indexing(self.X, np.full(len(values), self.anchor))
        if hasattr(rows, "with_columns"):
            rows = rows.with_columns(**{self.name: values})
            if self.zone is not None:
                rows = rows.with_columns(
                    rows[self.name].dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
                )
            return rows
        if hasattr(rows, "isetitem"):
            rows = rows.reset_index(drop=True)
            rows.isetitem(self.index, values)
            if self.zone is not None:
                rows.isetitem(
                    self.index, rows.iloc[:, self.index].dt.tz_localize("UTC").dt.tz_convert(self.zone)
                )
            return rows
        rows = rows.astype(np.result_type(rows, values))
        rows[:, self.index] = values
        return rows

    def mark(self, axis: Axis) -> None:
        """Label a matplotlib axis; dates get short labels, in their own time zone."""
        axis.set_label_text(label(self.name, 70))
        if self.values.dtype.kind == "M":
            axis.set_major_locator(locator := AutoDateLocator(self.zone))
            axis.set_major_formatter(ConciseDateFormatter(locator, self.zone))

    def _column(self, index: int) -> Array:
        column = _safe_indexing(self.X, index, axis=1)
        values = np.asarray(column, dtype=column.dtype.base if hasattr(column.dtype, "tz") else None)
        return np.array(values.tolist()) if values.dtype == object else values

    def _typical_row(self) -> int:
        """Return the row whose other numbers lie nearest their medians; it is one that the model accepts."""
        distance = np.zeros(len(self.values))
        for values in (self._column(j) for j in range(self.X.shape[1]) if j != self.index):
            if values.dtype.kind in "biuf" and np.isfinite(values).any():
                offsets = abs(values - np.nanmedian(values.astype(float)))
                distance += np.nan_to_num(offsets / (np.nanmean(offsets) or 1), nan=3.0) ** 2
        return int(distance.argmin())
