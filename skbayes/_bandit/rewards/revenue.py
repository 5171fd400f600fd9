"""Revenue per visitor: the chance of an order, times the mean size of an order (a hurdle model)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_expit, logit, ndtr, ndtri

from skbayes._bandit.inputs.rewards import UNIFORM_PRIOR
from skbayes._bandit.marginals import LOG, DependentMarginals, fixed_normals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, Noise, RewardModel, reorder_arms
from skbayes._bandit.rewards.hierarchical.model import HierarchicalModel
from skbayes._bandit.rewards.hierarchical.posterior import CorrelatedMarginals
from skbayes._bandit.rewards.logistic import HierarchicalRates
from skbayes._bandit.rewards.poisson import log_normal_parameters
from skbayes._bandit.rewards.scale import ContextScale
from skbayes._gaussian.likelihoods.base import PseudoObservations
from skbayes._utils.typing import Array

# A few large orders can make either arm look good for weeks, so an early stop needs a clear leader. The
# demand fades as the relative standard error of the mean revenue falls from the first value to the second.
EARLY_ERROR, SETTLED_ERROR = 0.06, 0.03
EARLY_CERTAINTY = 0.99  # At first, the leader must be the best with this probability.
LARGEST_PRIOR_RATE = 0.95  # A prior never implies a higher chance of an order than this.


class OrderSizeModel(HierarchicalModel):
    """Gamma regression with a log link: an order's variance is ``noise * mean^2``.

    Its estimate of the mean is right whatever the shape of the orders. A model of their logs would miss an
    arm that only makes the largest orders larger.
    """

    link = LOG
    expected_noise = 2.0

    @staticmethod
    def _linearize(rewards: Array, latent: Array) -> PseudoObservations:
        return PseudoObservations(latent + rewards / LOG.reward(latent) - 1, np.ones(len(latent)))

    @staticmethod
    def _latent_priors(priors: Array) -> Array:
        return log_normal_parameters(priors)

    @staticmethod
    def _typical_reward(mean: float, count: float) -> float:
        return mean or 1.0


@dataclass(frozen=True)
class RevenueModel(RewardModel):
    chance: HierarchicalRates
    size: OrderSizeModel
    priors: Array  # (K, 2): the mean and standard deviation of each arm's revenue per visitor, or NaN
    totals: Array  # (K, 4): visitors, orders, revenue, and the sum of the squared orders

    @classmethod
    def start(cls, spec: ModelSpec, scale: ContextScale) -> RevenueModel:
        rates, sizes = _specs_without_priors(spec)
        parts = HierarchicalRates.start(rates, scale), OrderSizeModel.start(sizes, scale)
        return cls(*parts, spec.priors, np.zeros((len(spec.priors), 4))).discounted(1.0)

    @property
    def is_informed(self) -> bool:  # type: ignore[override]
        return self.size.is_informed

    @property
    def n_periods(self) -> int:
        return self.chance.n_periods

    @property
    def compares_arms(self) -> bool:
        return self.chance.compares_arms

    def stopping_certainty(self) -> float:
        visitors, _, revenue, squares = self.totals.sum(axis=0)
        error = np.sqrt(max(squares / revenue / revenue - 1 / visitors, 0)) if revenue > 0 else np.inf
        if error < SETTLED_ERROR:
            return 0.0
        return float(ndtr(np.interp(error, [SETTLED_ERROR, EARLY_ERROR], [0, ndtri(EARLY_CERTAINTY)])))

    def updated(self, feedback: Feedback, decay: float) -> RevenueModel:
        feedback = feedback.with_rewards(len(self.priors))
        _, arms, rewards, weights, _ = feedback
        assert rewards is not None
        ordered = rewards > 0
        sums = [
            np.bincount(arms, weights * term, len(self.priors)) for term in (1, ordered, rewards, rewards**2)
        ]
        model = replace(self, totals=self.totals * decay + np.transpose(sums))._with_priors()
        chance = model.chance.updated(feedback._replace(rewards=ordered.astype(float)), decay)
        size = (
            model.size.updated(feedback.take(ordered), decay)
            if ordered.any()
            else model.size.discounted(decay)
        )
        return replace(model, chance=chance, size=size)

    def _with_priors(self) -> RevenueModel:
        """Turn the priors on revenue into priors on its two factors. The parts must then be refitted.

        A prior says nothing about how revenue splits into chance and size, so it is centred on the order
        size seen so far. Its variance is shared in proportion to the sampling variances of the two factors.
        """
        if np.isnan(self.priors).all():
            return self
        means, (log_means, variances) = self.priors[:, 0], log_normal_parameters(self.priors).T
        visitors, orders, revenue, squares = self.totals.sum(axis=0)
        if revenue > 0:
            sizes = (self.totals[:, 2] + revenue / orders) / (self.totals[:, 1] + 1)
            rate_share = min(revenue / squares * revenue / orders, 0.99)
        else:  # Without an order, nothing is known about sizes, so the zeros must not contradict the prior.
            sizes, rate_share = means * (2 * visitors + 100), 0.5
        rates = np.minimum(means / sizes, LARGEST_PRIOR_RATE)
        rate_variances, size_variances = rate_share * variances, (1 - rate_share) * variances
        rate_medians = rates * np.exp(-rate_variances / 2)
        rate_levels = np.column_stack([logit(rate_medians), rate_variances / (1 - rate_medians) ** 2])
        size_levels = np.column_stack([log_means - np.log(rate_medians), size_variances])
        return replace(
            self, chance=replace(self.chance, levels=rate_levels), size=replace(self.size, levels=size_levels)
        )

    def discounted(self, decay: float) -> RevenueModel:
        model = replace(self, totals=self.totals * decay)._with_priors()
        return replace(model, chance=model.chance.discounted(decay), size=model.size.discounted(decay))

    def rearranged(self, sources: Array, spec: ModelSpec) -> RevenueModel:
        rates, sizes = _specs_without_priors(spec)
        parts = self.chance.rearranged(sources, rates), self.size.rearranged(sources, sizes)
        return RevenueModel(*parts, spec.priors, reorder_arms(self.totals, sources)).discounted(1.0)

    def widened(self, n_new: int) -> RevenueModel:
        return replace(self, chance=self.chance.widened(n_new), size=self.size.widened(n_new))

    def _or_average(self, contexts: Any) -> Any:
        """Return the contexts or, for None, the average visitor's, which is not the average buyer's."""
        return (self.chance.scale.origin + self.chance.scale.mean)[None] if contexts is None else contexts

    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> RevenueMarginals:
        contexts = self._or_average(contexts)
        return RevenueMarginals(*(part.marginals(contexts, exploration) for part in (self.chance, self.size)))

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        contexts = self._or_average(contexts)
        return self.chance.draw_jointly(contexts, n_samples, rng) * self.size.draw_jointly(
            contexts, n_samples, rng
        )


def _specs_without_priors(spec: ModelSpec) -> tuple[ModelSpec, ModelSpec]:
    """Return the descriptions of the chance and of the size, with the default prior of each."""
    shape = spec.priors.shape
    return replace(spec, priors=np.full(shape, UNIFORM_PRIOR)), replace(spec, priors=np.full(shape, np.nan))


@dataclass(frozen=True)
class RevenueMarginals(DependentMarginals):
    """The product of two independent posteriors. The latent scale is the log of the revenue."""

    chance: CorrelatedMarginals
    size: CorrelatedMarginals

    @property
    def shape(self) -> tuple[int, ...]:
        return self.chance.shape

    @property
    def n_normals(self) -> int:
        return self.chance.n_normals + self.size.n_normals

    @property
    def is_contextual(self) -> bool:
        return self.chance.is_contextual

    def at(self, normals: Array) -> Array:
        first, second = np.split(normals, [self.chance.n_normals], axis=2)
        return log_expit(self.chance.at(first)) + self.size.at(second)

    def take(self, rows: slice | Array) -> RevenueMarginals:
        return RevenueMarginals(self.chance.take(rows), self.size.take(rows))

    def quantile(self, levels: Array) -> Array:
        # One arm depends on only two normal variables, which quasi-random points cover very evenly.
        log_odds, log_sizes = (
            part.location[:, None] + part.scale[:, None] * normals[:, None]
            for part, normals in zip(
                (self.chance.each_alone(), self.size.each_alone()),
                fixed_normals(self.n_fixed_draws, 2).T,
                strict=True,
            )
        )
        return np.quantile(log_expit(log_odds) + log_sizes, levels, axis=1).swapaxes(0, 1)

    def reward(self, latent: Array) -> Array:
        return LOG.reward(latent)

    def mean_reward(self) -> Array:
        return self.chance.mean_reward() * self.size.mean_reward()


def simulate_revenue(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    """Draw orders with a log-normal size, whose log has the standard deviation ``noise.std``."""
    ordered = rng.random(means.shape) < noise.order_rates
    sizes = rng.lognormal(-(noise.std**2) / 2, noise.std, means.shape)
    return ordered * sizes * means / noise.order_rates
