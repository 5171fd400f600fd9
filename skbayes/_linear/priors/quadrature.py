"""Integration over one hyperparameter whose posterior may be broad or extremely narrow."""

from collections.abc import Callable

import numpy as np

from skbayes._utils.typing import Array

NEGLIGIBLE_LOG_MASS = 36  # A node whose log density is this far below the peak adds less than rounding.


def adaptive_grid(
    log_density: Callable[[Array], Array], low: float, high: float, size: int
) -> tuple[Array, Array]:
    """Return an even grid over the part of [low, high] that has mass, and the log mass of each node.

    The grid zooms in until at least half of its nodes have mass.
    """
    steps = np.arange(size) / (size - 1)
    while True:
        grid = low + (high - low) * steps
        values = log_density(grid)
        massive = np.flatnonzero(values >= values.max() - NEGLIGIBLE_LOG_MASS)
        if massive[-1] - massive[0] > size / 2 or high - low < 1e-6:
            return grid, values + np.log(grid[1] - grid[0])
        low, high = grid[max(massive[0] - 1, 0)], grid[min(massive[-1] + 1, size - 1)]
