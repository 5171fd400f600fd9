"""No prior on the coefficients: least squares with its exact intervals."""

import numpy as np

from skbayes._gaussian.spectrum import diagonalize
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.problem import EPS, Problem, TooFewRows, log_likelihood, noise_posterior
from skbayes._utils.typing import Array


def flat_posterior(problem: Problem, noise: Array | None) -> CoefficientPosterior:
    """Return least squares; among collinear columns, the solution of least standardised norm.

    Under that solution the effects of a category's levels add up to zero.
    """
    problem, varies = problem.unscaled(problem.levels), problem.x_std > 0
    # A category's levels add up to a constant, which the model needs only once.
    n_repeats = max(len(problem.levels) + problem.fit_intercept - 1, 0)
    needed = varies.sum() + problem.fit_intercept + (noise is None) - n_repeats
    if problem.count < needed:
        raise TooFewRows(
            f"prior='flat' has too few rows: it needs {needed} for these columns, and has "
            f"n_samples = {problem.count:g}, counted by sample_weight. Add rows, or use prior='ridge'."
        )
    values, directions, projections, residual = diagonalize(
        problem.dense_design()[:, varies], problem.targets
    )
    # A column far from zero carries rounding in proportion to its offset, not to its spread.
    offsets = abs(problem.x_mean * problem.inverse_scale)[varies]
    rounding = EPS * np.sqrt(problem.weight) * (abs(directions).T @ (offsets + 256))
    seen = values > rounding
    dof = problem.dof - seen.sum()

    misfit = residual + (projections[~seen] ** 2).sum(axis=0) + problem.least_misfit
    log_evidence = log_likelihood(misfit, dof, noise) - np.log(values[seen]).sum()
    log_evidence += seen.sum() * problem.log_flat_density(noise)
    noise, dofs = noise_posterior(misfit, dof, noise)

    axes = np.zeros((len(varies), len(values)))
    axes[varies] = problem.inverse_scale[varies, None] * directions
    basis = axes[:, seen] / values[seen]
    # A constant column is unconstrained too. It is scaled so that a tiny change of its value counts.
    constants = np.flatnonzero(~varies)
    constant_axes = np.zeros((len(varies), len(constants)))
    sizes = np.maximum(abs(problem.x_mean[constants]), 1e-100)
    constant_axes[constants, np.arange(len(constants))] = 1e8 / sizes
    null_space = np.hstack([axes[:, ~seen], constant_axes])
    coef = basis @ projections[seen]
    weights = GaussianWeights(coef.T, basis, np.tile(noise, (seen.sum(), 1)))
    prior_variance = np.full(coef.shape, np.inf)
    return CoefficientPosterior(
        weights, noise, dofs, prior_variance, log_evidence, null_space if null_space.size else None
    )
