"""Climb the evidence from one start."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize

from skbayes._gp._data import Data
from skbayes._gp._prior import NOISE, Evidence, Prior
from skbayes._gp._space import Space
from skbayes._typing import Array

Objective: TypeAlias = Callable[[Prior, Data], Evidence]

TOLERANCE = 0.05  # nats that a further step may still promise
MAX_STEP = 2.0  # in ``Space.units``
MEMORY = 2  # secant pairs that correct the information matrix


class Optimum(NamedTuple):
    """Where a climb ended; the value includes the replicates and the weak priors."""

    prior: Prior
    value: float
    converged: bool


def penalized(objective: Objective, space: Space, prior: Prior, data: Data) -> Evidence:
    """Add the merged rows and the weak priors to a solver's evidence; -inf if its algebra fails."""
    try:
        value, gradient, information = objective(prior, data)
    except np.linalg.LinAlgError:
        return Evidence(-np.inf, np.zeros(len(space.lower)))
    log_belief, pull = space.log_belief(prior.vector)
    extra_rows, scatter, _ = data.replicate_terms()
    pull[NOISE] += (scatter / prior.noise - extra_rows) / 2
    if information is not None:
        information = information + np.diag(space.belief)
        information[NOISE, NOISE] += (scatter / prior.noise + max(extra_rows, 0)) / 4
    value += log_belief + data.replicate_log_evidence(prior.noise)
    return Evidence(value if np.isfinite(value) else -np.inf, gradient + pull, information)


def _direction(gradient: Array, curvature: Array, pairs: list[tuple[Array, Array]], moving: Array) -> Array:
    """Return the L-BFGS step on top of ``curvature``, damped until no entry exceeds ``MAX_STEP``."""
    for step, change in pairs:
        pushed = curvature @ step
        if step @ change > 0.1 * step @ pushed > 0:
            curvature = curvature + np.outer(change, change) / (step @ change)
            curvature -= np.outer(pushed, pushed) / (step @ pushed)
    values, vectors = np.linalg.eigh(curvature[np.ix_(moving, moving)])
    projected = vectors.T @ gradient[moving]
    direction, damping = np.zeros(len(gradient)), 1e-3
    while True:
        direction[moving] = vectors @ (projected / (values.clip(0) + damping))
        if abs(direction).max() <= MAX_STEP:
            return direction
        damping *= 2


def maximize(
    objective: Objective,
    space: Space,
    start: Prior,
    data: Data,
    *,
    tolerance: float = TOLERANCE,
    max_evaluations: int = 100,
    to_beat: float = -np.inf,
    progress: Callable[[str], None] = lambda status: None,
) -> Optimum:
    """Return the nearest maximum of the evidence under the weak priors.

    This is L-BFGS. Where the objective gives an information matrix, that replaces the identity as the first
    guess of the curvature, and a handful of evaluations suffice. The climb ends when a step promises less
    than ``tolerance`` nats, or when it has no prospect of reaching ``to_beat``.
    """
    units, evaluations = space.units, 0

    def evaluate(vector: Array) -> Evidence:
        nonlocal evaluations
        evaluations += 1
        found = penalized(objective, space, start.with_vector(vector), data)
        progress(f"log evidence {found.value:.6g}")
        return found

    vector = np.clip(start.vector, space.lower, space.upper)
    here = evaluate(vector)
    while here.value == -np.inf and vector[NOISE] < min(space.upper[NOISE], 2 * np.log(space.spread)):
        vector[NOISE] = min(vector[NOISE] + 3, space.upper[NOISE])
        here = evaluate(vector)
    if here.value == -np.inf or not space.free.any():
        return Optimum(start.with_vector(vector), here.value, True)
    if here.information is None:
        vector, value, converged = _plain_lbfgs(evaluate, space, vector, here, tolerance, max_evaluations)
        return Optimum(start.with_vector(vector), value, converged)

    pairs: list[tuple[Array, Array]] = []
    while evaluations < max_evaluations:
        assert here.information is not None
        gradient = here.gradient * units
        moving = np.where(gradient > 0, vector < space.upper, vector > space.lower)
        if not moving.any():
            break
        direction = _direction(gradient, here.information * np.outer(units, units), pairs, moving)
        slope = gradient @ direction
        if slope / 2 < tolerance or here.value + 2 * slope < to_beat:
            break
        length = 1.0
        while True:
            trial = np.clip(vector + length * direction * units, space.lower, space.upper)
            there = evaluate(trial)
            if there.value > here.value or length * slope < tolerance:
                break
            # The top of the parabola through both values and the first slope.
            length *= np.clip(length * slope / (2 * (length * slope + here.value - there.value)), 0.2, 0.5)
        if there.value <= here.value:
            if not pairs:
                break
            pairs = []
            continue
        pairs = [*pairs, ((trial - vector) / units, gradient - there.gradient * units)][-MEMORY:]
        vector, here = trial, there
    return Optimum(start.with_vector(vector), here.value, evaluations < max_evaluations)


def _plain_lbfgs(
    evaluate: Callable[[Array], Evidence],
    space: Space,
    start: Array,
    first: Evidence,
    tolerance: float,
    max_evaluations: int,
) -> tuple[Array, float, bool]:
    free, units = space.free, space.units[space.free]
    # SciPy's first step is the gradient itself, and its test of progress is relative to max(|loss|, 1).
    steepness = max(float(np.linalg.norm(first.gradient[free] * units)), 1.0)
    best, best_value = start, first.value

    def loss(offset: Array) -> tuple[float, Array]:
        nonlocal best, best_value
        vector = start.copy()
        vector[free] += offset * units
        found = evaluate(vector) if offset.any() else first
        if found.value > best_value:
            best, best_value = vector, found.value
        return min((first.value - found.value) / steepness, 10.0), -found.gradient[free] * units / steepness

    bounds = optimize.Bounds((space.lower - start)[free] / units, (space.upper - start)[free] / units)
    options = {
        "ftol": tolerance / steepness / 10,
        "gtol": tolerance / steepness,
        "maxfun": max_evaluations,
        "maxls": 6,
    }
    result = optimize.minimize(
        loss, np.zeros(free.sum()), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return best, best_value, result.status != 1
