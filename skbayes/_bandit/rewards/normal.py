"""Real-valued rewards, with or without context: a Bayesian linear model for each arm.

The arms share one ridge penalty, which follows the evidence as in the linear regressor. The priors of their
intercepts and noises are centred on the pooled data (empirical Bayes), so the reward's units do not matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._bandit.marginals import IDENTITY, LocationScaleMarginals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, Noise, RewardModel, insert_zeros, reorder_arms
from skbayes._bandit.rewards.hierarchical.model import HierarchicalModel
from skbayes._bandit.rewards.noise import (
    RESOLUTION,
    PooledMoments,
    guided_by_priors,
    pooled_moments,
    shrunk_noises,
)
from skbayes._bandit.rewards.scale import ContextScale
from skbayes._bandit.rewards.weights import location_and_scale, solve_arms, with_prior
from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.priors.ridge import penalty_posterior
from skbayes._utils.typing import Array

LEVEL_SHARE = 0.25  # The prior variance of the intercepts is at least this share of the rewards' variance.
LEAST_DOF = 3  # Until the residuals have this many degrees of freedom, the rewards' variance fills in.
# The penalty is this low quantile of its posterior. One that is too heavy takes signal for noise, and then
# a good arm may never be played again.
PENALTY_QUANTILE = 0.01
LEAST_PENALTY = 1e-4  # This keeps the precision well conditioned when an arm fits its few rows exactly.
MAX_DOF = 1e6  # With this many degrees of freedom, Student's t is Gaussian for all purposes.
ONE_PRODUCT_SIZE = 10**5  # Up to this many multiplications, one product for all arms beats a loop over them.


@dataclass(frozen=True)
class NormalModel(RewardModel):
    scale: ContextScale
    origin: float  # follows the mean reward, so that the sums of squares do not cancel
    sums: Array  # (K, d + 3, d + 3): Gram matrices of [1, x - scale.origin, r, r^2], r = reward - origin
    weights: GaussianWeights
    dof: Array  # (K,): the degrees of freedom of each arm's Student-t posterior
    is_informed: bool
    priors: Array | None = None  # (K, 2): the user's means and standard deviations, NaN for an arm without

    @classmethod
    def start(cls, spec: ModelSpec, scale: ContextScale) -> NormalModel:
        size = len(scale.origin) + 3
        return cls._from_sums(scale, 0.0, np.zeros((len(spec.priors), size, size)), _given(spec.priors))

    @classmethod
    def _from_sums(cls, scale: ContextScale, origin: float, sums: Array, priors: Array | None) -> NormalModel:
        """Estimate the penalty, the noises and the prior of the intercepts, then solve for the weights."""
        grams, counts, variances = sums[:, :-1, :-1], sums[:, 0, 0], scale.variances()
        total = max(float(counts.sum()), 1e-300)
        products = sums[:, :, -2:].sum(axis=0) / total
        pooled = pooled_moments([*products[0].tolist(), *products[-1].tolist()], origin)
        if priors is not None:
            pooled = guided_by_priors(pooled, counts.sum(), priors[:, 0] - origin, priors[:, 1] ** 2)
        level, variance, kurtosis, is_informed = pooled
        means = grams[:, 0, 1:] / np.maximum(counts, 1e-300)[:, None]
        scatters = grams[:, 1:, 1:] - grams[:, 1:, :1] * means[:, None]

        own_dof = np.maximum(counts - 1, 0)
        padding = max(LEAST_DOF - float(own_dof.sum()), 0)
        pooled_dof = float(own_dof.sum()) + padding
        # The floor is a made-up sum of squared errors, which keeps the noise above zero.
        floor = variance * (padding + RESOLUTION * total if is_informed else pooled_dof)
        penalty, squared_errors = _ridge(scatters, variances, floor, total, pooled_dof)
        pooled_noise = (squared_errors.sum() + floor) / pooled_dof
        noises, dof = shrunk_noises(squared_errors, own_dof, pooled_noise, pooled_dof, kurtosis)

        seen = np.minimum(counts, 1)
        level_variance = LEVEL_SHARE * variance + seen @ (means[:, -1] - level) ** 2 / max(seen.sum(), 1)
        level_mean: float | Array = level
        if priors is not None:
            is_given = ~np.isnan(priors[:, 0])
            level_mean = np.where(is_given, priors[:, 0] - origin, level)
            level_variance = np.where(is_given, priors[:, 1] ** 2, level_variance)
            # An uncertain noise only matters for the share of the posterior that comes from the data.
            share = counts / (counts + noises / level_variance)
            dof = np.where(is_given, dof / np.maximum(share**2, dof / MAX_DOF), dof)
            is_informed = is_informed or bool(is_given.all())
        natural = with_prior(
            grams[:, :-1, :-1],
            grams[:, :-1, -1],
            scale,
            penalty * variances,
            level_mean,
            noises / level_variance,
        )
        unit = solve_arms(*natural)  # the posterior for a noise variance of 1
        weights = GaussianWeights(unit.mean, np.sqrt(noises)[:, None, None] * unit.root)
        return cls(scale, origin, sums, weights, dof, is_informed, priors)

    def updated(self, feedback: Feedback, decay: float) -> NormalModel:
        contexts = np.empty((len(feedback.arms), 0)) if feedback.contexts is None else feedback.contexts
        scale = self.scale.anchored(contexts)
        design, sums, origin = scale.design(contexts), self.sums * decay, self.origin
        if feedback.rewards is not None:
            origin, sums = _recentered(origin, sums, feedback.rewards, feedback.weights)
        scale = scale.updated(design, feedback.weights)
        _add_products(sums, design, feedback, origin)
        return self._from_sums(scale, origin, sums, self.priors)

    def discounted(self, decay: float) -> NormalModel:
        return self._from_sums(self.scale, self.origin, self.sums * decay, self.priors)

    def rearranged(self, sources: Array, spec: ModelSpec) -> NormalModel:
        return self._from_sums(self.scale, self.origin, reorder_arms(self.sums, sources), _given(spec.priors))

    def widened(self, n_new: int) -> NormalModel:
        sums = insert_zeros(self.sums, -2, n_new, 1, 2)
        return self._from_sums(self.scale.widened(n_new), self.origin, sums, self.priors)

    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> LocationScaleMarginals:
        has_context = len(self.scale.origin) > 0
        design = self.scale.design(contexts) if has_context else np.ones((1, 1))
        location, scale = location_and_scale(self.weights, design, exploration)
        if not has_context:
            return LocationScaleMarginals(location, scale, self.dof, self.origin)
        # A Gaussian of the same variance stands in for the Student-t, whose integrals cost ten times as much.
        return LocationScaleMarginals(location, scale * self._inflation(), offset=self.origin)

    def _inflation(self) -> Array:
        """Return the ratio of a Student-t's standard deviation to its scale."""
        return np.sqrt(self.dof / (self.dof - 2))

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        if not len(self.scale.origin):
            return super().draw_jointly(None, n_samples, rng)
        design = self.scale.design(contexts)
        return self.origin + self.weights.draw(design, n_samples, rng, self._inflation()[:, None, None])


class HierarchicalNormal(HierarchicalModel):
    """The linear model for arms that share periods or features, with or without context."""

    link = IDENTITY
    expected_noise = 1.0

    @property
    def is_informed(self) -> bool:  # type: ignore[override]
        return self._pooled()[0].has_varied or not np.isnan(self.levels).any()

    @staticmethod
    def _linearize(rewards: Array, latent: Array) -> PseudoObservations:
        return Normal().pseudo_observations(rewards, Latent(latent, np.zeros(len(latent)), noise=1.0))

    @staticmethod
    def _latent_priors(priors: Array) -> Array:
        return priors ** [1, 2]

    def _center_and_unit(self, pooled: PooledMoments, count: float) -> tuple[float, float]:
        return guided_by_priors(pooled, count, self.levels[:, 0] - self.origin, self.levels[:, 1])[:2]


def simulate_normal(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return means + noise.std * rng.standard_normal(means.shape)


def _given(priors: Array) -> Array | None:
    return None if np.isnan(priors).all() else priors


def _add_products(sums: Array, design: Array, feedback: Feedback, origin: float) -> None:
    """Add the batch's Gram matrices of ``[design, r, r^2]`` to each arm's ``sums``, in place."""
    table = np.empty((len(design), sums.shape[1]))
    table[:, :-2] = design
    if feedback.rewards is not None and len(table) * sums.size <= ONE_PRODUCT_SIZE:
        table[:, -2] = feedback.rewards - origin
        table[:, -1] = table[:, -2] ** 2
        weights = (feedback.arms == np.arange(len(sums))[:, None]) * feedback.weights
        sums += (table.T * weights[:, None]) @ table
        return
    for arm, rows, rewards, weights in feedback.by_arm(len(sums)):
        own = table[rows]
        own[:, -2], own[:, -1] = rewards - origin, (rewards - origin) ** 2
        sums[arm] += (own.T * weights) @ own


def _recentered(origin: float, sums: Array, rewards: Array, weights: Array) -> tuple[float, Array]:
    """Return the mean of the old and the new rewards, and the old sums measured from there."""
    old_weight, old_sum = sums[:, 0, 0].sum(), sums[:, 0, -2].sum()
    first = float(rewards[0])  # Measured from here, equal rewards have an exact mean.
    excess = weights @ (rewards - first) + old_sum + old_weight * (origin - first)
    mean = first + float(excess / (old_weight + weights.sum()))
    shift, change = mean - origin, np.eye(sums.shape[1])
    change[-2, 0], change[-1, 0], change[-1, -2] = -shift, shift**2, -2 * shift
    return mean, change @ sums @ change.T


def _ridge(scatters: Array, variances: Array, floor: float, count: float, dof: float) -> tuple[float, Array]:
    """Return the penalty that all arms share, and each arm's penalised sum of squared residuals."""
    totals = np.maximum(scatters[:, -1, -1], 0)
    if not len(variances):
        return 1.0, totals
    inverse_std = variances**-0.5
    eigenvalues, vectors = np.linalg.eigh(scatters[:, :-1, :-1] * (inverse_std[:, None] * inverse_std))
    cutoff = RESOLUTION * count * len(variances)
    seen = eigenvalues > cutoff
    if not seen.any():
        return float(len(variances)), totals
    products = ((scatters[:, None, -1, :-1] * inverse_std) @ vectors)[:, 0]
    # The signal is the part of the sum of squares that each eigenvector explains.
    signal = np.divide(products**2, eigenvalues, out=np.zeros_like(eigenvalues), where=seen)
    residuals = totals - signal.sum(axis=1)
    residuals *= residuals > RESOLUTION * totals
    unexplained = residuals.sum() + floor
    balance = eigenvalues[seen].sum() / count
    grid, masses = penalty_posterior(eigenvalues[seen], signal[seen], unexplained, balance, dof, None)
    quantile = np.exp(np.interp(PENALTY_QUANTILE, masses.cumsum() - masses / 2, grid))
    penalty = max(quantile, cutoff, LEAST_PENALTY)
    return penalty, residuals + (signal * penalty / (eigenvalues * seen + penalty)).sum(axis=1)
