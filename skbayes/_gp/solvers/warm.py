"""Learn the hyperparameters again, from those of an earlier fit to the same inputs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from skbayes._gp.data import Data
from skbayes._gp.exact import block_evidence, exact_evidence
from skbayes._gp.fitting.composite import BLOCK_ROWS, local_blocks
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.maximize import Objective, maximize
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Solver
from skbayes._gp.solvers.choose import MAX_EXACT_LEARNING_ROWS
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes._gp.solvers.weight_space import WeightSpaceSolver

TOLERANCE = 1.0  # The search stops when a step promises less log evidence than this.
N_BLOCKS = 16  # the blocks of neighbouring rows that stand in for many rows


def relearn(solver: Solver, space: HyperparameterSpace, start: Prior, data: Data, evaluations: int) -> Prior:
    """Climb from ``start`` for at most so many evaluations of the evidence, with no restarts."""
    if isinstance(solver, WeightSpaceSolver):  # Its whole search costs no more than one decomposition.
        return solver.learn(space, data)
    objective: Objective = exact_evidence
    if isinstance(solver, KalmanSolver):
        objective = solver.evidence
    elif len(data) > (MAX_EXACT_LEARNING_ROWS if solver.name == "cholesky" else BLOCK_ROWS):
        blocks = local_blocks(start.kernel, data, BLOCK_ROWS, N_BLOCKS, solver.rng)
        blocks.append(data.sample(BLOCK_ROWS, solver.rng))  # A random block sees across the others' borders.
        objective, data = partial(block_evidence, blocks), Data.join(blocks)
    climb = partial(maximize, tolerance=TOLERANCE, max_evaluations=evaluations, progress=solver.progress)
    return climb(objective, replace(space, smoothness=()), start, data).prior
