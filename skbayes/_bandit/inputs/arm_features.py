"""The features of the arms, from a frame or a mapping to one row of numbers for each arm."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skbayes._bandit.inputs.arms import check_arms
from skbayes._bandit.inputs.values import is_collection
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.tables.encoder import ColumnEncoder, fit_encoder
from skbayes._utils.tables.frames import column_names, is_table, row_index, table_columns, take_rows
from skbayes._utils.tables.labels import keyed_by_known
from skbayes._utils.typing import Array


class Catalogue(NamedTuple):
    """What the user gave as ``arm_features``. It may list arms that are not in play yet."""

    arms: list[Any]
    table: Any  # a frame or an array, with one row for each of them
    names: list[Any] | None  # of its columns


def read_catalogue(arm_features: Any) -> Catalogue:
    if "arm" in (names := column_names(arm_features)):
        frame = nw.from_native(arm_features)
        names.remove("arm")
        arms, table = frame["arm"].to_list(), frame.drop("arm").to_native()
    elif is_table(arm_features) and (index := row_index(arm_features)) is not None:
        arms, table = index.to_list(), arm_features
    elif hasattr(arm_features, "items"):
        arms, rows = [arm for arm, _ in arm_features.items()], [row for _, row in arm_features.items()]
        by_name = bool(rows) and all(hasattr(row, "keys") for row in rows)
        columns = list(dict.fromkeys(name for row in rows for name in dict(row))) if by_name else None
        if columns is not None:
            rows = [[row.get(name) for name in columns] for row in rows]
        return Catalogue(check_arms(arms, "the keys of arm_features"), _as_rows(rows), columns)
    else:
        raise ValueError(
            "arm_features must be a data frame that is indexed by arm or has a column named 'arm', or a dict "
            f"from each arm to its features; got {type(arm_features).__name__}."
        )
    if not names:
        raise ValueError("arm_features has no columns of features.")
    return Catalogue(check_arms(arms, "the arms of arm_features"), table, names)


def _as_rows(rows: list[Any]) -> Array:
    """Return a table of objects, in which a single value stands for a row of one."""
    lists = [list(row) if is_collection(row) else [row] for row in rows]
    if any(isinstance(row, Mapping) for row in rows) or len({len(row) for row in lists}) != 1 or not lists[0]:
        raise ValueError(
            "Give all features in one form: as dicts, as single values, or as lists of one length."
        )
    return np.array(lists, dtype=object)


@contextmanager
def _errors_about(name: str, columns: list[Any] | None) -> Iterator[None]:
    """Make the encoder's errors name this parameter, as it calls every table X and its columns x0, x1..."""
    try:
        yield
    except TypeError as error:
        raise TypeError(str(error).replace("X holds", f"{name} holds")) from error
    except ValueError as error:
        message = str(error)
        for position, column in enumerate(columns or []):
            message = message.replace(f"'x{position}' of X ", f"{column!r} of {name} ")
        raise ValueError(message.replace(" of X ", f" of {name} ")) from error


@dataclass(frozen=True)
class ArmEncoder:
    """Turns the features of arms into numbers, and learns the levels that new arms bring."""

    encoder: ColumnEncoder
    names: list[Any] | None

    @classmethod
    def fit(cls, arm_features: Any, arms: list[Any]) -> tuple[ArmEncoder, Array]:
        """Return the encoder, and the features of ``arms``."""
        catalogue = read_catalogue(arm_features)
        places = keyed_by_known({arm: place for place, arm in enumerate(catalogue.arms)}, arms)
        if missing := [arm for arm in arms if arm not in places]:
            raise ValueError(
                f"arm_features has no row for the arm {missing[0]!r}, only for {catalogue.arms[:10]!r}. "
                "Index it by arm, or give it a column named 'arm'."
            )
        with _errors_about("arm_features", catalogue.names):
            encoder, features = fit_encoder(None, catalogue.table, one_hot=True)
        check_magnitude(features, "arm_features", smallest=0)
        return cls(encoder, catalogue.names), features[[places[arm] for arm in arms]]

    def with_arm(self, arm: Any, features: Any, arm_features: Any, known: Array) -> tuple[ArmEncoder, Array]:
        """Return the encoder and the ``known`` rows, both extended by a new arm.

        Without ``features``, the arm is looked up in ``arm_features``.
        """
        if features is None:
            catalogue = None if arm_features is None else read_catalogue(arm_features)
            if catalogue is None or arm not in catalogue.arms:
                raise ValueError(f"arm_features has no row for the arm {arm!r}, so pass its features=.")
            features = take_rows(catalogue.table, np.array([catalogue.arms.index(arm)]))
            if catalogue.names is not None and not is_table(features):
                features = dict(zip(catalogue.names, features[0], strict=True))
        row = self._one_row(features)
        with _errors_about("features", self.names):
            encoder, values = self.encoder.extended(row)
            encoded = encoder.encode(values)
        check_magnitude(encoded, "features", smallest=0)
        known = np.pad(known, ((0, 0), (0, encoded.shape[1] - known.shape[1])))
        return replace(self, encoder=encoder), np.vstack([known, encoded])

    def _one_row(self, features: Any) -> Array:
        if is_table(features):
            if len(features) != 1:
                raise ValueError(f"features must describe one arm; got a frame of {len(features)} rows.")
            features = {column.name: column.to_list()[0] for column in table_columns(features)}
        if hasattr(features, "keys"):
            by_name = {name: value for name, value in dict(features).items() if name != "arm"}
            if self.names is not None and set(by_name) != set(self.names):
                raise ValueError(
                    f"features must have the keys {self.names!r}, with None for what is unknown; "
                    f"got {list(by_name)!r}."
                )
            features = [by_name[name] for name in self.names or by_name]
        n_columns = len(self.encoder.columns)
        row = _as_rows(list(features) if np.ndim(features) == 2 else [features])
        if row.shape != (1, n_columns):
            raise ValueError(
                f"features must hold {n_columns} value(s), as in arm_features; got {features!r}."
            )
        return row
