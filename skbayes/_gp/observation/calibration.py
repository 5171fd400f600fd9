"""Calibrate a fit on its leave-one-out errors: the noise, its tails and its shape, and the rows set aside."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE, are_mistakes, mistyped_log_density
from skbayes._gaussian.likelihoods.quadrature import NODES, WEIGHTS
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.effects import fit_noise
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import TAILS, Residuals, fit_shape, fit_tails
from skbayes._gp.observation.task import Fit
from skbayes._utils.typing import Array

MAX_MISTAKE_SHARE = 0.02  # More wild targets than this share, plus two, are the target's own tail.
MISTYPED_ROWS = 0.3  # However long a table is, it is expected to hold no more typing errors than this.
MAX_EXCESS = 10.0  # of the mean squared error over its predicted variance
SPAN_IN_STDS = 4.5  # Far from the data, the targets' range is at most so many standard deviations of f.
MAX_NOISE_SHARE = 0.9  # of the variance of f, that replicates may show to be noise


def most_mistakes(y: Array) -> int:
    """Return how many targets may be set aside. Where most have one value, the others are the point."""
    n_others = np.count_nonzero(y != np.median(y))
    return int(min(2 + MAX_MISTAKE_SHARE * n_others, n_others / 8))


def _with_noise(fit: Fit, residuals: Residuals, varies: bool) -> tuple[Fit, Array]:
    """Return the fit with a noise model and tails, and the variance of each error."""
    if residuals.are_mostly_open:  # Which side of a bound a row lies on says nothing of the noise's form.
        has_mistakes, varies = residuals.has_mistakes and bool(fit.aside.any()), False
        residuals = replace(residuals, tails=residuals.tails[:1], has_mistakes=has_mistakes)
    if fit.examples.censored.any() and residuals.tails == TAILS:  # They would be those of the seen side.
        residuals = replace(residuals, tails=TAILS[:1])
    encoder = fit.latent.model.settings.encoder
    is_category = np.zeros(fit.examples.X.shape[1], bool) if encoder is None else encoder.is_code
    is_category = is_category if encoder is None else is_category[~encoder.is_word]  # Words come last.
    model, dof, variances = fit_noise(residuals, is_category if varies else None)
    # The more rows there are, the farther out chance puts some of them.
    share = min(MISTAKE_SHARE, 1 / len(fit.examples)) * residuals.has_mistakes
    fit = replace(fit, noise_model=model).with_likelihood(
        dof=dof, shape=Shape.student(dof), mistake_share=share
    )
    # Heavy tails can overlook a whole group of wild errors. Those must count in full, as a normal law has it.
    scores = residuals.errors / np.sqrt(variances)
    excess = np.average(scores**2 * ~are_mistakes(scores, dof, share), weights=residuals.weights)
    if residuals.has_mistakes and (fit.mistakes.sum() > most_mistakes(fit.examples.y) or excess > MAX_EXCESS):
        return _with_noise(fit, replace(residuals, tails=residuals.tails[:1], has_mistakes=False), varies)
    return fit, variances


def with_noise(fit: Fit, varies: bool = True, tails: tuple[float, ...] = TAILS) -> Fit:
    """Return the fit with the noise model and the tails that its errors show. The noise may be constant."""
    residuals = replace(Residuals.of(fit, *fit.judged()), tails=tails, has_mistakes=len(tails) > 1)
    return _with_noise(fit, residuals, varies)[0]


def _mistakes(fit: Fit) -> Array:
    """Return the examples that lie too far out for the tails, or are likelier to be mistyped than not."""
    examples, likelihood, model = fit.examples, fit.likelihood, fit.noise_model or NoiseModel()
    rarity = min(1, MISTYPED_ROWS / MISTAKE_SHARE / len(examples))
    mistyped = mistyped_log_density(examples.y) + np.log(rarity)

    def among(rows: Array, belief: Latent) -> Array:
        is_typo = mistyped[rows] > likelihood.log_predictive(fit.sites.y[rows], belief)
        return likelihood.mistakes(fit.sites.y[rows], belief) | (is_typo & ~examples.censored[rows])

    found = among(np.arange(len(examples)), fit.belief) & bool(likelihood.mistake_share)
    if fit.is_blockwise and len(rows := np.flatnonzero(found)):  # A block sees less than the solver does.
        found[rows] = among(rows, model.apply(examples.X[rows], fit.exact_cavity(rows)))
    return found if found.sum() <= most_mistakes(examples.y) else found & fit.mistakes


def calibrated(fit: Fit, beside: Fit | None = None) -> Fit:
    """Return the fit as it will predict, judged by the errors that its solver really makes.

    A fit that stands ``beside`` another is there for its mean. It takes its errors at face value, so they
    keep their variance and their mean of 0, and it sets aside only what both fits find wild.
    """
    rows, belief = fit.judged(exactly=True)
    if beside is None:
        fit, variances = _with_noise(fit, residuals := Residuals.of(fit, rows, belief), varies=True)
        mistakes, share = _mistakes(fit), fit.likelihood.mistake_share
    else:
        mistakes, share = beside.aside & _mistakes(fit.with_likelihood(mistake_share=MISTAKE_SHARE)), 0.0
        rows, belief = rows[~mistakes[rows]], belief.take(~mistakes[rows])
        residuals = replace(Residuals.of(replace(fit, likelihood=Warped()), rows, belief), has_mistakes=False)
        fit, variances = _with_noise(fit, replace(residuals, tails=TAILS[:1]), varies=True)
    dof = fit.likelihood.dof if share else fit_tails(replace(residuals, has_mistakes=False), variances)[0]
    shape = fit_shape(residuals, variances, dof, ~mistakes[rows])
    if beside is not None:
        shape = replace(shape, errors=shape.errors - shape(NODES) @ WEIGHTS)
        share = beside.likelihood.mistake_share
    fit = fit.with_likelihood(shape=shape, dof=dof, mistake_share=share).without(mistakes)
    return _unbiased(within_marginal(_with_replicates(fit)))


def _with_replicates(fit: Fit) -> Fit:
    """Return the fit whose noise is at least the scatter among equal inputs, with the same total variance.

    Leave-one-out errors show only the sum of the noise and the variance of f.
    """
    groups, weights, y = (
        fit.sites.rows,
        fit.examples.weights * ~fit.aside,
        fit.likelihood.warp(fit.examples.y),
    )
    sizes, totals = (np.bincount(groups, terms)[groups] for terms in (weights, weights * y))
    if fit.noise_model is None or not (rows := (sizes > 1) & ~fit.aside).any():
        return fit
    (_, variance, noise), sizes = fit.belief.take(rows), sizes[rows]
    squares, weights = (
        (y[rows] - totals[rows] / sizes) ** 2 * sizes / (sizes - 1),
        weights[rows] / (variance + noise),
    )
    share = weights @ (squares - noise) / (weights @ variance + 2)  # One more pair speaks for no change.
    return replace(
        fit, noise_model=replace(fit.noise_model, noise_share=float(np.clip(share, 0, MAX_NOISE_SHARE)))
    )


def within_marginal(fit: Fit) -> Fit:
    """Return the fit whose belief far from the data returns to the targets' own distribution."""
    rows, belief = fit.judged()
    # An interval counts with its expected value, so that a pile at a bound does not hide how far f varies.
    values = (belief.mean + Residuals.of(fit, rows, belief).errors)[~fit.aside[rows]]
    weights = fit.examples.weights[rows][~fit.aside[rows]]
    centre, span = float(np.average(values, weights=weights)), float(np.ptp(values))
    if fit.latent.model.settings.is_linear or not span:  # A linear model is meant to extrapolate.
        return fit
    most = max(float(np.average((values - centre) ** 2, weights=weights)), (span / SPAN_IN_STDS) ** 2)
    return replace(
        fit, noise_model=replace(fit.noise_model or NoiseModel(), marginal=(centre, most, span**2 / 4))
    )


def _unbiased(fit: Fit) -> Fit:
    """Return the fit with its far tails tilted, so that the left-out means agree with the targets' mean.

    Under a transform or a bound, the mean rests on tails that few rows show. The 95% interval stays as it is.
    """
    likelihood, (rows, cavity) = fit.likelihood, fit.judged(exactly=True)
    if fit.examples.censored.any() or (likelihood.warp.is_identity and not likelihood.support.describe()):
        return fit
    belief = (fit.noise_model or NoiseModel()).apply(fit.examples.X[rows], cavity).take(~fit.aside[rows])
    rows = rows[~fit.aside[rows]]
    y, weights = fit.examples.y[rows], fit.examples.weights[rows]

    def errors(tilt: float) -> Array:
        return replace(likelihood, shape=likelihood.shape.tilted(tilt)).predictive(belief).mean() - y

    # The summed errors are normal with this standard deviation, and the tilt has a standard normal prior.
    chance = np.sqrt(weights @ errors(0) ** 2) or 1.0
    best = optimize.minimize_scalar(
        lambda tilt: (weights @ errors(tilt) / chance) ** 2 + tilt**2, bounds=(-3, 3), options={"xatol": 0.05}
    )
    return fit.with_likelihood(shape=likelihood.shape.tilted(best.x))
