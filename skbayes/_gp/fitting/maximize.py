"""Maximise the evidence from one start, by a quasi-Newton trust-region method with bounds."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.prior import NOISE, Evidence, Prior
from skbayes._utils.hurry import share_of_time_used
from skbayes._utils.typing import Array

Objective: TypeAlias = Callable[[Prior, Data], Evidence]

TOLERANCE = 0.05  # the search stops when a step is predicted to gain less log evidence than this
LEARNING_SHARE = 0.75  # In a hurry, the rest of the time goes to conditioning and to the learners.
MAX_STEP = 2.0  # the largest radius of the trust region, in ``HyperparameterSpace.units``
MAX_LOG_RESCALING = 4.0  # after a larger rescaling the closed form has lost digits, so we evaluate again
ROUNDING = 1e-12  # a log noise this close to its bound counts as lying on it
BFGS_MEMORY = 2  # how many of the latest steps correct the information matrix


class Optimum(NamedTuple):
    """Where a search ended. The value is that of ``penalized``."""

    prior: Prior
    value: float
    converged: bool
    gain: float  # over the start


def _with_replicates(evidence: Evidence, prior: Prior, data: Data) -> Evidence:
    """Add the terms of the rows that were merged away, which depend on the noise alone."""
    extra_rows, scatter, _ = data.replicate_terms()
    along_noise = np.eye(len(evidence.gradient))[NOISE]
    misfit = scatter / prior.noise / 2
    return Evidence(
        evidence.value + data.replicate_log_evidence(prior.noise),
        evidence.gradient + (misfit - extra_rows / 2) * along_noise,
        evidence.information + misfit * np.diag(along_noise),
        None if evidence.fit_gradient is None else evidence.fit_gradient + misfit * along_noise,
    )


def _rescale(evidence: Evidence, space: HyperparameterSpace, vector: Array) -> tuple[Array, Evidence]:
    """Multiply kernel and noise by the best factor ``exp(t)``, which takes no new evaluation."""
    direction, scaled = space.scale_direction, space.scale_direction > 0
    if evidence.fit_gradient is None or not scaled.any():
        return vector, evidence
    # As a function of t, the evidence is a constant minus ``misfit * exp(-t) + half_rows * t``.
    misfit = evidence.fit_gradient @ direction
    half_rows = misfit - evidence.gradient @ direction
    if not min(misfit, half_rows) > 0:
        return vector, evidence
    t = np.log(misfit / half_rows)
    for _ in range(5):  # that t maximises the evidence alone; Newton's method adds the hyperprior
        slope = misfit * np.exp(-t) - half_rows + space.log_hyperprior(vector + t * direction)[1] @ direction
        curvature = misfit * np.exp(-t) + direction @ space.hyperprior_precision @ direction
        t += np.clip(slope / curvature, -1, 1)
    t = np.clip(t, (space.lower - vector)[scaled].max(), (space.upper - vector)[scaled].min())
    return vector + t * direction, Evidence(
        evidence.value - misfit * np.expm1(-t) - half_rows * t,
        evidence.gradient + evidence.fit_gradient * np.expm1(-t),
        evidence.information * np.exp(-t),
    )


def penalized(
    objective: Objective, space: HyperparameterSpace, prior: Prior, data: Data
) -> tuple[Array, Evidence]:
    """Return the hyperparameters, and a solver's evidence plus the merged rows' terms and the hyperprior.

    The hyperparameters are moved to their best overall scale if the solver gives ``fit_gradient``. The value
    is -inf if the solver's algebra fails.
    """
    vector = space.project(prior.vector)
    failure = Evidence(-np.inf, np.zeros(len(vector)), np.zeros((len(vector), len(vector))))
    try:
        evidence = objective(prior, data)
    except np.linalg.LinAlgError:
        return vector, failure
    if not np.isfinite(evidence.value):
        return vector, failure
    unscaled_noise = vector[NOISE]
    vector, evidence = _rescale(_with_replicates(evidence, prior, data), space, vector)
    if vector[NOISE] - unscaled_noise > MAX_LOG_RESCALING:
        return penalized(objective, space, prior.with_vector(vector), data)
    log_density, slope = space.log_hyperprior(vector)
    value, gradient = evidence.value + log_density, evidence.gradient + slope
    curvature = space.hyperprior_precision
    if (excess := vector[0] - vector[NOISE] - space.max_log_ratio) > 0:
        # Penalise too high a ratio of signal to noise. The penalty grows with the number of rows n, because
        # the evidence of noise-free data gains about n / 2 for each unit of excess.
        across = np.eye(len(vector))[0] - np.eye(len(vector))[NOISE]
        value -= len(data) * excess**2 / 2
        gradient -= len(data) * excess * across
        curvature = curvature + len(data) * np.outer(across, across)
    return vector, Evidence(value, gradient, evidence.information + curvature)


def _bfgs_curvature(information: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """Return the information after BFGS updates with the latest steps and their changes of gradient."""
    for step, change in pairs:
        predicted = information @ step
        if step @ change > step @ predicted / 2 > 0:
            information = information + np.outer(change, change) / (step @ change)
            information -= np.outer(predicted, predicted) / (step @ predicted)
    return information


def damped_step(gradient: Array, curvature: Array, radius: float) -> Array:
    """Return Newton's step, damped as in Levenberg-Marquardt until no entry exceeds the radius."""
    values, vectors = np.linalg.eigh(curvature)
    projected, damping = vectors.T @ gradient, 1e-3
    while abs(step := vectors @ (projected / (values.clip(0) + damping))).max() > radius:
        damping *= 1.5
    return step


def _free_directions(space: HyperparameterSpace, vector: Array, gradient: Array) -> Array:
    """Return a direction, as a row, for each hyperparameter that is not pressed against a bound.

    If the noise lies on a bound that depends on the kernel, the kernel's directions carry it along.
    """
    lower, upper = space.limits(vector)
    moving = np.where(gradient > 0, vector < upper, vector > lower)
    directions, end = np.eye(len(vector)), int(gradient[NOISE] > 0)
    if space.noise_range is not None and abs(vector - (lower, upper)[end])[NOISE] < ROUNDING:
        moving[NOISE] = False
        directions[:NOISE, NOISE] = space.noise_range.slope(vector[:NOISE], end)
        along = (directions @ gradient)[:NOISE]
        moving[:NOISE] = np.where(along > 0, (vector < upper)[:NOISE], (vector > lower)[:NOISE])
    return directions[moving]


def maximize(
    objective: Objective,
    space: HyperparameterSpace,
    start: Prior,
    data: Data,
    *,
    tolerance: float = TOLERANCE,
    max_evaluations: int = 100,
    to_beat: float = -np.inf,
    progress: Callable[[str], None] = lambda status: None,
) -> Optimum:
    """Return the nearest maximum of the evidence under the hyperprior.

    Each step maximises a quadratic model within a trust region (Nocedal and Wright 2006, chapter 4). The
    model's curvature is the objective's information matrix with BFGS updates, so a handful of evaluations
    suffice. The search ends when the predicted gain is below ``tolerance``, or far too small to reach
    ``to_beat``.
    """
    units, evaluations, tolerance = space.units, 0, max(tolerance, space.least_gain)

    def evaluate(vector: Array) -> tuple[Array, Evidence]:
        nonlocal evaluations
        evaluations += 1
        vector, evidence = penalized(objective, space, start.with_vector(vector), data)
        progress(f"log evidence {evidence.value:.6g}")
        return vector, evidence

    vector, current = evaluate(space.project(start.vector))
    # If the covariance at the start cannot be factorised, raise the noise until it can.
    most_noise = space.limits(vector)[1][NOISE]
    while current.value == -np.inf and vector[NOISE] < min(most_noise - ROUNDING, np.log(space.all_noise)):
        vector[NOISE] = min(vector[NOISE] + 3, most_noise)
        vector, current = evaluate(vector)
    if current.value == -np.inf or not space.free.any():
        return Optimum(start.with_vector(vector), current.value, True, 0.0)
    first_value = current.value

    pairs: list[tuple[Array, Array]] = []
    radius = MAX_STEP
    while evaluations < max_evaluations and share_of_time_used() < LEARNING_SHARE:
        gradient = current.gradient * units
        directions = _free_directions(space, vector, gradient)
        if not len(directions):
            break
        curvature = _bfgs_curvature(current.information * np.outer(units, units), pairs)
        step = damped_step(directions @ gradient, directions @ curvature @ directions.T, radius) @ directions
        predicted_gain = gradient @ step - step @ curvature @ step / 2
        if predicted_gain < tolerance or (pairs and current.value + 4 * predicted_gain < to_beat):
            break
        trial, proposed = evaluate(space.project(vector + step * units))
        gain = proposed.value - current.value
        if gain < predicted_gain / 4:
            radius = abs(step).max() / (2 if gain > 0 else 3)
        elif gain > predicted_gain / 2:
            radius = min(2 * radius, MAX_STEP)
        if proposed.value > -np.inf:
            pairs = [*pairs, ((trial - vector) / units, gradient - proposed.gradient * units)][-BFGS_MEMORY:]
        if gain > 0:
            vector, current = trial, proposed
    converged = evaluations < max_evaluations
    return Optimum(start.with_vector(vector), current.value, converged, current.value - first_value)
