"""Calibrate a fit on its leave-one-out errors: the noise, its tails and its shape, and the rows set aside."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import optimize

from skbayes._gaussian.likelihoods.base import MAX_VARIANCE_RATIO
from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE, are_mistakes
from skbayes._gaussian.likelihoods.quadrature import NODES, WEIGHTS
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.effects import fit_noise
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import TAILS, Residuals, fit_shape, fit_tails
from skbayes._gp.observation.task import Fit
from skbayes._gp.observation.warps import E_
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

MAX_MISTAKE_SHARE = (
    0.02  # More wild targets than this share of the rows, plus two, are the target's own tail.
)
TILT_PRIOR_STD, MAX_TILT_ROWS = 1.0, 2000


def most_mistakes(n_rows: int) -> int:
    """Return how many of so many rows may be set aside."""
    return 2 + int(MAX_MISTAKE_SHARE * n_rows)


def _categories(fit: Fit) -> Array:
    encoder = fit.latent.model.settings.encoder
    return np.zeros(fit.examples.X.shape[1], bool) if encoder is None else encoder.is_code


def _with_noise(fit: Fit, residuals: Residuals, varies: bool) -> tuple[Fit, Array]:
    if residuals.are_mostly_open:  # Which side of a bound a row lies on says nothing of the noise's form.
        residuals, varies = replace(residuals, tails=residuals.tails[:1]), False
    model, dof, variances = fit_noise(residuals, _categories(fit) if varies else None)
    # The more rows there are, the farther out chance puts some of them.
    share = min(MISTAKE_SHARE, 1 / len(fit.examples)) * residuals.has_mistakes
    fit = replace(fit, likelihood=replace(fit.likelihood, dof=dof, shape=Shape.student(dof), mistake_share=share), noise_model=model)
    if fit.mistakes.sum() > most_mistakes(len(fit.examples)):
        return _with_noise(fit, replace(residuals, has_mistakes=False), varies)
    return fit, variances


def with_noise(fit: Fit, varies: bool = True, tails: tuple[float, ...] = TAILS) -> Fit:
    """Return the fit with the noise model and the tails that its errors show. The noise may be constant."""
    residuals = replace(Residuals.of(fit, *fit.judged()), tails=tails, has_mistakes=len(tails) > 1)
    return _with_noise(fit, residuals, varies)[0]


def _with_replicates(fit: Fit) -> Fit:
    """Return the fit whose noise is at least the scatter among equal inputs, with the same total variance.

    Leave-one-out errors show only the sum of the noise and the variance of f.
    """
    examples, sites, model = fit.examples, fit.sites, fit.noise_model
    weights, values = examples.weights * ~fit.aside, fit.likelihood.warp(examples.y)
    sizes = np.bincount(sites.rows, weights)[sites.rows]
    if model is None or not (is_repeated := (sizes > 1) & ~fit.aside).any():
        return fit
    means = np.bincount(sites.rows, weights * values)[sites.rows]
    y, means, sizes, weights = (each[is_repeated] for each in (values, means, sizes, weights))
    squares, (_, variance, noise) = (
        (y - means / sizes) ** 2 * sizes / (sizes - 1),
        fit.belief.take(is_repeated),
    )
    weights = weights / (variance + noise)
    # One pair's worth of prior, on the side of no change
    share = weights @ (squares - noise) / (weights @ variance + 2)
    return replace(fit, noise_model=replace(model, noise_share=float(np.clip(share, 0, 0.9))))


def calibrated(fit: Fit) -> Fit:
    """Return the fit as it will predict: judged by its solver's own errors, and with their shape."""
    rows, belief = fit.judged(exactly=True)
    residuals = Residuals.of(fit, rows, belief)
    fit, variances = _with_noise(fit, residuals, varies=True)
    shape = fit_shape(residuals, variances, fit.likelihood.dof, ~fit.mistakes[rows])
    fit = set_aside(replace(fit, likelihood=replace(fit.likelihood, shape=shape)), fit.mistakes)
    return _with_replicates(fit)


def unbiased(fit: Fit) -> Fit:
    """Return the fit with its far tails tilted, so that the left-out means agree with the targets' mean.

    Under a transform or a bound, the mean rests on tails that few rows show. The 95% interval stays as it is.
    """
    likelihood, rows = fit.likelihood, fit.judged()[0]
    if fit.examples.censored.any() or (likelihood.warp.is_identity and not likelihood.support.describe()):
        return fit
    rows = evenly_spaced(rows[~fit.aside[rows]], MAX_TILT_ROWS)
    y, weights, belief = fit.examples.y[rows], fit.examples.weights[rows], fit.belief.take(rows)

    def errors(tilt: float) -> Array:
        return replace(likelihood, shape=likelihood.shape.tilted(tilt)).predictive(belief).mean() - y

    chance = np.sqrt(weights @ errors(0) ** 2) or 1.0  # the standard error of the summed errors

    def loss(tilt: float) -> float:
        return (weights @ errors(tilt) / chance) ** 2 + (tilt / TILT_PRIOR_STD) ** 2

    tilt = optimize.minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 0.05}).x
    return replace(fit, likelihood=replace(likelihood, shape=likelihood.shape.tilted(tilt)))


def calibrated_at_face_value(fit: Fit, other: Fit) -> Fit:
    """Return a fit whose errors keep their mean of 0 and their variance, without the mistakes of both."""
    mean, variance, noise = fit.cavity
    fit = set_aside(
        fit, other.aside & are_mistakes((fit.examples.y - mean) / np.sqrt(variance + noise), np.inf)
    )
    rows, belief = fit.judged()
    rows, belief = rows[is_kept := ~fit.aside[rows]], belief.take(is_kept)
    residuals = Residuals.of(replace(fit, likelihood=Warped()), rows, belief)
    model, _, variances = fit_noise(replace(residuals, tails=TAILS[:1], has_mistakes=False), _categories(fit))
    dof = fit_tails(replace(residuals, has_mistakes=False), variances)[0]
    shape = fit_shape(residuals, variances, dof, slice(None))
    shape = replace(shape, errors=shape.errors - shape(NODES) @ WEIGHTS)
    likelihood = replace(fit.likelihood, shape=shape, dof=dof, mistake_share=other.likelihood.mistake_share)
    return _with_replicates(replace(fit, likelihood=likelihood, noise_model=model))


def set_aside(fit: Fit, mistakes: Array) -> Fit:
    """Return the fit in which just these examples have no say."""
    if not (differs := mistakes != fit.aside).any():
        return fit
    sites, examples = fit.sites, fit.examples
    values = np.where(mistakes, fit.cavity.mean, fit.likelihood.warp(examples.y))
    precisions = examples.noise_scale**-2.0 / np.where(mistakes, MAX_VARIANCE_RATIO, 1)
    values, precisions = np.where(differs, [values, precisions], [sites.values, sites.precisions])
    sites = replace(sites, values=values, precisions=precisions)
    # The others' cavities hardly change, so they are not computed again.
    return replace(fit, latent=fit.latent.refit(examples.data(sites)), sites=sites, aside=mistakes)


def within_marginal(fit: Fit) -> Fit:
    """Return the fit whose belief far from the data returns to the targets' own distribution."""
    (rows, belief), settings = fit.judged(), fit.latent.model.settings
    if settings.is_linear:  # A linear model is meant to extrapolate.
        return fit
    # An interval counts with its expected value, so that a pile at a bound does not hide how far f varies.
    is_kept, weights = ~fit.aside[rows], fit.examples.weights[rows]
    values, weights = (belief.mean + Residuals.of(fit, rows, belief).errors)[is_kept], weights[is_kept]
    centre = float(np.average(values, weights=weights))
    variance, span = float(np.average((values - centre) ** 2, weights=weights)), float(np.ptp(values))
    if not variance > 0:
        return fit
    marginal = centre, max(variance, (span / E_("SP", 4.5)) ** 2), (span / 2) ** 2
    return replace(fit, noise_model=replace(fit.noise_model or NoiseModel(), marginal=marginal))
