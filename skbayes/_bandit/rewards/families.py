"""The table of likelihoods. To add one, write it in ``glm.likelihoods`` and give it a line below."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skbayes._bandit.inputs.rewards import AMOUNTS, COUNTS, RATES, REVENUES, RewardKind
from skbayes._bandit.rewards.base import ModelSpec, RewardModel
from skbayes._bandit.rewards.beta import BetaModel
from skbayes._bandit.rewards.glm.likelihoods import Amounts, Counts, Rates
from skbayes._bandit.rewards.glm.model import Regression
from skbayes._bandit.rewards.revenue import Hurdle
from skbayes._bandit.rewards.scale import ContextScale
from skbayes._bandit.rewards.streamed import StreamedModel
from skbayes._gaussian.likelihoods.poisson import MAX_POISSON_RATE
from skbayes._utils.typing import Array


class Noise(NamedTuple):
    """How simulated rewards vary around their means."""

    std: float
    order_rates: Array  # (K,): the share of visitors who order, for revenue


class RewardFamily(NamedTuple):
    """All that the rest of the bandit knows about one value of ``likelihood``."""

    kind: RewardKind
    start: Callable[[ModelSpec, ContextScale], Regression | Hurdle]  # builds the model before any data
    simulate: Callable[[Array, Noise, np.random.Generator], Array]  # draws rewards from their means


def _draw_successes(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return (rng.random(means.shape) < means).astype(float)


def _draw_amounts(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return means + noise.std * rng.standard_normal(means.shape)


def _draw_counts(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return rng.poisson(np.minimum(means, MAX_POISSON_RATE)).astype(float)


def _draw_orders(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    """Draw orders with a log-normal size, whose log has the standard deviation ``noise.std``."""
    ordered = rng.random(means.shape) < noise.order_rates
    sizes = rng.lognormal(-(noise.std**2) / 2, noise.std, means.shape)
    return ordered * sizes * means / noise.order_rates


FAMILIES = {
    "bernoulli": RewardFamily(RATES, partial(Regression.start, Rates()), _draw_successes),
    "gaussian": RewardFamily(AMOUNTS, partial(Regression.start, Amounts()), _draw_amounts),
    "poisson": RewardFamily(COUNTS, partial(Regression.start, Counts()), _draw_counts),
    "revenue": RewardFamily(REVENUES, Hurdle.start, _draw_orders),
}


def check_likelihood(likelihood: str) -> RewardFamily:
    """Return the family of this name."""
    if likelihood not in list(FAMILIES):
        raise ValueError(f"likelihood must be one of {list(FAMILIES)}; got {likelihood!r}.")
    return FAMILIES[likelihood]


def streamed_model(spec: ModelSpec, n_columns: int = 0, per_column: bool = True) -> StreamedModel:
    """Return a regression that has seen no data, for contexts of ``n_columns``; 0 means no context."""
    family = FAMILIES[spec.likelihood]
    core = family.start(spec, ContextScale.empty(n_columns, per_column))
    return StreamedModel.around(core, n_columns, family.kind.takes_averages)


def plain_model(spec: ModelSpec) -> RewardModel:
    """Return the model without context. It is the Beta one if each arm has such a prior, and nothing else."""
    is_plain = not spec.has_periods and spec.arm_features is None
    if not is_plain or FAMILIES[spec.likelihood].kind is not RATES or np.isnan(spec.priors).any():
        return streamed_model(spec)
    witness = streamed_model(replace(spec, priors=spec.priors * np.nan))
    return BetaModel(spec.priors, np.zeros_like(spec.priors), witness)
