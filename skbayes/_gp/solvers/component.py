"""One term of a kernel's sum. The function is the sum of independent ones, each with a term as its kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp.kernels.base import Kernel
from skbayes._gp.solvers.functional import Functional, Stencil
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Component(Functional):
    """The values at X of the part of the function that goes with ``term``, without the prior's mean."""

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
