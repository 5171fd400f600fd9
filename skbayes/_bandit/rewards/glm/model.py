"""One generalised linear mixed model over all arms, for every likelihood.

    link(expected reward) = [1, standardised context] @ weights of the arm + effect of the moment

It answers for the mean over all moments so far, and keeps no row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._bandit.marginals import IDENTITY, CorrelatedMarginals, GaussianMarginals, Marginals
from skbayes._bandit.rewards.base import TINY, Decay, Feedback, ModelSpec, Overall
from skbayes._bandit.rewards.glm.averages import averaged, linearized
from skbayes._bandit.rewards.glm.fitting import Fit, VariationalSites, with_sites
from skbayes._bandit.rewards.glm.likelihoods import RewardLikelihood
from skbayes._bandit.rewards.glm.noise import guided_by_priors, pooled_moments
from skbayes._bandit.rewards.glm.posterior import JointPosterior
from skbayes._bandit.rewards.glm.prior import OWN_SLOPES, PERIOD_VARIANCE, Hierarchy
from skbayes._bandit.rewards.glm.record import Record, Sums
from skbayes._bandit.rewards.glm.rows import Rows
from skbayes._bandit.rewards.scale import ContextScale, check_state_size
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

# Varied contexts already make a bandit try every arm. The remaining danger is that an arm is never played
# again after an unlucky start. So the default with context is narrow draws around an optimistic centre.
AUTO_OPTIMISM, AUTO_WIDTH = 1.0, 0.25  # in posterior standard deviations
COMPARING_WIDTH = 1.5  # Arms are only compared at the same time and context, so a loser must stay in play.
MATURE_PLAYS = 250  # At so many for each weight, draws with context are halfway to that width.
LARGEST_DRAW_STDS = 2.0  # With arm features, the largest of K draws lies about so far above its mean.
MAX_MOMENTS, MAX_PERIODS = 48, 400  # Beyond these, neighbours are merged until three quarters are left.
MAX_RETIRED = 1000  # With arm features, the rewards of this many removed arms go on teaching the others.
FARTHEST_START = 8.0  # A fit starts at most this far from the pooled reward, on the latent scale.
FLAT_VARIANCE = 1e4  # A level with this prior variance is left to the data.
# An update is fitted as closely as decisions need, and polished for reports. Each pair holds the nats by
# which the sites, and the share by which the variances, may still be moving.
ROUGH, FINE = (0.5, 0.15), (1e-4, 0.003)


@dataclass(frozen=True)
class Regression:
    """The arrays over arms hold the K arms in play first, and then any that were removed."""

    likelihood: RewardLikelihood
    has_periods: bool
    scale: ContextScale
    levels: Array  # (K, 2): the prior mean and variance of each arm's latent level, or NaN if none is given
    features: Array  # one row for each arm, and no columns without arm features
    record: Record
    factors: Array  # for each group of the prior, its variance as a multiple of the expected one
    origin: float = 0.0  # follows the mean reward if the link is the identity, so that squares do not cancel
    # The rest are results of the fit. While ``weights`` is None, the next fit has none to start from.
    weights: Any = None  # GaussianWeights, as ``JointPosterior.arms``
    noises: Any = None  # each arm's multiple of the variance that the likelihood gives a reward
    is_polished: bool = False

    @classmethod
    def start(cls, likelihood: RewardLikelihood, spec: ModelSpec, scale: ContextScale) -> Regression:
        n_arms, n_columns = len(spec.priors), len(scale.origin)
        features = np.empty((n_arms, 0)) if spec.arm_features is None else spec.arm_features
        levels, factors = likelihood.latent_priors(spec.priors), np.ones(OWN_SLOPES + n_columns)
        check_state_size(n_arms, n_columns, features.shape[1])
        record = Record.empty(n_arms, n_columns)
        return cls(likelihood, spec.has_periods, scale, levels, features, record, factors).polished()

    @property
    def counts(self) -> Array:
        """The weight of each arm's rewards."""
        return self.record.power_sums[: len(self.levels), 0]

    @property
    def is_informed(self) -> bool:
        if not np.isnan(self.levels).any() or self.likelihood.expected_noise is None:
            return True
        if self.likelihood.link is IDENTITY:
            return pooled_moments(self.record.power_sums, self.origin).has_varied
        return bool(self.record.power_sums[:, 0].any())

    def updated(self, feedback: Feedback, decay: Decay) -> Regression:
        """Learn from rows whose ``periods`` number their moments."""
        (contexts, _, _, visits, _), n_arms = feedback, len(self.levels)
        _, arms, rewards, weights, numbers = feedback._replace(contexts=None).with_rewards(n_arms)
        assert rewards is not None
        assert numbers is not None
        record = self._within_bound(MAX_PERIODS if self.has_periods else MAX_MOMENTS).discounted(decay)
        record, origin, scale = record.extended(numbers.max() + 1), self.origin, self.scale
        moments = record.bounds.searchsorted(numbers, "right") - 1
        if self.likelihood.link is IDENTITY:
            count, total = record.power_sums[:, :2].sum(axis=0).tolist()
            first = float(rewards[0])  # Measured from here, equal rewards have an exact mean.
            excess = weights @ (rewards - first) + total + count * (origin - first)
            origin = first + float(excess / (count + weights.sum()))
        # The prior is a poor start for a fit.
        start, shift = self.weights if record.power_sums.any() else None, self.origin - origin
        record = record.counted(arms, moments, rewards - origin, weights, shift)
        if len(scale.origin):
            scale = scale.updated(contexts, visits)
        if shift or len(scale.origin):
            factors, offsets = np.ones(len(scale.origin) + 2), np.zeros(len(scale.origin) + 2)
            (factors[1:-1], offsets[1:-1]), offsets[-1] = scale.change_from(self.scale), shift
            record = replace(record, settled=record.settled.restated(factors, offsets))
        model = replace(self, scale=scale, record=record, origin=origin, weights=start)
        if not len(scale.origin):
            return model._fitted(record.open_rows(), ROUGH)
        table = scale.design(contexts, n_spare=1)
        if feedback.rewards is not None:
            return model._fitted(Rows.of_plays(table, arms, moments, rewards - origin, weights), ROUGH)
        by_arm = [part.reshape(-1, n_arms).T.ravel() for part in (arms, moments, rewards - origin, weights)]
        return model._fitted(Rows._make([*by_arm, 0.0, ()]).with_shared(table), ROUGH)

    def _within_bound(self, most: int) -> Record:
        record = self.record
        return record if len(record.effects) <= most else record.merged(3 * most // 4, self._sums_with)

    def _sums_with(self, rows: Rows) -> Sums:
        """Return the settled sums plus the sites of these rows at the present fit."""
        means, variances = rows.beliefs(self.weights)
        belief = Latent(means + self.record.effects[rows.moments], variances, 1.0)
        sites = VariationalSites.at(belief, rows, self.likelihood)
        return with_sites(self.record.settled, rows, sites, belief.mean, self.likelihood)

    def discounted(self, decay: Decay) -> Regression:
        return replace(self, record=self.record.discounted(decay), is_polished=False).polished()

    def rearranged(self, sources: Array, spec: ModelSpec) -> Regression:
        features = np.empty((len(sources), 0))
        if spec.arm_features is not None:
            retired = np.setdiff1d(np.flatnonzero(self.record.power_sums[:, 0]), sources)[:MAX_RETIRED]
            n_new = spec.arm_features.shape[1] - self.features.shape[1]
            features = np.vstack([spec.arm_features, np.pad(self.features[retired], ((0, 0), (0, n_new)))])
            sources = np.r_[sources, retired]
        check_state_size(len(sources), len(self.scale.origin), features.shape[1])
        levels, record = self.likelihood.latent_priors(spec.priors), self.record.rearranged(sources)
        return replace(self, levels=levels, features=features, record=record, weights=None).polished()

    def widened(self, n_new: int) -> Regression:
        check_state_size(len(self.features), len(self.scale.origin) + n_new, self.features.shape[1])
        scale, record = self.scale.widened(n_new), self.record.widened(n_new)
        factors = np.append(self.factors, np.ones(n_new))
        return replace(self, scale=scale, record=record, factors=factors, weights=None).polished()

    def polished(self) -> Regression:
        """Return the model with a posterior that closely matches its record and its prior."""
        is_done = self.is_polished and self.weights is not None
        return self if is_done else self._fitted(self.record.open_rows(), FINE)

    def _prior(self) -> tuple[Hierarchy, float, float, float]:
        """Return the prior, the pooled latent level, the unit of all variances and the rewards' kurtosis."""
        likelihood, count = self.likelihood, float(self.record.power_sums[:, 0].sum())
        pooled, levels = pooled_moments(self.record.power_sums, self.origin), self.levels - [self.origin, 0]
        if likelihood.link is IDENTITY:
            center, unit = guided_by_priors(pooled, count, levels[:, 0], levels[:, 1])[:2]
        elif not count > 0 and not np.isnan(levels).all():
            center, unit = float(np.nanmean(levels[:, 0])), 1.0
        else:
            center, unit = float(likelihood.link.latent(likelihood.typical_reward(pooled.mean, count))), 1.0
        varies = self.scale.inverse_stds > 0
        prior = Hierarchy.build(levels, self.features, varies, center, unit, likelihood.expected_signal)
        return prior, center, unit, pooled.kurtosis

    def _fitted(self, rows: Rows, tolerances: tuple[float, float]) -> Regression:
        """Find the posterior given the settled sites and these rows. Rows with a context then join them."""
        prior, center, unit, kurtosis = self._prior()
        start, noises = np.full(len(rows.arms), center), np.full(len(self.features), unit)
        variances = np.zeros(len(start))
        if self.weights is not None:
            noises = np.maximum(self.noises, 1e-6 * unit)  # The first rewards may all have been equal.
            if self.likelihood.link is not IDENTITY:
                start, variances = rows.beliefs(self.weights)
                start += self.record.effects[rows.moments]
                start = start.clip(center - FARTHEST_START, center + FARTHEST_START)
        settings = unit, kurtosis, self.has_periods, self.scale.per_column
        fit = Fit(self.likelihood, self.record, rows, prior, *settings, self.factors, noises)
        fit.run(Latent(start, variances, 1.0), *tolerances)
        settled = fit.sums if rows.blocks else self.record.settled
        return replace(
            self,
            record=replace(self.record, effects=fit.posterior.effects, settled=settled),
            factors=fit.factors,
            weights=fit.posterior.arms,
            noises=fit.noises,
            is_polished=tolerances is FINE,
        )

    @cached_property
    def _parts(self) -> tuple[GaussianWeights, Array]:
        """The weights of the arms in play with their own errors, and the loadings of the shared error."""
        own, loadings = _split(self.weights, len(self.levels))
        link, plays = self.likelihood.link, self.record.plays.sum(axis=0)
        if len(plays) < 2 or not plays.sum() > TINY:
            return own, loadings
        # The levels are moved so that they stand for the mean reward over all moments.
        center = self.record.plays.sum(axis=1) @ self.weights.mean[:, 0] / plays.sum()
        mean = link.reward(center + self.record.effects) @ plays / plays.sum()
        means = own.mean.copy()
        means[:, 0] += link.of_mean(mean) - center
        return GaussianWeights(means, own.root), loadings

    @cached_property
    def _contrasts(self) -> GaussianWeights:
        """The weights without the error that all arms share, which cannot change their order."""
        own, loadings = self._parts
        return GaussianWeights(own.mean, np.concatenate([own.root, loadings - loadings.mean(axis=0)], axis=2))

    @cached_property
    def _without_context(self) -> CorrelatedMarginals:
        return self.marginals(np.empty((1, 0)))

    def draws(self, exploration: float | None) -> tuple[float, float]:
        """Return the draws' width, and their centre above the mean, both in standard deviations."""
        if exploration is not None:
            return exploration, 0.0
        if len(self.scale.origin):
            starts_exact = self.has_periods and not self.features.size
            width, optimism = (1.0, 0.0) if starts_exact else (AUTO_WIDTH, AUTO_OPTIMISM)
            youth = 1 / (1 + self.counts.sum() / (MATURE_PLAYS * self.weights.mean.size))
            return youth * width + (1 - youth) * COMPARING_WIDTH, youth * optimism
        if self.features.size:  # The largest of K lies sqrt(2 log K) widths above its mean.
            return LARGEST_DRAW_STDS / max(np.sqrt(2 * np.log(len(self.levels))), LARGEST_DRAW_STDS), 0.0
        return COMPARING_WIDTH if self.has_periods else 1.0, 0.0

    def marginals(self, contexts: Any, width: float = 1.0, optimism: float = 0.0) -> CorrelatedMarginals:
        if contexts is None and width == 1:
            return self._without_context
        design, (own, loadings) = self.scale.design(contexts), self._parts
        location, scale = own.predict(design), width * np.sqrt(own.variance(design))
        if optimism:
            location += optimism * np.sqrt(self._contrasts.variance(design))
        alone = GaussianMarginals(location, scale, self.origin, self.likelihood.link)
        return CorrelatedMarginals(alone, design, loadings if width == 1 else width * loadings)

    def policy(self, contexts: Any, exploration: float | None) -> Marginals:
        width, optimism = self.draws(exploration)
        if not optimism or self.features.size:
            return self.marginals(contexts, width, optimism)
        # Narrow draws among arms that are not alike can be independent, which is several times quicker.
        design = self.scale.design(contexts)
        stds = np.sqrt(self._contrasts.variance(design))
        location = self._contrasts.predict(design) + optimism * stds
        return GaussianMarginals(location, width * stds, self.origin, self.likelihood.link)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        design, (own, loadings) = self.scale.design(contexts), self._parts
        shared = loadings @ rng.standard_normal((loadings.shape[2], n_samples))
        latent = own.draw(design, n_samples, rng) + (design @ shared).swapaxes(0, 1)
        return self.likelihood.link.reward(latent) + self.origin

    def averaged(self, contexts: Any, shares: Array) -> CorrelatedMarginals:
        """Return the posterior of each arm's mean reward over contexts with these shares, (n, 1 or K)."""
        return averaged(self.marginals(contexts), shares, *self._parts)

    def overall(self, contexts: Any, shares: Array) -> Overall:
        return Overall(self.averaged(contexts, shares), self.is_informed)

    def evidence(self, contexts: Any, shares: Array) -> CorrelatedMarginals | None:
        """Solve the sites again, with each arm's level and each moment's effect left to the data."""
        if not np.isnan(self.levels).all():  # A user's prior would pull the sites away from the data.
            return replace(self, levels=self.levels * np.nan).discounted(1.0).evidence(contexts, shares)
        if not self.record.power_sums[:, 0].any() or not self.is_informed:
            return None
        prior, _, unit, _ = self._prior()
        variances = prior.expected_variances * self.factors[prior.groups]
        variances[: len(self.features), 0] = FLAT_VARIANCE * unit
        sums = self._sums_with(self.record.open_rows())
        basis = sums.level_basis(self.record.plays, self.noises, PERIOD_VARIANCE * unit, wanders=False)
        flat = JointPosterior.solve(sums, self.noises, prior, variances, basis)
        own, loadings = _split(flat.arms, len(self.levels))
        moved = GaussianWeights(own.mean - self.weights.mean[: len(self.levels)], own.root)
        noise = np.average(self.noises, weights=self.record.power_sums[:, 0])
        step = np.sqrt(noise) if self.likelihood.link is IDENTITY else 1.0
        found = linearized(self.marginals(contexts), shares, moved, loadings, step)
        # An arm whose traffic followed its luck in some contexts errs by more than its variance says. That
        # shows as a variance above that of a fair sample, and the same ratio widens it, up to twice.
        ratios = (step * found.own.scale) ** 2 * (sums.grams[:, 0, 0] / self.noises)[: len(self.levels)]
        return replace(found, own=replace(found.own, scale=found.own.scale * ratios.clip(1, 2) ** 0.5))


def _split(weights: GaussianWeights, n_arms: int) -> tuple[GaussianWeights, Array]:
    p = weights.mean.shape[1]
    return GaussianWeights(weights.mean[:n_arms], weights.root[:n_arms, :, :p]), weights.root[:n_arms, :, p:]
