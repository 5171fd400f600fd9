"""Conditional spaces, in which a choice brings parameters of its own.

In ``{"C": ..., "kernel": {"rbf": {"gamma": ...}, "linear": {}}}``, ``gamma`` exists only with "rbf". That is
short for a list of two dicts, which both hold ``C``. The rest of the package sees only such lists.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Branch: TypeAlias = dict[str, Any]

MAX_BRANCHES = 10_000  # the most branches that nested choices may multiply to


def _is_space(grid: Any) -> bool:
    is_list = isinstance(grid, Sequence) and all(isinstance(branch, Mapping) for branch in grid)
    return is_list or isinstance(grid, Mapping)


def flatten(grid: Any) -> list[Branch]:
    """Return a space as a list of dicts without nested choices."""
    if not _is_space(grid):
        raise TypeError(f"Parameter grid is not a dict or a list of dicts ({grid!r}).")
    if not isinstance(grid, Mapping):
        if not grid:
            raise ValueError("No fits were performed: the list of parameter grids is empty. Give a dict.")
        return [branch for part in grid for branch in flatten(part)]
    branches = [{name: values for name, values in grid.items() if not isinstance(values, Mapping)}]
    for name, values in grid.items():
        if isinstance(values, Mapping):
            branches = _combine(branches, _branches_of_choices(name, values))
    return branches


def _branches_of_choices(name: str, choices: Mapping[Any, Any]) -> list[Branch]:
    if not choices or not all(space is None or _is_space(space) for space in choices.values()):
        raise TypeError(
            f"The values of {name!r} are a dict, which must map each choice to the parameters that apply "
            "with it, as in {'rbf': {'gamma': [0.1, 1]}, 'linear': {}}. If the dict is itself a value of "
            "the parameter, put it in a list."
        )
    return [
        branch
        for choice, space in choices.items()
        for branch in _combine([{name: [choice]}], flatten(space or {}))
    ]


def _combine(firsts: list[Branch], seconds: list[Branch]) -> list[Branch]:
    """Join each of the first branches with each of the second."""
    if len(firsts) * len(seconds) > MAX_BRANCHES:
        raise ValueError(
            f"The nested choices have over {MAX_BRANCHES:,} combinations. "
            "Write choices that bring no parameters as a list."
        )
    if repeated := set().union(*firsts) & set().union(*seconds):
        raise ValueError(
            f"The space gives {repeated.pop()!r} twice for the same candidate. "
            "Give it once beside the choices, or once under each of them."
        )
    return [first | second for first in firsts for second in seconds]
