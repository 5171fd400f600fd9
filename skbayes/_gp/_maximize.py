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
MAX_FREE_RESCALING = 4.0  # in logarithms; beyond it, the rescaled value is a difference of huge numbers
MEMORY = 2  # secant pairs that correct the information matrix


class Optimum(NamedTuple):
    """Where a climb ended; the value includes the replicates and the weak priors."""

    prior: Prior
    value: float
    converged: bool
    gain: float  # over the start


def _with_replicates(found: Evidence, prior: Prior, data: Data) -> Evidence:
    extra_rows, scatter, _ = data.replicate_terms()
    along_noise = np.eye(len(found.gradient))[NOISE]
    misfit = scatter / prior.noise / 2
    return Evidence(
        found.value + data.replicate_log_evidence(prior.noise),
        found.gradient + (misfit - extra_rows / 2) * along_noise,
        None if found.information is None else found.information + misfit * np.diag(along_noise),
        None if found.fit_gradient is None else found.fit_gradient + misfit * along_noise,
    )


def _rescale(found: Evidence, space: Space, vector: Array) -> tuple[Array, Evidence]:
    """Multiply kernel and noise by the best factor ``exp(t)``, which takes no new evaluation."""
    scaling, scaled = space.scaling, space.scaling > 0
    if found.fit_gradient is None or found.information is None or not scaled.any():
        return vector, found
    misfit = found.fit_gradient @ scaling
    half_rows = misfit - found.gradient @ scaling
    if not min(misfit, half_rows) > 0:
        return vector, found
    t = np.log(misfit / half_rows)
    for _ in range(5):  # Newton's method, for the pull of the weak priors
        slope = misfit * np.exp(-t) - half_rows + space.log_belief(vector + t * scaling)[1] @ scaling
        t += np.clip(slope / (misfit * np.exp(-t) + scaling @ space.belief @ scaling), -1, 1)
    t = np.clip(t, (space.lower - vector)[scaled].max(), (space.upper - vector)[scaled].min())
    return vector + t * scaling, Evidence(
        found.value - misfit * np.expm1(-t) - half_rows * t,
        found.gradient + found.fit_gradient * np.expm1(-t),
        found.information * np.exp(-t),
    )


def penalized(objective: Objective, space: Space, prior: Prior, data: Data) -> tuple[Array, Evidence]:
    """Add the merged rows and the weak priors to a solver's evidence; -inf if its algebra fails.

    The hyperparameters come back too, at their best overall scale where the solver allows it.
    """
    vector = np.clip(prior.vector, space.lower, space.upper)
    failure = Evidence(-np.inf, np.zeros(len(vector)))
    try:
        found = objective(prior, data)
    except np.linalg.LinAlgError:
        return vector, failure
    if not np.isfinite(found.value):
        return vector, failure
    unscaled_noise = vector[NOISE]
    vector, found = _rescale(_with_replicates(found, prior, data), space, vector)
    if vector[NOISE] - unscaled_noise > MAX_FREE_RESCALING:
        return penalized(objective, space, prior.with_vector(vector), data)
    log_belief, pull = space.log_belief(vector)
    value, gradient, curvature = found.value + log_belief, found.gradient + pull, space.belief
    if (excess := vector[0] - vector[NOISE] - space.max_log_ratio) > 0:
        # The evidence of noise-free data gains about n / 2 for each unit of excess; this wall outweighs that.
        across = np.eye(len(vector))[0] - np.eye(len(vector))[NOISE]
        value -= len(data) * excess**2 / 2
        gradient -= len(data) * excess * across
        curvature = curvature + len(data) * np.outer(across, across)
    return vector, Evidence(
        value, gradient, None if found.information is None else found.information + curvature
    )


def _curvature(information: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """Return the information after BFGS updates with the latest steps and their changes of gradient."""
    for step, change in pairs:
        pushed = information @ step
        if step @ change > step @ pushed / 2 > 0:
            information = information + np.outer(change, change) / (step @ change)
            information -= np.outer(pushed, pushed) / (step @ pushed)
    return information


def _damped_step(gradient: Array, curvature: Array, radius: float) -> Array:
    """Return Newton's step, damped until no entry exceeds the radius."""
    values, vectors = np.linalg.eigh(curvature)
    projected, damping = vectors.T @ gradient, 1e-3
    while abs(step := vectors @ (projected / (values.clip(0) + damping))).max() > radius:
        damping *= 1.5
    return step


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

    def evaluate(vector: Array) -> tuple[Array, Evidence]:
        nonlocal evaluations
        evaluations += 1
        vector, found = penalized(objective, space, start.with_vector(vector), data)
        progress(f"log evidence {found.value:.6g}")
        return vector, found

    vector, here = evaluate(np.clip(start.vector, space.lower, space.upper))
    while here.value == -np.inf and vector[NOISE] < min(space.upper[NOISE], np.log(space.all_noise)):
        vector[NOISE] = min(vector[NOISE] + 3, space.upper[NOISE])
        vector, here = evaluate(vector)
    if here.value == -np.inf or not space.free.any():
        return Optimum(start.with_vector(vector), here.value, True, 0.0)
    first_value = here.value
    if here.information is None:
        vector, value, converged = _plain_lbfgs(evaluate, space, vector, here, tolerance, max_evaluations)
        return Optimum(start.with_vector(vector), value, converged, value - first_value)

    pairs: list[tuple[Array, Array]] = []
    radius = MAX_STEP
    while evaluations < max_evaluations:
        assert here.information is not None
        gradient = here.gradient * units
        moving = np.where(gradient > 0, vector < space.upper, vector > space.lower)
        if not moving.any():
            break
        curvature = _curvature(here.information * np.outer(units, units), pairs)
        step = np.zeros(len(vector))
        step[moving] = _damped_step(gradient[moving], curvature[np.ix_(moving, moving)], radius)
        promise = gradient @ step - step @ curvature @ step / 2
        if promise < tolerance or (pairs and here.value + 4 * promise < to_beat):
            break
        trial, there = evaluate(np.clip(vector + step * units, space.lower, space.upper))
        gain = there.value - here.value
        if gain < promise / 4:
            radius = abs(step).max() / (2 if gain > 0 else 3)
        elif gain > promise / 2:
            radius = min(2 * radius, MAX_STEP)
        if there.value > -np.inf:
            pairs = [*pairs, ((trial - vector) / units, gradient - there.gradient * units)][-MEMORY:]
        if gain > 0:
            vector, here = trial, there
    return Optimum(
        start.with_vector(vector), here.value, evaluations < max_evaluations, here.value - first_value
    )


def _plain_lbfgs(
    evaluate: Callable[[Array], tuple[Array, Evidence]],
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
        found = evaluate(vector)[1] if offset.any() else first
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
