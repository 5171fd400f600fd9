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
from skbayes._linear.terms import categories, check_levels, count_levels
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

NAMED_PRIORS = {"ridge": pooled_ridge_posterior, "ard": ard_posterior, "flat": flat_posterior}
GRAM_PRIORS = ("ridge", "ard")  # these square the design, which halves the digits that they resolve
MAX_SHORTER_SIDE = 20_000  # A fit decomposes a square matrix as large as the shorter side of X.
MANY_LEVELS = 300  # A pooled category with more levels is quicker by sparse algebra.
MAX_DENSE_LEVELS = 5000  # of all other categories together, since a fit is cubic in their number


def check_prior(prior: Any, n_terms: int | None = None) -> None:
    """Refuse a prior that is unknown, or that does not fit the number of terms."""
    if not isinstance(prior, Gaussian) and (not isinstance(prior, str) or prior not in NAMED_PRIORS):
        raise ValueError(f"prior must be 'ridge', 'ard', 'flat' or a skbayes.Gaussian; got {prior!r}.")
    if isinstance(prior, Gaussian) and n_terms not in (None, len(prior.mean)):
        raise ValueError(
            f"prior has {len(prior.mean)} variables, but X has {n_terms} terms. Give one for each column of "
            "numbers and each level, in the order of coef_, and none for the intercept or for gaps."
        )


def grouped_columns(prior: Any, encoder: ColumnEncoder | None) -> tuple[int, ...]:
    """Return the categories that take sparse algebra. Refuse too many levels among the others."""
    if encoder is None:
        return ()
    limit = MANY_LEVELS if prior in GRAM_PRIORS else MAX_DENSE_LEVELS if prior == "flat" else np.inf
    by_size = sorted(categories(encoder), key=lambda j: count_levels(encoder, [j]))
    others = [j for j in by_size if count_levels(encoder, [j]) <= limit]
    while prior in GRAM_PRIORS and count_levels(encoder, others) > MAX_DENSE_LEVELS:
        others.pop()
    check_levels(encoder, others, MAX_DENSE_LEVELS, "The categories that this prior does not pool")
    return tuple(sorted(set(by_size) - set(others)))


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
