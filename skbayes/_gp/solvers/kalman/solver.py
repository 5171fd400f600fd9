"""The exact solver for Markov kernels on one column, in O(n) time and memory."""

from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import CLEAR_MARGIN, refine
from skbayes._gp.fitting.maximize import Objective, Optimum, maximize
from skbayes._gp.fitting.restart import short_length_start
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import MEAN, NOISE, Evidence, Prior
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.kalman.block_filter import block_rows
from skbayes._gp.solvers.kalman.block_posterior import BlockPosterior
from skbayes._gp.solvers.kalman.filter import KalmanFilter
from skbayes._gp.solvers.kalman.generators import Generators, time_column
from skbayes._gp.solvers.kalman.posterior import KalmanPosterior
from skbayes._gp.solvers.kalman.states import is_markov, state_space, term_jacobian
from skbayes._utils.memory import check_memory
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

PILOT_ROWS = 1500  # The search tries its starts on this many rows,
RUN_LENGTH = 375  # which come in runs of this many consecutive rows,
SCATTERED_ROWS = 300  # and on this many single rows from all over the series.
SUBSET_GROWTH = 10  # Each later stage of the search has this many times more rows.
DIFFERENCE_STEP = 1e-3  # the step of the finite differences in ``_fisher_information``
STALE_DISTANCE = 0.5  # A cached information matrix is dropped once a log hyperparameter moves this far.
MIN_ROWS_TO_RESCALE = 10_000  # One from this many rows may be scaled up to stand for more rows.


def _time_unit(data: Data) -> float:
    """Return a power of two near the spacing of the rows: slopes are then of the size of values."""
    return 2.0 ** np.frexp((data.X[-1, 0] - data.X[0, 0]) / len(data))[1]


def _goes_row_by_row(kernel: Kernel, n_columns: int) -> bool:
    """Return whether the filter takes one row at a step. Seasons and other columns need blocks of rows."""
    return n_columns == 1 and is_markov(kernel)


def _in_blocks(prior: Prior, data: Data) -> BlockPosterior:
    column = time_column(prior.kernel, data.X.shape[1])
    assert column is not None
    return BlockPosterior.given(prior, data, column)


def _check_size(kernel: Kernel, data: Data) -> None:
    n_rows, n_columns = data.X.shape
    if _goes_row_by_row(kernel, n_columns):  # At its peak, a fit holds about eight state covariances a row.
        per_row = 8 * state_space(kernel, 1.0).size ** 2
    else:  # A block keeps a square of its rows, and a few matrices of the rows or the state by the state.
        generators = Generators(kernel, n_columns)
        size, n_weights = generators.size, sum(term.size for term in generators.weights)
        per_row = block_rows(size) + 5 * size + 4 * size**2 // block_rows(size) + 6 * n_weights
    check_memory(n_rows * per_row, "Use fewer terms under solver='kalman', or round X so that rows merge.")


def _filter(prior: Prior, data: Data) -> KalmanFilter:
    unit = _time_unit(data)
    model = state_space(prior.kernel, unit)
    return KalmanFilter(model, data.X[:, 0] / unit, data.y - prior.mean, prior.noise / data.precision)


def _log_evidence(prior: Prior, data: Data) -> float:
    try:
        run = _filter if _goes_row_by_row(prior.kernel, data.X.shape[1]) else _in_blocks
        return run(prior, data).log_evidence + data.replicate_log_evidence(prior.noise)
    except np.linalg.LinAlgError:
        return -np.inf


def _fisher_information(prior: Prior, data: Data, innovations: Array, precisions: Array) -> Array:
    """Return ``sum dv dv' / S + dS dS' / (2 S²)`` over the innovations v and their variances S.

    It only shapes the steps of the search, so finite differences are good enough.
    """
    units = np.ones(len(prior.vector))
    units[MEAN] = np.sqrt(prior.noise)
    observed = precisions > 0
    innovations, precisions = innovations[observed], precisions[observed]
    slopes = np.empty((len(units), 2, len(data)))
    for slope, step in zip(slopes, np.diag(DIFFERENCE_STEP * units), strict=True):
        moved = _filter(prior.with_vector(prior.vector + step), data)
        slope[0] = (moved.innovations[observed] - innovations) * np.sqrt(precisions)
        slope[1] = (moved.precisions[observed] / precisions - 1) / np.sqrt(2)
    flat = slopes.reshape(len(units), -1)
    return flat @ flat.T / np.outer(units, units) / DIFFERENCE_STEP**2


def _is_stale(earlier: Prior, n_rows: int, prior: Prior, data: Data) -> bool:
    """Return whether an earlier information matrix must be replaced, at a pass for each hyperparameter."""
    has_moved = abs(earlier.vector - prior.vector)[:MEAN].max() > STALE_DISTANCE
    # Scaling up from few rows overstates what more rows say about slow terms.
    return has_moved or (n_rows != len(data) and n_rows < MIN_ROWS_TO_RESCALE)


def _thinned(data: Data, size: int, n_scattered: int = 0) -> Data:
    """Return ``size`` rows in unbroken runs, which show fast changes, plus scattered rows for slow ones."""
    if len(data) < 3 * size:
        return data
    starts = np.linspace(0, len(data) - RUN_LENGTH, size // RUN_LENGTH).astype(int)
    # Multiples of the golden ratio spread evenly, yet cannot fall in step with a season.
    scattered = (np.arange(n_scattered) * (np.sqrt(5) - 1) / 2 % 1 * len(data)).astype(int)
    return data.take(np.union1d(starts[:, None] + np.arange(RUN_LENGTH), scattered))


def _best_length_start(space: HyperparameterSpace, data: Data, n_rows: int) -> Prior:
    """Return the best start among lengths from the whole series down to a few rows."""
    if not space.inverse_length_direction.any():
        return space.clip(space.typical)
    n_lengths = np.log(n_rows / 8 + 2) / np.log(4)
    starts = (space.start(length, noise_share=1.0) for length in 4.0 ** -np.arange(n_lengths))
    return max(starts, key=lambda prior: _log_evidence(prior, data))


def _staggered_start(space: HyperparameterSpace, given: Prior, found: Prior) -> Prior:
    """Return a start whose length scales run from short to long, in the order of the user's values.

    Terms that start with equal length scales get equal gradients, and would never move apart.
    """
    is_length, vector = space.inverse_length_direction < 0, space.typical.vector
    lengths = np.linspace(found.vector[is_length].min() - 1, vector[is_length].max(), is_length.sum())
    vector[is_length] = lengths[given.vector[is_length].argsort().argsort()]
    return replace(found.with_vector(vector), noise=found.noise)


class KalmanSolver(Solver):
    """Kalman filtering and smoothing of the kernel's state-space form (Hartikainen and Särkkä 2010)."""

    name = "kalman"
    handles = (
        "a sum of Trend, Seasonal, Matern (nu of 0.5, 1.5 or 2.5) and IntegratedWiener on one input column, "
        "and of DotProduct and constant kernels on any"
    )
    _cache: tuple[Array, Prior, int] | None = None  # an information matrix, its prior, its number of rows

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        return _goes_row_by_row(kernel, n_columns) or time_column(kernel, n_columns) is not None

    def evidence(self, prior: Prior, data: Data) -> Evidence:
        """Return the exact evidence and gradient, with an information matrix that may be cached."""
        if not _goes_row_by_row(prior.kernel, data.X.shape[1]):
            with one_blas_thread():
                return _in_blocks(prior, data).system.evidence()
        forward = _filter(prior, data)
        value, found = forward.log_evidence, forward.gradient()
        gradient = np.append(term_jacobian(prior.kernel) @ found[:NOISE], found[NOISE:])
        innovations, precisions = forward.innovations, forward.precisions
        del forward  # its states are most of the memory
        if self._cache is None or _is_stale(*self._cache[1:], prior, data):
            self._cache = _fisher_information(prior, data, innovations, precisions), prior, len(data)
        information, _, n_rows = self._cache
        return Evidence(value, gradient, information * (len(data) / n_rows))

    def quick_evidence(self, start: Prior, data: Data) -> tuple[Objective, Data]:
        return self.evidence, data

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        _check_size(space.typical.kernel, data)
        if data.X.shape[1] > 1:  # The subsets below take runs of rows that follow each other in time.
            data = data.take(data.X[:, time_column(space.typical.kernel, data.X.shape[1])].argsort())
        space = replace(space, smoothness=tuple(nu for nu in space.smoothness if nu < np.inf))
        size, prior, subset = PILOT_ROWS, self._pilot(space, data), None
        if len(data) < 3 * PILOT_ROWS and not space.smoothness:  # The pilot has seen all rows.
            return prior
        while subset is not data:
            subset = _thinned(data, size := size * SUBSET_GROWTH)
            prior = refine(self.evidence, space, prior, subset, tolerance=0.25, progress=self.progress).prior
        return prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        _check_size(prior.kernel, data)
        if not _goes_row_by_row(prior.kernel, data.X.shape[1]):
            posterior = _in_blocks(prior, data)
            posterior.system.forward.forget()
            return posterior
        return KalmanPosterior.given(prior, _time_unit(data), data)

    def _pilot(self, space: HyperparameterSpace, data: Data) -> Prior:
        """Return the best optimum from several starts, on a small subset of the rows."""
        subset = _thinned(data, PILOT_ROWS, SCATTERED_ROWS)
        tolerance = 0.1 if subset is data else 0.25
        climb = partial(
            maximize, self.evidence, space, data=subset, tolerance=tolerance, progress=self.progress
        )

        def better_of(best: Optimum, start: Prior | None) -> Optimum:
            rival = best if start is None else climb(start, to_beat=best.value)
            # A length below the spacing of the rows imitates noise, so less noise must win clearly.
            margin = CLEAR_MARGIN if rival.prior.noise < 0.95 * best.prior.noise else 0
            return rival if rival.value > best.value + margin else best

        best = climb(_best_length_start(space, subset, len(data)))
        best = better_of(best, short_length_start(space, best.prior, _thinned(data, PILOT_ROWS), self.rng))
        best = better_of(best, space.given)
        if space.given is not None and (space.inverse_length_direction < 0).sum() > 1:
            best = better_of(best, _staggered_start(space, space.given, best.prior))
        return best.prior
