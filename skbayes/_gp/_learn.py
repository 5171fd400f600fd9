"""Find the hyperparameters: several starts on a few rows, then one climb on many."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbayes._gp._blocks import single_threaded_blas
from skbayes._gp._data import Data
from skbayes._gp._exact import exact_evidence, factorize
from skbayes._gp._maximize import TOLERANCE, Objective, Optimum, maximize
from skbayes._gp._prior import Prior
from skbayes._gp._space import Space, smoothness_of, with_smoothness

PILOT_ROWS = 250
START_LENGTHS = (1.0, 0.3, 0.1, 0.03)  # times the typical length
START_NOISE = 0.1  # as a share of the variance of y


def _exact_value(prior: Prior, data: Data) -> float:
    try:
        return factorize(prior, data)[2] + data.replicate_log_evidence(prior.noise)
    except np.linalg.LinAlgError:
        return -np.inf


def pilot(space: Space, data: Data) -> Prior:
    """Return a good start, from exact fits of a few hundred rows that the caller has chosen."""
    with single_threaded_blas():
        lengths = START_LENGTHS if space.shortening.any() else START_LENGTHS[:1]
        starts = [
            max((space.start(length, START_NOISE) for length in lengths), key=lambda p: _exact_value(p, data))
        ]
        if space.given is not None:
            starts.append(space.given)
        optima = [maximize(exact_evidence, space, start, data, tolerance=0.5) for start in starts]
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

    def climb(prior: Prior, to_beat: float = -np.inf) -> Optimum:
        return maximize(
            objective,
            space,
            prior,
            data,
            tolerance=tolerance,
            max_evaluations=max_evaluations,
            to_beat=to_beat,
            progress=progress,
        )

    best = climb(start)
    if space.smoothness:
        first = smoothness_of(start)
        rougher = [nu for nu in reversed(space.smoothness) if nu < first]
        smoother = [nu for nu in space.smoothness if nu > first]
        for ladder in (rougher, smoother):
            for nu in ladder:
                rival = climb(with_smoothness(best.prior, nu), best.value)
                if rival.value <= best.value:
                    break
                best = rival
            if smoothness_of(best.prior) != first:
                break
    if not best.converged:
        warnings.warn(
            f"The hyperparameters were still improving after {max_evaluations} evaluations of the evidence. "
            "Pass the fitted kernel_ as kernel to go on from there, or use a kernel with fewer parameters.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return best
