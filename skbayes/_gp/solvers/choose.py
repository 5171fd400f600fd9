"""Which solver fits an output: the one that the user names, or the choice of ``solver="auto"``."""

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.calibration import validation_loss
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.kernels.structural import scales_itself
from skbayes._gp.prior import Prior
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import MAX_DENSE_ROWS, Posterior, Solver
from skbayes._gp.solvers.cg.solver import CGSolver
from skbayes._gp.solvers.cholesky import CholeskySolver
from skbayes._gp.solvers.fourier import FourierSolver
from skbayes._gp.solvers.inducing import DEFAULT_SIZE, LEARNING_SIZE, InducingSolver, RoughSolver
from skbayes._gp.solvers.kalman.generators import time_column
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
MAX_SMALL_ROWS = 2500  # Beside trees, the kernel of more rows is first fitted roughly.
MAX_SMALL_WORK = 8 * MAX_SMALL_ROWS**3  # So is that of so many classes that they cost more than two do there.
MAX_EXACT_ROWS = 10_000  # What costs more than one Cholesky factor of so many rows is approximated,
MAX_EXACT_ELEMENTS = 4e8  # as it is if the factors of all outputs hold more numbers than this.
SCREENING_ROWS = 30_000  # The inducing points first get a cheap trial on this many rows,
SCREENING_MARGIN = 0.06  # and a full fit only if its validation loss is within this of the neighbours'.


def choose_solver(
    settings: Settings, kernel: Kernel, data: Data, n_conditionings: int = 1, is_noisy: bool = False
) -> type[Solver]:
    """Return the solver that the user names, if it suits the problem, or else the choice of "auto".

    ``n_conditionings`` is about how often the fit will condition on all rows. ``is_noisy`` says that a row
    tells as little as a label does, so that a few neighbours cannot predict well.
    """
    name, n_outputs, (n_rows, n_columns) = settings.solver, settings.n_outputs, data.X.shape
    if name in ("auto", "cholesky") and is_weight_space(kernel, data.X):
        return WeightSpaceSolver
    if name != "auto":
        _check_named(name, kernel, data, n_outputs, settings.solver_size)
        return SOLVERS[name]
    if (
        settings.kernel is not None
        and scales_itself(settings.kernel)
        and time_column(kernel, n_columns) is not None
    ):
        return KalmanSolver
    if n_rows <= MIN_KALMAN_ROWS:
        check_memory(n_outputs * n_rows**2, "Fit fewer columns of y at a time, or merge rare classes.")
        return CholeskySolver
    if KalmanSolver.supports(kernel, n_columns):
        return KalmanSolver
    if settings.is_rough and (n_rows > MAX_SMALL_ROWS or n_conditionings * n_rows**3 > MAX_SMALL_WORK):
        return RoughSolver
    if n_conditionings * n_rows**3 <= MAX_EXACT_ROWS**3 and n_outputs * n_rows**2 <= MAX_EXACT_ELEMENTS:
        return CholeskySolver if n_rows <= CholeskySolver.max_whole_rows else CholeskyAfterBlocks
    if not is_noisy and NeighborSolver.supports(kernel, n_columns):
        return NeighborsOrInducing
    check_memory(2 * n_outputs * DEFAULT_SIZE**2, "Merge rare classes, or pass solver and solver_size.")
    return InducingSolver


def _check_named(name: str, kernel: Kernel, data: Data, n_outputs: int, size: int | None) -> None:
    """Refuse a solver that cannot handle the kernel or the size, and name those that can."""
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
    if name == "cholesky" and elements > MAX_DENSE_ROWS**2:
        raise ValueError(
            f"solver='cholesky' needs {8 * elements / 1e9:,.1f} GB for {len(data):,} distinct rows and "
            f"{n_outputs} output(s); its limit is {8 * MAX_DENSE_ROWS**2 / 1e9:.1f} GB. Use solver='auto' or "
            f"one of {suitable[1:]}."
        )


def takes_views(settings: Settings, data: Data) -> bool:
    """Return whether the default kernel may have views, or the solver needs the plain Matérn kernel."""
    is_long_series = settings.solver == "auto" and data.X.shape[1] == 1 and len(data) > MIN_KALMAN_ROWS
    return settings.solver not in ("kalman", "fourier") and not is_long_series


class CholeskyAfterBlocks(CholeskySolver):
    """The exact posterior, at hyperparameters that come from blocks of rows."""

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        return Solver.learn(self, space, data)


class NeighborsOrInducing(NeighborSolver):
    """The neighbours, which give way to inducing points if those predict left-out rows better."""

    def fit(self, space: HyperparameterSpace, data: Data) -> tuple[Solver, Posterior]:
        distinct, rng = data.without_copies(), self.rng
        prior = Solver.learn(self, space, distinct) if space.free.any() else space.clip(space.typical)
        neighbors, inducing = (
            NeighborSolver(rng, None, self.progress),
            InducingSolver(rng, None, self.progress),
        )
        rows, moments = neighbors.tune(space, prior, distinct)
        held_out = distinct.take(rows)
        to_beat = validation_loss(held_out, *moments)

        others = rng.permutation(np.setdiff1d(np.arange(len(data)), rows, assume_unique=True))
        sample = distinct.take(np.append(rows, others[:SCREENING_ROWS]))
        trial = InducingSolver(rng, LEARNING_SIZE, self.progress).condition_within(space, prior, sample)
        if validation_loss(held_out, *trial.leave_one_out_with_noise(held_out)) < to_beat + SCREENING_MARGIN:
            posterior = inducing.condition_within(space, prior, data)
            if validation_loss(held_out, *posterior.leave_one_out_with_noise(data, rows)) < to_beat:
                return inducing, posterior
        return neighbors, neighbors.condition_within(space, prior, data)
