"""The next rows of each item, in the kind of table that ``fit`` saw."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skbayes._forecast.frame import LongFrame, cells_of
from skbayes._forecast.holidays import Holidays
from skbayes._forecast.rhythm import Rhythm, rhythm_of
from skbayes._gp.kernels.structural import YEAR
from skbayes._utils.tables.clock import instants
from skbayes._utils.tables.frames import Records, is_table, objects
from skbayes._utils.tables.schema import Column
from skbayes._utils.typing import Array

OWN_RHYTHM_ROWS = 30  # An item with fewer times keeps the rhythm of all items.
HOUR = 3600.0


@dataclass(frozen=True)
class Container:
    """The kind of a table, and the type of its times."""

    library: str  # as narwhals names it; "dict" or "array"
    unit: str = "us"  # "D" for dates that have no time of day

    @staticmethod
    def of(X: Any, time: int) -> Container:
        """Return that of a table whose times are in this column."""
        if isinstance(X, Records) or not is_table(X):
            return Container("dict" if is_table(X) else "array")
        frame = nw.from_native(X)
        dtype = frame[:, time].dtype
        return Container(
            str(frame.implementation), "D" if dtype == nw.Date else getattr(dtype, "time_unit", "us")
        )

    def table(self, columns: tuple[Column, ...], values: Array, time: int) -> Any:
        """Return the table of values as the encoder reads them. Times with a zone are in UTC here."""
        cells = {column.name: cells_of(column, own) for column, own in zip(columns, values.T, strict=True)}
        if self.library == "dict":
            return cells
        if self.library == "array":
            are_numbers = all(own.dtype.kind in "if" for own in cells.values())
            return np.column_stack([own if are_numbers else objects(list(own)) for own in cells.values()])
        listed = {name: own.tolist() if own.dtype == object else own for name, own in cells.items()}
        frame, column = nw.from_dict(listed, backend=self.library), columns[time]  # type: ignore[arg-type]
        times = frame[:, time]
        if column.kind == "date":
            times = times.cast(nw.Date if self.unit == "D" else nw.Datetime(self.unit))  # type: ignore[arg-type]
        if column.zone:
            times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(column.zone)
        return frame.with_columns(times).to_native()


class Rhythms:
    """The rhythm of each item of a frame."""

    def __init__(self, frame: LongFrame, holidays: Holidays | None) -> None:
        self.frame, self.holidays = frame, holidays
        self._known: dict[bytes, Rhythm] = {}
        self._all = np.unique(frame.times[~np.isnan(frame.times)])

    def __getitem__(self, code: int) -> Rhythm:
        frame = self.frame
        times = np.unique(frame.times[frame.groups.get(code, [])])
        times = times if len(times) >= OWN_RHYTHM_ROWS else self._all
        if (key := times.tobytes()) not in self._known:
            self._known[key] = rhythm_of(
                times, frame.encoder.columns[frame.time].kind == "date", self.holidays
            )
        return self._known[key]


def next_rows(frame: LongFrame, holidays: Holidays | None, horizon: int, in_utc: bool) -> Array:
    """Return the values of each item's rows after its last target. What is not known of them is NaN."""
    rhythms, zone, blocks = Rhythms(frame, holidays), frame.encoder.columns[frame.time].zone, []
    end = frame.times[~np.isnan(frame.y)].max()
    # Each spring takes an hour's rows away.
    spare = int(np.ceil(HOUR / frame.step)) * (2 + int(horizon * frame.step / YEAR)) if zone else 0
    for code, rows in frame.groups.items():
        known, times = frame.values[rows], frame.times[rows]
        last = times[~np.isnan(frame.y[rows])].max(initial=-np.inf)
        clock = shown = rhythms[code](last if np.isfinite(last) else end, horizon + spare)
        if zone:
            first, second = instants(clock, zone)
            if frame.step <= HOUR:  # An hour is skipped in spring, and comes twice in autumn.
                shown, places = np.unique(np.append(first, second), return_index=True)
                clock = np.tile(clock, 2)[places]
            else:
                shown = np.where(np.isnan(first), instants(clock + HOUR, zone)[0], first)
        is_constant = (known == known[0]).all(axis=0) & (len(frame.groups) > 1) & (len(rows) > 1)
        block = np.tile(np.where(is_constant, known[0], np.nan), (len(clock[:horizon]), 1))
        places = np.searchsorted(times, clock[:horizon]).clip(max=len(times) - 1)
        is_given = times[places] == clock[:horizon]  # fit has seen the row, without a target
        block[is_given] = known[places[is_given]]
        block[:, frame.time] = (shown if in_utc else clock)[:horizon]
        if frame.series is not None:
            block[:, frame.series] = code
        blocks.append(block)
    return np.vstack(blocks)
