"""Turn the arguments of ``tell`` into runs, or say what is wrong with them."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from skbayes._optimize.experiment.settings import parameter_names, read_points, read_settings
from skbayes._optimize.experiment.sheet import Sheet
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import EXACT
from skbayes._utils.tables.frames import is_table
from skbayes._utils.typing import Array

Result = float | dict[str, float]  # a dict if the outcomes have names
Replicates = list[list[float | None]]  # for each, a number or None for each outcome


class Run(NamedTuple):
    """A setting with its result, which is None while the run is pending."""

    point: Array
    result: Result | None
    values: Array  # the result as a row, as ``Outcomes`` describes it
    errors: Array  # the standard deviation of each outcome's reading; 0 if unknown
    book: int = 0  # the number of the lab book in which it was last told, if any


def make_run(outcomes: Outcomes, point: Array, numbers: list[float | None], errors: Array) -> Run:
    """Return the run that has a number, or None, for each outcome."""
    known = {name: number for name, number in zip(outcomes.names, numbers, strict=True) if number is not None}
    if not known:
        return Run(point, None, np.full(len(numbers), np.nan), errors)
    return Run(point, known if outcomes.is_named else known[outcomes.names[0]], outcomes.read(known), errors)


def _one_for_each(entries: Any, n_settings: int, argument: str, may_share: bool = False) -> list[Any]:
    if entries is None or isinstance(entries, Mapping | str):
        items = [entries]
    else:
        items = list(entries) if isinstance(entries, list | tuple) else np.ravel(entries).tolist()
    if may_share and len(items) == 1:
        return items * n_settings
    if len(items) != n_settings:
        raise ValueError(
            f"{argument} must be one number, or one dict of outcomes, for each of the {n_settings} "
            f"settings; got {len(items)}."
        )
    return items


def _errors(stds: list[float | None]) -> Array:
    """Return errors as ``Trials`` holds them. A standard deviation of NaN is unknown."""
    values = np.array(stds, dtype=float)
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError(f"std must be finite and at least 0, or None where it is unknown; got {stds}.")
    return np.nan_to_num(np.maximum(values, EXACT))


def _read_std(outcomes: Outcomes, std: Any) -> Array:
    if is_number(std) and std == 0:  # Zero is the same in all units, so it can serve every outcome.
        std = dict.fromkeys(outcomes.names, 0)
    return np.zeros(len(outcomes.names)) if std is None else _errors(outcomes.numbers(std, "std"))


def read_runs(
    space: Space, outcomes: Outcomes, params: Any, value: Any, std: Any, keep_outside: bool
) -> list[Run]:
    """Return the runs of settings and results that are given apart."""
    if value is None and not isinstance(params, str | os.PathLike):
        raise ValueError(
            "value must be one number, or one dict of outcomes, for each setting; got None. For a failed "
            "run, give NaN. To tell settings and results in one table, make it a DataFrame."
        )
    points = read_points(space, params, keep_outside=keep_outside)
    if is_table(value):
        sheet = Sheet(value, outcomes.names)
        values = _read_replicates(sheet, outcomes.names)
        sheet.check()
        values = _one_for_each(values, len(points), "value")
    else:
        values = [[outcomes.numbers(entry)] for entry in _one_for_each(value, len(points), "value")]
    stds = _one_for_each(std, len(points), "std", may_share=True)
    runs = _make_runs(outcomes, points, values, stds)
    if any(run.result is None for run in runs):
        raise ValueError(f"value has none of the outcomes {outcomes.names}. For a failed run, give NaN.")
    return runs


def _read_replicates(sheet: Sheet, names: list[str]) -> list[Replicates]:
    """Return the replicates of each row. The first has each outcome's first reading, and so on."""
    outcomes = [zip(*map(sheet.results, sheet.find(name, replicates=True)), strict=True) for name in names]
    rows = (
        [[number for number in cells if number is not None] for cells in row]
        for row in zip(*outcomes, strict=True)
    )
    return [list(map(list, zip_longest(*row))) or [[None] * len(names)] for row in rows]


def _make_runs(
    outcomes: Outcomes, points: list[Array], values: list[Replicates], stds: list[Any]
) -> list[Run]:
    rows = zip(points, values, stds, strict=True)
    return [
        make_run(outcomes, p, numbers, _read_std(outcomes, std))
        for p, replicates, std in rows
        for numbers in replicates
    ]


def _read_stds(sheet: Sheet, std: Any) -> list[Any]:
    """Return ``std`` for each row, with the row's numbers in place of the names of columns."""
    if isinstance(std, Mapping):
        columns = {name: _read_stds(sheet, entry) for name, entry in std.items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(len(sheet.labels))]
    if not isinstance(std, str):
        return _one_for_each(std, len(sheet.labels), "std", may_share=True)
    numbers = sheet.results(j := sheet.find(std)[0])
    for row, number in enumerate(numbers):
        if number is not None and (number < 0 or math.isinf(number)):
            sheet.refuse(row, j, f"a standard deviation must be finite and at least 0; got {number:g}.")
    return numbers


def read_lab_book(
    space: Space, outcomes: Outcomes, frame: Any, column: str | None, std: Any, keep_outside: bool
) -> list[Run]:
    """Return the runs of a frame. ``column`` names that of a lone outcome."""
    if column is not None and len(outcomes.names) > 1:
        raise ValueError(f"value must be left out, since the frame has the columns {outcomes.names}.")
    parameters = parameter_names(space)
    measured = result_headers(parameters, outcomes.names) if column is None else [column]
    stds = list(std.values()) if isinstance(std, Mapping) else [std]
    sheet = Sheet(frame, [*parameters, *measured, *(s for s in stds if isinstance(s, str))])
    try:
        cells = [sheet.cells(sheet.find(name)[0]) for name in parameters]
        values = _read_replicates(sheet, measured)
    except ValueError as error:
        advice = (
            "" if outcomes.is_named or column else " Name the column of results as in tell(frame, 'yield')."
        )
        raise ValueError(f"{error}{advice}") from None
    rows = np.flatnonzero(
        [any(c is not None for c in (*row, *v[0])) for v, *row in zip(values, *cells, strict=True)]
    )
    points, stds = read_settings(space, sheet, rows, keep_outside), _read_stds(sheet, std)
    sheet.check()
    return _make_runs(outcomes, points, [values[row] for row in rows], [stds[row] for row in rows])


def result_headers(parameters: list[str], names: list[str]) -> list[str]:
    """Return the headers of these columns beside the parameters', of which one may be called "value" too."""
    headers = list(parameters)
    for name in names:
        while name in headers:
            name += "_"
        headers.append(name)
    return headers[len(parameters) :]
