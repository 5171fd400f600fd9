"""Gross mistakes among the targets, such as a misplaced decimal point.

A row is ordinary, or else a rare mistake whose error follows Cauchy's law. That law's tails are heavier than
any likelihood's, so a target far enough out is always a mistake, and then has no say in the fit.
"""

import numpy as np
from scipy.special import betaln

from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._utils.typing import Array

MISTAKE_SHARE = 1e-3  # the prior probability that a row is a mistake
MAX_VARIANCE_RATIO = 1e6  # A row that tells nothing gets this many times the usual variance.
MAX_ERROR = 1e150  # larger standardised errors are cut, so that their squares are finite


def mistaken_log_density(errors: Array) -> Array:
    """Return the joint log density of being a mistake and of these standardised errors."""
    return np.log(MISTAKE_SHARE / np.pi) - np.log1p(np.minimum(abs(errors), MAX_ERROR) ** 2)


def ordinary_log_density(errors: Array, dof: float) -> Array:
    """Return the log density of Student's t with a variance of 1."""
    squares = np.minimum(abs(errors), MAX_ERROR) ** 2
    if np.isinf(dof):
        return -(squares + np.log(2 * np.pi)) / 2
    return -betaln(dof / 2, 0.5) - np.log(dof - 2) / 2 - (dof + 1) / 2 * np.log1p(squares / (dof - 2))


def set_aside(pseudo: PseudoObservations, latent: Latent, mistakes: Array) -> PseudoObservations:
    """Replace each mistake by what the other rows predict, at next to no weight."""
    vague = MAX_VARIANCE_RATIO * (latent.variance + latent.noise)
    return PseudoObservations(
        np.where(mistakes, latent.mean, pseudo.values), np.where(mistakes, vague, pseudo.variances)
    )
