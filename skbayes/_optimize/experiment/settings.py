"""Read settings as people write them: in a frame, in dicts, or as the values that are fixed."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from skbayes._optimize.experiment.sheet import Sheet, as_numbers
from skbayes._optimize.space.axes import Axis, IntervalAxis
from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._optimize.space.notation import abridge
from skbayes._optimize.space.space import Space
from skbayes._utils.tables.frames import is_table
from skbayes._utils.tables.levels import find_labels, fold, label_of
from skbayes._utils.tables.notation import Span, Unclear
from skbayes._utils.typing import Array

BLANK_WORDS = ("None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")  # pandas reads these as empty cells.
SHORT_WORDS = {"y": "yes", "n": "no"}
LOST_DIGITS = 1e-8  # the relative error of a number that was saved with nine digits
UNKNOWN: Any = object()  # what a cell stands for if its parameter has no such value


def parameter_names(space: Space) -> list[str]:
    """Return the names of the parameters, in the order in which they were written."""
    return list(dict.fromkeys(name for branch in space.grid for name in branch))


class Parameter:
    """The values that a name has in any branch of a space."""

    def __init__(self, space: Space, name: str) -> None:
        columns = list(dict.fromkeys(branch[name] for branch in space.branches if name in branch))
        self.axes, self.written = [space.axes[j] for j in columns], space.written[columns[0]]
        self.lists = [axis for axis in self.axes if isinstance(axis, ChoiceAxis)]
        self.bounds = [end for a in self.axes if isinstance(a, IntervalAxis) for end in (a.low, a.high)]
        self.span: Span = (min(self.bounds), max(self.bounds)) if self.bounds else None
        self.is_numeric = len(self.lists) < len(self.axes) or any(axis.n_numbers for axis in self.lists)

    def has(self, value: Any) -> bool:
        return any(axis.code(value) is not None for axis in self.axes)

    def _as_number(self, number: float) -> Any:
        if not math.isnan(number) and self.has(number):
            return label_of(number) if self.lists and self.has(label_of(number)) else number
        # Proposals often lie on a bound, and a file that drops digits of one such as 1/3 moves them past it.
        near = (end for end in self.bounds if number % 1 and math.isclose(number, end, rel_tol=LOST_DIGITS))
        return next(near, UNKNOWN)

    def recognise(self, cells: list[Any], numbers: Array) -> list[Any]:
        """Return the value that each cell stands for, or ``UNKNOWN``."""
        pairs = zip(cells, numbers.tolist(), strict=True)
        values = [
            cell if cell is None or self.has(cell) else self._as_number(number) for cell, number in pairs
        ]
        # A file keeps only the text of a choice, and a spreadsheet may change its case.
        if rows := [row for row, value in enumerate(values) if value is UNKNOWN]:
            by_repr = {repr(c): c for axis in self.lists for c in (*axis.choices, *axis.retired)}
            choices = list(by_repr.values())
            levels = [label_of(c) if np.isscalar(c) else str(c) for c in choices]
            for spell in (lambda cell: cell, lambda cell: SHORT_WORDS.get(fold(cell), cell)):
                for row, place in zip(
                    rows, find_labels([spell(cells[row]) for row in rows], levels), strict=True
                ):
                    values[row] = values[row] if place is None else choices[place]
                if not (rows := [row for row in rows if values[row] is UNKNOWN]):
                    break
        return values

    def outside_value(self, cell: Any, number: float) -> Any:
        """Return what a cell stands for under ``outside="keep"``, or ``UNKNOWN``."""
        if self.lists:
            return cell if math.isnan(number) else label_of(number)
        return number if any(axis.outside_code(number) is not None for axis in self.axes) else UNKNOWN


def _read_parameter(space: Space, sheet: Sheet, name: str, keep_outside: bool) -> list[Any]:
    """Return the value in each row: None for an empty cell, and ``UNKNOWN`` for a bad one."""
    parameter, (j,) = Parameter(space, name), sheet.find(name)
    cells = sheet.cells(j)
    is_plain = not parameter.is_numeric or all(cell is None or parameter.has(cell) for cell in cells)
    numbers = np.full(len(cells), np.nan) if is_plain else sheet.numbers(j, parameter.span)
    values, spellings = parameter.recognise(cells, numbers), dict[str, Any]()
    for row in [
        row
        for row, value in enumerate(values)
        if value is UNKNOWN or not (value is None or parameter.has(value))
    ]:
        value = (
            parameter.outside_value(cells[row], numbers[row].item())
            if values[row] is UNKNOWN
            else values[row]
        )
        if keep_outside and value is not UNKNOWN:
            values[row] = spellings.setdefault(fold(value), value)
        else:
            advice = (
                "Correct it." if value is UNKNOWN else "Correct it, widen the space, or give outside='keep'."
            )
            sheet.refuse(row, j, f"{cells[row]!r} is not in {abridge(parameter.written)}. {advice}")
            values[row] = UNKNOWN
    return values


def _empty_cell_advice(axis: Axis) -> str:
    if words := [word for word in BLANK_WORDS if axis.code(word) is not None]:
        return f"If it holds {words[0]!r}, read the file with keep_default_na=False."
    return "Fill it in, or clear the row."


def _read_row(
    space: Space, sheet: Sheet, row: int, params: dict[str, Any], keep_outside: bool
) -> Array | None:
    """Return the point of a row's filled cells. A parameter that its branch lacks is left empty."""
    faults: list[list[tuple[int | None, str]]] = []
    for branch in sorted(space.branches, key=lambda branch: len(branch.keys() ^ params.keys())):
        # An empty cell is the choice None, which is how pandas reads that word.
        empty = {name: space.axes[j] for name, j in branch.items() if name not in params}
        missing = {name: axis for name, axis in empty.items() if axis.code(None) is None}
        faults.append(
            [(sheet.find(n)[0], f"the cell is empty. {_empty_cell_advice(a)}") for n, a in missing.items()]
        )
        if not missing and not any(value is UNKNOWN for value in params.values()):
            try:
                return space.point(params | dict.fromkeys(empty), "it", keep_outside=keep_outside)
            except ValueError as error:
                faults[-1].append((None, str(error)))
    for j, reason in faults[0]:
        sheet.refuse(row, j, reason)
    return None


def read_settings(space: Space, sheet: Sheet, rows: Array, keep_outside: bool) -> list[Any]:
    """Return the points of some rows, with None for a row that the sheet will refuse."""
    columns = {name: _read_parameter(space, sheet, name, keep_outside) for name in parameter_names(space)}
    filled = (
        {name: values[row] for name, values in columns.items() if values[row] is not None} for row in rows
    )
    return [
        _read_row(space, sheet, row, params, keep_outside) for row, params in zip(rows, filled, strict=True)
    ]


def read_points(
    space: Space, params: Any, argument: str = "params", keep_outside: bool = False
) -> list[Array]:
    """Return the points of a dict, a list of dicts or a frame."""
    if is_table(params):
        sheet = Sheet(params, parameter_names(space))
        points = read_settings(space, sheet, np.arange(len(sheet.labels)), keep_outside)
        sheet.check()
        return points
    if isinstance(params, str | os.PathLike):
        raise TypeError(f"{argument} is a path, {params!r}. Read the file first, as with pandas.read_csv.")
    settings = params if isinstance(params, list | tuple) else [params]
    return [space.point(setting, argument, keep_outside=keep_outside) for setting in settings]


def read_fixed(space: Space, fixed: Any) -> dict[str, Any]:
    """Return the values of ``fixed`` as the space has them."""
    if not (fixed is None or isinstance(fixed, Mapping) or hasattr(fixed, "to_dict")):
        raise TypeError(f"fixed must be a dict, as {{'humidity': 60}}; got {fixed!r}.")
    values, names = {} if fixed is None else dict(fixed), parameter_names(space)
    for name, value in values.items():
        if name not in names:
            raise ValueError(f"fixed has {name!r}, which is not one of the parameters {abridge(names)}.")
        parameter, numbers = Parameter(space, name), np.full(1, np.nan)
        if not parameter.has(value) and np.isscalar(value):
            with suppress(Unclear):
                numbers = as_numbers([label_of(value)], parameter.span)
            (values[name],) = parameter.recognise([label_of(value)], numbers)
        if not parameter.has(values[name]):
            raise ValueError(
                f"fixed has {name}={value!r}, which is not in {abridge(parameter.written)}. "
                "Correct it, or widen the space."
            )
    return values
