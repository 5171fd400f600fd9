"""Fit one output under the likelihood that its data support, which is ``likelihood="auto"``.

A pilot fit to a few rows first suggests a transform of the target. The fit to all rows follows. Its
leave-one-out errors then show gross mistakes, counts, how the noise varies and how heavy its tails are, and a
warm refit weights the rows accordingly. If no step finds anything, the result is the plain Gaussian fit.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.counts import are_counts, fit_counts
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.mistakes import SURE_MISTAKE
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import FIRST_EFFECT_PENALTY, fit_noise, fit_shape
from skbayes._gp.observation.settle import MIN_ROWS, interpolates, pilot, settle
from skbayes._gp.observation.stage import Choice, Fit, Task
from skbayes._gp.observation.transform import starts_with_pile

MIN_DISTINCT_TARGETS = 5  # Fewer values cannot show a transform or the shape of the noise.
MAX_ROWS_WITHOUT_PILOT = 450
# The means may be off by the first share of their errors' spread, or the second of their height over a floor.
MAX_BIAS, MAX_RELATIVE_BIAS = 0.05, 0.03
NEAR_ZERO = 0.005  # the probability below zero at which an interval reaches it
FEW_ROWS, FAR_FROM_ZERO = 50, 5.0  # Among fewer rows, zero is near within so many standard deviations of y.
MISSING_NEGATIVES = 2.0  # If a fit expects more negative targets than this, their absence is no chance.
# The evaluations of the evidence in each warm refit.
REWEIGHT_EVALUATIONS, CENSORED_SCHEDULE = 3, (4, 4, 2)


def fit_auto(task: Task) -> Choice:
    """Fit the likelihood that the data support."""
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS or np.ptp(examples.y) == 0:
        return with_floor_if_near(task.cold(Warped()))
    is_continuous = len(np.unique(examples.y)) >= MIN_DISTINCT_TARGETS
    likelihood = _floor(examples) if is_continuous else Warped()
    if is_continuous and len(examples) > MAX_ROWS_WITHOUT_PILOT:
        likelihood = pilot(task, likelihood)
    fit = settle(task, likelihood, may_warp=True) if is_continuous else task.cold(likelihood)
    if interpolates(fit):
        return with_floor_if_near(fit) if fit.likelihood.warp.is_identity else Choice(fit, fit.likelihood)

    choice = _calibrate(task, fit) if is_continuous else Choice(fit, Normal())
    if isinstance(choice.likelihood, Normal):
        choice = with_floor_if_near(fit)
    if isinstance(choice.likelihood, Normal):
        return choice
    model, (judged, belief) = choice.noise_model or NoiseModel(), fit.judged
    if are_counts(judged, choice.likelihood.predictive(model.apply(judged.X, belief))):
        means = choice.likelihood.predictive(model.apply(examples.X, fit.belief)).mean()
        fit, overdispersion = fit_counts(task, fit, means)
        return Choice(fit, fit.likelihood, overdispersion)
    if choice.noise_model is None:
        return choice
    if fit.follows_noise:
        uncensored = replace(fit, likelihood=replace(fit.likelihood, is_censored=False))
        # A copy of the fit would have to compute its leave-one-out belief again.
        light = _calibrate_lightly(task, uncensored if fit.likelihood.is_censored else fit)
        if not likelihood.is_censored or _is_unbiased(light):
            return light
    if likelihood.is_censored:
        for evaluations in CENSORED_SCHEDULE[:-1]:
            choice = _calibrate(task, task.reweighted(choice, evaluations), is_weighted=True)
        return _calibrate(task, task.reweighted(choice, CENSORED_SCHEDULE[-1]).verified(), is_weighted=True)
    # Large errors may be sharp features of f and not noise, and then it does harm to weight them down.
    weighted = task.reweighted(choice, REWEIGHT_EVALUATIONS)
    if _absolute_error(weighted) < _absolute_error(fit):
        return _calibrate(task, weighted.verified(), is_weighted=True)
    return _calibrate(task, fit.verified()) if fit.is_rough else choice


def _absolute_error(fit: Fit) -> float:
    return float(fit.residuals.weights @ abs(fit.residuals.errors))


def with_floor_if_near(fit: Fit) -> Choice:
    """Return the Gaussian fit, with a floor at zero if it expects negative targets where there are none.

    Rounded targets are probably counts or prices. For them, an interval need only reach zero.
    """
    y = fit.examples.y
    if y.min() < 0 or np.ptp(y) == 0:
        return Choice(fit, Normal())
    judged, (mean, variance, noise) = fit.judged
    below_zero = ndtr(-mean / np.sqrt(variance + noise))
    # The intervals of a small fit are widened afterwards, and new rows lie further out than its own.
    may_reach = len(y) < FEW_ROWS and y.min() < FAR_FROM_ZERO * y.std()
    is_near = (may_reach or below_zero.max() > NEAR_ZERO) and _are_rounded(fit)
    has_floor = is_near or judged.weights @ below_zero > MISSING_NEGATIVES
    return Choice(fit, Warped(floor=0.0) if has_floor else Normal())


def _are_rounded(fit: Fit) -> bool:
    """Return whether the targets are cents, in double or single precision, or were rounded in other units."""
    y = fit.examples.y
    cents = y.round(2)
    with np.errstate(over="ignore"):
        if np.array_equal(y, cents) or np.array_equal(y, cents.astype(np.float32)):
            return True
    # Ties survive a change of currency, and noise that was not rounded never gives one.
    return len(np.unique(y)) < len(y) and not interpolates(fit)


def _floor(examples: Examples) -> Warped:
    """Return the likelihood with the floor that the targets show: a pile at their least value, or zero."""
    values, places = np.unique(examples.y, return_inverse=True)
    ties = np.bincount(places, examples.weights)
    if starts_with_pile(ties) or (values[0] == 0 and ties[0] >= 3):
        return Warped(floor=float(values[0]), is_censored=True)
    return Warped(floor=0.0 if values[0] >= 0 else -np.inf)


def _calibrate(task: Task, fit: Fit, is_weighted: bool = False) -> Choice:
    """Return the noise and the likelihood that the fit's leave-one-out errors show."""
    residuals = fit.residuals
    model, dof, variances = fit_noise(residuals, task.is_category)
    shape = fit_shape(residuals, variances, dof)
    likelihood = replace(fit.likelihood, shape=shape, dof=dof, expects_mistakes=True)
    belief = model.apply(fit.examples.X, fit.belief)
    scores = abs(likelihood.warp(fit.examples.y) - belief.mean) / np.sqrt(belief.variance + belief.noise)
    has_mistakes = (likelihood.mistakes(fit.examples.y, belief) & (scores > SURE_MISTAKE)).any()
    if (
        is_weighted
        or model.effects
        or np.isfinite(dof)
        or shape.is_learned
        or has_mistakes
        or likelihood.is_censored
    ):
        return Choice(fit, likelihood, model)
    return Choice(fit, Normal() if likelihood.warp.is_identity else fit.likelihood)


def _calibrate_lightly(task: Task, fit: Fit) -> Choice:
    """Return the shape of the errors, around the solver's own means and, unless beaten, its own variances."""
    fit = fit.verified()
    residuals = fit.residuals
    model, dof, variances = fit_noise(residuals, task.is_category)
    own = residuals.variances(NoiseModel())
    losses = [residuals.weights @ (residuals.errors**2 / v + np.log(v)) / 2 for v in (own, variances)]
    if losses[1] > losses[0] - FIRST_EFFECT_PENALTY:
        model, variances = NoiseModel(), own
    shape = fit_shape(residuals, variances, dof).standardized()
    return Choice(fit, replace(fit.likelihood, shape=shape, dof=dof, expects_mistakes=True), model)


def _is_unbiased(choice: Choice) -> bool:
    """Return whether the means of the left-out rows are right on average, in spite of a floor."""
    judged, belief = choice.fit.judged
    belief = (choice.noise_model or NoiseModel()).apply(judged.X, belief)
    errors = judged.y - choice.likelihood.predictive(belief).mean()
    allowed = max(MAX_BIAS * errors.std(), MAX_RELATIVE_BIAS * (judged.y.mean() - judged.y.min()))
    return bool(abs(np.average(errors, weights=judged.weights)) < allowed)
