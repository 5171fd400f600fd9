"""The solvers by name, and the fit of one output."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gp._auto import best_approximation
from skbayes._gp._cg import CGSolver
from skbayes._gp._cholesky import CholeskySolver
from skbayes._gp._composite import learn_from_blocks
from skbayes._gp._data import Data
from skbayes._gp._fourier import FourierSolver
from skbayes._gp._inducing import InducingSolver
from skbayes._gp._kalman import KalmanSolver
from skbayes._gp._kernel import Kernel
from skbayes._gp._neighbors import NeighborSolver
from skbayes._gp._solver import MAX_DENSE_ROWS, Posterior, Solver
from skbayes._gp._space import Space
from skbayes._gp._weight_space import WeightSpaceSolver, is_weight_space

SOLVERS: dict[str, type[Solver]] = {
    solver.name: solver
    for solver in (CholeskySolver, CGSolver, InducingSolver, FourierSolver, KalmanSolver, NeighborSolver)
}
# The limits of "auto", in distinct rows
MIN_KALMAN_ROWS = 1000
MAX_EXACT_LEARNING_ROWS = 4000
MAX_EXACT_ROWS = 10_000
MAX_EXACT_ELEMENTS = 4e8  # of the factors of all outputs together


def check_solver(name: str, kernel: Kernel, data: Data, n_outputs: int) -> None:
    """Refuse a solver that cannot handle the kernel or the size, and name those that can."""
    if name == "auto":
        return
    able = [other for other, solver in SOLVERS.items() if solver.supports(kernel, data.X.shape[1])]
    if name not in able:
        raise ValueError(f"solver={name!r} needs {SOLVERS[name].handles}. This kernel and X suit {able}.")
    elements = n_outputs * len(data) ** 2
    if name == "cholesky" and elements > MAX_DENSE_ROWS**2 and not is_weight_space(kernel, data.X):
        raise ValueError(
            f"solver='cholesky' needs {8 * elements / 1e9:,.1f} GB for {len(data):,} distinct rows and "
            f"{n_outputs} output(s); its limit is {8 * MAX_DENSE_ROWS**2 / 1e9:.1f} GB. Use solver='auto' or "
            f"one of {able[1:]}."
        )


def fit_output(
    name: str,
    space: Space,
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
        return best_approximation(space, data, rng, progress)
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
