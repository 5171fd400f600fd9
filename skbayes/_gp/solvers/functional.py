"""Linear functionals of a Gaussian process, such as its slopes and integrals. They are Gaussian too."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from skbayes._gp.kernels.base import Kernel
from skbayes._utils.blocks import kernel_blocks, map_blocks
from skbayes._utils.typing import Array


class Functional(ABC):
    """A batch of q linear maps L, each from a function to a number (Rasmussen and Williams 2006, 9.4)."""

    @abstractmethod
    def of_one(self) -> Array:
        """Return L applied to the function that is 1 everywhere, (q,)."""

    @abstractmethod
    def cross(self, kernel: Kernel, B: Array) -> Array:
        """Return the prior covariance of ``L f`` with f at each row of B, (q, m)."""

    @abstractmethod
    def variance(self, kernel: Kernel) -> Array:
        """Return the prior variance of ``L f``, (q,)."""

    @abstractmethod
    def stencil(self, kernel: Kernel) -> Stencil:
        """Return an approximation of L that needs only values of the function."""

    def local_parts(self) -> list[tuple[Array, Functional]]:
        """Return each map alone, with the one row at which it looks; nothing if the maps span a region."""
        return []


@dataclass(frozen=True, eq=False)
class Stencil(Functional):
    """Weighted sums of the function's values: ``L_i f = sum_j weights_ij f(points_ij)``."""

    points: Array  # (q, s, d)
    weights: Array  # (q, s)

    def of_one(self) -> Array:
        return self.weights.sum(axis=1)

    def cross(self, kernel: Kernel, B: Array) -> Array:
        return np.array([_weighted_rows(kernel, *pair, B) for pair in self._pairs()])

    def variance(self, kernel: Kernel) -> Array:
        return np.array([_weighted_rows(kernel, A, weights, A) @ weights for A, weights in self._pairs()])

    def stencil(self, kernel: Kernel) -> Stencil:
        return self

    def _pairs(self) -> zip[tuple[Array, Array]]:
        return zip(self.points, self.weights, strict=True)


def _weighted_rows(kernel: Kernel, A: Array, weights: Array, B: Array) -> Array:
    """Return ``weights @ K(A, B)``, in blocks."""
    return np.hstack(list(map_blocks(lambda rows: kernel(B[rows], A) @ weights, kernel_blocks(B, len(A)))))
