"""The kernels that stand in for ``kernel=None``, and the weak priors on the default one."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._typing import Array

# Standard deviations in natural logarithms: of the amplitude, of all lengths together, and of one length.
AMPLITUDE_DOUBT, LENGTH_DOUBT, COLUMN_DOUBT = 2.0, 1.0, 0.8
# Columns share one length scale above the first count if they outnumber the rows; above the second, always.
MANY_COLUMNS, TOO_MANY_COLUMNS = 200, 1000


def column_spreads(X: Array) -> Array:
    """Return the scale of each column; 0 if it is constant up to rounding."""
    low, high = X.min(axis=0), X.max(axis=0)
    spreads = np.array([column.std() for column in X.T])
    # A few wild values, such as a code for "missing", must not set the scale of the others.
    lower, upper = np.percentile(X[:: -(-len(X) // 20_000)], [25, 75], axis=0)
    spreads = np.where(upper - lower > 1e-6 * abs(upper), np.minimum(spreads, 3 * (upper - lower)), spreads)
    # The standard deviation of a rare indicator would put its few rows out of everyone's reach.
    is_indicator = ((low == X) | (high == X)).all(axis=0)
    spreads = np.where(is_indicator, (high - low) / 2, spreads)
    return np.where(high - low > 1e-14 * np.maximum(abs(low), abs(high)), spreads, 0)


def default_kernel(X: Array, spreads: Array, variance: float) -> Any:
    """Return a Matérn kernel under which two rows are, on average, a good length scale apart."""
    # A constant column teaches nothing, so a new value in it must change nothing.
    lengths = np.where(spreads > 0, spreads * np.sqrt(np.count_nonzero(spreads)), 1e12 * (1 + abs(X[0])))
    return sk.ConstantKernel(variance) * sk.Matern(lengths, nu=2.5)


def linear_kernel(X: Array, variance: float) -> Any:
    """Return the kernel of a linear model whose weights share one prior variance."""
    mean_square = np.einsum("ij,ij->", X, X) / len(X)
    return sk.ConstantKernel(variance / (mean_square or 1)) * sk.DotProduct(0.0, "fixed")


def is_too_wide(X: Array) -> bool:
    """Return whether a length scale per column is more than the rows can teach, or the search can afford."""
    return X.shape[1] > min(max(len(X), MANY_COLUMNS), TOO_MANY_COLUMNS)


def default_belief(n_lengths: int) -> Array:
    """Return the prior precision of the log amplitude and the log length scales.

    The lengths may all be far from typical more readily than far from each other, which keeps a few rows
    from singling out columns by chance.
    """
    covariance = np.zeros((1 + n_lengths, 1 + n_lengths))
    covariance[0, 0] = AMPLITUDE_DOUBT**2
    covariance[1:, 1:] = LENGTH_DOUBT**2 + COLUMN_DOUBT**2 * np.eye(n_lengths)
    return np.linalg.inv(covariance)
