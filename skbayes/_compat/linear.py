"""The migrations of the linear regressor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._compat.classes import gone
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.fit import Fit
from skbayes._linear.functions import Centred
from skbayes._linear.gaps import Block, block_of_columns, fillable_terms
from skbayes._linear.memory import Memory
from skbayes._linear.posterior import CoefficientPosterior, DualWeights
from skbayes._linear.regressor import BayesianLinearRegressor
from skbayes._linear.solution import Settings, Solution
from skbayes._linear.terms import Terms
from skbayes._utils.blocks import dense
from skbayes._utils.stored import migration

FactoredSpread: Any = gone("_linear._posterior:FactoredSpread")
gone("_linear._posterior:Posterior")
gone("_linear._posterior:WideSpread")
RESULTS = "coef_", "intercept_", "prior_variance_", "noise_variance_"  # now computed on access


@migration(BayesianLinearRegressor, from_format=1)
def _join_coefficients_and_covariance(model: Any) -> None:
    if not hasattr(model, "_posterior"):
        return
    old, spread = model._posterior, model._posterior.spread
    weights: GaussianWeights | DualWeights
    if isinstance(spread, FactoredSpread):
        weights = GaussianWeights(old.coef.T, spread.basis, spread.variances)
    else:
        weights = DualWeights(
            old.coef.T, spread.design, spread.vectors, spread.strengths, spread.penalty, spread.prior
        )
    model._posterior = CoefficientPosterior(
        weights, old.noise, old.dof, old.prior_variance, old.log_evidence, old.blind
    )
    model._level_dispersion = vars(model).pop("_mean_spread")


@migration(BayesianLinearRegressor, from_format=2)
def _gather_fit(model: Any) -> None:
    """The posterior was a set of loose attributes. All rows were summarised, with means in their gaps."""
    state = vars(model)
    if "_rows" not in state:
        return
    summary, weights, k = state.pop("_rows"), state.pop("_row_weights", None), model._n_outputs
    model._memory = Memory(k, summary, n_rows=summary.n_rows, count=summary.count)
    model._likelihood, model._log_jacobian, model._row_facts = "gaussian", 0.0, None
    if weights is not None:
        facts = *weights, np.zeros(weights.shape[1]), np.zeros((weights.shape[1], k), bool)
        model._row_facts = facts if weights.size else ()
    names = "_posterior", "_prior", "_x_mean", "_y_mean", "_level_dispersion", "_x_std"
    old, prior, *centre, x_std = (state.pop(name, None) for name in names)
    log_evidence = state.pop("log_marginal_likelihood_value_", None)
    for name in RESULTS:
        state.pop(name, None)
    if log_evidence is None:  # The rows were too few.
        return
    terms = Terms.of(state.get("_encoder"), summary.store.mean[: len(x_std)], x_std)
    # The marks of gaps were in coef_, and that of a category was pooled as one of its levels.
    levels = {j: np.union1d(own, terms.marks.get(j, own)) for j, own in terms.levels.items()}
    terms = replace(terms, shown=np.arange(len(x_std)), levels=levels)
    functions, evidence = Centred(old.weights, *centre), np.full(k, log_evidence / k)
    solution = Solution(functions, old.noise, old.dof, old.prior_variance, evidence, old.null_space)
    settings = Settings(prior, bool(centre[-1].any()), model.standardize or prior != "ridge")
    model._fit = Fit(
        settings, terms, solution, blocks=_independent_blocks(terms, summary, k), summary=summary
    )


def _independent_blocks(terms: Terms, summary: Any, n_outputs: int) -> dict[int, Block]:
    """Return blocks that fill gaps as they were filled in training, since the coefficients rest on that."""
    if terms.encoder is None or not terms.marks:
        return {}
    sources, blocks = terms.encoder.sources, {}
    (X, _, weights), numbers = summary.store.as_rows(n_outputs), block_of_columns(terms)
    present = np.ones(len(terms.encoder.columns))
    present[list(terms.marks)] -= terms.mean[list(terms.marks.values())]
    fillable = fillable_terms(terms)
    for number in set(numbers.values()):
        own = fillable[[numbers[j] == number for j in sources[fillable]]]
        rows = dense(X[:, own]) - terms.mean[own]
        covariance = rows.T * weights @ rows / weights.sum() * (sources[own, None] == sources[own])
        std = np.sqrt(covariance.diagonal())
        scale = np.where(std > 0, std, 1)
        precision = np.linalg.inv(covariance / scale / scale[:, None] + 1e-9 * np.eye(len(own)))
        # The mark of a category's gap was a level of its own, beside which the others were 0.
        mean = terms.mean[own] * ~(terms.encoder.is_indicator[own] & (present[sources[own]] < 1))
        std /= np.sqrt(present[sources[own]].clip(1e-12))
        blocks[number] = Block(own, len(own), mean, std, precision, np.zeros(len(own)))
    return blocks
