"""Student's t distribution, which a Gaussian becomes when its variance is integrated out.

Its *dispersion* is its squared scale. At infinite degrees of freedom (``dof``) the distribution is Gaussian,
and the dispersion is the variance.
"""

import numpy as np
from scipy import stats
from scipy.special import ndtri, stdtrit

from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

GAUSSIAN_DOF = 1e30  # stands in for infinite degrees of freedom in formulas that need a finite number


def student_quantiles(dispersion: Array, dof: float | Array, levels: float | Array) -> Array:
    """Return how far quantiles lie from the centre. Without degrees of freedom only the median is finite."""
    informed = np.asarray(dof) > 0
    quantiles = stats.t.ppf(levels, np.where(informed, dof, 1))
    return quantiles * np.where(np.equal(levels, 0.5), 0, np.where(informed, np.sqrt(dispersion), np.inf))


def student_half_width(dispersion: Array, dof: float | Array, coverage: float) -> Array:
    """Return half the width of a central interval."""
    return student_quantiles(dispersion, dof, check_coverage(coverage))


def variance_ratio(dof: float | Array) -> Array:
    """Return the variance divided by the dispersion, ``dof / (dof - 2)``.

    Up to two degrees of freedom that is infinite, and of no use to a caller who draws from a normal
    distribution. There the normal with the same 95% interval stands in, with one degree of freedom at least.
    """
    dof = np.asarray(dof, dtype=float)
    heavy = dof <= 2
    ratio = np.array(1 / (1 - 2 / np.where(heavy, np.inf, dof)))
    ratio[heavy] = (stdtrit(np.maximum(dof[heavy], 1), 0.975) / ndtri(0.975)) ** 2
    return ratio


def student_log_density(errors: Array, dispersion: Array, dof: float | Array) -> Array:
    """Return the log density at a distance ``errors`` from the centre, even if its square would overflow."""
    dof = np.maximum(dof, np.finfo(float).tiny)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        log_z_squared = 2 * np.log(abs(errors)) - np.log(dispersion)
        student_drop = (dof + 1) * np.logaddexp(0, log_z_squared - np.log(dof))
        drop = np.where(np.isinf(dof), errors / dispersion * errors, student_drop)
    return stats.t.logpdf(0, dof) - (np.log(dispersion) + drop) / 2
