"""No prior on the coefficients: least squares with its exact intervals."""

import numpy as np

from skbayes._gaussian._spectrum import diagonalize
from skbayes._linear._posterior import FactoredSpread, Posterior
from skbayes._linear._problem import EPS, Problem, log_likelihood
from skbayes._typing import Array


class TooFewRows(ValueError):
    """The rows so far do not define a posterior."""


def flat_posterior(problem: Problem, noise: Array | None) -> Posterior:
    """Return least squares; among collinear columns, the solution of least standardised norm."""
    varies = problem.x_std > 0
    needed = varies.sum() + problem.fit_intercept + (noise is None)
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
    dofs = np.full(len(misfit), dof if noise is None else np.inf)
    noise = misfit / dof if noise is None else noise

    axes = np.zeros((len(varies), len(values)))
    axes[varies] = problem.inverse_scale[varies, None] * directions
    basis = axes[:, seen] / values[seen]
    constants = np.flatnonzero(~varies)
    unmoved = np.zeros((len(varies), len(constants)))
    unmoved[constants, np.arange(len(constants))] = 1e8 / np.maximum(abs(problem.x_mean[constants]), 1e-100)
    blind = np.hstack([axes[:, ~seen], unmoved])
    spread = FactoredSpread(problem.x_mean, basis, np.tile(noise, (seen.sum(), 1)))
    coef = basis @ projections[seen]
    return Posterior(
        coef, spread, noise, dofs, np.full(coef.shape, np.inf), log_evidence, blind if blind.size else None
    )
