"""Squared distances, and Matérn 5/2 as a function of them."""

import numpy as np

from skbayes._typing import Array


def squared_distances(A: Array, B: Array) -> Array:
    """Return ``|a - b|²`` for all pairs of rows, in one matrix product. Centre the inputs first."""
    left = np.column_stack([-2 * A, np.einsum("ij,ij->i", A, A), np.ones(len(A))])
    right = np.column_stack([B, np.ones(len(B)), np.einsum("ij,ij->i", B, B)])
    squared = left @ right.T
    return np.maximum(squared, 0, out=squared)


def matern52(squared: Array) -> tuple[Array, Array]:
    """Return the Matérn 5/2 correlation k and its slope ``-2 dk/d(r²)``."""
    r = np.sqrt(5 * squared)
    decay = np.exp(-r)
    linear = (1 + r) * decay
    return linear + 5 / 3 * squared * decay, 5 / 3 * linear
