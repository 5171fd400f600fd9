"""The exact solver for Markov kernels on one column, in O(n) time and memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from skbayes._gp._data import Data
from skbayes._gp._kalman_filter import Filter
from skbayes._gp._kalman_posterior import KalmanPosterior
from skbayes._gp._kalman_terms import is_markov, state_space, term_jacobian
from skbayes._gp._kernel import Kernel
from skbayes._gp._learn import CLEAR_MARGIN, refine
from skbayes._gp._maximize import Optimum, maximize
from skbayes._gp._prior import MEAN, Evidence, Prior
from skbayes._gp._restart import second_start
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._typing import Array

FIRST_ROWS, GROWTH, RUN, N_SCATTERED = 1500, 10, 375, 300  # of the subsets on which the search begins
MAX_BYTES, BYTES_PER_ENTRY = 16e9, 64  # the peak is about eight arrays of a covariance per row
DIFFERENCE_STEP = 1e-3
STALE_DISTANCE = 0.5  # in log hyperparameters
MIN_LENDER, MAX_LOANS = 10_000, 4


def _time_unit(data: Data) -> float:
    """Return a power of two near the spacing of the rows: slopes are then of the size of values."""
    return 2.0 ** np.frexp((data.X[-1, 0] - data.X[0, 0]) / len(data))[1]


def _check_size(kernel: Kernel, n_rows: int) -> None:
    needed = BYTES_PER_ENTRY * n_rows * state_space(kernel, 1.0).size ** 2
    if needed > MAX_BYTES:
        raise ValueError(
            f"solver='kalman' needs about {needed / 1e9:,.0f} GB for {n_rows:,} distinct rows and this "
            f"kernel; its limit is {MAX_BYTES / 1e9:.0f} GB. Use fewer terms, or round X so that rows merge."
        )


def _filter(prior: Prior, data: Data) -> Filter:
    unit = _time_unit(data)
    model = state_space(prior.kernel, unit)
    return Filter(model, data.X[:, 0] / unit, data.y - prior.mean, prior.noise / data.precision)


def _value(prior: Prior, data: Data) -> float:
    try:
        return _filter(prior, data).log_evidence + data.replicate_log_evidence(prior.noise)
    except np.linalg.LinAlgError:
        return -np.inf


def _information(prior: Prior, data: Data, innovations: Array, weights: Array) -> Array:
    """Return ``sum dv dv' / S + dS dS' / (2 S²)`` over the innovations v and their variances S.

    It only shapes the steps of the search, so finite differences are good enough.
    """
    units = np.ones(len(prior.vector))
    units[MEAN] = np.sqrt(prior.noise)
    real = weights > 0
    innovations, weights = innovations[real], weights[real]
    slopes = np.empty((len(units), 2, len(data)))
    for slope, step in zip(slopes, np.diag(DIFFERENCE_STEP * units), strict=True):
        moved = _filter(prior.with_vector(prior.vector + step), data)
        slope[0] = (moved.innovations[real] - innovations) * np.sqrt(weights)
        slope[1] = (moved.weights[real] / weights - 1) / np.sqrt(2)
    flat = slopes.reshape(len(units), -1)
    return flat @ flat.T / np.outer(units, units) / DIFFERENCE_STEP**2


@dataclass
class _Curvature:
    """An information matrix. It costs a pass per hyperparameter, so it is reused while it is about right."""

    information: Array
    prior: Prior
    n_rows: int
    uses: Counter[int] = field(default_factory=Counter)  # by number of rows

    def serves(self, prior: Prior, data: Data) -> bool:
        is_near = abs(self.prior.vector - prior.vector)[:MEAN].max() <= STALE_DISTANCE
        # Scaled up to more rows it is too stiff for slow terms, so a long climb gets a matrix of its own.
        can_lend = self.n_rows >= MIN_LENDER and self.uses[len(data)] < MAX_LOANS
        return is_near and (len(data) == self.n_rows or can_lend)


def _thinned(data: Data, size: int, n_scattered: int = 0) -> Data:
    """Return ``size`` rows in unbroken runs, which show fast changes, and scattered rows for slow ones."""
    if len(data) < 3 * size:
        return data
    runs = np.linspace(0, len(data) - RUN, size // RUN).astype(int)[:, None] + np.arange(RUN)
    # Multiples of the golden ratio spread evenly, yet cannot fall in step with a season.
    scattered = (np.arange(n_scattered) * (np.sqrt(5) - 1) / 2 % 1 * len(data)).astype(int)
    return data.take(np.union1d(runs, scattered))


def _best_length(space: Space, data: Data, n_rows: int) -> Prior:
    """Return the best start among lengths from the whole series down to a few rows."""
    lengths = 4.0 ** -np.arange(np.log(n_rows / 8 + 2) / np.log(4)) if space.shortening.any() else np.ones(1)
    return max((space.start(length, noise_share=1.0) for length in lengths), key=lambda p: _value(p, data))


def _staggered(space: Space, given: Prior, found: Prior) -> Prior:
    """Return a start with lengths from short to long, in the user's order: terms that start alike stay so."""
    is_length, vector = space.shortening < 0, space.typical.vector
    lengths = np.linspace(found.vector[is_length].min() - 1, vector[is_length].max(), is_length.sum())
    vector[is_length] = lengths[given.vector[is_length].argsort().argsort()]
    return replace(found.with_vector(vector), noise=found.noise)


class KalmanSolver(Solver):
    """Filtering and smoothing of the kernel's state-space form."""

    name = "kalman"
    handles = (
        "one input column, and a sum of Matern (nu of 0.5, 1.5 or 2.5), IntegratedWiener, DotProduct "
        "and constant kernels"
    )
    _known: _Curvature | None = None

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        return n_columns == 1 and is_markov(kernel)

    def evidence(self, prior: Prior, data: Data) -> Evidence:
        forward = _filter(prior, data)
        value, found = forward.log_evidence, forward.gradient()
        by_theta = term_jacobian(prior.kernel) @ np.append(found.log_variances, found.log_length_scales)
        innovations, weights = forward.innovations, forward.weights
        del forward  # its states are most of the memory
        known = self._known
        if known is None or not known.serves(prior, data):
            known = self._known = _Curvature(
                _information(prior, data, innovations, weights), prior, len(data)
            )
        known.uses[len(data)] += 1
        information = known.information * (len(data) / known.n_rows)
        return Evidence(value, np.append(by_theta, [found.log_noise, found.mean]), information)

    def learn(self, space: Space, data: Data) -> Prior:
        _check_size(space.typical.kernel, len(data))
        space = replace(space, smoothness=tuple(nu for nu in space.smoothness if nu < np.inf))
        size, prior, subset = FIRST_ROWS, self._pilot(space, data), None
        while subset is not data:
            subset = _thinned(data, size := size * GROWTH)
            prior = refine(self.evidence, space, prior, subset, tolerance=0.25, progress=self.progress).prior
        return prior

    def condition(self, prior: Prior, data: Data) -> Posterior:
        _check_size(prior.kernel, len(data))
        forward, unit = _filter(prior, data), _time_unit(data)
        return KalmanPosterior(
            prior,
            forward.log_evidence,
            unit,
            data.X[:, 0] / unit,
            data.y - prior.mean,
            prior.noise / data.precision,
            forward.before_each_row(),
            forward.after_each_row(),
        )

    def _pilot(self, space: Space, data: Data) -> Prior:
        """Return the best of a few climbs on a few rows."""
        subset = _thinned(data, FIRST_ROWS, N_SCATTERED)
        climb = partial(maximize, self.evidence, space, data=subset, tolerance=0.25, progress=self.progress)

        def challenge(best: Optimum, start: Prior | None) -> Optimum:
            rival = best if start is None else climb(start, to_beat=best.value)
            # A length below the spacing of the rows imitates noise, so less noise has to earn its place.
            margin = CLEAR_MARGIN if rival.prior.noise < 0.95 * best.prior.noise else 0
            return rival if rival.value > best.value + margin else best

        best = climb(_best_length(space, subset, len(data)))
        best = challenge(best, second_start(space, best.prior, _thinned(data, FIRST_ROWS), self.rng))
        best = challenge(best, space.given)
        if space.given is not None and (space.shortening < 0).sum() > 1:
            best = challenge(best, _staggered(space, space.given, best.prior))
        return best.prior
