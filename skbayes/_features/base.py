"""The base class of the feature maps that do not learn from y."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skbayes._utils.extremes import check_magnitude, refuses_overflow
from skbayes._utils.memory import check_memory
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.stored import Stored
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_positive, validate_rows

LARGEST_VALUE = 1e300  # beyond it, or below its inverse, even differences and reciprocals may overflow
OVERFLOW_ADVICE = "X lies too far from the rows that fit saw; check its units."


class FeatureMap(Stored, TransformerMixin, BaseEstimator, ABC):
    """Basis functions whose inner product approximates a kernel. Subclasses place and evaluate them."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Place and scale the basis functions to suit X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        X = validate_rows(self, X, reset=True, dtype=np.float64)
        check_magnitude(X, "X", 1 / LARGEST_VALUE, LARGEST_VALUE)
        self._fit(X)
        return self

    @refuses_overflow(OVERFLOW_ADVICE)
    def transform(self, X: Any) -> Array:
        """Evaluate the basis functions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features, in the order of ``get_feature_names_out``.
        """
        check_is_fitted(self)
        return self._transform(validate_rows(self, X, reset=False, dtype=np.float64))

    @abstractmethod
    def _fit(self, X: Array) -> None:
        """Check the parameters and set the fitted attributes. X is dense and finite."""

    @abstractmethod
    def _transform(self, X: Array) -> Array:
        """Return the features of rows that are dense and finite."""

    def _check_output_size(self, X: Array, n_features: int, name: str) -> None:
        check_memory(len(X) * int(n_features), f"Lower {name}, or transform fewer rows at a time.")

    def _read_like_rows(self, values: Any, name: str) -> Any:
        """Return a parameter in the units of X: times as seconds, and named columns in the order of X."""
        columns = list(getattr(self, "feature_names_in_", ()))
        names = list(values.keys()) if hasattr(values, "keys") else column_names(values)
        if columns and names and all(isinstance(key, str) for key in names):
            if sorted(names) != sorted(columns):
                raise ValueError(f"{name} names the columns {names[:10]}, where X has {columns[:10]}.")
            return np.array([times_as_seconds(values[column]) for column in columns]).T
        return times_as_seconds(values)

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


def column_units(X: Array) -> Array:
    """Return the length that counts as 1 in each column: its standard deviation, or 1 if it is constant."""
    spread = center_and_spread(X)[1]
    return np.where(spread > 0, spread, 1.0)
