"""The Matérn correlation of any order, ``2 (r / 2)^nu K_nu(r) / Gamma(nu)``, without overflow."""

import functools

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import gammaln, kve

from skbayes._utils.typing import Array

LARGE_ORDER = 30  # from this order on, the Bessel function K_nu overflows and Debye's expansion is used
N_TERMS = 8  # the terms of that expansion, which give about 13 digits
MAX_DISTANCE = 500.0  # distances are capped here; below LARGE_ORDER the correlation is then under 1e-170


@functools.cache
def _debye_series(nu: float) -> Polynomial:
    """Return the sum of ``(-1 / nu)^k u_k(p)`` in Debye's expansion of K_nu (DLMF 10.41.4 and 10.41.9)."""
    p, terms = Polynomial([0, 1]), [Polynomial([1])]
    for _ in range(N_TERMS):
        last = terms[-1]
        terms.append((p**2 * (1 - p**2) * last.deriv() / 2 + ((1 - 5 * p**2) * last).integ() / 8) / -nu)
    return sum(terms[1:], terms[0])


def log_matern(r: Array, nu: float) -> Array:
    """Return the logarithm of the correlation."""
    if nu >= LARGE_ORDER:
        series, root = _debye_series(nu), np.hypot(1, r / nu)
        excess = (r / nu) ** 2 / (1 + root)  # root - 1, without cancellation
        return nu * (np.log1p(excess / 2) - excess) + np.log(series(1 / root) / series(1) / np.sqrt(root))
    r = np.minimum(r, MAX_DISTANCE)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(2) - gammaln(nu) + nu * np.log(r / 2) + np.log(kve(nu, r)) - r
    return np.where(np.isfinite(logs), logs, 0)  # K_nu overflows only where the correlation rounds to 1


def matern_slope(r: Array, nu: float) -> Array:
    """Return ``-2 dk/d(r²)``. Where that is infinite, at r = 0, it only ever multiplies 0."""
    if nu > 1:
        return np.exp(log_matern(r, nu - 1)) / (2 * (nu - 1))
    r = np.where(r > 1e-100, np.minimum(r, MAX_DISTANCE), MAX_DISTANCE)
    return np.exp(-gammaln(nu) - r) * (r / 2) ** (nu - 1) * kve(nu - 1, r)
