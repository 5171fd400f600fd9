"""A frame as people fill it in: find its columns, read their cells, and note all that are bad."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from skbayes._optimize.space.notation import abridge
from skbayes._utils.tables.frames import as_array, column_names, row_index, table_columns
from skbayes._utils.tables.levels import fold, label_of
from skbayes._utils.tables.notation import Notation, Span, Unclear
from skbayes._utils.tables.number_text import parse_number
from skbayes._utils.tables.text import read_cells
from skbayes._utils.typing import Array

# An empty cell is a result to come, so a failure needs a word.
FAILURES = dict.fromkeys(["failed", "fail", "failure", "error", "nan"], math.nan) | {
    "inf": math.inf,
    "-inf": -math.inf,
}
# These stand for a result to come. Not every placeholder does: "not detected" is a finding.
AWAITED = re.compile(r"pending|running|tb[acd]|n/?a|[-?\u2010-\u2015]+")
MAX_FAULTS_SHOWN = 50
COPY = r"\.\d+|_duplicated_\d+"  # what pandas and polars add to a header that comes again
REPLICATE = r"[ _#-]*[(\[]?(?:rep(?:licate|eat)?[ _#.-]*)?\d{1,2}[)\]]?"
UNIT = r"[ _]?\([^()]*\)|[ _]?\[[^][]*\]|[ _]?%| ?°\w|(?: /|,) \S+"
ENDING = re.compile(
    rf"(?P<first>{REPLICATE})?(?P<unit>{UNIT})?(?P<last>{REPLICATE})?(?:{COPY})?", re.IGNORECASE
)


def _loosely(header: Any) -> str:
    return fold(header).replace("_duplicated_", ".").replace("_", " ")


def as_numbers(cells: list[Any], span: Span = None, header: Any = "") -> Array:
    """Return the number that each cell stands for, or NaN. Raise ``Unclear`` if there are two readings."""
    if span is None and any("," in cell for cell in cells if isinstance(cell, str)):
        # Results go with those of other sheets, so it matters whether 1,250 is more than a thousand.
        read_cells(cells, "number", Notation(), (0, np.inf))
    numbers = read_cells(cells, "number", Notation(), span)[0]
    parts = (parse_number(cell) if isinstance(cell, str) else None for cell in cells)
    units = np.array([part.unit if part else "" for part in parts])
    for unit in filter(str.isalpha, set(units.tolist())):
        # A word after a few numbers is a remark, and one that the header contradicts is another unit.
        is_odd = 2 * (units == unit).sum() <= np.isfinite(numbers).sum() or re.search(r"[(\[]", str(header))
        if is_odd and not re.search(rf"\b{unit}s?\b", fold(header)):
            numbers[units == unit] = np.nan
    return numbers


class Sheet:
    """A pandas, polars or Arrow table. ``names`` are all that will be looked up in it."""

    def __init__(self, frame: Any, names: Collection[str]) -> None:
        index = row_index(frame)
        self.labels = range(len(frame)) if index is None else index.tolist()
        if index is None:
            self.headers, self._columns = column_names(frame), table_columns(frame)
        else:  # narwhals refuses headers that come twice.
            self.headers = list(frame.columns)
            self._columns = table_columns(frame.set_axis(range(frame.shape[1]), axis=1))
        self.names, self._faults = names, dict[tuple[int, Any], str]()

    def _match(self, name: str, spell: Callable[[Any], str], replicates: bool) -> list[int]:
        """Return the columns whose header is the name and an ending. Those without a unit go first."""
        others, stem = {spell(other) for other in self.names if other != name}, spell(name)
        by_unit, is_bare = defaultdict(list), stem in map(spell, self.headers)
        for j, header in enumerate(map(spell, self.headers)):
            ending = ENDING.fullmatch(rest := header.removeprefix(stem)) if header.startswith(stem) else None
            if not ending or (rest and re.sub(rf"(?:{COPY})$", "", header) in others):
                continue
            is_another = (is_bare and rest[:1].isdigit()) or header in others  # as CO2 is beside CO
            if not is_another and (replicates or not (ending["first"] or ending["last"])):
                by_unit[(ending["unit"] or "").strip(" _")].append(j)
        if is_bare or len(by_unit.keys() - {""}) < 2:
            return by_unit[""] if is_bare else sorted(j for columns in by_unit.values() for j in columns)
        headers = [self.headers[columns[0]] for columns in by_unit.values()]
        raise ValueError(
            f"The frame has the columns {headers}, of which any could be {name!r}. Rename all but one."
        )

    def find(self, name: str, replicates: bool = False) -> list[int]:
        """Return the columns of a name, in any letter case and with any unit."""
        found = self._match(name, str if name in self.headers else _loosely, replicates)
        if not found:
            raise ValueError(
                f"The frame has no column {name!r}; its columns are {abridge(self.headers)}. It needs "
                f"{list(self.names)}. Check the spelling, and that the file was read with the right "
                "separator and header row."
            )
        if not replicates and any(self.cells(j) != self.cells(found[0]) for j in found[1:]):
            raise ValueError(
                f"The frame has {len(found)} columns named {name!r}, which differ. Rename all but one."
            )
        return found if replicates else found[:1]

    def cells(self, j: int) -> list[Any]:
        """Return the cells of a column, with None for an empty one."""
        values = as_array(self._columns[j])
        if values.dtype.kind == "f" and values.itemsize < 8:
            values = values.astype(str).astype(float)  # so that a float32 of 0.1 is 0.1
        return list(map(label_of, values))

    def numbers(self, j: int, span: Span = None) -> Array:
        """Return the number in each cell, or NaN."""
        try:
            return as_numbers(self.cells(j), span, self.headers[j])
        except Unclear as error:
            self._faults[-1, self.headers[j]] = f"Column {self.headers[j]!r} {error}"
            return np.full(len(self.labels), np.nan)

    def results(self, j: int) -> list[float | None]:
        """Return the number in each cell: None for a result to come, and NaN for a run that failed."""
        results: list[float | None] = []
        for row, (cell, number) in enumerate(zip(self.cells(j), self.numbers(j).tolist(), strict=True)):
            is_failure = isinstance(cell, str) and fold(cell) in FAILURES
            results.append(FAILURES[fold(cell)] if is_failure else None if math.isnan(number) else number)
            if results[-1] is None and cell is not None and not AWAITED.fullmatch(fold(cell)):
                advice = (
                    "Write a plain number, 'failed' for a run that failed, or nothing for a result to come."
                )
                self.refuse(row, j, f"{cell!r} is not a number. {advice}")
        return results

    def refuse(self, row: int, j: int | None, reason: str) -> None:
        """Note a bad cell or row, unless it or its whole column is known to be bad."""
        header = None if j is None else self.headers[j]
        if (-1, header) not in self._faults:
            place = f"Row {self.labels[row]!r}" + ("" if j is None else f", column {header!r}")
            self._faults.setdefault((row, header), f"{place}: {reason}")

    def check(self) -> None:
        """Raise one error for all bad cells."""
        if faults := [self._faults[key] for key in sorted(self._faults, key=lambda key: key[0])]:
            more = [f"And {len(faults) - MAX_FAULTS_SHOWN} more."] * (len(faults) > MAX_FAULTS_SHOWN)
            raise ValueError("\n".join([*faults[:MAX_FAULTS_SHOWN], *more, "Nothing was recorded."]))
