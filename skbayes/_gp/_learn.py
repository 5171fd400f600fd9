"""Find the hyperparameters: several starts on a few rows, then one climb on many."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbayes._gp._blocks import single_threaded_blas
from skbayes._gp._data import Data
from skbayes._gp._exact import exact_evidence, factorize
from skbayes._gp._maximize import TOLERANCE, Objective, Optimum, maximize
from skbayes._gp._prior import Prior
from skbayes._gp._restart import second_start, start_beneath_trend, without_leading_column
from skbayes._gp._space import Space, smoothness_of, with_smoothness

START_LENGTHS = (1.0, 0.3, 0.1, 0.03)  # times the typical length
START_NOISE = 0.1  # as a share of the variance of y
NOISE_FREE = 1e-6  # likewise
CLEAR_MARGIN = 3.0  # nats by which one nu must beat the next before those beyond it are tried


def _exact_value(prior: Prior, data: Data) -> float:
    try:
        return factorize(prior, data)[2] + data.replicate_log_evidence(prior.noise)
    except np.linalg.LinAlgError:
        return -np.inf


def pilot(space: Space, data: Data) -> Prior:
    """Return a good start, from exact fits of a few hundred rows that the caller has chosen."""
    with single_threaded_blas():
        lengths = START_LENGTHS if space.shortening.any() else START_LENGTHS[:1]
        scaled = [space.start(length, START_NOISE) for length in lengths]
        starts = [max(scaled, key=lambda prior: _exact_value(prior, data))]
        if space.given is not None:
            starts.append(space.given)
        climb = partial(maximize, exact_evidence, space, data=data, tolerance=0.3)
        optima = [climb(start) for start in starts]
        if (other := without_leading_column(space, optima[0].prior)) is not None:
            optima.append(climb(other))
    return max(optima, key=lambda optimum: optimum.value).prior


def refine(
    objective: Objective,
    space: Space,
    start: Prior,
    data: Data,
    *,
    tolerance: float = TOLERANCE,
    max_evaluations: int = 100,
    progress: Callable[[str], None] = lambda status: None,
) -> Optimum:
    """Climb from ``start``; for the default kernel, go on to a rougher or smoother one while that pays.

    A solver that lacks some values of nu passes ``dataclasses.replace(space, smoothness=...)``.
    """
    climb = partial(
        maximize,
        objective,
        space,
        data=data,
        tolerance=tolerance,
        max_evaluations=max_evaluations,
        progress=progress,
    )
    best = climb(start)
    if space.smoothness:
        first = smoothness_of(start)
        rougher = [nu for nu in reversed(space.smoothness) if nu < first]
        smoother = [nu for nu in space.smoothness if nu > first]
        for ladder in (rougher, smoother):
            for nu in ladder:
                # Without noise, a smoother kernel starts too far from its optimum to show its prospects.
                is_patient = nu > first and best.prior.noise < NOISE_FREE * space.all_noise
                rival = climb(with_smoothness(best.prior, nu), to_beat=-np.inf if is_patient else best.value)
                gain = rival.value - best.value
                best = rival if gain > 0 else best
                if not gain > CLEAR_MARGIN:
                    break
            if smoothness_of(best.prior) != first or (ladder and gain > -CLEAR_MARGIN):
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
    space: Space,
    start: Prior,
    data: Data,
    rng: np.random.Generator,
    *,
    dense_rows: Data | None = None,
    tolerance: float = TOLERANCE,
    progress: Callable[[str], None] = lambda status: None,
) -> Prior:
    """Refine ``start``, and the user's values or short length scales too where they look better.

    ``dense_rows`` are distinct rows at the density of the whole data, if ``data`` is not.
    """
    climb = partial(refine, objective, space, data=data, tolerance=tolerance, progress=progress)
    best = climb(start)
    if (short := second_start(space, best.prior, dense_rows or data, rng)) is not None:
        best = max(best, climb(short), key=lambda optimum: optimum.value)
    if (detailed := start_beneath_trend(space, best.prior, dense_rows or data, rng)) is not None:
        rival = maximize(objective, space, detailed, data, tolerance=tolerance, progress=progress)
        best = climb(rival.prior) if rival.value > best.value + CLEAR_MARGIN else best
    if space.given is not None:
        rival = maximize(
            objective, space, space.given, data, tolerance=tolerance, to_beat=best.value, progress=progress
        )
        best = max(best, rival, key=lambda optimum: optimum.value)
    return best.prior
