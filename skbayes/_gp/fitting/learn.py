"""Find the hyperparameters: try several starts on a few rows, then refine the best on many."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbayes._gp.data import Data
from skbayes._gp.exact import exact_evidence, factorize
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace, smoothness_of, with_smoothness
from skbayes._gp.fitting.maximize import TOLERANCE, Objective, Optimum, maximize
from skbayes._gp.fitting.restart import short_length_start, start_beneath_trend
from skbayes._gp.prior import Prior
from skbayes._utils.threads import one_blas_thread

START_LENGTHS = (1.0, 0.3, 0.1, 0.03)  # the length scales to start from, as multiples of the typical ones
START_NOISE = 0.1  # the noise to start from, as a share of the variance of y
NOISE_FREE = 1e-6  # below this share, the data count as free of noise
CLEAR_MARGIN = 3.0  # a lead in log evidence that counts as decisive; a Bayes factor of 20


def _exact_value(prior: Prior, data: Data) -> float:
    try:
        return factorize(prior, data)[2] + data.replicate_log_evidence(prior.noise)
    except np.linalg.LinAlgError:
        return -np.inf


def multi_start(space: HyperparameterSpace, data: Data) -> Prior:
    """Return a good start, from exact fits of a few hundred rows that the caller has chosen."""
    with one_blas_thread():
        lengths = START_LENGTHS if space.inverse_length_direction.any() else START_LENGTHS[:1]
        scaled = [space.start(length, START_NOISE) for length in lengths]
        starts = [max(scaled, key=lambda prior: _exact_value(prior, data))]
        if space.given is not None:
            starts.append(space.given)
        optima = [maximize(exact_evidence, space, start, data, tolerance=0.3) for start in starts]
    return max(optima, key=lambda optimum: optimum.value).prior


def refine(
    objective: Objective,
    space: HyperparameterSpace,
    start: Prior,
    data: Data,
    *,
    tolerance: float = TOLERANCE,
    max_evaluations: int = 100,
    progress: Callable[[str], None] = lambda status: None,
) -> Optimum:
    """Maximise from ``start``; for the default kernel, then step through nu while the evidence rises.

    A solver that lacks some values of nu passes ``dataclasses.replace(space, smoothness=...)``.
    """
    run_from = partial(
        maximize,
        objective,
        space,
        data=data,
        tolerance=tolerance,
        max_evaluations=max_evaluations,
        progress=progress,
    )
    best = run_from(start)
    if space.smoothness:
        first = smoothness_of(start)
        rougher = [nu for nu in reversed(space.smoothness) if nu < first]
        smoother = [nu for nu in space.smoothness if nu > first]
        for candidates in (rougher, smoother):
            for nu in candidates:
                # Without noise, a smoother kernel starts far from its optimum: do not give it up early.
                must_finish = nu > first and best.prior.noise < NOISE_FREE * space.all_noise
                other = run_from(
                    with_smoothness(best.prior, nu), to_beat=-np.inf if must_finish else best.value
                )
                gain = other.value - best.value
                best = other if gain > 0 else best
                if not gain > CLEAR_MARGIN:
                    break
            # Smoother kernels are tried only if the next rougher one was clearly worse, or there is none.
            if smoothness_of(best.prior) != first or (candidates and gain > -CLEAR_MARGIN):
                break
    if not best.converged:
        warnings.warn(
            f"The hyperparameters were still improving after {max_evaluations} evaluations of the evidence. "
            "Pass the fitted kernel_ as kernel to go on from there, or use a kernel with fewer parameters.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return best


def search(
    objective: Objective,
    space: HyperparameterSpace,
    start: Prior,
    data: Data,
    rng: np.random.Generator,
    *,
    dense_rows: Data | None = None,
    tolerance: float = TOLERANCE,
    progress: Callable[[str], None] = lambda status: None,
) -> Prior:
    """Refine ``start``, then try the restarts and the user's own values, and return the best.

    ``dense_rows`` are distinct rows at the density of the whole data, if ``data`` is not.
    """
    run_from = partial(refine, objective, space, data=data, tolerance=tolerance, progress=progress)
    best = run_from(start)
    if (short := short_length_start(space, best.prior, dense_rows or data, rng)) is not None:
        best = max(best, run_from(short), key=lambda optimum: optimum.value)
    if (detailed := start_beneath_trend(space, best.prior, dense_rows or data, rng)) is not None:
        other = maximize(objective, space, detailed, data, tolerance=tolerance, progress=progress)
        best = run_from(other.prior) if other.value > best.value + CLEAR_MARGIN else best
    if space.given is not None:
        other = maximize(
            objective, space, space.given, data, tolerance=tolerance, to_beat=best.value, progress=progress
        )
        best = max(best, other, key=lambda optimum: optimum.value)
    return best.prior
