"""Fit ``y = support(warp⁻¹(f + e))`` with all of its parts learned, which is ``likelihood="auto"``.

The parts are settled in turn: the support from the targets alone, the transform from fits to the targets at
face value, and the noise with its tails in the loop of sites. Pooled effects and trees join the kernel
before the last calibration. The result is stacked with the fit to the
targets as they are. Data that show nothing special get that fit alone.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.detail import with_detail
from skbayes._gp.latent import LatentFit
from skbayes._gp.observation.beside import Beside, kernel_deserves_more, stacked
from skbayes._gp.observation.calibration import calibrated, with_noise, within_marginal
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import Residuals
from skbayes._gp.observation.start import (
    MIN_ROWS,
    PILOT_ROWS,
    first_fits,
    has_skill,
    interpolates,
    with_warp,
    without_wild_targets,
)
from skbayes._gp.observation.support import shown_support, with_natural_bounds, with_shown_support
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.weighing import weight_of_second

INTERVAL_SWEEPS = 3  # These settle the sites of targets that are intervals.
PILED_SHARE, PILED_SWEEPS = 0.3, 7  # With more rows at the bounds, a fit at face value is far off.


class _Settled(NamedTuple):
    """A fit whose rows are not weighted yet, and what its errors show."""

    start: Fit  # with the support
    fit: Fit  # with the sites of intervals too
    residuals: Residuals
    is_exact: bool
    is_piled: bool
    may_weight: bool
    single: LatentFit  # the start's, without a second kernel


def fit_auto(task: Task, likelihood: Warped) -> Fit:
    """Fit the likelihood that the data support."""
    examples = task.examples
    if examples.weights.sum() < MIN_ROWS or np.ptp(examples.y) == 0:
        return with_natural_bounds(task.search(likelihood))
    first, start = first_fits(task, replace(likelihood, support=shown_support(examples)))
    start, beside = without_wild_targets(task, start, is_auto=True), None
    settled = _settled(first, start)
    if start.latent.is_rough and kernel_deserves_more(beside := Beside.of(settled.fit)):
        task = task.in_full
        thorough = task.thorough(start)
        first = thorough if start.likelihood.warp.is_identity else first
        settled = _settled(first, with_warp(task, thorough))
    start, source, residuals, is_exact, is_piled, may_weight, single = settled
    fit, posterior = source, start.latent.posterior
    if may_weight:  # Weight the rows once. That does harm if the large errors are sharp features of f.
        weighted = with_noise(fit).propagated(lambda same: same, 2, bool(residuals.is_wide.any()))
        fit = min(weighted, fit, key=_absolute_error)
    is_plain = fit.latent is start.latent and fit.likelihood.warp.is_identity
    fit = stacked(with_natural_bounds(fit), source, beside)
    if is_exact and is_plain and fit.stack is None and _covers(residuals):
        return within_marginal(fit)
    fit = calibrated(fit)
    # A second fit needs targets with a face value that tells something, and would take long on many rows.
    is_useless = residuals.are_mostly_open or examples.censored.any() or (is_piled and not has_skill(start))
    if is_plain or is_useless or start.latent.is_rough or len(examples) > posterior.rows_to_leave_out:
        return fit
    plain = calibrated(_plain_fit(task, first, replace(start, latent=single, _beliefs={}), fit), beside=fit)
    weight = weight_of_second(fit, plain)
    lead, rival, weight = (fit, plain, weight) if weight <= 0.5 else (plain, fit, 1 - weight)
    return replace(lead, rival=(weight, rival)) if weight else lead


def _settled(first: Fit, start: Fit) -> _Settled:
    is_exact, single = interpolates(start), start.latent
    if not is_exact and (latent := with_detail(single)) is not single:
        start = replace(start, latent=latent, _beliefs={})
    fit = start = with_shown_support(start, start if start.aside.any() else first, has_noise=not is_exact)
    residuals = Residuals.of(fit, *fit.judged())
    is_piled = bool(residuals.n_open > PILED_SHARE * residuals.weights.sum())
    # Weights would hide the errors that some solvers' variances follow, and a rough kernel is not worth them.
    may_weight = not (is_exact or start.latent.posterior.follows_noise or start.latent.is_rough)
    if residuals.is_wide.any() and (may_weight or fit.examples.censored.any()):
        fit = _with_intervals(fit, is_piled)
    return _Settled(start, fit, residuals, is_exact, is_piled, may_weight, single)


def _plain_fit(task: Task, first: Fit, start: Fit, fit: Fit) -> Fit:
    """Return the fit to all targets as they are, with the kernel of an earlier one."""
    likelihood, wild = Warped(support=fit.likelihood.support), start.aside & fit.aside
    if wild.any():  # They have spoiled the first fit's kernel.
        return task.climb(likelihood, wild, start.latent)
    if first.examples is task.examples and not first.latent.is_rough:
        return replace(first, likelihood=likelihood)
    evaluations = int(min(3 * (2 * PILOT_ROWS / len(wild)) ** 3, 3))  # about what the pilot has cost
    return task.climb(likelihood, wild, replace(start.latent, posterior=first.latent.posterior), evaluations)


def _covers(residuals: Residuals) -> bool:
    """Return whether the plain 95% intervals hold their share of the left-out targets."""
    return bool(np.mean(residuals.errors**2 < 1.96**2 * residuals.variances(NoiseModel())) >= 0.95)


def _absolute_error(fit: Fit) -> float:
    rows, belief = fit.judged()
    ends = fit.likelihood.errors(fit.sites.y[rows], belief.mean)
    return float(fit.examples.weights[rows] @ abs(np.clip(0, *ends)))


def _with_intervals(fit: Fit, is_piled: bool) -> Fit:
    """Settle the sites of targets that are intervals.

    At face value, near rows that tie at a bound look like proof that there is no noise, and the kernel then
    takes the noise for detail. So a smooth start competes on the evidence, or replaces a fit without skill.
    """
    starts, space, (_, variance, noise) = [fit], fit.latent.model.space, fit.cavity
    if is_piled and (not has_skill(fit) or np.median(noise) < np.median(variance)):
        starts = [fit] * has_skill(fit) + [fit.smoothed()]

    def log_posterior(fit: Fit) -> float:
        prior = replace(fit.latent.posterior.prior, noise=float(np.median(fit.belief.noise)))
        return fit.log_evidence + space.log_hyperprior(prior.vector)[0]

    tune, n_sweeps = partial(with_noise, varies=False), PILED_SWEEPS if is_piled else INTERVAL_SWEEPS
    return max((each.propagated(tune, n_sweeps, holds_noise=True) for each in starts), key=log_posterior)
