"""Inducing points that all classes and all sweeps share, with the rows' features computed once."""

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.inducing import on_basis
from skbayes._gp.solvers.low_rank import Basis, LowRankPosterior, choose_points
from skbayes._utils.blocks import BLAS_SIZED, for_each_block, row_blocks
from skbayes._utils.typing import Array

MAX_TABULATED = 2**27  # The features of further rows are computed in each sweep. So many numbers take 1 GB.


@dataclass(eq=False)
class SharedBasis(Basis):
    """It looks up the features of a slice of ``rows``, which it knows by their place in memory."""

    rows: Array
    table: Array

    @classmethod
    def of(cls, kernel: Kernel, rows: Data, size: int, rng: np.random.Generator) -> "SharedBasis":
        """Choose the points, and tabulate the features."""
        basis = Basis(kernel, choose_points(kernel, rows, size, rng))
        width = len(basis.whitener)
        table = np.empty((min(len(rows), MAX_TABULATED // width), width))

        def fill(block: slice) -> None:
            table[block] = basis(rows.X[block])

        for_each_block(fill, row_blocks(len(table), width, BLAS_SIZED))
        return cls(kernel, basis.points, rows.X, table)

    def __call__(self, X: Array) -> Array:
        first = (X.ctypes.data - self.rows.ctypes.data) // self.rows.strides[0]
        is_known = X.strides == self.rows.strides and 0 <= first <= len(self.table) - len(X)
        return self.table[first : first + len(X)].copy() if is_known else super().__call__(X)

    def condition(self, prior: Prior, data: Data) -> Posterior:
        """Return the posterior of one latent function."""
        return on_basis(self, prior, data, lambda status: None)

    def released(self, posteriors: list[Posterior]) -> list[Posterior]:
        """Return the posteriors on one plain basis, without the table."""
        basis = Basis(self.kernel, self.points)
        return [replace(each, basis=basis) for each in posteriors if isinstance(each, LowRankPosterior)]
