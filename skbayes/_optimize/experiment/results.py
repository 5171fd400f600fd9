"""Turn the arguments of ``tell`` into runs, or say what is wrong with them."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skbayes._optimize.experiment.lab_book import Row, parameter_names, read_rows, read_setting
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import EXACT
from skbayes._utils.tables.frames import is_table
from skbayes._utils.typing import Array

Result = float | dict[str, float]  # a dict if the outcomes have names


class Run(NamedTuple):
    """A setting with its result, which is None while the run is pending."""

    point: Array
    result: Result | None
    errors: Array  # the standard deviation of each outcome's reading; 0 if unknown


def read_points(
    space: Space, params: Any, argument: str = "params", keep_outside: bool = False
) -> list[Array]:
    """Return the points of a dict, a list of dicts or a frame."""
    if is_table(params):
        return [read_setting(space, row, keep_outside) for row in read_rows(params, parameter_names(space))]
    if isinstance(params, str | os.PathLike):
        raise TypeError(f"{argument} is a path, {params!r}. Read the file first, as with pandas.read_csv.")
    settings = params if isinstance(params, list | tuple) else [params]
    return [space.point(setting, argument, keep_outside=keep_outside) for setting in settings]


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


def _result(outcomes: Outcomes, numbers: list[float | None]) -> Result | None:
    known = {name: number for name, number in zip(outcomes.names, numbers, strict=True) if number is not None}
    if not known:
        return None
    return known if outcomes.is_named else known[outcomes.names[0]]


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
        value = [
            {name: row.number(name) for name in outcomes.names} for row in read_rows(value, outcomes.names)
        ]
    values = _one_for_each(value, len(points), "value")
    stds = _one_for_each(std, len(points), "std", may_share=True)
    results = [_result(outcomes, outcomes.numbers(entry)) for entry in values]
    if None in results:
        raise ValueError(f"value has none of the outcomes {outcomes.names}. For a failed run, give NaN.")
    return list(map(Run, points, results, [_read_std(outcomes, entry) for entry in stds]))


def _std_of_row(row: Row, std: Any) -> Any:
    """Return ``std`` with the row's numbers in place of the names of columns."""
    if isinstance(std, Mapping):
        return {name: _std_of_row(row, entry) for name, entry in std.items()}
    if not isinstance(std, str):
        return std
    number = row.number(std)
    if number is not None and (number < 0 or math.isinf(number)):
        raise row.refuse(std, f"a standard deviation must be finite and at least 0; got {number:g}.")
    return number


def read_lab_book(
    space: Space, outcomes: Outcomes, frame: Any, column: str | None, std: Any, keep_outside: bool
) -> list[Run]:
    """Return the runs of a frame. ``column`` names that of a lone outcome."""
    if column is not None and len(outcomes.names) > 1:
        raise ValueError(f"value must be left out, since the frame has the columns {outcomes.names}.")
    parameters, measured = parameter_names(space), outcomes.names if column is None else [column]
    stds = list(std.values()) if isinstance(std, Mapping) else [std]
    try:
        rows = list(read_rows(frame, [*parameters, *measured, *(s for s in stds if isinstance(s, str))]))
    except ValueError as error:
        advice = (
            "" if outcomes.is_named or column else " Name the column of results as in tell(frame, 'yield')."
        )
        raise ValueError(f"{error}{advice}") from None
    runs = []
    for row, row_std in zip(rows, _one_for_each(std, len(rows), "std", may_share=True), strict=True):
        if any(row.cells[name] is not None for name in parameters + measured):
            point = read_setting(space, row, keep_outside)
            result = _result(outcomes, [row.number(name) for name in measured])
            runs.append(Run(point, result, _read_std(outcomes, _std_of_row(row, row_std))))
    return runs
