"""Gaussian bumps at centres."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_scalar

from skbayes._features._base import FeatureMap, column_spread
from skbayes._random import as_generator
from skbayes._typing import Array, Seed

WIDTH_PER_SPACING = 1.5
MARGIN_IN_WIDTHS = 3
ROWS_PER_CENTER = 50  # k-means sees a sample of this size


class GaussianFeatures(ClassNamePrefixFeaturesOutMixin, FeatureMap):
    """Bumps ``exp(-|(x - center) / width|^2 / 2)``, for smooth models with interactions.

    Each bump is divided by the square root of the density of centres around it. Where centres are
    dense, the inner product of the features then approaches the RBF kernel with variance 1 and length
    scale ``sqrt(2) * width``. To keep that scaling, follow with
    ``BayesianLinearRegressor(standardize=False)``.

    Parameters
    ----------
    n_centers : int, default=None
        By default 25 per input column, up to 500. One column gets an even grid that reaches a little
        past the data. More columns get k-means centres, at most one per distinct row.
    centers : array-like of shape (n_centers, n_features), default=None
        The centres, in the units of X. Overrides ``n_centers``.
    width : float or array-like of shape (n_features,), default=None
        In the units of X. By default 1.5 times the usual distance between neighbouring centres,
        measured on standardised columns.
    random_state : int, RandomState, Generator or None, default=None
        Seeds k-means.

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, n_features)
        The centres, in the units of X.
    width_ : ndarray of shape (n_features,)
        The width along each column.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from skbayes.features import GaussianFeatures
    >>> bumps = GaussianFeatures(100, width=0.5).fit([[0.0], [10.0]])
    >>> a, b = bumps.transform([[4.0], [5.0]])
    >>> round(float(a @ b), 3)  # exp(-1)
    0.368
    """

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        centers: Any = None,
        width: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Place the centres and choose the width.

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
        if self.n_centers is not None:
            check_scalar(self.n_centers, "n_centers", Integral, min_val=1)
        rng = as_generator(self.random_state)
        X = self._check_rows(X, reset=True)
        n_columns = X.shape[1]
        n_centers = self.n_centers or min(25 * n_columns, 500)
        width = None if self.width is None else self._check_lengths(self.width, "width")
        unit = column_spread(X) if width is None else width
        if self.centers is not None:
            centers = self._check_locations(self.centers, "centers")
            if centers.shape[1] != n_columns:
                raise ValueError(f"centers has {centers.shape[1]} columns, where X has {n_columns}.")
        elif n_columns == 1:
            centers = _grid(X[:, 0], n_centers, width)
        else:
            centers = X[0] + unit * _cluster((X - X[0]) / unit, n_centers, rng)
        if width is None:
            width = WIDTH_PER_SPACING * _spacing((centers - centers[0]) / unit) * unit
        self.centers_, self.width_, self._n_features_out = centers, width, len(centers)
        self._heights = (self._bumps(centers) ** 2).sum(axis=1) ** -0.5
        return self

    def _bumps(self, X: Array) -> Array:
        origin = self.centers_[0]
        exponents = cdist((X - origin) / self.width_, (self.centers_ - origin) / self.width_, "sqeuclidean")
        exponents *= -0.5
        return np.exp(exponents, out=exponents)

    def transform(self, X: Any) -> Array:
        """Evaluate the bumps.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_centers)
            The features.
        """
        features = self._bumps(self._check_rows(X, reset=False))
        features *= self._heights
        return features


def _grid(x: Array, n_centers: int, width: Array | None) -> Array:
    """Return even centres with a margin, so that the prior variance holds up to the ends of the data."""
    span = np.ptp(x)
    if n_centers == 1:
        return np.array([[x.min() + span / 2]])
    n_outside = min(MARGIN_IN_WIDTHS * WIDTH_PER_SPACING, (n_centers - 1) / 8)  # on each side
    margin = span * n_outside / (n_centers - 1 - 2 * n_outside)
    if width is not None:
        margin = MARGIN_IN_WIDTHS * width[0]
    return np.linspace(x.min() - margin, x.max() + margin, n_centers)[:, None]


def _cluster(X: Array, n_centers: int, rng: np.random.Generator) -> Array:
    rows = np.unique(X, axis=0)
    if len(rows) <= n_centers:
        return rows
    rows = rows[rng.permutation(len(rows))[: ROWS_PER_CENTER * n_centers]]
    means = KMeans(n_centers, n_init=1, max_iter=20, random_state=int(rng.integers(2**31)))
    return means.fit(rows).cluster_centers_


def _spacing(centers: Array) -> float:
    """Return the median distance from a centre to its nearest distinct neighbour, or 1 without any."""
    distances = cdist(centers, centers)
    nearest = distances.min(axis=1, where=distances > 0, initial=np.inf)
    return float(np.median(nearest)) if np.isfinite(nearest).all() else 1.0
