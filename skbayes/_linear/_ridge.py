"""One prior variance for all standardised coefficients, chosen by the evidence."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from skbayes._linear._posterior import FactoredSpread, Posterior, WideSpread
from skbayes._linear._problem import Problem, WideDesign, log_likelihood
from skbayes._linear._quadrature import cover
from skbayes._typing import Array

RESOLUTION = 1e-13  # of a Gram matrix's eigenvalues, relative to their sum
LARGEST_PENALTY = 1e8  # likewise
GRID_SIZE = 81


def ridge_posterior(problem: Problem, noise: Array | None) -> Posterior:
    """Return the posterior under ``coef ~ N(0, noise / penalty)`` on the problem's scaled columns."""
    design, targets = problem.design, problem.targets
    if isinstance(design, WideDesign):
        strengths, vectors = _eigen(_row_products(design))
        seen = strengths > 0
        strengths, vectors = strengths[seen], vectors[:, len(seen) - seen.sum() :]
        projections = vectors.T @ targets
        fitted = vectors @ projections
    else:
        strengths, vectors = _eigen(design.T @ design)
        inverse_values = 1 / np.sqrt(np.where(strengths > 0, strengths, np.inf))[:, None]
        projections = vectors.T @ (design.T @ targets) * inverse_values
        fitted = design @ (vectors @ (projections * inverse_values))
    residual = ((targets - fitted) ** 2).sum(axis=0) + problem.least_misfit

    known = [None] * len(residual) if noise is None else noise
    outputs = zip(projections.T**2, residual, known, strict=True)
    penalty = np.array(
        [_typical_penalty(strengths, u, r, problem.count, problem.dof, s) for u, r, s in outputs]
    )
    total = strengths[:, None] + penalty
    misfit = residual + (projections**2 * penalty / total).sum(axis=0)
    log_evidence = log_likelihood(misfit, problem.dof, noise) - np.log(total / penalty).sum(axis=0) / 2
    dof = np.full(len(misfit), problem.dof if noise is None else np.inf)
    noise = misfit / problem.dof if noise is None else noise

    inverse_scale = problem.inverse_scale[:, None]
    spread: FactoredSpread | WideSpread
    if isinstance(design, WideDesign):
        coef = inverse_scale * design.combine(vectors @ (projections / total))
        spread = WideSpread(design, vectors, strengths, penalty, noise / penalty)
    else:
        vectors *= inverse_scale
        coef = vectors @ (np.sqrt(strengths)[:, None] * projections / total)
        spread = FactoredSpread(problem.x_mean, vectors, noise / total)
    return Posterior(coef, spread, noise, dof, inverse_scale**2 * noise / penalty, log_evidence)


def _row_products(design: WideDesign) -> Array:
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


def _typical_penalty(strengths: Array, *evidence: Any) -> float:
    """Return the geometric mean of the penalty's posterior.

    On few rows the evidence often peaks at "no signal" or "no noise", which would leave intervals of
    zero width; its mean does not.
    """
    if not strengths.any():
        return 1.0
    log_penalties, masses = penalty_posterior(strengths, *evidence)
    return float(np.exp(masses @ log_penalties))


def penalty_posterior(
    strengths: Array, signal: Array, residual: float, count: float, dof: float, noise: float | None
) -> tuple[Array, Array]:
    """Return a grid of log penalties and their posterior probabilities.

    ``signal`` holds the squared projections of y on the eigenvectors. The share of variance that the
    columns explain has a Beta(1/3, 2/3) prior.
    """
    trace = strengths.sum()
    balance = trace / count  # the penalty at which signal and noise are expected to be equal

    def log_posterior(log_penalty: Array) -> Array:
        penalty = np.exp(log_penalty)
        shares = penalty / (strengths[:, None] + penalty)
        evidence = log_likelihood(residual + signal @ shares, dof, noise) + np.log(shares).sum(axis=0) / 2
        return evidence + 2 / 3 * log_penalty - np.log(penalty + balance)

    lowest = RESOLUTION if noise is None else min(RESOLUTION, 1e-3 * noise / (signal.sum() + residual))
    grid, log_masses = cover(
        log_posterior, np.log(trace * lowest), np.log(trace * LARGEST_PENALTY), GRID_SIZE
    )
    masses = np.exp(log_masses - log_masses.max())
    return grid, masses / masses.sum()
