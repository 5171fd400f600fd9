"""The values of the ``prior`` parameter: their check, their posteriors and their draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._gaussian.distribution import Gaussian
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.priors.ard import ard_posterior
from skbayes._linear.priors.flat import flat_posterior
from skbayes._linear.priors.gaussian import gaussian_posterior
from skbayes._linear.priors.pooled import pooled_ridge_posterior
from skbayes._linear.problem import Problem
from skbayes._utils.typing import Array

NAMED_PRIORS = {"ridge": pooled_ridge_posterior, "ard": ard_posterior, "flat": flat_posterior}
GRAM_PRIORS = ("ridge", "ard")  # these square the design, which halves the digits that they resolve
MAX_SHORTER_SIDE = 20_000  # A fit decomposes a square matrix as large as the shorter side of X.


def check_prior(prior: Any, n_features: int) -> None:
    """Refuse a prior that is unknown, or that does not fit the columns."""
    if isinstance(prior, Gaussian):
        if len(prior.mean) != n_features:
            raise ValueError(
                f"prior has {len(prior.mean)} variables, but X has {n_features} terms. Give one for each "
                "column of numbers, each level and each column with gaps, in the order of summary(), and "
                "none for the intercept."
            )
    elif not isinstance(prior, str) or prior not in NAMED_PRIORS:
        raise ValueError(f"prior must be 'ridge', 'ard', 'flat' or a skbayes.Gaussian; got {prior!r}.")
    elif prior == "flat" and n_features > MAX_SHORTER_SIDE:
        raise ValueError(f"prior='flat' takes up to {MAX_SHORTER_SIDE} columns; use prior='ridge'.")


def condition(prior: str | Gaussian, problem: Problem, noise: Array | None) -> CoefficientPosterior:
    """Return the posterior; a ``noise`` of ``None`` is integrated out."""
    if noise is None and not problem.dof and prior != "flat":
        # One row says nothing of the noise: any value gives the means, and all intervals are infinite.
        # The size of y is then the only scale that a standard deviation can go by.
        varies = problem.total_misfit > 100 * problem.least_misfit
        size = np.where(problem.y_mean == 0, 1, problem.y_mean**2)
        posterior = condition(prior, problem, np.where(varies, problem.total_misfit / problem.count, size))
        n_outputs = len(posterior.dof)
        return replace(posterior, dof=np.zeros(n_outputs), log_evidence=np.full(n_outputs, np.nan))
    if isinstance(prior, Gaussian):
        return gaussian_posterior(problem, noise, prior)
    return NAMED_PRIORS[prior](problem, noise)


def draw_prior(prior: str | Gaussian, variances: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """Return coefficients, (p, n_samples). A named prior has these ``variances``, and a Gaussian its own."""
    if isinstance(prior, Gaussian):
        return prior.sample(n_samples, rng).T
    return np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), n_samples))
