"""The centre and the spread of each column of a table, which standardise it."""

from typing import Any

import numpy as np
from scipy import sparse

from skbayes._utils.blocks import blocks, weighted_sum
from skbayes._utils.extremes import binary_scale
from skbayes._utils.typing import Array

ROUNDING = 4 * np.finfo(float).eps  # a spread below this share of the mean is rounding error


def center_and_spread(X: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return each column's weighted mean and standard deviation, even where its squares would overflow.

    The standard deviation of a column that is constant, up to rounding, is exactly 0.
    """
    weights = np.ones(len(X)) if weights is None else weights
    unit = binary_scale(X, axis=0)
    mean, scatter = column_moments(X / unit, weights)
    return unit * mean, unit * spread_from_scatter(scatter, weights.sum(), mean)


def spread_from_scatter(scatter: Array, total_weight: float, mean: Array) -> Array:
    """Turn sums of squares about the mean into standard deviations, with 0 for a constant column."""
    spread = np.sqrt(scatter / total_weight)
    return np.where(spread <= ROUNDING * abs(mean), 0.0, spread)


def column_moments(X: Any, weights: Array, center: bool = True) -> tuple[Array, Array]:
    """Return each column's weighted mean, and its weighted sum of squares about that mean.

    X may be sparse or of any dtype. Without ``center``, the mean is taken to be 0. This is the corrected
    two-pass algorithm (Chan, Golub and LeVeque, 1983), which finds the mean of a constant column exactly.
    """
    total = weights.sum()
    rough = weighted_sum(X, weights) / total * center
    if sparse.issparse(X):
        rough *= mostly_filled(X, weights)
        parts: Any = [subtract_sparsely(X, rough)]
    else:
        parts = (X[:, columns] - rough[columns] for columns in blocks(X.shape[1], len(weights)))
    first, second = np.hstack([(weights @ part, weights @ (part * part)) for part in parts])
    correction = first / total * center
    return rough + correction, np.maximum(second - total * correction**2, 0)


def mostly_filled(X: Any, weights: Array) -> Array:
    """Mark the columns of a sparse X that are more than half filled.

    Only in these can the mean dwarf the spread, so only these lose digits unless the mean is subtracted.
    """
    return weights @ (X != 0) > weights.sum() / 2


def subtract_sparsely(X: Any, shift: Array) -> Any:
    """Return a sparse ``X - shift``, which fills only the columns where the shift is not zero."""
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return sparse.csr_array(X, dtype=float) - ones @ sparse.csr_array(shift[None])
