"""The covariance of the integrated Wiener process."""

import numpy as np

from skbayes._typing import Array


def integrated_wiener(a: Array, b: Array) -> Array:
    """Return the covariance at unit amplitude, broadcast over times measured from the origin.

    The process runs outwards from the origin in both directions, and the two halves are independent.
    """
    shared = np.where((a > 0) == (b > 0), np.minimum(np.abs(a), np.abs(b)), 0.0)
    return shared**2 * (shared / 3 + np.abs(a - b) / 2)
