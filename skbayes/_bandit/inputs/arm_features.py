"""The features of the arms, from a frame or a mapping to one row of numbers for each arm."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbayes._bandit.inputs.arms import check_arms
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.tables.catalogue import Catalogue, as_rows, errors_about, read_catalogue
from skbayes._utils.tables.encoder import ColumnEncoder, fit_encoder
from skbayes._utils.tables.frames import is_table, table_columns, take_rows
from skbayes._utils.tables.labels import keyed_by_known
from skbayes._utils.typing import Array


def read_arm_features(arm_features: Any) -> Catalogue:
    """Return what the user gave as ``arm_features``. It may list arms that are not in play yet."""
    catalogue = read_catalogue(arm_features, "arm_features", "arm")
    if not catalogue.keys:
        raise ValueError(
            "arm_features must be a data frame that is indexed by arm or has a column named 'arm', or a dict "
            f"from each arm to its features; got {type(arm_features).__name__}."
        )
    role = "keys" if isinstance(arm_features, Mapping) else "arms"
    return catalogue._replace(keys=check_arms(catalogue.keys, f"the {role} of arm_features"))


@dataclass(frozen=True)
class ArmEncoder:
    """Turns the features of arms into numbers, and learns the levels that new arms bring."""

    encoder: ColumnEncoder
    names: list[Any] | None

    @classmethod
    def fit(cls, arm_features: Any, arms: list[Any]) -> tuple[ArmEncoder, Array]:
        """Return the encoder, and the features of ``arms``."""
        catalogue = read_arm_features(arm_features)
        places = keyed_by_known({arm: place for place, arm in enumerate(catalogue.keys)}, arms)
        if missing := [arm for arm in arms if arm not in places]:
            raise ValueError(
                f"arm_features has no row for the arm {missing[0]!r}, only for {catalogue.keys[:10]!r}. "
                "Index it by arm, or give it a column named 'arm'."
            )
        with errors_about("arm_features", catalogue.names):
            encoder, features = fit_encoder(None, catalogue.table, one_hot=True)
        check_magnitude(features, "arm_features", smallest=0)
        return cls(encoder, catalogue.names), features[[places[arm] for arm in arms]]

    def with_arm(self, arm: Any, features: Any, arm_features: Any, known: Array) -> tuple[ArmEncoder, Array]:
        """Return the encoder and the ``known`` rows, both extended by a new arm.

        Without ``features``, the arm is looked up in ``arm_features``.
        """
        if features is None:
            catalogue = None if arm_features is None else read_arm_features(arm_features)
            if catalogue is None or arm not in catalogue.keys:
                raise ValueError(f"arm_features has no row for the arm {arm!r}, so pass its features=.")
            features = take_rows(catalogue.table, np.array([catalogue.keys.index(arm)]))
            if catalogue.names is not None and not is_table(features):
                features = dict(zip(catalogue.names, features[0], strict=True))
        row = self._one_row(features)
        with errors_about("features", self.names):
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
        row = as_rows(list(features) if np.ndim(features) == 2 else [features])
        if row.shape != (1, n_columns):
            raise ValueError(
                f"features must hold {n_columns} value(s), as in arm_features; got {features!r}."
            )
        return row
