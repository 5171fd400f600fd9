"""``solver="auto"`` past the reach of the exact solvers: let left-out rows choose the approximation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gp._calibration import log_loss, squared_errors
from skbayes._gp._composite import learn_from_blocks
from skbayes._gp._data import Data
from skbayes._gp._inducing import LEARNING_SIZE, InducingSolver
from skbayes._gp._neighbors import NeighborSolver
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

SCREENING_ROWS = 30_000
HOPELESS = 0.06  # a lead in ``_loss`` that more points and more rows do not make up


def _loss(rows: Data, mean: Array, variance: Array, noise: Array) -> float:
    """Return the mean of the log loss and the log of the RMSE: both count, and both are in nats."""
    error = np.average(squared_errors(rows, mean), weights=rows.counts)
    return (log_loss(rows, mean, variance, noise) + np.log(max(error, 1e-300)) / 2) / 2


def best_approximation(
    space: Space, data: Data, rng: np.random.Generator, progress: Callable[[str], None]
) -> tuple[Solver, Posterior]:
    """Fit the neighbours and the inducing points, and return whichever predicts left-out rows better."""
    distinct = data.without_copies()
    prior = (
        learn_from_blocks(space, distinct, rng, progress) if space.free.any() else space.clip(space.typical)
    )
    neighbors, inducing = NeighborSolver(rng, None, progress), InducingSolver(rng, None, progress)
    rows, moments = neighbors.tune(space, prior, distinct)
    held_out = distinct.take(rows)
    to_beat = _loss(held_out, *moments)

    others = rng.permutation(np.setdiff1d(np.arange(len(data)), rows, assume_unique=True))[:SCREENING_ROWS]
    quick = InducingSolver(rng, LEARNING_SIZE, progress).condition_within(
        space, prior, distinct.take(np.append(rows, others))
    )
    if _loss(held_out, *quick.leave_one_out_with_noise(held_out)) < to_beat + HOPELESS:
        posterior = inducing.condition_within(space, prior, data)
        if _loss(held_out, *posterior.leave_one_out_with_noise(data.take(rows))) < to_beat:
            return inducing, posterior
    return neighbors, neighbors.condition_within(space, prior, data)
