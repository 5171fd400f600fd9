"""Revenue per visitor: the chance of an order, times the mean size of an order (a hurdle model)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_expit, logit, ndtr, ndtri

from skbayes._bandit.marginals import LOG, LOGIT, CorrelatedMarginals, DependentMarginals, fixed_normals
from skbayes._bandit.rewards.base import TINY, Decay, Feedback, ModelSpec, Overall, reorder_arms
from skbayes._bandit.rewards.glm.likelihoods import OrderSizes, Rates, log_normal_parameters
from skbayes._bandit.rewards.glm.model import Regression
from skbayes._bandit.rewards.scale import ContextScale
from skbayes._utils.typing import Array

# A few large orders can make either arm look good for weeks, so an early stop needs a clear leader. The
# demand fades as the relative standard error of the mean revenue falls from the first value to the second.
EARLY_ERROR, SETTLED_ERROR = 0.06, 0.03
EARLY_CERTAINTY = 0.99  # At first, the leader must be the best with this probability.
LARGEST_PRIOR_RATE = 0.95  # A prior never implies a higher chance of an order than this.


@dataclass(frozen=True)
class Hurdle:
    """The product of two regressions, with the methods of one."""

    chance: Regression
    size: Regression
    priors: Array  # (K, 2): the mean and standard deviation of each arm's revenue per visitor, or NaN
    totals: Array  # (K, 4): visitors, orders, revenue, and the sum of the squared orders

    @classmethod
    def start(cls, spec: ModelSpec, scale: ContextScale) -> Hurdle:
        plain = replace(spec, priors=spec.priors * np.nan)
        parts = Regression.start(Rates(), plain, scale), Regression.start(OrderSizes(), plain, scale)
        return cls(*parts, spec.priors, np.zeros((len(spec.priors), 4))).discounted(1.0)

    @property
    def counts(self) -> Array:
        return self.chance.counts

    def _stopping_certainty(self) -> float:
        visitors, _, revenue, squares = self.totals.sum(axis=0)
        error = np.sqrt(max(squares / revenue / revenue - 1 / visitors, 0)) if revenue > 0 else np.inf
        if error < SETTLED_ERROR:
            return 0.0
        return float(ndtr(np.interp(error, [SETTLED_ERROR, EARLY_ERROR], [0, ndtri(EARLY_CERTAINTY)])))

    def updated(self, feedback: Feedback, decay: Decay) -> Hurdle:
        feedback = feedback.with_rewards(len(self.priors))
        _, arms, rewards, weights, _ = feedback
        assert rewards is not None
        ordered = rewards > 0
        sums = [np.bincount(arms, weights * v, len(self.priors)) for v in (1, ordered, rewards, rewards**2)]
        model = replace(self, totals=self._decayed_totals(decay) + np.transpose(sums))._with_priors()
        chance = model.chance.updated(feedback._replace(rewards=ordered.astype(float)), decay)
        orders = feedback.take(ordered)
        size = model.size.updated(orders, decay) if ordered.any() else model.size.discounted(decay)
        return replace(model, chance=chance, size=size)

    def _with_priors(self) -> Hurdle:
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
        chance, size = replace(self.chance, levels=rate_levels), replace(self.size, levels=size_levels)
        return replace(self, chance=chance, size=size)

    def _decayed_totals(self, decay: Decay) -> Array:
        return self.totals * self.chance.record.arm_decays(decay)[: len(self.totals)]

    def discounted(self, decay: Decay) -> Hurdle:
        model = replace(self, totals=self._decayed_totals(decay))._with_priors()
        return replace(model, chance=model.chance.discounted(decay), size=model.size.discounted(decay))

    def polished(self) -> Hurdle:
        return replace(self, chance=self.chance.polished(), size=self.size.polished())

    def rearranged(self, sources: Array, spec: ModelSpec) -> Hurdle:
        plain = replace(spec, priors=spec.priors * np.nan)
        parts = self.chance.rearranged(sources, plain), self.size.rearranged(sources, plain)
        return Hurdle(*parts, spec.priors, reorder_arms(self.totals, sources)).discounted(1.0)

    def widened(self, n_new: int) -> Hurdle:
        return replace(self, chance=self.chance.widened(n_new), size=self.size.widened(n_new))

    def marginals(self, contexts: Any, *draws: float) -> RevenueMarginals:
        return RevenueMarginals(*(part.marginals(contexts, *draws) for part in (self.chance, self.size)))

    def policy(self, contexts: Any, exploration: float | None) -> RevenueMarginals:
        return self.marginals(contexts, *self.chance.draws(exploration))

    def _shares(self, contexts: Any, shares: Array) -> tuple[Array, Array, Array, Array]:
        """Return the visitors' weights in the mean of each factor, and the chance by those and by the shares.

        An error in one factor counts at a visitor in proportion to the other factor.
        """
        chances, sizes = (part.marginals(contexts).mean_reward() + TINY for part in (self.chance, self.size))
        by_size, by_chance = (shares * other / (shares * other).sum(axis=0) for other in (sizes, chances))
        return by_size, by_chance, (by_size * chances).sum(axis=0), (shares * chances).sum(axis=0)

    def overall(self, contexts: Any, shares: Array) -> Overall:
        by_size, by_chance, weighted, plain = self._shares(contexts, shares)
        size = self.size.averaged(contexts, by_chance)
        size = replace(size, own=replace(size.own, location=size.own.location + np.log(plain / weighted)))
        marginals = RevenueMarginals(self.chance.averaged(contexts, by_size), size)
        return Overall(marginals, self.size.is_informed, self._stopping_certainty())

    def evidence(self, contexts: Any, shares: Array) -> CorrelatedMarginals | None:
        by_size, by_chance, weighted, plain = self._shares(contexts, shares)
        chance, size = self.chance.evidence(contexts, by_size), self.size.evidence(contexts, by_chance)
        if chance is None or size is None:
            return None
        slope = 1 - weighted  # of the log of a chance, against its log odds
        location = np.log(plain) + slope * (chance.own.location - LOGIT.of_mean(weighted)) + size.own.location
        own = replace(size.own, location=location, scale=np.hypot(slope * chance.own.scale, size.own.scale))
        loadings = np.concatenate([slope[:, None, None] * chance.loadings, size.loadings], axis=2)
        return CorrelatedMarginals(own, size.design, loadings)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        chances, sizes = (part.draw_jointly(contexts, n_samples, rng) for part in (self.chance, self.size))
        return chances * sizes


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
        first, second = ndtr(fixed_normals(self.n_fixed_draws, 2).T)
        log_odds, log_sizes = self.chance.quantile(first), self.size.quantile(second)
        return np.quantile(log_expit(log_odds) + log_sizes, levels, axis=1).swapaxes(0, 1)

    def reward(self, latent: Array) -> Array:
        return LOG.reward(latent)

    def mean_reward(self) -> Array:
        return self.chance.mean_reward() * self.size.mean_reward()
