"""Rows along the user's columns: one or two columns vary, and the others keep a typical row's values."""

from contextlib import suppress
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from scipy import sparse

from skbayes._utils.tables.columns import Labels, Numbers, as_labels, is_vector_of_times, read_columns
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import (
    as_array,
    as_table,
    column_names,
    is_table,
    table_columns,
    take_rows,
    with_column,
)
from skbayes._utils.tables.notation import Unclear
from skbayes._utils.tables.schema import read_levels
from skbayes._utils.tables.text import settle_text
from skbayes._utils.typing import Array
from skbayes.plot._labels import label, labels

N_POINTS = 400  # the points along a curve
MAX_LEVELS = 20  # Of a category with more levels, the commonest are shown.
MAX_UPRIGHT_LETTERS = 36  # The names of the levels are slanted if together they are longer.
DURATION_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
GAP = "missing"


class Slice:
    """One column of X as an axis of a plot. It makes rows in X's own kind of table, which a pipeline accepts.

    ``values`` holds each row's place on the axis: its number, its date, or the position of its level. That is
    NaN or NaT for a gap among numbers, and for a level that is not shown.
    """

    def __init__(self, X: Any, column: Any) -> None:
        self.X, names = _as_rows(X)
        self.is_only_column, self.index = len(names) == 1, _find_column(column, names)
        self.name, self._columns = names[self.index], read_columns(self.X)
        self._raw = table_columns(self.X)[self.index] if is_table(self.X) else self.X[:, self.index]
        self._zone = getattr(self._raw.dtype, "time_zone", None)  # The values are in UTC.
        read = _as_shown(self._columns[self.index])
        self._is_text = read is not self._columns[self.index]
        self.levels: list[Any] = []  # empty unless the column is a category
        self._kind, self._unit, self._n_levels = getattr(read, "kind", "category"), "seconds", 0
        if isinstance(read, Labels) or read.kind == "boolean":
            self._place_levels(as_labels(read))
            return
        if np.isnan(read.values).all():
            raise ValueError(f"Column {self.name!r} holds nothing but gaps; choose another column.")
        self.values, self.is_gap = read.values, np.isnan(read.values)
        if read.kind == "date":
            self.values = _as_dates(read.values)
        elif read.kind == "duration":
            longest = np.nanmax(abs(read.values))
            self._unit = next(
                (unit for unit, size in DURATION_UNITS.items() if longest >= 3 * size), "seconds"
            )
            self.values = read.values / DURATION_UNITS[self._unit]

    def _place_levels(self, column: Labels) -> None:
        levels, codes = read_levels(column)
        shown = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_LEVELS])
        self.levels, self._n_levels = [levels[code] for code in shown], len(levels)
        self.values = np.where(np.isin(codes, shown), np.searchsorted(shown, codes), np.nan)
        self.is_gap = np.zeros(len(codes), bool)  # A category's gaps are one of its levels.

    def grid(self, limits: Any, n_points: int = N_POINTS) -> Array:
        """Return the positions of the levels, or even values of the column, by default over its range."""
        if self.levels:
            if limits is not None:
                raise ValueError(f"Column {self.name!r} is a category, which takes no limits.")
            return np.arange(len(self.levels))
        ends = np.array([np.nanmin(self.values), np.nanmax(self.values)] if limits is None else limits)
        if (seconds := times_as_seconds(ends)) is not ends and self._kind != "number":
            ends = _as_dates(seconds) if self._kind == "date" else seconds / DURATION_UNITS[self._unit]
        ends = ends.astype(self.values.dtype)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise ValueError(f"Column {self.name!r} needs limits=(low, high) with low < high; got {ends}.")
        grid = ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, n_points)
        if self._is_text and limits is None:  # Only the column's own cells are sure to suit a pipeline.
            distinct = np.unique(self.values[~self.is_gap])
            return np.unique(distinct[distinct.searchsorted(grid).clip(max=len(distinct) - 1)])
        # Integers stay integers, because they may be codes that an encoder in a pipeline looks up.
        if self._kind == "number" and not self.is_only_column and _holds_integers(self._raw):
            return np.unique(grid.round()).astype(np.int64)
        return grid

    def typical_rows(self, n_rows: int, *others: "Slice") -> Any:
        """Return copies of the row that lies nearest the medians and the commonest levels.

        The columns of this slice and of the ``others`` do not count. A real row is used because the medians
        themselves, of codes for example, may not be valid input.
        """
        varied = {line.index for line in (self, *others)}
        distances = (_oddity(column) for j, column in enumerate(self._columns) if j not in varied)
        return take_rows(self.X, np.full(n_rows, sum(distances, np.zeros(len(self.values))).argmin()))

    def rows(self, values: Array, base: Any = None) -> Any:
        """Return the ``base`` rows, by default typical ones, at these places on the axis."""
        base = self.typical_rows(len(values)) if base is None else base
        distinct, donors = np.unique(self.values, return_index=True)
        if self.levels or (self._is_text and np.isin(values, distinct).all()):
            # Copying a value from a row that has it keeps the column's type.
            return with_column(base, self.index, take_rows(self._raw, donors[distinct.searchsorted(values)]))
        if self._kind == "duration":
            values = _as_durations(DURATION_UNITS[self._unit] * values)
        return with_column(base, self.index, values, self._zone)

    def gap_row(self) -> Any:
        """Return the typical row with a gap in this column, which must have one."""
        gap = take_rows(self._raw, np.flatnonzero(self.is_gap)[:1])
        return with_column(self.typical_rows(1), self.index, gap)

    def label_axis(self, axis: Axis) -> None:
        """Label a matplotlib axis. Levels get their names, and dates short labels in their own time zone."""
        note = f" ({self._unit})" if self._kind == "duration" else ""
        if self._n_levels > len(self.levels):
            note = f" (commonest {len(self.levels)} of {self._n_levels:,})"
        axis.set_label_text(label(self.name, 70) + note)
        if self.levels:
            names = labels([GAP if level is None else level for level in self.levels], 20)
            is_slanted = axis is axis.axes.xaxis and len(names) * max(map(len, names)) > MAX_UPRIGHT_LETTERS
            style: dict[str, Any] = {
                "rotation": 50,
                "ha": "right",
                "rotation_mode": "anchor",
                "size": "small",
            }
            axis.set_ticks(range(len(names)), names, **(style if is_slanted else {}))
        elif self._kind == "date":
            axis.set_major_locator(locator := AutoDateLocator(self._zone, minticks=3, maxticks=8))
            axis.set_major_formatter(ConciseDateFormatter(locator, self._zone))


def _as_rows(X: Any) -> tuple[Any, list[Any]]:
    """Return X as a table or a matrix, and its columns' names. A vector of dates becomes one column."""
    X = as_table(X)
    names = column_names(X)
    if not is_table(X) and not sparse.issparse(X):
        name, X = getattr(X, "name", None), as_array(X)
        if is_vector_of_times(X):
            X, names = X[:, None], [name or "x0"]
    if sparse.issparse(X) or len(X.shape) != 2 or not X.shape[0]:
        raise ValueError(f"X must be a dense table of rows and columns; got shape {X.shape}.")
    return X, names or [f"x{j}" for j in range(X.shape[1])]


def _as_durations(seconds: Array) -> Array:
    return (1e6 * seconds).round().astype("timedelta64[us]")


def _as_dates(seconds: Array) -> Array:
    return np.datetime64(0, "us") + _as_durations(seconds)


def _find_column(column: Any, names: list[Any]) -> int:
    if column is None and len(names) == 1:
        return 0
    if column in names:
        return names.index(column)
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        return int(column) % len(names)
    raise ValueError(f"column must be the name or position of one of {names[:20]}; got {column!r}.")


def _holds_integers(column: Any) -> bool:
    if isinstance(column, nw.Series) and column.dtype.is_integer():
        return True
    values = as_array(column)
    return (
        all(isinstance(v, Integral) for v in values) if values.dtype == object else values.dtype.kind in "iu"
    )


def _as_shown(column: Numbers | Labels) -> Numbers | Labels:
    """Return numbers and times that were saved as text as what they stand for."""
    if isinstance(column, Labels) and not column.is_declared:
        with suppress(Unclear):
            if found := settle_text(column, column.counts()):
                return Numbers(found[1], found[0])
    return column


def _oddity(column: Numbers | Labels) -> Array:
    """Return how untypical each row's value is, as a squared multiple of the usual offset."""
    if isinstance(column, Labels):
        counts = np.bincount(column.codes)
        return 3 * (1 - counts / counts.max())[column.codes]
    if not np.isfinite(column.values).any():
        return np.zeros(len(column.values))
    offsets = abs(column.values - np.nanmedian(column.values))
    return np.nan_to_num(offsets / (np.nanmean(offsets) or 1), nan=3.0) ** 2  # A gap counts as three offsets.
