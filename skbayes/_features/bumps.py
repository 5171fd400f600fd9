"""Gaussian radial basis functions."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_scalar

from skbayes._features.base import FeatureMap, column_units
from skbayes._utils.extremes import binary_scale, refuses_overflow
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.typing import Array, Seed

WIDTH_PER_SPACING = 1.5  # the default width of a bump, in distances between neighbouring centres
MARGIN_IN_WIDTHS = 3  # how far a grid of centres reaches past the data
ROWS_PER_CENTER = 50  # k-means sees a sample of at most this many rows for each centre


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

    def _fit(self, X: Array) -> None:
        if self.n_centers is not None:
            check_scalar(self.n_centers, "n_centers", Integral, min_val=1)
        rng = as_generator(self.random_state)
        n_columns = X.shape[1]
        n_centers = self.n_centers or min(25 * n_columns, 500)
        width = None if self.width is None else self._check_lengths(self.width, "width")
        unit = column_units(X) if width is None else width
        if self.centers is not None:
            centers = self._check_locations(self.centers, "centers")
            if centers.shape[1] != n_columns:
                raise ValueError(f"centers has {centers.shape[1]} columns, where X has {n_columns}.")
        elif n_columns == 1:
            _check_count(n_centers)
            centers = _grid(X[:, 0], n_centers, width)
        else:
            centers = X[0] + unit * _cluster((X - X[0]) / unit, n_centers, rng)
        _check_count(len(centers))
        if width is None:
            width = WIDTH_PER_SPACING * _spacing((centers - centers[0]) / unit) * unit
        self.centers_, self.width_, self._n_features_out = centers, width, len(centers)
        self._heights = (self._bumps(centers) ** 2).sum(axis=1) ** -0.5

    @refuses_overflow("Give X, centers and width in the same units.")
    def _bumps(self, X: Array) -> Array:
        origin = self.centers_[0]
        exponents = cdist((X - origin) / self.width_, (self.centers_ - origin) / self.width_, "sqeuclidean")
        exponents *= -0.5
        return np.exp(exponents, out=exponents)

    def _transform(self, X: Array) -> Array:
        self._check_output_size(X, self._n_features_out, "n_centers")
        features = self._bumps(X)
        features *= self._heights
        return features


def _check_count(n_centers: int) -> None:
    """Refuse so many centres that the matrix of distances between them would not fit in memory."""
    check_memory(2 * int(n_centers) ** 2, "Lower n_centers, or give fewer centers.")


def _grid(x: Array, n_centers: int, width: Array | None) -> Array:
    """Return even centres with a margin, so that the prior variance holds up to the ends of the data."""
    span = np.ptp(x)
    if n_centers == 1:
        return np.array([[x.min() + span / 2]])
    n_outside = min(MARGIN_IN_WIDTHS * WIDTH_PER_SPACING, (n_centers - 1) / 8)  # centres past each end
    margin = span * n_outside / (n_centers - 1 - 2 * n_outside)
    if width is not None:
        margin = MARGIN_IN_WIDTHS * width[0]
    return np.linspace(x.min() - margin, x.max() + margin, n_centers)[:, None]


def _cluster(X: Array, n_centers: int, rng: np.random.Generator) -> Array:
    """Return k-means centres, or the distinct rows themselves if there are no more of them than that."""
    rows = np.unique(X, axis=0)
    _check_count(min(len(rows), n_centers))
    if len(rows) <= n_centers:
        return rows
    rows = rows[rng.permutation(len(rows))[: ROWS_PER_CENTER * n_centers]]
    kmeans = KMeans(n_centers, n_init=1, max_iter=20, random_state=int(rng.integers(2**31)))
    scale = binary_scale(rows)
    return scale * kmeans.fit(rows / scale).cluster_centers_


def _spacing(centers: Array) -> float:
    """Return the median distance from a centre to its nearest distinct neighbour, or 1 without any."""
    scale = binary_scale(centers)
    distances = cdist(centers / scale, centers / scale)
    nearest = distances.min(axis=1, where=distances > 0, initial=np.inf)
    return float(scale * np.median(nearest)) if np.isfinite(nearest).all() else 1.0
