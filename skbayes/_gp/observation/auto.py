"""Fit ``y = support(warp⁻¹(f + e))``, with all of its parts learned. That is ``likelihood="auto"``.

The parts are settled in turn: the support from the targets alone; the transform from fits to the targets at
face value; and the noise, with its tails, in the loop of sites. Data that show none of them get the Gaussian fit.
"""

from __future__ import annotations

import warnings, os
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.observation.stacking import weight_of_second, DUMP
from skbayes._gp.observation.calibration import within_marginal
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.fitting.learn import NOISE_FREE
from skbayes._gp.observation.calibration import calibrated, most_mistakes
from skbayes._gp.observation.residuals import Residuals, fit_tails
from skbayes._gp.observation.support import shown_support, with_natural_bounds
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.warps import weighted_warp, E_
from skbayes._utils.typing import Array

MIN_ROWS = 15  # Fewer rows cannot tell one likelihood from another.
PILOT_ROWS, MAX_ROWS_WITHOUT_PILOT = 300, 450
# A transform that gains less a row than the first is not worth a refit, nor less than the second a new search.
REFIT_GAIN, SEARCH_GAIN = 0.005, 0.1
EVALUATIONS = 3  # of the evidence, each time the kernel climbs on
SUSPECT_SCORE, SUSPECT_SHARE = 6.0, 0.1
MAX_INTERPOLATION_ERROR = 0.05  # of noise-free targets, as a share of their spread


def interpolates(fit: Fit) -> bool:
    """Return whether the targets are free of noise, so that the errors only show the function."""
    rows, belief = fit.judged()
    values = fit.sites.values[rows]
    is_exact = np.median(belief.noise) < max(np.median(belief.variance) / 10, NOISE_FREE * values.var())
    errors = abs(values - belief.mean)
    # A pole, or a row far from the rest, has a large error even without noise. Quantiles overlook it.
    all_are_close = np.sqrt(np.mean(errors**2)) < MAX_INTERPOLATION_ERROR * values.std()
    most_are_close = np.quantile(errors, 0.9) < MAX_INTERPOLATION_ERROR * stats.iqr(values) / 2
    return bool(is_exact and not fit.aside.any() and (all_are_close or most_are_close))


def _with_warp(task: Task, fit: Fit) -> Fit:
    """Refit under the weighted transform, until that and the kernel agree."""
    for _ in range(2):
        if interpolates(fit):
            break
        warp, gain = weighted_warp(fit)
        if gain < REFIT_GAIN and not (warp.is_identity and not fit.likelihood.warp.is_identity):
            break
        is_far = gain > SEARCH_GAIN and len(task.examples) < 10_000
        fit = task.search(replace(fit.likelihood, warp=warp), fit.aside, fit, 0 if is_far else EVALUATIONS)
        if not is_far:
            break
    return fit


def _suspects(fit: Fit) -> Array:
    """Return the examples whose errors are wild enough to have misled the search for hyperparameters."""
    (mean, variance, noise), weights = fit.cavity, fit.examples.weights
    errors = np.clip(0, *fit.likelihood.errors(fit.examples.targets, mean))
    squares, usual = (values**2 / (variance + noise) for values in (errors, fit.sites.values - mean))
    is_far = squares > SUSPECT_SCORE**2 * np.median(usual) / stats.chi2.median(1)
    is_far &= squares > SUSPECT_SHARE * weights @ (usual * ~is_far)
    return is_far & (squares >= np.sort(squares)[-most_mistakes(len(squares))])


def _score(fit: Fit) -> float:
    """Return the leave-one-out score, with mistakes that follow the same law in y whatever the fit."""
    examples, (mean, variance, noise) = fit.examples, fit.cavity
    dof, factor = fit_tails(Residuals.of(fit, *fit.judged()))
    likelihood = replace(fit.likelihood, shape=Shape.student(dof))
    ordinary = likelihood.log_predictive(
        examples.targets, fit.cavity._replace(variance=factor * variance, noise=factor * noise)
    )
    spread = stats.iqr(examples.y) or examples.y.std()
    mistaken = np.log(MISTAKE_SHARE) + stats.cauchy.logpdf(examples.y, np.median(examples.y), spread)
    return float(examples.weights @ np.logaddexp(ordinary, mistaken))


def robust_start(task: Task, likelihood: Warped, may_warp: bool) -> Fit:
    """Return the fit to the targets at face value or, if that scores better, without the wildest ones.

    Heavy tails give the evidence two peaks. A fit that sees a wild target can bend until its error looks
    ordinary, and one that does not takes a rare group or a far row for a mistake. So both are climbed.
    """
    settle = partial(_with_warp, task) if may_warp else lambda fit: fit
    fit = settle(task.search(likelihood))
    if interpolates(fit) or not (suspects := _suspects(fit)).any():
        return fit
    return max(fit, settle(task.search(fit.likelihood, suspects, fit)), key=_score)


def _pilot(task: Task, likelihood: Warped) -> Warped:
    """Return the likelihood with the transform that an exact fit to a few rows suggests."""
    settings = replace(
        task.settings, solver="auto", solver_size=None, n_outputs=1, rng=np.random.default_rng(0)
    )
    few = replace(task, settings=settings, examples=task.examples.take(task.examples.sample(PILOT_ROWS)))
    with warnings.catch_warnings(action="ignore"):  # The fit to all rows warns of whatever matters.
        fit = few.search(likelihood)
    warp, gain = weighted_warp(fit, task.examples)
    least = SEARCH_GAIN if len(task.examples) < 10_000 else 0.5
    return likelihood if gain < least or interpolates(fit) else replace(likelihood, warp=warp)


def fit_auto(task: Task, likelihood: Warped) -> Fit:
    """Fit the likelihood that the data support."""
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS or np.ptp(examples.y) == 0:
        fit = task.search(likelihood)
        return with_natural_bounds(fit)
    likelihood = replace(likelihood, support=shown_support(examples))
    may_warp = len(np.unique(examples.y)) > 2
    if may_warp and len(examples) > MAX_ROWS_WITHOUT_PILOT:
        likelihood = _pilot(task, likelihood)
    fit = robust_start(task, likelihood, may_warp)
    if interpolates(fit):
        support = shown_support(examples, has_noise=False)
        return within_marginal(with_natural_bounds(replace(fit, likelihood=replace(fit.likelihood, support=support))))

    start, posterior = fit, fit.latent.posterior
    if not posterior.follows_noise:
        has_intervals = bool(Residuals.of(fit, *fit.judged()).is_wide.any())
        if has_intervals:
            fit = fit.propagated(partial(calibrated, varies=False), int(E_("SW1", 3)), EVALUATIONS, holds_noise=True)
        fit = fit.propagated(calibrated, 2, EVALUATIONS, holds_noise=has_intervals)
    is_plain = fit.latent is start.latent and fit.likelihood.warp.is_identity
    fit = within_marginal(with_natural_bounds(calibrated(fit, is_last=True)))
    if is_plain or examples.censored.any() or len(examples) > posterior.rows_to_leave_out:
        return fit
    plain = replace(likelihood, warp=Warp(), support=fit.likelihood.support)
    if not start.likelihood.warp.is_identity:
        start = task.search(plain, fit.aside, start, int(E_("PE",4)))
    rival = within_marginal(calibrated(replace(start, likelihood=plain), is_last=True, at_face_value=True, mistakes=fit.aside))
    weight = weight_of_second(fit, rival)
    DUMP.append((fit, rival, weight))
    if os.environ.get("BOTH"):
        return replace(fit, rival=(weight, rival))
    if weight > 0.5:
        fit, rival, weight = rival, fit, 1 - weight
    return replace(fit, rival=(weight, rival)) if weight else fit
