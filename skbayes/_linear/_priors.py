"""What the ``prior`` parameter may be, and which posterior and draws each value stands for."""

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._gaussian._distribution import Gaussian
from skbayes._linear._ard import ard_posterior
from skbayes._linear._flat import flat_posterior
from skbayes._linear._given import given_posterior
from skbayes._linear._posterior import Posterior
from skbayes._linear._problem import Problem
from skbayes._linear._ridge import ridge_posterior
from skbayes._typing import Array

NAMED_PRIORS = {"ridge": ridge_posterior, "ard": ard_posterior, "flat": flat_posterior}
GRAM_PRIORS = ("ridge", "ard")  # these square the design, which halves the digits that they resolve
MAX_SHORTER_SIDE = 20_000


def check_prior(prior: Any, n_features: int) -> None:
    """Refuse a prior that is unknown, or that does not fit the columns."""
    if isinstance(prior, Gaussian):
        if len(prior.mean) != n_features:
            raise ValueError(
                f"prior has {len(prior.mean)} variables, but X has {n_features} columns. "
                "Give one per column, and none for the intercept."
            )
    elif not isinstance(prior, str) or prior not in NAMED_PRIORS:
        raise ValueError(f"prior must be 'ridge', 'ard', 'flat' or a skbayes.Gaussian; got {prior!r}.")
    elif prior == "flat" and n_features > MAX_SHORTER_SIDE:
        raise ValueError(f"prior='flat' takes up to {MAX_SHORTER_SIDE} columns; use prior='ridge'.")


def condition(prior: str | Gaussian, problem: Problem, noise: Array | None) -> Posterior:
    """Return the posterior; a ``noise`` of ``None`` is integrated out."""
    if noise is None and not problem.dof and prior != "flat":
        # One row says nothing of the noise: any value gives the means, and all intervals are infinite.
        posterior = condition(prior, problem, problem.total_misfit / problem.count)
        n_outputs = len(posterior.dof)
        return replace(posterior, dof=np.zeros(n_outputs), log_evidence=np.full(n_outputs, np.nan))
    if isinstance(prior, Gaussian):
        return given_posterior(problem, noise, prior)
    return NAMED_PRIORS[prior](problem, noise)


def draw_prior(prior: str | Gaussian, variances: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """Return coefficients, (p, n_samples). A named prior has these ``variances``, and a Gaussian its own."""
    if isinstance(prior, Gaussian):
        return prior.sample(n_samples, rng).T
    return np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), n_samples))
