"""What the feature maps share: input checks and lengths in the units of each column."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skbayes._gp._times import times_as_seconds
from skbayes._regressor import check_positive, validate_rows
from skbayes._typing import Array


class FeatureMap(TransformerMixin, BaseEstimator):
    """A transformer of dense, finite rows."""

    def _check_rows(self, X: Any, reset: bool) -> Array:
        if not reset:
            check_is_fitted(self)
        return validate_rows(self, X, reset, dtype=np.float64)

    def _read_like_rows(self, values: Any, name: str) -> Any:
        """Return a parameter in the units of X: times as seconds, and named columns in the order of X."""
        columns = list(getattr(self, "feature_names_in_", ()))
        names = list(values.keys() if hasattr(values, "keys") else getattr(values, "columns", ()))
        if columns and names and all(isinstance(key, str) for key in names):
            if sorted(names) != sorted(columns):
                raise ValueError(f"{name} names the columns {names[:10]}, where X has {columns[:10]}.")
            return np.array([_as_numbers(values[column]) for column in columns]).T
        return _as_numbers(values)

    def _check_lengths(self, values: Any, name: str) -> Array:
        """Return one positive length for each column."""
        return check_positive(self._read_like_rows(values, name), name, self.n_features_in_, "columns")

    def _check_locations(self, values: Any, name: str) -> Array:
        """Return a copy of given knots or centres, with one row for each."""
        values = self._read_like_rows(values, name)
        message = f"{name} must be a non-empty array of finite numbers; to give only how many, use n_{name}."
        try:
            locations = np.array(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(message) from error
        if locations.ndim not in (1, 2) or not locations.size or not np.isfinite(locations).all():
            raise ValueError(message)
        return locations.reshape(len(locations), -1)


def _as_numbers(values: Any) -> Any:
    """Return dates and durations in any container as seconds, and anything else as it is."""
    if hasattr(values, "columns"):
        return times_as_seconds(values)
    items = np.asarray(values)
    if items.dtype == object and all(isinstance(item, date | timedelta) for item in items.flat):
        items = np.reshape([_numpy_time(item) for item in items.flat], items.shape)
    return times_as_seconds(items) if items.dtype.kind in "Mm" else values


def column_spread(X: Array) -> Array:
    """Return each column's standard deviation, or 1 where only rounding makes it vary."""
    spread = (X - X[0]).std(axis=0)
    return np.where(spread > 4 * np.finfo(float).eps * abs(X[0]), spread, 1.0)


def _numpy_time(time: date | timedelta) -> Any:
    if isinstance(time, timedelta):
        return np.timedelta64(time)
    if isinstance(time, datetime) and time.tzinfo is not None:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time)
