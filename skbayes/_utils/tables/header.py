"""The names and the number of a table's columns, as scikit-learn records and checks them on an estimator."""

from __future__ import annotations

from functools import cache
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skbayes._utils.tables.frames import column_names, is_table


class _Header:
    """Stands for a frame, with as much of the dataframe interchange protocol as gives its names."""

    def __init__(self, names: list[Any]) -> None:
        self.names, self.shape = names, (0, len(names))

    def __dataframe__(self) -> _Header:
        return self

    def column_names(self) -> list[Any]:
        return self.names


@cache
def _reads_interchange_protocol() -> bool:
    """Tell whether scikit-learn finds names by that protocol, which polars 2 lacks, and not by narwhals."""
    validate_data(probe := BaseEstimator(), _Header(["x"]), skip_check_array=True)
    return hasattr(probe, "feature_names_in_")


def check_header(estimator: Any, X: Any, reset: bool) -> None:
    """Set or check ``feature_names_in_`` and ``n_features_in_``, alike for frames of every library."""
    if is_table(X) and _reads_interchange_protocol():
        X = _Header(column_names(X))
    validate_data(estimator, X, reset=reset, skip_check_array=True)
