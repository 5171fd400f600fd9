"""One prior variance for all standardised coefficients, chosen by the evidence."""

import numpy as np
from scipy.linalg import eigh

from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.posterior import CoefficientPosterior, DualWeights
from skbayes._linear.priors.quadrature import adaptive_grid
from skbayes._linear.problem import Problem, WideDesign, log_likelihood, noise_posterior
from skbayes._utils.typing import Array

RESOLUTION = 1e-13  # A Gram matrix's eigenvalues under this share of their sum are lost in rounding.
LARGEST_PENALTY = 1e8  # the top of the search, as a multiple of that sum
GRID_SIZE = 81  # the nodes on which the log penalty is integrated
# The cautious prior is worth one coefficient. It expects each direction of the design to explain this many
# times the typical variance, but all together no more than so many directions would.
CAUTIOUS_VARIANCE, CAUTIOUS_RANK = 0.8, 5


def ridge_posterior(problem: Problem, noise: Array | None) -> CoefficientPosterior:
    """Return the posterior under ``coef ~ N(0, noise / penalty)`` on the problem's scaled columns."""
    design, targets = problem.design, problem.targets
    # Diagonalise the smaller Gram matrix: that of the rows, or that of the columns.
    if isinstance(design, WideDesign):
        eigenvalues, vectors = _eigen(_row_gram(design))
        seen = eigenvalues > 0
        eigenvalues, vectors = eigenvalues[seen], vectors[:, len(seen) - seen.sum() :]
        projections = vectors.T @ targets
        fitted = vectors @ projections
    else:
        eigenvalues, vectors = _eigen(design.T @ design)
        inverse_values = 1 / np.sqrt(np.where(eigenvalues > 0, eigenvalues, np.inf))[:, None]
        projections = vectors.T @ (design.T @ targets) * inverse_values
        fitted = design @ (vectors @ (projections * inverse_values))
    residual = ((targets - fitted) ** 2).sum(axis=0) + problem.least_misfit

    # On few rows the evidence often peaks at "no signal" or "no noise", which would leave intervals of
    # zero width. So the log penalty is its posterior mean, and not its most likely value.
    penalty, balance = np.ones(len(residual)), problem.balances.sum()
    for j in range(len(penalty) if eigenvalues.any() else 0):
        known, signal = None if noise is None else noise[j], projections[:, j] ** 2
        log_penalties, masses = penalty_posterior(
            eigenvalues, signal, residual[j], balance, problem.dof, known, problem.is_cautious
        )
        # The sweeps of a likelihood would feed the mean's long tail back into itself, so they take the mode.
        penalty[j] = np.exp(_mode(log_penalties, masses) if problem.is_cautious else masses @ log_penalties)
    total = eigenvalues[:, None] + penalty
    misfit = residual + (projections**2 * penalty / total).sum(axis=0)
    log_evidence = log_likelihood(misfit, problem.dof, noise) - np.log(total / penalty).sum(axis=0) / 2
    noise, dof = noise_posterior(misfit, problem.dof, noise)

    inverse_scale = problem.inverse_scale[:, None]
    weights: GaussianWeights | DualWeights
    if isinstance(design, WideDesign):
        coef = inverse_scale * design.combine(vectors @ (projections / total))
        weights = DualWeights(coef.T, design, vectors, eigenvalues, penalty, noise / penalty)
    else:
        vectors *= inverse_scale
        coef = vectors @ (np.sqrt(eigenvalues)[:, None] * projections / total)
        weights = GaussianWeights(coef.T, vectors, noise / total)
    return CoefficientPosterior(weights, noise, dof, inverse_scale**2 * noise / penalty, log_evidence)


def _mode(grid: Array, masses: Array) -> float:
    """Return the peak of the parabola through the log masses of the heaviest node and its neighbours."""
    node = int(np.clip(masses.argmax(), 1, len(grid) - 2))
    left, middle, right = np.log(masses[node - 1 : node + 2].clip(1e-300))
    step = (right - left) / (2 * max(2 * middle - left - right, 1e-12))
    return grid[node] + (grid[1] - grid[0]) * np.clip(step, -1, 1)


def _row_gram(design: WideDesign) -> Array:
    gram, root_weights = design.inner(design.rows.X, design.rows.X), np.sqrt(design.rows.weights)
    gram *= root_weights
    gram *= root_weights[:, None]
    return gram


def _eigen(gram: Array) -> tuple[Array, Array]:
    """Return ascending eigenvalues, with those lost in rounding set to zero, and eigenvectors."""
    driver = "evd" if len(gram) > 1 else "ev"  # SciPy 1.12 gives "evd" too little workspace for 1 x 1
    values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver=driver)
    values[values <= RESOLUTION * values[-1]] = 0
    return values, vectors


def penalty_posterior(
    eigenvalues: Array,
    signal: Array,
    residual: float,
    balance: float,
    dof: float,
    noise: float | None,
    is_cautious: bool = False,
) -> tuple[Array, Array]:
    """Return a grid of log penalties and their posterior probabilities.

    ``signal`` holds the squared projections of y on the eigenvectors. The share of variance that the
    columns explain has a Beta(1/3, 2/3) prior. At the penalty ``balance``, that share is a half. The cautious
    prior is an inverse gamma on the variance, which a few coefficients cannot drive to 0.
    """
    trace = eigenvalues.sum()
    expected = CAUTIOUS_VARIANCE * min(int(np.count_nonzero(eigenvalues)), CAUTIOUS_RANK)

    def log_posterior(log_penalty: Array) -> Array:
        penalty = np.exp(log_penalty)
        shares = penalty / (eigenvalues[:, None] + penalty)
        evidence = log_likelihood(residual + signal @ shares, dof, noise) + np.log(shares).sum(axis=0) / 2
        if is_cautious:
            return evidence + (log_penalty - expected * penalty / balance) / 2
        return evidence + 2 / 3 * log_penalty - np.log(penalty + balance)

    lowest = RESOLUTION if noise is None else min(RESOLUTION, 1e-3 * noise / (signal.sum() + residual))
    grid, log_masses = adaptive_grid(
        log_posterior, np.log(trace * lowest), np.log(trace * LARGEST_PENALTY), GRID_SIZE
    )
    masses = np.exp(log_masses - log_masses.max())
    return grid, masses / masses.sum()
