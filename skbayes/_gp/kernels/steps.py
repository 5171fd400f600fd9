"""Jumps of a series' level, at known times."""

from dataclasses import dataclass

import numpy as np

from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Steps(Kernel):
    """Shifts along one column, each from one of the ``times`` until its end, with standard deviations."""

    times: Array
    ends: Array
    sizes: Array

    def features(self, A: Array) -> Array:
        """Return the columns whose inner products are the kernel."""
        return ((self.times <= A) & (self.ends > A)) * self.sizes

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        K = self.features(A) @ self.features(B).swapaxes(-1, -2)
        return K, lambda W: np.empty((*K.shape[:-1], 0))

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return np.zeros((*A.shape[:-1], B.shape[-2]))

    def slope_variance(self, A: Array, V: Array) -> Array:
        return np.zeros(len(A))
