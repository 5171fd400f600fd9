"""Moments of functions of a standard normal score, from their values at fixed nodes."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from scipy.special import factorial

from skbayes._utils.typing import Array

# The trapezoid rule. Unlike Gauss's rule, it copes with a kink, such as that of a floor.
NODES = np.linspace(-9, 9, 91)
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
DEGREES = np.arange(1, 10)  # of the Hermite polynomials in a series; the last stands for all higher ones
GAUSS_NODES, GAUSS_WEIGHTS = hermegauss(15)  # for smooth integrands
MAX_REFINEMENTS = 30


def tilted_moments(log_factor: Callable[[Array], Array], n_rows: int) -> tuple[Array, Array, Array]:
    """Return the log integral, the mean and the variance of ``N(z; 0, 1) exp(log_factor(z))`` for each row.

    The nodes move to the last estimate until it holds, so the factor may be far narrower than the normal, or
    far out in its tail (Naylor and Smith 1982).
    """
    mean, std = np.zeros((n_rows, 1)), np.ones((n_rows, 1))
    log_weights = np.log(GAUSS_WEIGHTS / GAUSS_WEIGHTS.sum()) + GAUSS_NODES**2 / 2
    for _ in range(MAX_REFINEMENTS):
        z = mean + std * GAUSS_NODES
        logs = np.maximum(log_factor(z), -1e300) - z**2 / 2 + log_weights
        peak = logs.max(axis=1, keepdims=True)
        total = (weights := np.exp(logs - peak)).sum(axis=1, keepdims=True)
        log_integral, shift = peak + np.log(total * std), weights @ GAUSS_NODES[:, None] / total
        ratio = np.sqrt((weights * (GAUSS_NODES - shift) ** 2).sum(axis=1, keepdims=True) / total)
        # Where the outermost node has the weight, the peak lies beyond it, and nothing is known of its width.
        ratio = np.where(abs(shift) > GAUSS_NODES[-2], 1.5, np.maximum(ratio, 0.3))
        mean, std = mean + std * shift, std * ratio
        if (abs(shift) < 0.7).all() and (abs(np.log(ratio)) < 0.2).all():
            break
    return log_integral[:, 0], mean[:, 0], std[:, 0] ** 2


def _polynomials(scores: Array) -> Array:
    """Return the orthonormal Hermite polynomials of the degrees from 0, on a last axis."""
    return hermevander(scores, DEGREES[-2]) / np.sqrt(factorial(DEGREES - 1))


def hermite_series(values: Array) -> tuple[Array, Array]:
    """Return the leading coefficients on the orthonormal Hermite polynomials, and the variances.

    ``values`` has a row for each function and a column for each node.
    """
    centred = values - (values @ WEIGHTS)[:, None]
    return centred @ (WEIGHTS[:, None] * _polynomials(NODES)[:, 1:]), centred**2 @ WEIGHTS


def step_series(steps: Array) -> Array:
    """Return the leading coefficients of functions that rise by 1 at each of these scores, (n, m)."""
    steps = np.clip(steps, -30, 30)
    heights = np.exp(-(steps**2) / 2) / np.sqrt(2 * np.pi)
    return np.einsum("nm,nmk->nk", heights, _polynomials(steps)[..., :-1]) / np.sqrt(DEGREES[:-1])


def with_remainder(leading: Array, variance: Array) -> Array:
    """Return the series with a last coefficient that makes its squares add up to the variance."""
    return np.column_stack([leading, np.sqrt(np.maximum(variance - np.square(leading).sum(axis=1), 0))])


def without_noise(series: Array, signal_share: Array) -> Array:
    """Return the series of each function's mean over the part of its score that is noise."""
    return series * signal_share[:, None] ** (DEGREES / 2)


def series_covariance(series: Array, correlation: Array) -> Array:
    """Return the covariance between functions whose scores have this correlation, by Mehler's formula."""
    covariance = np.zeros_like(correlation)
    for coefficients in series.T[::-1]:  # Horner's rule; the term of degree k has the correlation to the k
        covariance += np.outer(coefficients, coefficients)
        covariance *= correlation
    return covariance
