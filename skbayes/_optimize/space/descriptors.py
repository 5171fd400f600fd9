"""The features of a list's choices, as a few coordinates between 0 and 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from skbayes._utils.extremes import binary_scale
from skbayes._utils.tables.catalogue import errors_about, read_catalogue
from skbayes._utils.tables.encoder import fit_encoder
from skbayes._utils.tables.frames import as_array, as_table, column_names, table_columns
from skbayes._utils.tables.levels import find_labels, label_of
from skbayes._utils.typing import Array

MAX_COORDINATES = 16  # More columns than this are replaced by as many principal components.
N_SAMPLED = 4000  # the rows from which the components are found
LEAST_SPREAD = 0.02  # A component with less than this share of the first one's spread is dropped.
RANK_SHARE = (
    0.5  # A coordinate lies this far from a value towards its rank, so that no outlier sets the scale.
)


def _key_column(features: Any, choices: list[Any]) -> Any:
    """Return the name of the column that holds the choices, if one does."""
    names = column_names(features)
    if "choice" in names or not names or not isinstance(choices[0], str):
        return "choice"
    for name, column in zip(names, table_columns(features), strict=True):
        if not column.dtype.is_numeric():
            labels = list(map(label_of, as_array(column)))
            if find_labels([label_of(choices[0])], labels) != [None]:
                return name
    return "choice"


def _unit_columns(values: Array) -> Array:
    """Return the columns that vary, each spread over [0, 1]."""
    values = values[:, values.max(axis=0) > values.min(axis=0)]
    values = values / binary_scale(values, axis=0)
    return (values - values.min(axis=0)) / np.ptp(values, axis=0)


def _coordinates(values: Array) -> Array:
    """Return the columns on one scale or, if they are many, their leading principal components."""
    values = _unit_columns(values)
    if values.shape[1] <= MAX_COORDINATES:
        return (1 - RANK_SHARE) * values + RANK_SHARE * _unit_columns(rankdata(values, axis=0))
    sample = values[:: -(-len(values) // N_SAMPLED)]
    _, spreads, directions = randomized_svd(sample - sample.mean(axis=0), MAX_COORDINATES, random_state=0)
    is_kept = spreads > LEAST_SPREAD * spreads[0]
    # Each keeps its share of the spread, so that the distances between choices stay as they were.
    return 0.5 + (_coordinates(values @ directions[is_kept].T) - 0.5) * spreads[is_kept] / spreads[0]


@dataclass(frozen=True, eq=False)
class Descriptors:
    """The coordinates of every row of a table of features, and which rows describe the choices."""

    labels: list[Any]  # of the rows; empty if they have none
    places: Array  # (rows, coordinates)
    rows: Array

    @classmethod
    def read(cls, features: Any, choices: list[Any]) -> Descriptors:
        catalogue = read_catalogue(features, "features", _key_column(features, choices))
        table, labels = as_table(catalogue.table), list(map(label_of, catalogue.keys))
        table = table[:, None] if isinstance(table, np.ndarray) and table.ndim == 1 else table
        if len(getattr(table, "shape", ())) != 2:
            raise ValueError(
                "features must be a data frame, a dict from each choice to its features, or an array "
                f"with a row for each choice; got {type(features).__name__}."
            )
        if len(set(labels)) < len(labels):
            raise ValueError("features names a choice twice. Give it one row for each.")
        rows: Any = find_labels(list(map(label_of, choices)), labels)
        if None in rows:
            # Rows that are merely numbered go with the choices in order.
            if table.shape[0] != len(choices) or labels not in ([], list(range(len(choices)))):
                raise ValueError(
                    f"features has no row for the choice {choices[rows.index(None)]!r}. Index it by choice, "
                    "give it a column named 'choice', or give it one row for each choice, in order."
                )
            labels, rows = [], range(len(choices))
        with errors_about("features", catalogue.names):
            values = fit_encoder(None, table, one_hot=True)[1]
        if len(choices) > 1 and not np.ptp(values[rows], axis=0).any():
            raise ValueError("features is the same for all choices, so it says nothing. Leave it out.")
        return cls(labels, _coordinates(values), np.array(rows))

    @property
    def of_choices(self) -> Array:
        return self.places[self.rows]

    @property
    def n_dimensions(self) -> float:
        """How many parameters would span as much room."""
        return float((np.ptp(self.places, axis=0) ** 2).sum())

    def of(self, choice: Any) -> Array:
        """Return the coordinates of any choice. One without a row is taken for an average one."""
        (row,) = find_labels([label_of(choice)], self.labels)
        return self.places.mean(axis=0) if row is None else self.places[row]
