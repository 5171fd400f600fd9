"""The solvers by name, and the fit of one output."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gp._cholesky import CholeskySolver
from skbayes._gp._data import Data
from skbayes._gp._kernel import Kernel
from skbayes._gp._solver import MAX_DENSE_ROWS, Posterior, Solver
from skbayes._gp._space import Space
from skbayes._gp._weight_space import WeightSpaceSolver

SOLVERS: dict[str, type[Solver]] = {solver.name: solver for solver in (CholeskySolver,)}


def _is_weight_space(kernel: Kernel, data: Data) -> bool:
    return WeightSpaceSolver.supports(kernel, data.X.shape[1]) and data.X.shape[1] < len(data)


def check_solver(name: str, kernel: Kernel, data: Data, n_outputs: int) -> None:
    """Refuse a solver that cannot handle the kernel or the size, and name those that can."""
    if name == "auto":
        return
    able = [other for other, solver in SOLVERS.items() if solver.supports(kernel, data.X.shape[1])]
    if name not in able:
        raise ValueError(f"solver={name!r} needs {SOLVERS[name].handles}. This kernel and X suit {able}.")
    elements = n_outputs * len(data) ** 2
    if name == "cholesky" and elements > MAX_DENSE_ROWS**2 and not _is_weight_space(kernel, data):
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
    kind = SOLVERS["cholesky" if name == "auto" else name]
    if kind is CholeskySolver and _is_weight_space(space.typical.kernel, data):
        kind = WeightSpaceSolver
    solver = kind(rng, size, progress)
    prior = solver.learn(space, data.without_copies()) if space.free.any() else space.clip(space.typical)
    return solver, solver.condition(prior, data)
