"""Products with the inverse covariance of a series' rows, whatever solver has fitted it."""

from collections.abc import Callable

import numpy as np

from skbayes._gaussian.factorize import whiten
from skbayes._gp.data import Data
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.kalman.block_posterior import BlockPosterior
from skbayes._gp.solvers.kalman.generators import time_column
from skbayes._utils.typing import Array

RUN_ROWS = 2000  # Under a kernel without a state, runs of up to this many rows count as independent.


class System:
    """The covariance C of rows that are sorted by time. A ``posterior`` on just these rows saves work."""

    def __init__(self, prior: Prior, data: Data, column: int, posterior: Posterior | None = None) -> None:
        self.data, self.noise = data, prior.noise / data.precision
        self.runs: list[tuple[slice, BlockPosterior | CholeskyPosterior]]
        if isinstance(posterior, BlockPosterior):
            self.runs = [(slice(None), posterior)]
        elif time_column(prior.kernel, data.X.shape[1]) == column:
            self.runs = [(slice(None), BlockPosterior.given(prior, data, column))]
        else:
            edges = np.linspace(0, len(data), -(-len(data) // RUN_ROWS) + 1).astype(int)
            runs = map(slice, edges, edges[1:])
            self.runs = [(rows, CholeskyPosterior.given(prior, data.take(rows))) for rows in runs]

    def left_out(self) -> tuple[Array, Array]:
        """Return the error of each row's prediction from the others, and the variance of that error."""
        mean, variance = np.hstack([run.leave_one_out(self.data.take(rows)) for rows, run in self.runs])
        return self.data.y - mean, variance + self.noise

    def products(self, columns: Callable[[slice], Array], width: int) -> Array:
        """Return ``V' C^-1 V``, from a function that gives some rows of V."""
        total = np.zeros((width, width))
        for rows, run in self.runs:
            if isinstance(run, BlockPosterior):
                total += run.system.products(columns, width)
            else:
                whitened = whiten(run.factor, columns(rows))
                total += whitened.T @ whitened
        return total
