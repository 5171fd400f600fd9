"""Fit ``y = support(warp⁻¹(f + e))`` with all of its parts learned, which is ``likelihood="auto"``.

The parts are settled in turn: the support from the targets alone, the transform from fits to the targets at
face value, and the noise with its tails in the loop of sites. The result is stacked with the fit to the
targets as they are. Data that show nothing special get that fit alone.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.calibration import calibrated, with_noise, within_marginal
from skbayes._gp.observation.residuals import Residuals
from skbayes._gp.observation.start import MIN_ROWS, first_fits, interpolates, without_wild_targets
from skbayes._gp.observation.support import shown_support, with_natural_bounds
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.weighing import weight_of_second

# The sweeps that settle targets which are intervals, and those that then weight the rows by their noise.
INTERVAL_SWEEPS, WEIGHTING_SWEEPS = 3, 2
PILED_SHARE = 0.3  # With more rows than this at the bounds, a fit at face value can be far off,
LEAST_SKILL = 0.2  # and is dropped if its leave-one-out R² is lower than this.


def fit_auto(task: Task, likelihood: Warped) -> Fit:
    """Fit the likelihood that the data support."""
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS or np.ptp(examples.y) == 0:
        return with_natural_bounds(task.search(likelihood))
    first, start = first_fits(task, replace(likelihood, support=shown_support(examples)))
    fit = start = without_wild_targets(task, start, is_auto=True)
    residuals, posterior = Residuals.of(fit, *fit.judged()), fit.latent.posterior
    is_piled = residuals.n_open > PILED_SHARE * residuals.weights.sum()
    if interpolates(fit):
        fit = fit.with_likelihood(support=shown_support(examples, has_noise=False))
        if fit.likelihood.warp.is_identity:
            return within_marginal(with_natural_bounds(fit))
    elif not posterior.follows_noise:  # Weights would hide the errors that such a solver follows.
        has_intervals = bool(residuals.is_wide.any())
        fit = _with_intervals(fit, is_piled) if has_intervals else fit
        # Large errors may be sharp features of f and not noise, and then it does harm to weight them down.
        fit = min(fit.propagated(with_noise, WEIGHTING_SWEEPS, has_intervals), fit, key=_absolute_error)
    is_plain = fit.latent is start.latent and fit.likelihood.warp.is_identity
    fit = calibrated(with_natural_bounds(fit))
    # A second fit needs targets with a face value that tells something, and would take long on many rows.
    is_useless = residuals.are_mostly_open or examples.censored.any() or (is_piled and not _has_skill(start))
    if is_plain or is_useless or len(examples) > posterior.rows_to_leave_out:
        return fit
    plain = calibrated(_plain_fit(task, first, start, fit), beside=fit)
    weight = weight_of_second(fit, plain)
    lead, rival, weight = (fit, plain, weight) if weight <= 0.5 else (plain, fit, 1 - weight)
    return replace(lead, rival=(weight, rival)) if weight else lead


def _plain_fit(task: Task, first: Fit, start: Fit, fit: Fit) -> Fit:
    """Return the fit to all targets as they are, with the kernel of an earlier one."""
    likelihood, wild = Warped(support=fit.likelihood.support), start.aside & fit.aside
    if wild.any():  # They have spoiled the first fit's kernel.
        return task.climb(likelihood, wild, start.latent)
    if first.examples is task.examples:
        return replace(first, likelihood=likelihood)
    return task.climb(likelihood, wild, replace(first.latent, solver=start.latent.solver), evaluations=0)


def _has_skill(fit: Fit) -> bool:
    return bool(
        np.mean((fit.sites.values - fit.cavity.mean) ** 2) < (1 - LEAST_SKILL) * fit.sites.values.var()
    )


def _absolute_error(fit: Fit) -> float:
    rows, belief = fit.judged()
    ends = fit.likelihood.errors(fit.sites.y[rows], belief.mean)
    return float(fit.examples.weights[rows] @ abs(np.clip(0, *ends)))


def _with_intervals(fit: Fit, is_piled: bool) -> Fit:
    """Settle the sites of targets that are intervals.

    At face value, near rows that tie at a bound look like proof that there is no noise, and the kernel then
    takes the noise for detail. So a smooth start competes on the evidence, or replaces a fit without skill.
    """
    starts, space, (mean, variance, noise) = [fit], fit.latent.model.space, fit.cavity
    if is_piled and (not _has_skill(fit) or np.median(noise) < np.median(variance)):
        smooth = replace(space.clip(space.typical), noise=float(np.mean((fit.sites.values - mean) ** 2)))
        starts = [fit] * _has_skill(fit) + [fit.under(smooth)]

    def log_posterior(fit: Fit) -> float:
        prior = replace(fit.latent.posterior.prior, noise=float(np.median(fit.belief.noise)))
        return fit.log_evidence + space.log_hyperprior(prior.vector)[0]

    tune = partial(with_noise, varies=False)
    return max(
        (each.propagated(tune, INTERVAL_SWEEPS, holds_noise=True) for each in starts), key=log_posterior
    )
