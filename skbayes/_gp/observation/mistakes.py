"""Find the mistakes among the targets that are large enough to mislead the search for hyperparameters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import norm

from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import fit_tails
from skbayes._gp.observation.stage import Fit
from skbayes._utils.typing import Array

MAX_MISTAKE_SCALE = 1e4  # on the noise of a gross mistake; more would cost leave-one-out its precision
GROSS_SHARE = 0.1  # A mistake is gross if it alone raises the mean squared error by this share.
DOMINANT_SHARE = 0.25  # A row with this share of all squared errors is tried as a mistake in any case.
SURE_MISTAKE = 6.0  # Not even a million Gaussian errors reach this many standard deviations by chance.
LOG_SIZE_RANGE = 10.0  # The sizes of mistakes are spread over this range of their logarithm.
ISOLATION = 3.0  # An isolated target lies this many times as far from the median as any ordinary one,
MAX_ISOLATED_SHARE = 0.02  # and at most this share of the rows, or one row, are isolated.


def isolated_targets(examples: Examples) -> Array:
    """Return which targets lie far beyond all others."""
    return _far_from_median(examples) | near_zero(examples.y)


def near_zero(y: Array) -> Array:
    """Mark the least of positive targets, if it lies far below the rest on a logarithmic scale."""
    least, second = y.min(), np.sort(y)[:2].max()
    return (y == least) & (least > 0 and second / least > max(ISOLATION**2, np.median(y) / second))


def _far_from_median(examples: Examples) -> Array:
    distances = abs(examples.y - np.median(examples.y))
    n_most = max(int(MAX_ISOLATED_SHARE * len(examples)), 1)
    largest = np.sort(distances)[::-1][: n_most + 1]
    for far, near in zip(largest[-2::-1], largest[:0:-1], strict=True):
        others = examples.weights @ np.where(distances < far, distances, 0) ** 2
        if far > ISOLATION * near > 0 and far**2 > GROSS_SHARE * others:
            return distances >= far
    return np.zeros(len(examples), bool)


def without(examples: Examples, mistakes: Array, guesses: Array | float, scores: Array | float) -> Examples:
    """Replace each mistake by a guess, and multiply the standard deviation of its noise by its score."""
    ordinary = examples.y[~mistakes]
    y = np.where(mistakes, np.clip(guesses, ordinary.min(), ordinary.max()), examples.y)
    scales = examples.noise_scale * np.where(mistakes, np.minimum(scores, MAX_MISTAKE_SCALE), 1)
    return replace(examples, y=y, noise_scale=scales)


def gross_mistakes(fit: Fit) -> tuple[Array, Array]:
    """Return which mistakes are large enough to mislead the search, and the sizes of all errors."""
    dof, factor = fit_tails(fit.residuals, fit.residuals.variances(NoiseModel()))
    mean, variance, noise = fit.belief
    y, belief = fit.examples.y, fit.belief._replace(variance=factor * variance, noise=factor * noise)
    scores = abs(fit.likelihood.warp(y) - mean) / np.sqrt(belief.variance + belief.noise)
    weights = fit.examples.weights
    is_mistake = replace(fit.likelihood, dof=dof, expects_mistakes=True).mistakes(y, belief)
    # A fit can bend towards a mistake so far that its neighbours' errors make heavy tails look normal.
    is_mistake |= scores**2 > DOMINANT_SHARE * (weights @ scores**2)
    is_mistake &= scores**2 > max(SURE_MISTAKE**2, GROSS_SHARE * weights.sum())
    is_mistake &= ~fit.likelihood.censored(y)
    return is_mistake & (scores**2 > GROSS_SHARE * (weights @ (scores**2 * ~is_mistake))), scores


def log_evidence_without(fit: Fit, mistakes: Array) -> float:
    """Return the log evidence of all targets, if those that the fit has replaced are mistakes."""
    examples, rows, (mean, variance, _) = fit.examples, fit.latent.rows, fit.belief
    stds = np.sqrt(variance + fit.posterior.prior.noise * rows.noise_scale**2)
    terms = fit.likelihood.warp.log_slope(examples.y) * ~fit.likelihood.censored(examples.y)
    # The density of each guess is exchanged for that of a mistake, whose size is uniform in its logarithm.
    sizes = abs(examples.y - np.median(examples.y)) + examples.y[~mistakes].std()
    sizes = np.where(near_zero(examples.y), examples.y, sizes)
    exchanged = np.log(MISTAKE_SHARE / LOG_SIZE_RANGE / sizes) - norm.logpdf(rows.Y[:, 0], mean, stds)
    return fit.latent.log_evidence + float(examples.counts @ np.where(mistakes, exchanged, terms))
