"""A Gaussian prior over the coefficients, in the user's units.

Such a prior does not scale with the noise, so an unknown noise variance has no closed form. It is
integrated on a grid, and the mixture is summarised by a Student-t. That is exact for a very tight
prior and for a very vague one.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, polygamma, softmax

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.factorize import compress_root
from skbayes._gaussian.spectrum import Spectrum, diagonalize
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.priors.quadrature import NEGLIGIBLE_LOG_MASS, adaptive_grid
from skbayes._linear.problem import EPS, Problem
from skbayes._utils.typing import Array

GRID_SIZE = 401  # the nodes on which the log noise is integrated
ROUNDING = 1e-12  # A singular value under this share of the terms that it sums is rounding error.
MAX_COUNT = 1e15  # With a larger sum of sample_weight, rounding swamps the log evidence on the grid.


def gaussian_posterior(problem: Problem, noise: Array | None, prior: Gaussian) -> CoefficientPosterior:
    """Return the posterior under ``coef ~ prior``, the same prior for each output."""
    if noise is None and problem.count > MAX_COUNT:
        raise ValueError(
            f"sample_weight sums to {problem.count:.3g}, over a Gaussian prior's limit of {MAX_COUNT:.0e}. "
            "It counts rows: rescale it, or pass measurement errors as noise_scale."
        )
    design = problem.dense_design() / np.where(problem.inverse_scale > 0, problem.inverse_scale, np.inf)
    spectrum = diagonalize(design @ prior._root, problem.targets - (design @ prior.mean)[:, None])
    basis = prior._root @ spectrum.directions
    # Where the rows fit exactly the noise tends to zero, and rounding must not pass for evidence.
    sizes = np.linalg.norm(design, axis=0) @ abs(prior._root) @ abs(spectrum.directions)
    seen = spectrum.singular_values > ROUNDING * (sizes + EPS * sizes.max(initial=0))
    floor = problem.least_misfit + ROUNDING**2 * (spectrum.projections**2).sum(axis=0)
    spectrum = spectrum._replace(
        singular_values=spectrum.singular_values * seen, residual=spectrum.residual + floor
    )
    if noise is None:
        outputs = (_integrate_noise(problem, spectrum, basis, j) for j in range(len(spectrum.residual)))
        means, roots, *scalars = zip(*outputs, strict=True)
        noise, dof, log_evidence = np.array(scalars)
        weights = GaussianWeights.from_roots(prior.mean + np.array(means) @ basis.T, roots)
    else:
        shift, variances = spectrum.update(noise)
        weights = GaussianWeights(prior.mean + (basis @ shift).T, basis, variances)
        dof, log_evidence = np.full(len(noise), np.inf), spectrum.log_evidence(noise, problem.dof)
    prior_variance = np.repeat(prior.std[:, None] ** 2, len(dof), axis=1)
    return CoefficientPosterior(weights, noise, dof, prior_variance, log_evidence)


def hold_noise(problem: Problem, noise: Array, prior: Gaussian) -> CoefficientPosterior:
    """Return the posterior at the estimated noise alone. Leverages do not hold for the mixture."""
    if problem.dof <= len(problem.x_std):
        # The rows can be fitted exactly, so the noise may be too small to keep leverages below one.
        noise = np.maximum(noise, 1e-9 * ((problem.x_std * prior.std) ** 2).sum())
    return gaussian_posterior(problem, noise, prior)


def _integrate_noise(
    problem: Problem, spectrum: Spectrum, basis: Array, output: int
) -> tuple[Array, Array, float, float, float]:
    """Return the mean along ``basis``, a root of the dispersion, the noise, the dof and the evidence."""
    spectrum = spectrum.output(output)
    noises, log_masses = _noise_grid(problem, spectrum, output)
    masses = softmax(log_masses)
    means, variances = spectrum.update(noises)

    # A Student-t is a Gaussian with variance V = dispersion * dof / chi^2: match E[1 / V] and Var[log V]
    # to those of the predictive variance at a typical row.
    typical = noises * problem.count / problem.weight + (problem.x_std**2 @ basis**2) @ variances
    log_variance = masses @ (np.log(typical) - masses @ np.log(typical)) ** 2
    dof = np.inf
    if log_variance > 1e-12:
        dof = 2 * np.exp(brentq(lambda x: polygamma(1, np.exp(x)) - log_variance, -10, 30))
        dof = round(dof, 6)  # so that the grid's error cannot turn an infinite variance into a finite one
    # Weighting the nodes by 1 / V matches E[1 / V]. The scatter of their means adds to the dispersion.
    tilted = masses / typical / (masses / typical).sum()

    mean = means @ masses
    disagreement = compress_root((means - mean[:, None]) * np.sqrt(tilted))
    root = np.hstack([basis * np.sqrt(variances @ tilted), basis @ disagreement])
    return mean, root, noises @ tilted, dof, logsumexp(log_masses)


def _noise_grid(problem: Problem, spectrum: Spectrum, output: int) -> tuple[Array, Array]:
    """Return noise variances that cover the posterior, and the log evidence that each stands for."""
    values = spectrum.singular_values
    can_interpolate = problem.dof <= np.count_nonzero(values)
    misfit = (spectrum.projections**2).sum() + spectrum.residual[0]
    low = np.log(problem.least_misfit[output] / problem.count) - 5
    high = np.log(misfit + (values**2).sum()) + min(2 * NEGLIGIBLE_LOG_MASS / problem.dof, 100) + 5

    def log_density(log_noise: Array) -> Array:
        noises = np.exp(log_noise)
        # Nothing bounds Jeffreys' prior near zero if the rows can be fitted exactly: taper it there.
        taper = np.log1p(problem.total_misfit[output] / problem.count / noises) / 2
        return spectrum.log_evidence(noises, problem.dof) - can_interpolate * taper

    grid, log_masses = adaptive_grid(log_density, low, high, GRID_SIZE)
    return np.exp(grid), log_masses
