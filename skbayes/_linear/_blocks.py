"""Passes over a large matrix of any dtype, dense or sparse, that never copy the whole of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._typing import Array

BLOCK_VALUES = 2**16  # half a megabyte, which stays in cache
MIN_BLOCK_LENGTH = 256  # thinner blocks starve the matrix products


def blocks(length: int, width: int) -> Iterator[slice]:
    """Split an axis of ``length`` into runs, for a matrix whose other axis has ``width``."""
    step = max(BLOCK_VALUES // max(width, 1), MIN_BLOCK_LENGTH)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def dense(X: Any) -> Array:
    """Return X as an ndarray."""
    return X.toarray() if sparse.issparse(X) else X


def weighted_sum(X: Any, weights: Array) -> Array:
    """Return ``weights @ X``."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return weights @ X
    return np.sum([weights[rows] @ X[rows] for rows in blocks(*X.shape)], axis=0)


def matmul(X: Any, matrix: Array) -> Array:
    """Return ``X @ matrix``."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return X @ matrix
    return np.vstack([X[rows] @ matrix for rows in blocks(*X.shape)])


def mostly_filled(X: Any, weights: Array) -> Array:
    """Mark the columns of a sparse X whose mean may dwarf their spread, so that they need true centring."""
    return weights @ (X != 0) > weights.sum() / 2


def subtract_sparsely(X: Any, shift: Array) -> Any:
    """Return a sparse ``X - shift``, which fills only the columns where the shift is not zero."""
    return sparse.csr_array(X, dtype=float) - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(
        shift[None]
    )
