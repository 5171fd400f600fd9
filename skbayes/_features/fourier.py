"""Random Fourier features (Rahimi and Recht, 2007)."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import check_scalar

from skbayes._features.base import FeatureMap, column_units
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array, Seed


class FourierFeatures(ClassNamePrefixFeaturesOutMixin, FeatureMap):
    """Random cosines and sines whose inner product approaches the RBF kernel with variance 1.

    The frequencies are a Latin hypercube sample of the kernel's spectrum, which converges faster than
    independent draws. To keep the scaling, follow with ``BayesianLinearRegressor(standardize=False)``.

    Parameters
    ----------
    n_components : int, default=100
        The number of features.
    length_scale : float or array-like of shape (n_features,), default=None
        The kernel's, in the units of X. By default each column's standard deviation times
        ``sqrt(n_features) / 2``.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the frequencies.

    Attributes
    ----------
    length_scale_ : ndarray of shape (n_features,)
        The length scale along each column.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from skbayes.features import FourierFeatures
    >>> waves = FourierFeatures(2000, length_scale=1.0, random_state=0)
    >>> a, b = waves.fit_transform([[0.0], [1.0]])
    >>> round(float(a @ b), 2)  # exp(-1 / 2)
    0.61
    """

    def __init__(
        self, n_components: int = 100, *, length_scale: Any = None, random_state: Seed = None
    ) -> None:
        self.n_components = n_components
        self.length_scale = length_scale
        self.random_state = random_state

    def _fit(self, X: Array) -> None:
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        rng = as_generator(self.random_state)
        check_memory(4 * int(self.n_components) * X.shape[1], "Lower n_components.")
        n_columns, n_pairs = X.shape[1], (self.n_components + 1) // 2
        if self.length_scale is None:
            self.length_scale_ = column_units(X) * np.sqrt(n_columns) / 2
        else:
            self.length_scale_ = self._check_lengths(self.length_scale, "length_scale")
        # A Latin hypercube sample of the normal distribution: one draw from each equally likely stratum.
        strata = rng.permuted(np.tile(np.arange(n_pairs), (n_columns, 1)), axis=1)
        frequencies = ndtri((strata + rng.random(strata.shape)) / n_pairs) / self.length_scale_[:, None]
        # Each frequency gives a cosine and a sine, which are a quarter turn apart. If n_components is odd,
        # the last cosine has no partner, and only its random phase keeps the kernel's estimate unbiased.
        phases = rng.uniform(0, 2 * np.pi, (n_pairs, 1)) + np.array([0, np.pi / 2])
        self._frequencies = frequencies.repeat(2, axis=1)[:, : self.n_components]
        self._phases = phases.ravel()[: self.n_components]
        self._origin, self._n_features_out = center_and_spread(X)[0], self.n_components

    def _transform(self, X: Array) -> Array:
        self._check_output_size(X, self._n_features_out, "n_components")
        features = (X - self._origin) @ self._frequencies
        features += self._phases
        np.cos(features, out=features)
        features *= np.sqrt(2 / self._n_features_out)
        return features
