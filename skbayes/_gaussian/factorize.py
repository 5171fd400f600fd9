"""Factorisations of covariance matrices. They call LAPACK directly, to save SciPy's checks and copies."""

import numpy as np
from scipy.linalg import eigh, lapack, qr

from skbayes._utils.typing import Array


def cholesky(matrix: Array, overwrite: bool = False) -> Array:
    """Return the lower factor L of ``matrix = L L'``, in Fortran order with zeros above the diagonal.

    With ``overwrite``, a contiguous symmetric matrix of either order is factorised in place.
    """
    factor, info = lapack.dpotrf(matrix if matrix.flags.f_contiguous else matrix.T, 1, 1, overwrite)
    if info:
        raise np.linalg.LinAlgError(f"The covariance is not positive definite (leading minor {info}).")
    return factor


def log_determinant(factor: Array) -> float:
    """Return ``log |L L'|``."""
    return 2 * float(np.log(factor.diagonal()).sum())


def solve(factor: Array, rhs: Array) -> Array:
    """Return ``(L L')^-1 rhs``."""
    return lapack.dpotrs(factor, rhs, 1)[0]


def whiten(factor: Array, rhs: Array, overwrite: bool = False) -> Array:
    """Return ``L^-1 rhs``."""
    return lapack.dtrtrs(factor, rhs, lower=1, overwrite_b=overwrite)[0]


def lower_inverse(factor: Array, overwrite: bool = False) -> Array:
    """Return the lower triangle of ``(L L')^-1``; the zeros above the diagonal stay."""
    return lapack.dpotri(factor, 1, overwrite)[0]


def inverse_root(factor: Array) -> Array:
    """Return R with ``R R' = (L L')^-1``. It overwrites the factor L."""
    return lapack.dtrtri(factor, lower=1, overwrite_c=True)[0].T


def compress_root(root: Array) -> Array:
    """Return a square root of ``root @ root.T`` with no more columns than rows."""
    if not root.shape[1] > len(root) > 0:
        return root
    return qr(root.T, mode="r", check_finite=False)[0][: len(root)].T


def square_root(cov: Array) -> Array:
    """Return R with ``R R' = cov``, for a covariance that may be singular or badly scaled."""
    scale = np.sqrt(np.maximum(cov.diagonal(), 0))
    divisor = np.where(scale > 0, scale, 1)
    values, vectors = eigh(cov / divisor / divisor[:, None], overwrite_a=True, check_finite=False)
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
