"""A table that describes things, such as a bandit's arms or a parameter's choices, with a row for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skbayes._utils.tables.frames import column_names, is_table, row_index
from skbayes._utils.typing import Array
from skbayes._utils.validation import is_collection


class Catalogue(NamedTuple):
    """The things, and their features."""

    keys: list[Any]  # empty if the rows are not named
    table: Any  # a frame or an array, with one row for each thing
    names: list[Any] | None  # of its columns


def read_catalogue(features: Any, argument: str, key: Any) -> Catalogue:
    """Read a frame whose rows are named by the column ``key`` or by its index, or a dict of rows."""
    if key in (names := column_names(features)):
        frame = nw.from_native(features)
        names.remove(key)
        keys, table = frame[key].to_list(), frame.drop(key).to_native()
    elif is_table(features):
        keys, table = [] if (index := row_index(features)) is None else index.to_list(), features
    elif hasattr(features, "items"):
        keys, rows = [key for key, _ in features.items()], [row for _, row in features.items()]
        by_name = bool(rows) and all(hasattr(row, "keys") for row in rows)
        columns = list(dict.fromkeys(name for row in rows for name in dict(row))) if by_name else None
        if columns is not None:
            rows = [[row.get(name) for name in columns] for row in rows]
        return Catalogue(keys, as_rows(rows), columns)
    else:
        return Catalogue([], features, None)
    if not names:
        raise ValueError(f"{argument} has no columns of features.")
    return Catalogue(keys, table, names)


def as_rows(rows: list[Any]) -> Array:
    """Return a table of objects, in which a single value stands for a row of one."""
    lists = [list(row) if is_collection(row) else [row] for row in rows]
    if any(isinstance(row, Mapping) for row in rows) or len({len(row) for row in lists}) != 1 or not lists[0]:
        raise ValueError(
            "Give all features in one form: as dicts, as single values, or as lists of one length."
        )
    return np.array(lists, dtype=object)


@contextmanager
def errors_about(name: str, columns: list[Any] | None) -> Iterator[None]:
    """Make the encoder's errors name this parameter, as it calls every table X and its columns x0, x1..."""
    try:
        yield
    except TypeError as error:
        raise TypeError(str(error).replace("X holds", f"{name} holds")) from error
    except ValueError as error:
        message = str(error).replace("Input X ", f"{name} ")
        for position, column in enumerate(columns or []):
            message = message.replace(f"'x{position}' of X ", f"{column!r} of {name} ")
        raise ValueError(message.replace(" of X ", f" of {name} ")) from error
