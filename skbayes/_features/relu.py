"""Hinge functions at knots: the truncated power basis of a linear spline."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import check_scalar

from skbayes._features.base import FeatureMap
from skbayes._utils.memory import check_memory
from skbayes._utils.scaling import ROUNDING
from skbayes._utils.typing import Array


class ReLUFeatures(FeatureMap):
    """Hinges ``max(0, x - knot)`` of each column, for additive piecewise-linear models.

    Each column is mapped to [0, 1] by its training range, and each hinge is multiplied by the square
    root of the stretch that its knot stands for. The inner product of many hinges then approaches the
    integrated Wiener kernel, whose posterior mean is a cubic spline. To keep that scaling, follow with
    ``BayesianLinearRegressor(standardize=False)``.

    There are ``n_features * (n_knots + include_linear)`` features, grouped by input column.

    Parameters
    ----------
    n_knots : int, default=20
        Knots per column. Half are spread evenly over the range, and half follow the data.
    knots : array-like of shape (n_knots,) or (n_knots, n_features), default=None
        The knots, in the units of X. Overrides ``n_knots``.
    include_linear : bool, default=True
        Put each column itself before its hinges. Without it, functions are flat left of the first knot.

    Attributes
    ----------
    knots_ : ndarray of shape (n_knots, n_features)
        The sorted knots, in the units of X.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from skbayes.features import ReLUFeatures
    >>> hinges = ReLUFeatures(n_knots=2).fit([[0], [4], [8]])
    >>> hinges.knots_.ravel().tolist()
    [2.0, 6.0]
    >>> hinges.get_feature_names_out(["age"]).tolist()
    ['age', 'age_relu0', 'age_relu1']
    """

    def __init__(self, n_knots: int = 20, *, knots: Any = None, include_linear: bool = True) -> None:
        self.n_knots = n_knots
        self.knots = knots
        self.include_linear = include_linear

    def _fit(self, X: Array) -> None:
        check_scalar(self.n_knots, "n_knots", Integral, min_val=1)
        check_scalar(self.include_linear, "include_linear", (bool, np.bool_))
        # "Unit" values are on the scale where a column runs from 0 to 1. A cell is the stretch around a knot.
        low, span = X.min(axis=0), np.ptp(X, axis=0)
        span = np.where(span > ROUNDING * abs(low), span, 1.0)
        if self.knots is None:
            check_memory(4 * int(self.n_knots) * X.shape[1], "Lower n_knots.")
            edges = np.column_stack([_cell_edges(column, self.n_knots) for column in ((X - low) / span).T])
            unit_knots, cells = (edges[1:] + edges[:-1]) / 2, np.diff(edges, axis=0)
            self.knots_ = low + span * unit_knots
        else:
            knots = np.sort(self._check_locations(self.knots, "knots"), axis=0)
            if knots.shape[1] not in (1, X.shape[1]):
                raise ValueError(f"knots has {knots.shape[1]} columns, where X has {X.shape[1]}.")
            self.knots_ = np.broadcast_to(knots, (len(knots), X.shape[1])).copy()
            unit_knots = (self.knots_ - low) / span
            cells = np.gradient(unit_knots, axis=0) if len(knots) > 1 else np.ones_like(unit_knots)
        self._low, self._span, self._unit_knots, self._heights = low, span, unit_knots.T, np.sqrt(cells.T)

    def _transform(self, X: Array) -> Array:
        self._check_output_size(X, self.knots_.size, "n_knots")
        unit = ((X - self._low) / self._span)[:, :, None]
        n_linear = int(self.include_linear)
        features = np.empty((*unit.shape[:2], n_linear + len(self.knots_)))
        features[:, :, :n_linear] = unit
        hinges = np.subtract(unit, self._unit_knots, out=features[:, :, n_linear:])
        np.maximum(hinges, 0, out=hinges)
        hinges *= self._heights
        return features.reshape(len(unit), -1)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each feature after its column and its knot.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns; by default those that ``fit`` saw.

        Returns
        -------
        ndarray of str
            The names.
        """
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        suffixes = [""] * int(self.include_linear) + [f"_relu{i}" for i in range(len(self.knots_))]
        return np.array([f"{column}{suffix}" for column in columns for suffix in suffixes], dtype=object)


def _cell_edges(unit: Array, n_cells: int) -> Array:
    """Split [0, 1] at quantiles of an equal mixture of the data and the uniform distribution."""
    values = np.unique(np.append(unit, 1.0))
    shares = (values + np.linspace(0, 1, len(values))) / 2
    return np.interp(np.linspace(0, 1, n_cells + 1), shares, values)
