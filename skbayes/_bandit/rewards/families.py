"""The table of likelihoods. To add one, write its model in a new file here and give it a line below."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from skbayes._bandit.inputs.rewards import AMOUNTS, COUNTS, RATES, REVENUES, RewardKind
from skbayes._bandit.rewards.base import ModelSpec, Noise, RewardModel
from skbayes._bandit.rewards.beta import BetaModel, simulate_bernoulli
from skbayes._bandit.rewards.logistic import HierarchicalRates, LogisticModel
from skbayes._bandit.rewards.normal import HierarchicalNormal, NormalModel, simulate_normal
from skbayes._bandit.rewards.poisson import PoissonModel, simulate_poisson
from skbayes._bandit.rewards.revenue import RevenueModel, simulate_revenue
from skbayes._bandit.rewards.scale import ContextScale
from skbayes._utils.typing import Array

Builder: TypeAlias = Callable[[ModelSpec, ContextScale], RewardModel]  # builds a model before any data


class RewardFamily(NamedTuple):
    """All that the rest of the bandit knows about one value of ``likelihood``."""

    kind: RewardKind
    simulate: Callable[[Array, Noise, np.random.Generator], Array]  # draws rewards from their means
    hierarchical: Builder  # for periods and arm features, and wherever the family has no simpler model
    without_context: Builder | None = None
    with_context: Builder | None = None


FAMILIES = {
    "bernoulli": RewardFamily(
        RATES, simulate_bernoulli, HierarchicalRates.start, BetaModel.start, LogisticModel.start
    ),
    "gaussian": RewardFamily(
        AMOUNTS, simulate_normal, HierarchicalNormal.start, NormalModel.start, NormalModel.start
    ),
    "poisson": RewardFamily(COUNTS, simulate_poisson, PoissonModel.start),
    "revenue": RewardFamily(REVENUES, simulate_revenue, RevenueModel.start),
}


def check_likelihood(likelihood: str) -> RewardFamily:
    """Return the family of this name."""
    if likelihood not in list(FAMILIES):
        raise ValueError(f"likelihood must be one of {list(FAMILIES)}; got {likelihood!r}.")
    return FAMILIES[likelihood]


def prior_model(spec: ModelSpec, n_columns: int = 0, per_column: bool = True) -> RewardModel:
    """Return a model that has seen no data, for contexts of ``n_columns``; 0 means no context."""
    family = FAMILIES[spec.likelihood]
    build = family.with_context if n_columns else family.without_context
    if build is None or spec.has_periods or spec.arm_features is not None:
        build = family.hierarchical
    return build(spec, ContextScale.empty(n_columns, len(spec.priors), per_column))
