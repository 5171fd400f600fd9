"""Fit ``y = support(warp⁻¹(f + e))`` with all of its parts learned, which is ``likelihood="auto"``.

The parts are settled in turn: the support from the targets alone, the transform from fits to the targets at
face value, and the noise with its tails in the loop of sites. The result is stacked with the fit to the
targets as they are. Data that show nothing special get that fit alone.
"""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.calibration import (
    calibrated,
    calibrated_at_face_value,
    unbiased,
    with_noise,
    within_marginal,
)
from skbayes._gp.observation.residuals import Residuals
from skbayes._gp.observation.stacking import weight_of_second
from skbayes._gp.observation.start import first_fits, interpolates, without_wild_targets
from skbayes._gp.observation.support import shown_support, with_natural_bounds
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.warps import E_

OPEN_SHARE = 0.3
MIN_ROWS = 15  # Fewer rows cannot tell one likelihood from another.
# The sweeps that settle targets which are intervals, and those that then weight the rows by their noise.
INTERVAL_SWEEPS, WEIGHTING_SWEEPS = int(E_("SW1", 3)), 2


def fit_auto(task: Task, likelihood: Warped) -> Fit:
    """Fit the likelihood that the data support."""
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS or np.ptp(examples.y) == 0:
        return with_natural_bounds(task.search(likelihood))
    plain, start = first_fits(task, replace(likelihood, support=shown_support(examples)))
    fit = start = weighted = without_wild_targets(task, start, is_auto=True)
    if is_exact := interpolates(fit):
        fit = replace(
            fit, likelihood=replace(fit.likelihood, support=shown_support(examples, has_noise=False))
        )
        if fit.likelihood.warp.is_identity:
            return within_marginal(with_natural_bounds(fit))
    # Weights would hide the errors that a solver's variances follow.
    if not (is_exact or fit.latent.posterior.follows_noise):
        if has_intervals := bool(Residuals.of(fit, *fit.judged()).is_wide.any()):
            fit = _with_intervals(task, fit)
        # Large errors may be sharp features of f and not noise, and then it does harm to weight them down.
        weighted = fit.propagated(with_noise, WEIGHTING_SWEEPS, holds_noise=has_intervals)
        fit = min(weighted, fit, key=_absolute_error)
    is_plain = weighted.latent is start.latent and fit.likelihood.warp.is_identity
    fit = unbiased(within_marginal(with_natural_bounds(calibrated(fit))))
    is_binary = Residuals.of(fit, *fit.judged()).are_mostly_open
    if (
        is_plain
        or is_binary
        or examples.censored.any()
        or len(examples) > fit.latent.posterior.rows_to_leave_out
    ):
        return fit

    likelihood = Warped(support=fit.likelihood.support)
    if start.likelihood.warp.is_identity and not (start.aside & ~fit.aside).any():
        plain = start
    elif (wild := start.aside & fit.aside).any():  # They have spoiled the first fit's kernel.
        plain = task.climb(likelihood, wild, start.latent)
    elif plain.examples is not examples:
        plain = task.climb(likelihood, wild, replace(plain.latent, solver=start.latent.solver), evaluations=0)
    plain = unbiased(within_marginal(calibrated_at_face_value(replace(plain, likelihood=likelihood), fit)))
    weight = weight_of_second(fit, plain)
    if os.environ.get("BOTH"):
        return replace(fit, rival=(weight, plain))
    lead, rival, weight = (fit, plain, weight) if weight <= 0.5 else (plain, fit, 1 - weight)
    return replace(lead, rival=(weight, rival)) if weight else lead


def _absolute_error(fit: Fit) -> float:
    rows, belief = fit.judged()
    ends = fit.likelihood.errors(fit.sites.y[rows], belief.mean)
    return float(fit.examples.weights[rows] @ abs(np.clip(0, *ends)))


def _with_intervals(task: Task, fit: Fit) -> Fit:
    """Settle the sites of targets that are intervals.

    At face value, near rows that tie at a bound look like proof that there is no noise, and the kernel then
    takes the noise for detail. So where it explains most errors, a smooth start competes.
    """
    starts, (rows, belief), model = [fit], fit.judged(), fit.latent.model
    if Residuals.of(fit, rows, belief).n_open > OPEN_SHARE * len(rows) and np.median(
        belief.noise
    ) < np.median(belief.variance):
        noise = float(np.mean((fit.sites.values[rows] - belief.mean) ** 2))
        prior = replace(model.space.clip(model.space.typical), noise=noise)
        starts.append(fit.under(prior))
    tune = partial(with_noise, varies=False)
    return max(
        (start.propagated(tune, INTERVAL_SWEEPS, holds_noise=True) for start in starts), key=_log_score
    )


def _log_score(fit: Fit) -> float:
    prior = replace(fit.latent.posterior.prior, noise=float(np.median(fit.belief.noise)))
    return fit.log_evidence + fit.latent.model.space.log_hyperprior(prior.vector)[0]
