"""A long frame: one row for each item and time, with any other columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from skbayes._forecast.inputs import named_position, time_position
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.lookup import rows_by_code
from skbayes._utils.tables.calendar import DAY
from skbayes._utils.tables.encoder import ColumnEncoder, read_table
from skbayes._utils.tables.frames import column_names, objects
from skbayes._utils.tables.schema import UNSEEN_GAP, Column
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

MAX_ITEMS = 1_000_000
MAX_COLUMNS = 200
MAX_REPEATS = 0.05  # Up to this share of the rows may repeat a time without a word, as when clocks go back.


def cells_of(column: Column, values: Array) -> Array:
    """Return a column's values as its user knows them."""
    is_gap = np.isnan(values)
    if column.kind == "category":
        return objects([*column.levels, None])[
            np.where(is_gap | (values < 0) | column.is_ignored, -1, values).astype(int)
        ]
    if column.kind in ("date", "duration"):
        durations = np.where(
            is_gap, np.timedelta64("NaT", "us"), (1e6 * np.nan_to_num(values)).round().astype("m8[us]")
        )
        return durations + np.datetime64(0, "us") if column.kind == "date" else durations
    if not is_gap.any() and (values == values.round()).all() and abs(values).max(initial=0) < 2**53:
        return values.astype(bool if column.kind == "boolean" else np.int64)
    return values


@dataclass(frozen=True, eq=False)
class LongFrame:
    """The user's rows as the encoder reads them, in the user's order."""

    encoder: ColumnEncoder
    values: Array
    y: Array  # with NaN in its gaps
    time: int
    series: int | None

    @staticmethod
    def read(estimator: Any, X: Any, y: Array) -> LongFrame:
        """Return the frame of the rows that ``fit`` gets."""
        n_columns = X.shape[1] if len(getattr(X, "shape", ())) == 2 else 1
        names = column_names(X) or [f"x{j}" for j in range(n_columns)]
        if len(names) > MAX_COLUMNS:
            raise ValueError(
                f"X has {len(names):,} columns, and the limit is {MAX_COLUMNS}. Items go in rows; see series."
            )
        time, series = (
            None
            if (given := getattr(estimator, name)) is None or not names
            else named_position(name, given, names)
            for name in ("time", "series")
        )
        if time is not None and time == series:
            raise ValueError(f"time and series both name column {names[time]!r}; they must differ.")
        wanted = (
            [j for j in range(len(names)) if j != series]
            if len(names) == 2 and series is not None
            else [time]
        )
        options: Any = {"wanted": wanted, "local": True, "labelled": [series]}
        encoder, values = read_table(estimator, X, one_hot=False, **options)
        check_consistent_length(values, y)
        return LongFrame(
            encoder, values, y, time_position(encoder, values, series) if time is None else time, series
        ).checked()

    def extended(self, estimator: Any, X: Any, y: Array) -> LongFrame:
        """Return the frame with more rows."""
        encoder, values = self.encoder.extended(X, MAX_ITEMS, estimator, may_restate=True)
        check_consistent_length(values, y)
        earlier = (
            self.values if encoder.reads_like(self.encoder) else encoder.restated(self.encoder, self.values)
        )
        return replace(
            self, encoder=encoder, values=np.vstack([earlier, values]), y=np.append(self.y, y)
        ).checked()

    def like(self, estimator: Any, X: Any) -> LongFrame:
        """Return the frame of new rows, which have no targets."""
        values = self.encoder.read(X, estimator)
        if np.isnan(values[:, self.time]).any():
            raise ValueError(
                f"Column {self.encoder.columns[self.time].name!r} of X has gaps (NaN); each row needs a time."
            )
        check_magnitude(np.nan_to_num(values), "X", smallest=0)
        return replace(self, values=values, y=np.full(len(values), np.nan))

    def checked(self) -> LongFrame:
        """Refuse a frame that holds no series."""
        column, has_target = self.encoder.columns[self.time], ~np.isnan(self.y)
        if column.kind not in ("date", "duration", "number"):
            raise ValueError(
                f"time needs dates or numbers, but column {column.name!r} holds text or categories."
            )
        if not has_target.any():
            raise ValueError("y has no values: all of them are missing (NaN).")
        if n_missing := np.count_nonzero(np.isnan(self.times) & has_target):
            raise ValueError(
                f"Column {column.name!r} of X has gaps (NaN) in {n_missing:,} rows that have a target. Give "
                "their times, or drop them."
            )
        check_magnitude(np.nan_to_num(self.values), "X", smallest=0)
        check_magnitude(self.y[has_target, None], "y")
        self._check_repeats(self.values[has_target], self.items[has_target])
        return self

    def _check_repeats(self, values: Array, items: Array) -> None:
        def n_repeats(*keys: Array) -> int:
            return int(np.count_nonzero((np.diff(np.array(keys)[:, np.lexsort(keys)]) == 0).all(axis=0)))

        times = values[:, self.time]
        if (repeats := n_repeats(times, items)) <= MAX_REPEATS * len(times):
            return
        for j, column in enumerate(self.encoder.columns):
            is_label = column.kind == "category" or (
                self.encoder.columns[self.time].kind == "date"
                and 4 * len(np.unique(values[:, j])) < len(values)
            )
            if (
                j not in (self.time, self.series)
                and is_label
                and n_repeats(times, items, values[:, j]) <= MAX_REPEATS * repeats
            ):
                fix = (
                    f"Pass series={column.name!r}"
                    if self.series is None
                    else "Join it and series into one column"
                )
                raise ValueError(
                    f"X has several rows at a time, one for each {column.name!r}. {fix}, or add them up."
                )
        warn_user(
            f"{repeats:,} rows of X repeat the time of another, and are taken for further measurements. If "
            "they are transactions, add them up for each time; if they are of several items, name their "
            "column in series."
        )

    @property
    def times(self) -> Array:
        """Of each row, on the local clock."""
        return self.values[:, self.time]

    @cached_property
    def items(self) -> Array:
        """The code of each row's item."""
        return np.zeros(len(self.y), int) if self.series is None else self.values[:, self.series].astype(int)

    def take(self, rows: Array) -> LongFrame:
        """Return some of the rows."""
        return replace(self, values=self.values[rows], y=self.y[rows])

    def gapped(self) -> Array:
        """Return the values with NaN in all gaps. A category keeps as a level a gap that ``fit`` has seen."""
        is_category = np.array([column.kind == "category" for column in self.encoder.columns])
        return np.where(is_category & (self.values == UNSEEN_GAP), np.nan, self.values)

    def shown(self, times: Array) -> list[Any]:
        """Return times as a table shows them: dates without a time of day if no row has one."""
        cells = cells_of(column := self.encoder.columns[self.time], times)
        return (
            cells.astype("M8[D]") if column.kind == "date" and not np.nansum(self.times % DAY) else cells
        ).tolist()

    @cached_property
    def groups(self) -> dict[int, Array]:
        """The rows of each item that have a time, in an order that does not depend on the user's."""
        order = np.lexsort((self.y, *self.values.T, self.times, self.items))
        return rows_by_code(self.items, order[~np.isnan(self.times[order])])

    def longest(self, n_items: int) -> list[Array]:
        """Return the rows of the items that have the most targets."""
        sizes = [
            (-np.count_nonzero(~np.isnan(y := self.y[rows])), -np.nansum(y), rows)
            for rows in self.groups.values()
        ]
        return [rows for size, _, rows in sorted(sizes, key=lambda each: each[:2])[:n_items] if size]

    @cached_property
    def step(self) -> float:
        """The usual distance between the times."""
        gaps = np.diff(np.unique(self.times[~np.isnan(self.times)]))
        if len(gaps):
            return float(np.median(gaps))
        return DAY if self.encoder.columns[self.time].kind == "date" else 1.0
