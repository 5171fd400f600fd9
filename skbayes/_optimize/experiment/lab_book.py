"""Read a frame as people fill it in: a row for each run, a column for each parameter and outcome."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skbayes._optimize.space.axes import Axis, ChoiceAxis, IntervalAxis, abridge, is_number
from skbayes._optimize.space.space import Space
from skbayes._utils.tables.frames import as_array, column_names, row_index, table_columns
from skbayes._utils.tables.levels import fold, label_of

FAILURE_WORDS = ("failed", "fail", "nan")  # An empty cell is a result to come, so a failure needs a word.
TRUTH_WORDS = {True: ("yes", "y"), False: ("no", "n")}
BLANK_WORDS = ("None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")  # pandas reads these as empty cells.
LOST_DIGITS = 1e-8  # the relative error of a number that was saved with nine digits
# A number whose comma can only be a decimal mark: 0,125 or 12,5, but not 1,250.
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+([eE][-+]?\d+)?")


class Row(NamedTuple):
    """The cells of one run by the names that were asked for, with None for an empty cell."""

    label: Any  # the row's entry in the index of the frame
    cells: dict[str, Any]
    comma_columns: set[str]  # the columns whose decimal mark is a comma

    def as_number(self, column: str) -> float | None:
        """Return the number that a cell stands for, if there is one."""
        cell = self.cells[column]
        if column in self.comma_columns and isinstance(cell, str):
            return None if "." in cell else _as_number(cell.replace(",", "."))
        return _as_number(cell)

    def refuse(self, column: str, reason: str) -> ValueError:
        return ValueError(f"Row {self.label!r}, column {column!r}: {reason} Nothing was recorded.")

    def number(self, column: str) -> float | None:
        """Return the number in a cell, None if it is empty, and NaN if it says that the run failed."""
        cell = self.cells[column]
        if isinstance(cell, str) and cell.casefold() in FAILURE_WORDS:
            return math.nan
        if cell is not None and (number := self.as_number(column)) is None:
            raise self.refuse(
                column,
                f"{cell!r} is not a number. {_hint(cell)}Write a plain number, 'failed' for a run that "
                "failed, or nothing for a result to come.",
            )
        return None if cell is None else number


def _as_number(cell: Any) -> float | None:
    if isinstance(cell, np.datetime64 | np.timedelta64):  # Some of these convert to nanoseconds.
        return None
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _hint(cell: Any) -> str:
    if not (isinstance(cell, str) and re.fullmatch(r"[-+]?\d+([.,]\d+)+", cell)):
        return ""
    return "Use one decimal mark in the column and none for thousands, or tell read_csv which is which. "


def _find_column(headers: list[Any], name: str, names: Sequence[str]) -> int:
    found = [j for j, header in enumerate(headers) if header == name]
    found = found or [j for j, h in enumerate(headers) if fold(h) == fold(name) and h not in names]
    if len(found) > 1:
        raise ValueError(f"The frame has {len(found)} columns named {name!r}. Rename all but one.")
    if not found:
        raise ValueError(
            f"The frame has no column {name!r}; its columns are {abridge(headers)}. It needs {list(names)}. "
            "Check the spelling, and that the file was read with the right separator and header row."
        )
    return found[0]


def _cells(column: Any) -> list[Any]:
    values = as_array(column)
    if values.dtype.kind == "f" and values.itemsize < 8:
        values = values.astype(str).astype(float)  # so that a float32 of 0.1 is 0.1
    return list(map(label_of, values))


def read_rows(frame: Any, names: Sequence[str]) -> Iterator[Row]:
    """Yield every row of a pandas, polars or Arrow table, with the cells of the named columns."""
    headers, columns = column_names(frame), table_columns(frame)
    cells = [_cells(columns[_find_column(headers, name, names)]) for name in names]
    labels = range(len(frame)) if (index := row_index(frame)) is None else index.tolist()
    # One word such as "failed" makes read_csv leave a whole column as text, even with decimal=",".
    comma_columns = {
        name
        for name, column in zip(names, cells, strict=True)
        if any(isinstance(cell, str) and DECIMAL_COMMA.fullmatch(cell) for cell in column)
    }
    for label, *row in zip(labels, *cells, strict=True):
        yield Row(label, dict(zip(names, row, strict=True)), comma_columns)


def parameter_names(space: Space) -> list[str]:
    """Return the names of the parameters, in the order in which they were written."""
    return list(dict.fromkeys(name for branch in space.grid for name in branch))


def _parameter(space: Space, row: Row, name: str, keep_outside: bool) -> Any:
    """Return the value of a parameter that a filled cell stands for."""
    cell, number = row.cells[name], row.as_number(name)
    columns = list(dict.fromkeys(branch[name] for branch in space.branches if name in branch))
    axes = [space.axes[j] for j in columns]
    for value in (cell, number, label_of(number)):
        if value is not None and any(axis.code(value) is not None for axis in axes):
            return value
    # A file keeps only the text of a choice, and a spreadsheet may change its case.
    choices = [choice for axis in axes if isinstance(axis, ChoiceAxis) for choice in axis.choices]
    alike = {repr(choice): choice for choice in choices if _is_written_as(choice, cell, number)}
    if len(alike) == 1:
        return alike.popitem()[1]
    # Proposals often lie on a bound, and a file that drops digits of one such as 1/3 moves them past it.
    for bound in (end for axis in axes if isinstance(axis, IntervalAxis) for end in (axis.low, axis.high)):
        if number is not None and number % 1 and math.isclose(number, bound, rel_tol=LOST_DIGITS):
            return bound
    is_outside = number is not None and any(axis.outside_code(number) is not None for axis in axes)
    if is_outside and keep_outside:
        return number
    advice = (
        "Correct it, widen the space, or give outside='keep'." if is_outside else _hint(cell) + "Correct it."
    )
    raise row.refuse(name, f"{cell!r} is not in {abridge(space.written[columns[0]])}. {advice}")


def _is_written_as(choice: Any, cell: Any, number: float | None) -> bool:
    is_equal_number = not is_number(choice) and number is not None and _as_number(choice) == number
    is_truth_word = isinstance(choice, bool) and fold(cell) in TRUTH_WORDS[choice]
    return is_equal_number or is_truth_word or fold(choice) == fold(cell)


def _empty_cell_advice(axis: Axis) -> str:
    if words := [word for word in BLANK_WORDS if axis.code(word) is not None]:
        return f"If it holds {words[0]!r}, read the file with keep_default_na=False."
    return "Fill it in, or clear the row."


def read_setting(space: Space, row: Row, keep_outside: bool) -> np.ndarray:
    """Return the point of a row. A parameter that the row's branch of the space lacks is left empty."""
    names = parameter_names(space)
    params = {
        name: _parameter(space, row, name, keep_outside) for name in names if row.cells[name] is not None
    }
    faults = []
    for branch in sorted(space.branches, key=lambda branch: len(branch.keys() ^ params.keys())):
        # An empty cell is the choice None, which is how pandas reads that word.
        empty = [name for name in branch if name not in params]
        if missing := [name for name in empty if space.axes[branch[name]].code(None) is None]:
            advice = _empty_cell_advice(space.axes[branch[missing[0]]])
            faults.append(row.refuse(missing[0], f"the cell is empty. {advice}"))
            continue
        try:
            return space.point(params | dict.fromkeys(empty), f"Row {row.label!r}", keep_outside=keep_outside)
        except ValueError as error:
            faults.append(error)
    raise faults[0]
