"""Settle the transform and the gross mistakes, each of which can hide the other."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import iqr

from skbayes._gaussian.likelihoods.base import PseudoObservations
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.fitting.learn import NOISE_FREE
from skbayes._gp.observation.mistakes import (
    gross_mistakes,
    isolated_targets,
    log_evidence_without,
    without,
)
from skbayes._gp.observation.stage import Fit, Task
from skbayes._gp.observation.transform import best_warp, power_warp
from skbayes._gp.solvers.choose import MAX_EXACT_ROWS
from skbayes._utils.typing import Array

MIN_ROWS = 15  # Fewer rows cannot tell one likelihood from another.
PILOT_ROWS = 300
MAX_RESTARTS = 3
MAX_BENT_ROWS = 2000  # A fit to more rows cannot bend far towards one of them.
# A transform that gains less log evidence a row keeps the hyperparameters that it finds. Among many rows
# it must gain more, because a search takes long, and a pilot's sparse rows say little of their dense ones.
RESTART_GAIN, RESTART_GAIN_AMONG_MANY = 0.1, 0.5
WEAK_TRANSFORM_EVALUATIONS, STRONG_TRANSFORM_EVALUATIONS = 1, 6  # of the evidence, in the warm refit
MAX_INTERPOLATION_ERROR = 0.05  # of noise-free targets, as a share of their spread


def interpolates(fit: Fit) -> bool:
    """Return whether the targets are free of noise, so that the errors only show the function."""
    (judged, belief), errors = fit.judged, fit.residuals.errors
    values = fit.likelihood.warp(judged.y)
    is_exact = np.median(belief.noise) < max(np.median(belief.variance) / 10, NOISE_FREE * values.var())
    # A pole, or a row far from the rest, has a large error even without noise. Quantiles overlook it.
    all_are_close = np.sqrt(np.mean(errors**2)) < MAX_INTERPOLATION_ERROR * values.std()
    most_are_close = np.quantile(abs(errors), 0.9) < MAX_INTERPOLATION_ERROR * iqr(values) / 2
    has_all_rows = np.array_equal(fit.latent.rows.noise_scale, fit.examples.noise_scale)
    return bool(is_exact and has_all_rows and (all_are_close or most_are_close))


def pilot(task: Task, likelihood: Warped) -> Warped:
    """Return the likelihood with the transform that an exact fit to a few rows suggests."""
    rng = np.random.default_rng(0)
    exact = partial(task.fit_latent, solver="auto", solver_size=None, rng=rng, n_outputs=1, distinct=None)
    few = task.examples.take(task.examples.sample(PILOT_ROWS))
    few = few.take(np.flatnonzero(~isolated_targets(few)))
    with warnings.catch_warnings():  # The fit to all rows warns of whatever matters.
        warnings.simplefilter("ignore")
        fit = replace(task, examples=few, fit_latent=exact).cold(likelihood)
    warp, gain = best_warp(fit, gross_mistakes(fit)[0])
    if gain < _restart_gain(task) or interpolates(fit):
        return likelihood
    # The transform must cover the targets that the pilot did not see.
    return replace(likelihood, warp=power_warp(task.examples.y, warp.power, warp.centre, warp.scale))


def settle(task: Task, likelihood: Warped, may_warp: bool) -> Fit:
    """Return the fit under the best transform, and without gross mistakes.

    A fit that sees an isolated target can bend until its error looks ordinary. One that does not see it takes
    a rare group or a far row for a mistake. So both are tried, and the evidence decides.
    """
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS:
        return task.cold(likelihood)
    fit, gross = _search(task, likelihood, may_warp, np.zeros(len(examples), bool))
    isolated = isolated_targets(examples) & ~likelihood.censored(examples.y)
    if not isolated.any() or len(examples) > MAX_BENT_ROWS or interpolates(fit):
        return fit
    rival, set_aside = _search(task, likelihood, may_warp, isolated)
    if np.array_equal(gross, set_aside):  # The mistakes never steered the rival's search.
        return rival if gross.any() else fit
    return rival if log_evidence_without(rival, set_aside) > log_evidence_without(fit, gross) else fit


def _restart_gain(task: Task) -> float:
    return RESTART_GAIN if len(task.examples) <= MAX_EXACT_ROWS else RESTART_GAIN_AMONG_MANY


def _search(task: Task, likelihood: Warped, may_warp: bool, gross: Array) -> tuple[Fit, Array]:
    """Fit without the ``gross`` rows, and again while that shows other mistakes or a better transform."""
    examples = task.examples
    fit = task.cold(likelihood, without(examples, gross, float(np.median(examples.y)), np.inf))
    for _ in range(MAX_RESTARTS):
        if interpolates(fit):
            break
        previous, (gross, scores) = gross, gross_mistakes(fit)
        warp, gain = best_warp(fit, gross) if may_warp else (likelihood.warp, 0.0)
        if fit.follows_noise and gain < RESTART_GAIN:  # So weak a transform only evens out the noise.
            warp = likelihood.warp
        has_new_mistakes = (gross != previous).any()
        if warp == likelihood.warp and not has_new_mistakes:
            break
        cleaned = without(examples, gross, likelihood.warp.inverse(fit.belief.mean), scores)
        likelihood = replace(likelihood, warp=warp)
        if not (has_new_mistakes or warp.is_identity or gain > _restart_gain(task)):
            pseudo = PseudoObservations(warp(cleaned.y), fit.posterior.prior.noise * cleaned.noise_scale**2)
            evaluations = STRONG_TRANSFORM_EVALUATIONS if gain > RESTART_GAIN else WEAK_TRANSFORM_EVALUATIONS
            return task.warm(fit, likelihood, pseudo, evaluations), gross
        fit = task.cold(likelihood, cleaned)
    return fit, gross
