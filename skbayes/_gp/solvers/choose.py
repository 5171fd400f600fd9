"""Which solver fits an output: the one that the user names, or the choice of ``solver="auto"``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.calibration import validation_loss
from skbayes._gp.fitting.composite import learn_from_blocks
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.solvers.base import MAX_DENSE_ROWS, Posterior, Solver
from skbayes._gp.solvers.cg.solver import CGSolver
from skbayes._gp.solvers.cholesky import CholeskySolver
from skbayes._gp.solvers.fourier import FourierSolver
from skbayes._gp.solvers.inducing import LEARNING_SIZE, InducingSolver
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes._gp.solvers.low_rank import CANDIDATES_PER_POINT
from skbayes._gp.solvers.neighbors import NeighborSolver
from skbayes._gp.solvers.weight_space import WeightSpaceSolver
from skbayes._utils.memory import check_memory

SOLVERS: dict[str, type[Solver]] = {
    solver.name: solver
    for solver in (CholeskySolver, CGSolver, InducingSolver, FourierSolver, KalmanSolver, NeighborSolver)
}
# The rules of "auto". Their numbers of rows count distinct rows.
MIN_KALMAN_ROWS = 1000  # Up to here, the Cholesky solver is used even where the Kalman solver could be.
MAX_EXACT_LEARNING_ROWS = 4000  # Beyond this, the Cholesky solver takes its hyperparameters from blocks.
MAX_EXACT_ROWS = 10_000  # Beyond this, an approximation is used,
MAX_EXACT_ELEMENTS = 4e8  # as it is if the Cholesky factors of all outputs hold more numbers than this.
SCREENING_ROWS = 30_000  # The inducing points first get a cheap trial on this many rows,
SCREENING_MARGIN = 0.06  # and a full fit only if its validation loss is within this of the neighbours'.


def check_solver(name: str, kernel: Kernel, data: Data, n_outputs: int, size: int | None = None) -> None:
    """Refuse a solver that cannot handle the kernel or the size, and name those that can."""
    if name == "auto":
        if len(data) <= MIN_KALMAN_ROWS and not is_weight_space(kernel, data.X):
            check_memory(n_outputs * len(data) ** 2, "Fit fewer columns of y at a time.")
        return
    if size is not None and name in ("cg", "inducing", "fourier"):
        # The peak is the pivoted Cholesky factor, a few square arrays, and what each output keeps.
        rank = size if name == "fourier" else min(size, len(data))
        rows = 3 * len(data) if name == "cg" else min(len(data), CANDIDATES_PER_POINT * size)
        kept = len(data) if name == "cg" else 2 * rank
        check_memory(rank * (rows + 4 * rank + n_outputs * kept), "Lower solver_size.")
    suitable = [other for other, solver in SOLVERS.items() if solver.supports(kernel, data.X.shape[1])]
    if name not in suitable:
        raise ValueError(f"solver={name!r} needs {SOLVERS[name].handles}. This kernel and X suit {suitable}.")
    elements = n_outputs * len(data) ** 2
    if name == "cholesky" and elements > MAX_DENSE_ROWS**2 and not is_weight_space(kernel, data.X):
        raise ValueError(
            f"solver='cholesky' needs {8 * elements / 1e9:,.1f} GB for {len(data):,} distinct rows and "
            f"{n_outputs} output(s); its limit is {8 * MAX_DENSE_ROWS**2 / 1e9:.1f} GB. Use solver='auto' or "
            f"one of {suitable[1:]}."
        )


def wants_kalman(name: str, data: Data) -> bool:
    """Return whether the plain default kernel would go to the Kalman solver."""
    return data.X.shape[1] == 1 and (name == "kalman" or (name == "auto" and len(data) > MIN_KALMAN_ROWS))


def fit_output(
    name: str,
    space: HyperparameterSpace,
    data: Data,
    n_outputs: int,
    rng: np.random.Generator,
    size: int | None,
    progress: Callable[[str], None],
) -> tuple[Solver, Posterior]:
    """Learn the hyperparameters of one output, and condition on its data."""
    kernel, (n_rows, n_columns) = space.typical.kernel, data.X.shape
    kind: type[Solver]
    if name in ("auto", "cholesky") and is_weight_space(kernel, data.X):
        kind = WeightSpaceSolver
    elif name != "auto":
        kind = SOLVERS[name]
    elif n_rows > MIN_KALMAN_ROWS and KalmanSolver.supports(kernel, n_columns):
        kind = KalmanSolver
    elif n_rows <= MIN_KALMAN_ROWS or (
        n_rows <= MAX_EXACT_ROWS and n_outputs * n_rows**2 <= MAX_EXACT_ELEMENTS
    ):
        kind = CholeskySolver
    elif NeighborSolver.supports(kernel, n_columns):
        return _best_approximation(space, data, rng, progress)
    else:
        kind = InducingSolver

    solver = kind(rng, size, progress)
    if not space.free.any():
        prior = space.clip(space.typical)
    elif name == "auto" and kind is CholeskySolver and n_rows > MAX_EXACT_LEARNING_ROWS:
        prior = learn_from_blocks(space, data.without_copies(), rng, progress)
    else:
        prior = solver.learn(space, data.without_copies())
    return solver, solver.condition_within(space, prior, data)


def _best_approximation(
    space: HyperparameterSpace, data: Data, rng: np.random.Generator, progress: Callable[[str], None]
) -> tuple[Solver, Posterior]:
    """Fit the neighbours and the inducing points, and return whichever predicts left-out rows better."""
    distinct = data.without_copies()
    prior = (
        learn_from_blocks(space, distinct, rng, progress) if space.free.any() else space.clip(space.typical)
    )
    neighbors, inducing = NeighborSolver(rng, None, progress), InducingSolver(rng, None, progress)
    rows, moments = neighbors.tune(space, prior, distinct)
    held_out = distinct.take(rows)
    to_beat = validation_loss(held_out, *moments)

    others = rng.permutation(np.setdiff1d(np.arange(len(data)), rows, assume_unique=True))[:SCREENING_ROWS]
    trial = InducingSolver(rng, LEARNING_SIZE, progress).condition_within(
        space, prior, distinct.take(np.append(rows, others))
    )
    if validation_loss(held_out, *trial.leave_one_out_with_noise(held_out)) < to_beat + SCREENING_MARGIN:
        posterior = inducing.condition_within(space, prior, data)
        if validation_loss(held_out, *posterior.leave_one_out_with_noise(data.take(rows))) < to_beat:
            return inducing, posterior
    return neighbors, neighbors.condition_within(space, prior, data)
