"""Calibrate a fit on its leave-one-out errors: the noise, its tails and its shape, and the rows set aside."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gp.observation.effects import fit_noise
from skbayes._gp.observation.residuals import TAILS_PENALTY, Residuals, fit_shape
from skbayes._gp.observation.task import Fit

from skbayes._gp.observation.warps import E_
from skbayes._gp.observation.noise import NoiseModel
MARGINAL_FACTOR = E_("MF", 2.0)
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gaussian.likelihoods.quadrature import NODES, WEIGHTS
from skbayes._gaussian.likelihoods.base import MAX_VARIANCE_RATIO
MAX_MISTAKE_SHARE = (
    0.02  # More wild targets than this share of the rows, plus two, are the target's own tail.
)


def most_mistakes(n_rows: int) -> int:
    """Return how many of so many rows may be set aside."""
    return 2 + int(MAX_MISTAKE_SHARE * n_rows)


def calibrated(
    fit: Fit,
    varies: bool = True,
    is_last: bool = False,
    penalty: float = TAILS_PENALTY,
    has_shape: bool = True, at_face_value: bool = False, mistakes: np.ndarray | None = None,
) -> Fit:
    """Return the fit with the noise model and the tails that its errors show. The noise may be constant."""
    examples, (rows, belief), encoder = fit.examples, fit.judged(is_last), fit.latent.model.settings.encoder
    residuals = Residuals.of(replace(fit, likelihood=Warped()) if at_face_value else fit, rows, belief)
    is_category = np.zeros(examples.X.shape[1], bool) if encoder is None else encoder.is_code
    model, dof, variances = fit_noise(residuals, is_category if varies else None, penalty)
    # The more rows there are, the farther out chance puts some of them.
    likelihood = replace(fit.likelihood, dof=dof, mistake_share=min(MISTAKE_SHARE, 1 / len(examples)))
    if mistakes is None:
        mistakes = likelihood.mistakes(examples.targets, model.apply(examples.X, fit.cavity))
        if mistakes.sum() > most_mistakes(len(examples)):
            likelihood, mistakes = replace(likelihood, mistake_share=0.0), np.zeros_like(mistakes)
    if is_last:
        likelihood = replace(
            likelihood,
            shape=fit_shape(residuals, variances, dof, ~mistakes[rows]) if has_shape else Shape.student(dof),
        )
    if at_face_value:
        shape = likelihood.shape
        likelihood = replace(likelihood, shape=replace(shape, errors=shape.errors - shape(NODES) @ WEIGHTS))
    fit = replace(fit, likelihood=likelihood, noise_model=model)
    return _set_aside(fit, mistakes) if is_last else fit


def _set_aside(fit: Fit, mistakes: np.ndarray) -> Fit:
    """Return the fit in which just these examples have no say."""
    if not (differs := mistakes != fit.aside).any():
        return fit
    sites, (mean, _, noise) = fit.sites, fit.cavity
    values = np.where(mistakes, mean, fit.likelihood.warp(fit.examples.y))
    precisions = fit.examples.noise_scale**-2.0 / np.where(mistakes, MAX_VARIANCE_RATIO, 1)
    values, precisions = np.where(differs, [values, precisions], [sites.values, sites.precisions])
    sites = replace(sites, values=values, precisions=precisions)
    # The others' cavities hardly change, so they are not computed again.
    return replace(fit, latent=fit.latent.refit(fit.examples.data(sites)), sites=sites, aside=mistakes)


def within_marginal(fit: Fit) -> Fit:
    """Return the fit whose belief far from the data returns to the spread of the targets, if that matters."""
    values, weights = fit.likelihood.warp(fit.examples.y)[~fit.aside], fit.examples.weights[~fit.aside]
    centre = np.average(values, weights=weights)
    # Where targets pile up at a bound, f varies more than they do.
    rows, belief = fit.judged()
    spread = max(np.average((values - centre) ** 2, weights=weights), np.median(belief.noise) + np.var(belief.mean) * (fit.likelihood.limits(fit.examples.y)[0] < fit.examples.y).any())
    settings = fit.latent.model.settings
    if settings.kernel is not None or settings.is_linear or not spread > 0:
        return fit
    centre = float(np.average(belief.mean, weights=fit.examples.weights[rows]))
    model = replace(fit.noise_model or NoiseModel(), marginal=(centre, MARGINAL_FACTOR * spread))
    return replace(fit, noise_model=model)
