"""A generalised linear mixed model over all arms, in which each likelihood fills in a few lines.

    link(expected reward) = [1, context] @ weights of the arm + effect of the period

The posterior is Laplace's approximation. Newton's method, the learning of the prior's variances and that of
the noise take their steps in one loop, as in penalised quasi-likelihood (Breslow and Clayton, 1993).
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from skbayes._bandit.inputs.periods import in_order_of_time
from skbayes._bandit.marginals import IDENTITY, Link, LocationScaleMarginals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, RewardModel, reorder_arms
from skbayes._bandit.rewards.hierarchical.posterior import (
    CorrelatedMarginals,
    JointPosterior,
    PeriodPrior,
    shared_variance,
)
from skbayes._bandit.rewards.hierarchical.prior import FIXED, Hierarchy
from skbayes._bandit.rewards.hierarchical.record import OLD_PERIODS, RECENT_PERIODS, TINY, Record, Rows, Sites
from skbayes._bandit.rewards.noise import RESOLUTION, PooledMoments, pooled_moments, shrunk_noises
from skbayes._bandit.rewards.scale import CONSTANT_VARIANCE, MAX_STATE_VALUES, ContextScale
from skbayes._bandit.rewards.weights import AUTO_OPTIMISM, AUTO_WIDTH
from skbayes._gaussian.likelihoods.base import PseudoObservations
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

# The prior variance of a period's effect is wide on purpose. A narrower one, even if learned, would leave
# part of the drift in the comparison of the arms.
PERIOD_VARIANCE = 9.0
# Arms are only compared where they share a period, so by default a losing arm gets more traffic there.
PERIOD_WIDTH = 1.5
# With arm features, draws are narrowed so that the largest of K lies about this many posterior standard
# deviations above its mean.
LARGEST_DRAW_STDS = 2.0
LEAST_DOF = 10  # Until the residuals have this many degrees of freedom, the expected noise fills in.
MAX_RETIRED = 1000  # With arm features, the rewards of this many removed arms go on teaching the others.
FARTHEST_START = 8.0  # Newton's method starts at most this far from the pooled reward, on the latent scale.
LARGEST_STEP = 1.5  # One step moves a row's latent value by at most this much.
DIVERGENCE_TOL = 1e-3  # The loop ends when a step moves the predictions by fewer nats than this,
VARIANCE_TOL = 0.01  # and the logs of all variances by less than this.
MAX_STEPS = 100


@dataclass(frozen=True)
class HierarchicalModel(RewardModel):
    """The arrays over arms hold the K arms in play first, and then any that were removed."""

    link: ClassVar[Link]
    # The noise multiplies the variance that the likelihood gives a reward. None fixes it at 1.
    expected_noise: ClassVar[float | None]
    least_noise: ClassVar[float] = 0.0

    has_periods: bool
    scale: ContextScale
    levels: Array  # (K, 2): the prior mean and variance of each arm's latent level, or NaN if none is given
    features: Array  # one row for each arm, and no columns without arm features
    power_sums: Array  # each arm's sums of r^0 to r^4, where r = reward - origin
    record: Record
    factors: Array  # for each group of weights, its prior variance as a multiple of the expected one
    origin: float = 0.0  # is near the rewards if the link is the identity, so that squares do not cancel
    # The last three are results of the fit, for the design [1, x - scale.origin]. While ``own`` is None, the
    # next fit has no earlier one to start from.
    own: Any = None  # GaussianWeights: each arm's mean weights, and the part of their error that is its alone
    loadings: Any = None  # (K, p, G): the rest of arm k's error is loadings[k] @ e, with one e ~ N(0, I)
    noises: Any = None  # each arm's multiple of the variance that the likelihood gives a reward

    @staticmethod
    @abstractmethod
    def _linearize(rewards: Array, latent: Array) -> PseudoObservations:
        """Return the working response and its variance: the Gaussian stand-in for a reward, near latent."""

    @staticmethod
    @abstractmethod
    def _latent_priors(priors: Array) -> Array:
        """Return ``levels`` for the pairs that the user gave."""

    @staticmethod
    def _typical_reward(mean: float, count: float) -> float:
        """Return a guess of the mean reward that the link can take, even after few plays or none."""
        return mean

    def _center_and_unit(self, pooled: PooledMoments, count: float) -> tuple[float, float]:
        """Return the pooled latent level, and the variance of which all prior variances are multiples."""
        if not count > 0 and not np.isnan(self.levels).all():
            return float(np.nanmean(self.levels[:, 0])), 1.0
        return float(self.link.latent(np.array(self._typical_reward(pooled.mean, count)))), 1.0

    @classmethod
    def start(cls, spec: ModelSpec, scale: ContextScale) -> Self:
        n_arms = len(spec.priors)
        features = np.empty((n_arms, 0)) if spec.arm_features is None else spec.arm_features
        record, levels = Record.empty(n_arms, len(scale.origin)), cls._latent_priors(spec.priors)
        power_sums, factors = np.zeros((n_arms, 5)), np.ones(FIXED + 1)
        return cls(spec.has_periods, scale, levels, features, power_sums, record, factors).refitted()

    @property
    def is_informed(self) -> bool:  # type: ignore[override]
        return bool(self.power_sums[:, 0].any() or not np.isnan(self.levels).any())

    @property
    def n_periods(self) -> int:
        return len(self.record.labels)

    @property
    def compares_arms(self) -> bool:
        played = self.record.plays > 0
        return bool(played.any(axis=1).sum() < 2 or played.sum(axis=0).max() > 1)

    def updated(self, feedback: Feedback, decay: float) -> Self:
        feedback, model = feedback.with_rewards(len(self.levels)), self._decayed(decay)
        if feedback.periods is None:
            return model._learned(feedback, [0], np.zeros(len(feedback.arms), np.intp))
        distinct, places = in_order_of_time(feedback.periods)
        chunks, codes = np.divmod(places, RECENT_PERIODS)
        # A long history is learned a few periods at a time, so that the state stays within its bound.
        order = np.argsort(chunks, kind="stable")
        for chunk, rows in enumerate(np.split(order, np.bincount(chunks).cumsum()[:-1])):
            own_labels = distinct[chunk * RECENT_PERIODS : (chunk + 1) * RECENT_PERIODS]
            model = model._learned(feedback.take(rows), own_labels, codes[rows])._within_bound()
        return model

    def _learned(self, feedback: Feedback, labels: list[Any], codes: Array) -> Self:
        """Learn from rows of which row i belongs to the period ``labels[codes[i]]``."""
        contexts, arms, rewards, weights, _ = feedback
        assert rewards is not None
        has_context, origin = len(self.scale.origin) > 0, self.origin
        if self.link is IDENTITY and not self.power_sums.any():
            origin = float(np.median(rewards))
        scale = self.scale.anchored(contexts) if has_context else self.scale
        design = scale.design(contexts) if has_context else np.ones((len(arms), 1))
        record = self.record.with_periods(labels)
        periods = np.array([record.labels.index(label) for label in labels])[codes]
        rows = Rows(design, arms, periods, rewards - origin, weights)
        terms = np.vander(rows.rewards, 5, increasing=True).T * weights
        model = replace(
            self,
            scale=scale.updated(design, weights) if has_context else scale,
            power_sums=self.power_sums
            + np.transpose([np.bincount(arms, term, len(self.power_sums)) for term in terms]),
            record=record.counted(rows, in_totals=not has_context),
            origin=origin,
            own=self.own if self.power_sums.any() else None,  # The prior is a poor start for Newton's method.
        )
        return model._fitted(rows, settle=True) if has_context else model.refitted()

    def _within_bound(self) -> Self:
        n_old = len(self.record.labels) - RECENT_PERIODS
        if n_old <= OLD_PERIODS:
            return self
        rows = self.record.open_rows(n_old)
        sites, _ = self._sites_with(rows, _latent_at(rows, self.own.mean, self.record.effects))
        center = self._center_and_unit(*self._pooled())[0]
        record = self.record.with_old_periods_merged(sites, partial(self._average, center=center))
        return replace(self, record=record)

    def _decayed(self, decay: float) -> Self:
        return replace(self, power_sums=self.power_sums * decay, record=self.record.discounted(decay))

    def discounted(self, decay: float) -> Self:
        return self._decayed(decay).refitted()

    def rearranged(self, sources: Array, spec: ModelSpec) -> Self:
        features = np.empty((len(sources), 0))
        if spec.arm_features is not None:
            retired = np.setdiff1d(np.flatnonzero(self.power_sums[:, 0]), sources)[:MAX_RETIRED]
            n_new = spec.arm_features.shape[1] - self.features.shape[1]
            features = np.vstack([spec.arm_features, np.pad(self.features[retired], ((0, 0), (0, n_new)))])
            sources = np.r_[sources, retired]
        power_sums, record = reorder_arms(self.power_sums, sources), self.record.rearranged(sources)
        levels = self._latent_priors(spec.priors)
        return replace(
            self, levels=levels, features=features, power_sums=power_sums, record=record, own=None
        ).refitted()

    def widened(self, n_new: int) -> Self:
        return replace(
            self, scale=self.scale.widened(n_new), record=self.record.widened(n_new), own=None
        ).refitted()

    def refitted(self) -> Self:
        """Return the model with a posterior that matches its record and its prior."""
        return self._fitted(self.record.open_rows(), settle=False)

    def _fitted(self, rows: Rows, settle: bool) -> Self:
        """Find the posterior given the settled sites and these rows. With ``settle``, the rows join them."""
        self._check_size()
        pooled, count = self._pooled()
        center, unit = self._center_and_unit(pooled, count)
        varies = self.scale.variances() < CONSTANT_VARIANCE
        prior = Hierarchy.build(self.levels - [self.origin, 0], self.features, varies, center, unit)
        standardize = _standardizer(self.scale)
        factors, effects = self.factors, self.record.effects
        latent, noises = self._warm_start(rows, center, unit)
        for step in range(MAX_STEPS):
            sites, precisions = self._sites_with(rows, latent)
            standard = Sites(standardize @ sites.grams @ standardize.T, standardize @ sites.by_period)
            variances, periods = prior.variances(factors), self._period_prior(effects, center, unit)
            posterior = JointPosterior.solve(standard, noises, prior, variances, periods)
            weights, effects = posterior.own.mean @ standardize[:-1, :-1], posterior.period_effects(prior)

            previous = np.concatenate([factors, noises])
            squares, measured = posterior.variance_statistics(prior, variances)
            factors = prior.next_factors(squares, measured)
            if self.expected_noise is not None:
                errors = sites.squared_errors(weights, effects)
                noises = self._next_noises(errors, measured, pooled.kurtosis, self.expected_noise * unit)
            change = abs(np.log(np.concatenate([factors, noises]) / previous)).max()
            move = _latent_at(rows, weights, effects) - latent
            is_near = self.link is IDENTITY or (precisions / noises[rows.arms]) @ move**2 < DIVERGENCE_TOL
            if is_near and change < VARIANCE_TOL:
                break
            # Late steps are halved, since a run that takes so long is probably oscillating.
            latent = latent + np.clip(move, -LARGEST_STEP, LARGEST_STEP) * (1.0 if step < 15 else 0.5)

        record = replace(self.record, effects=effects, settled=sites if settle else self.record.settled)
        own, loadings = posterior.restated(standardize[:-1, :-1], len(self.levels))
        return replace(self, record=record, factors=factors, own=own, loadings=loadings, noises=noises)

    def _warm_start(self, rows: Rows, center: float, unit: float) -> tuple[Array, Array]:
        """Return a first guess of the rows' latent values and of the arms' noises."""
        if self.own is None:
            return np.full(len(rows.arms), center), np.full(len(self.power_sums), unit)
        latent = _latent_at(rows, self.own.mean, self.record.effects)
        return np.clip(latent, center - FARTHEST_START, center + FARTHEST_START), self.noises

    def _period_prior(self, effects: Array, center: float, unit: float) -> PeriodPrior:
        """Centre the effects so that an arm's level stands for its mean reward over all periods."""
        plays = self.record.plays.sum(axis=0)
        shares = plays / max(plays.sum(), TINY)
        return PeriodPrior(
            PERIOD_VARIANCE * unit, shares, shares @ effects - self._average(effects, plays, center)
        )

    def _check_size(self) -> None:
        (n_arms, n_features), n_columns = self.features.shape, len(self.scale.origin)
        n_shared = (n_features + 1) * (n_columns + 1)
        if n_shared * max(n_arms * (n_columns + 1), 4 * n_shared) > MAX_STATE_VALUES:
            raise ValueError(
                f"{n_arms} arms with {n_features} arm features and {n_columns} context columns are too many "
                "for one shared model; reduce the columns first. Each level of a category counts as one."
            )

    def _pooled(self) -> tuple[PooledMoments, float]:
        """Return the moments of all rewards, and their number."""
        count, *sums = self.power_sums.sum(axis=0).tolist()
        return pooled_moments([total / max(count, TINY) for total in sums], self.origin), count

    def _sites_with(self, rows: Rows, latent: Array) -> tuple[Sites, Array]:
        """Return the settled sites plus those of the rows near ``latent``, and the precisions of the rows."""
        values, variances = self._linearize(rows.rewards, latent)
        precisions = rows.weights / variances
        scatter = precisions * (np.sqrt(rows.variances) / self.link.slope(latent)) ** 2
        return self.record.settled.plus(rows, values, precisions, scatter), precisions

    def _average(self, effects: Array, plays: Array, center: float) -> float:
        """Return the one effect that gives an arm at ``center`` its mean reward over the periods."""
        if not plays.sum() > TINY:
            return 0.0
        return float(self.link.latent(plays / plays.sum() @ self.link.reward(center + effects)) - center)

    def _next_noises(self, squared_errors: Array, measured: Array, kurtosis: float, expected: float) -> Array:
        """Return each arm's Pearson statistic, shrunk towards the pooled one."""
        counts = self.power_sums[:, 0]
        own, shared = np.split(measured, [len(counts) * (len(self.scale.origin) + 1)])
        n_shared = shared.sum() + max(len(self.record.labels) - 1, 0)
        spent = own.reshape(len(counts), -1).sum(axis=1) + n_shared * counts / max(counts.sum(), TINY)
        own_dof = np.maximum(counts - spent, 0)
        padding = max(LEAST_DOF - own_dof.sum(), 0)
        pooled_dof = own_dof.sum() + padding
        pooled = (squared_errors.sum() + padding * expected) / pooled_dof + RESOLUTION * expected
        noises, dof = shrunk_noises(squared_errors, own_dof, pooled, pooled_dof, kurtosis)
        # The ratio allows for the uncertainty of the noise, as in the variance of Student's t.
        return np.maximum(noises * dof / (dof - 2), self.least_noise)

    def _design(self, contexts: Any) -> Array:
        return self.scale.design(contexts if len(self.scale.origin) else None)

    def _in_play(self) -> GaussianWeights:
        return GaussianWeights(self.own.mean[: len(self.levels)], self.own.root[: len(self.levels)])

    def _auto_exploration(self) -> tuple[float, float]:
        """Return the draws' centre above the mean and their width, both in standard deviations."""
        has_context, has_features = len(self.scale.origin) > 0, self.features.size > 0
        if self.has_periods and not has_features:
            return 0.0, 1.0 if has_context else PERIOD_WIDTH
        if has_context:
            return AUTO_OPTIMISM, AUTO_WIDTH
        if has_features:
            # The largest of K draws lies about sqrt(2 log K) widths above its mean.
            return 0.0, LARGEST_DRAW_STDS / max(np.sqrt(2 * np.log(len(self.levels))), LARGEST_DRAW_STDS)
        return 0.0, 1.0

    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> CorrelatedMarginals:
        design, own = self._design(contexts), self._in_play()
        location, variance = own.predict(design), own.variance(design)
        optimism, width = self._auto_exploration() if exploration is None else (0.0, exploration)
        if optimism:
            # An error that all arms share cannot change their order, so it earns no optimism.
            contrasts = self.loadings - self.loadings.mean(axis=0)
            location += optimism * np.sqrt(variance + shared_variance(contrasts, design))
        alone = LocationScaleMarginals(
            location, width * np.sqrt(variance), offset=self.origin, link=self.link
        )
        return CorrelatedMarginals(alone, design, width * self.loadings)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        design = self._design(contexts)
        shared = self.loadings @ rng.standard_normal((self.loadings.shape[2], n_samples))
        latent = self._in_play().draw(design, n_samples, rng) + (design @ shared).swapaxes(0, 1)
        return self.link.reward(latent) + self.origin


def _latent_at(rows: Rows, weights: Array, effects: Array) -> Array:
    return np.einsum("ij,ij->i", rows.design, weights[rows.arms]) + effects[rows.periods]


def _standardizer(scale: ContextScale) -> Array:
    """Return the matrix that takes ``[1, x, value]`` to ``[1, (x - mean) / std, value]``."""
    inverse_stds = scale.variances() ** -0.5
    matrix = np.diag([1, *inverse_stds, 1])
    matrix[1:-1, 0] = -scale.mean * inverse_stds
    return matrix
