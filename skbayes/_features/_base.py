"""What the feature maps share: input checks and lengths in the units of each column."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skbayes._regressor import validate_rows
from skbayes._typing import Array


class FeatureMap(TransformerMixin, BaseEstimator):
    """A transformer of dense, finite rows."""

    def _check_rows(self, X: Any, reset: bool) -> Array:
        if not reset:
            check_is_fitted(self)
        return validate_rows(self, X, reset, dtype=np.float64)


def column_spread(X: Array) -> Array:
    """Return each column's standard deviation, or 1 where only rounding makes it vary."""
    spread = (X - X[0]).std(axis=0)
    return np.where(spread > 4 * np.finfo(float).eps * abs(X[0]), spread, 1.0)


def check_locations(values: Any, name: str) -> Array:
    """Return a copy of given knots or centres, with one row for each."""
    message = f"{name} must be a non-empty array of finite numbers; to give only how many, use n_{name}."
    try:
        locations = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if locations.ndim not in (1, 2) or not locations.size or not np.isfinite(locations).all():
        raise ValueError(message)
    return locations.reshape(len(locations), -1)
