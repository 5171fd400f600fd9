"""Linear functionals of a Gaussian process, such as slopes, integrals and terms. They are Gaussian too."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp.exact import kernel_mean
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import Prior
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
        pairs = zip(self.points, self.weights, strict=True)
        return np.array([kernel_mean(Prior(kernel, 0, 0), A, weights, B) for A, weights in pairs])

    def variance(self, kernel: Kernel) -> Array:
        pairs = zip(self.points, self.weights, strict=True)
        return np.array([kernel_mean(Prior(kernel, 0, 0), A, weights, A) @ weights for A, weights in pairs])

    def stencil(self, kernel: Kernel) -> Stencil:
        return self


@dataclass(frozen=True, eq=False)
class Component(Functional):
    """The values at X of the part of the function that goes with ``term``, without the prior's mean.

    The function is the sum of independent ones, each with a term of the kernel's sum as its kernel.
    """

    term: Kernel
    X: Array

    def of_one(self) -> Array:
        return np.zeros(len(self.X))

    def cross(self, kernel: Kernel, B: Array) -> Array:
        return self.term.matrix(self.X, B)

    def variance(self, kernel: Kernel) -> Array:
        return self.term.diagonal(self.X)

    def stencil(self, kernel: Kernel) -> Stencil:
        raise ValueError("This solver cannot split its function into components. Use solver='cholesky'.")

    def local_parts(self) -> list[tuple[Array, Functional]]:
        return [(row, replace(self, X=row[None])) for row in self.X]
