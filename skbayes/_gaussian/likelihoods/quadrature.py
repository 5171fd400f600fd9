"""Moments of functions of a standard normal score, from their values at fixed nodes."""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial

from skbayes._utils.typing import Array

# The trapezoid rule. Unlike Gauss's rule, it copes with a kink, such as that of a floor.
NODES = np.linspace(-9, 9, 91)
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
DEGREES = np.arange(1, 10)  # of the Hermite polynomials in a series; the last stands for all higher ones


def hermite_series(values: Array) -> Array:
    """Return the coefficients on the orthonormal Hermite polynomials, (n, len(DEGREES)).

    ``values`` has a row for each function and a column for each node. The squares of a row's coefficients
    add up to its variance.
    """
    polynomials = hermevander(NODES, DEGREES[-2])[:, 1:] / np.sqrt(factorial(DEGREES[:-1]))
    centred = values - (values @ WEIGHTS)[:, None]
    leading = centred @ (WEIGHTS[:, None] * polynomials)
    rest = np.maximum(centred**2 @ WEIGHTS - np.square(leading).sum(axis=1), 0)
    return np.column_stack([leading, np.sqrt(rest)])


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
