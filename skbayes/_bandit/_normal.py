"""Real-valued rewards, with or without context: a Bayesian linear model for each arm.

The arms share what sets the scale: the ridge penalty, chosen as the linear regressor chooses it, and
the centre of the priors on their levels and noises. No prior has units of its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._bandit._belief import BellBelief
from skbayes._bandit._model import Feedback, RewardModel, take_arms
from skbayes._bandit._weights import ArmWeights, ContextScale, solve, with_prior
from skbayes._linear._ridge import penalty_posterior
from skbayes._typing import Array

POOLED_NOISE_STRENGTH = 10  # how many of an arm's own rows the pooled noise is worth
LEVEL_SHARE = 0.25  # of the variance of the rewards, by which the arms' levels are expected to differ
LEAST_DOF = 3  # until the residuals have this many, the variance of all rewards makes up the rest
# Mistaking signal for noise starves arms, so take the lightest penalty that the evidence allows.
PENALTY_QUANTILE = 0.01
LEAST_PENALTY = 1e-4  # keeps an arm that fits its few rows exactly well conditioned
RESOLUTION = 1e-11  # of the sums of squares


@dataclass(frozen=True)
class NormalModel(RewardModel):
    scale: ContextScale
    origin: float  # follows the mean reward, so that the sums of squares do not cancel
    sums: Array  # (K, d + 3, d + 3): Gram matrices of [1, x - scale.origin, r, r^2], r = reward - origin
    weights: ArmWeights
    dof: Array  # (K,)
    is_informed: bool

    @classmethod
    def blank(cls, scale: ContextScale, n_arms: int) -> NormalModel:
        size = len(scale.origin) + 3
        return cls._from_sums(scale, 0.0, np.zeros((n_arms, size, size)))

    @classmethod
    def _from_sums(cls, scale: ContextScale, origin: float, sums: Array) -> NormalModel:
        grams, counts, variances = sums[:, :-1, :-1], sums[:, 0, 0], scale.variances()
        total = max(float(counts.sum()), 1e-300)
        level, variance, kurtosis, is_informed = _pooled_moments(sums.sum(axis=0) / total, origin)
        means = grams[:, 0, 1:] / np.maximum(counts, 1e-300)[:, None]
        scatters = grams[:, 1:, 1:] - grams[:, 1:, :1] * means[:, None]

        own_dof = np.maximum(counts - 1, 0)
        padding = max(LEAST_DOF - float(own_dof.sum()), 0)
        pooled_dof = float(own_dof.sum()) + padding
        floor = variance * (padding + RESOLUTION * total if is_informed else pooled_dof)
        penalty, misfits = _ridge(scatters, variances, floor, total, pooled_dof)
        noises, dof = _noises(misfits, own_dof, (misfits.sum() + floor) / pooled_dof, pooled_dof, kurtosis)

        seen = np.minimum(counts, 1)
        level_variance = LEVEL_SHARE * variance + seen @ (means[:, -1] - level) ** 2 / max(seen.sum(), 1)
        natural = with_prior(
            grams[:, :-1, :-1], grams[:, :-1, -1], scale, penalty * variances, level, noises / level_variance
        )
        centers, roots = zip(*map(solve, *natural), strict=True)
        weights = ArmWeights(np.array(centers), np.sqrt(noises)[:, None, None] * roots)
        return cls(scale, origin, sums, weights, dof, is_informed)

    def updated(self, feedback: Feedback, decay: float) -> NormalModel:
        contexts = np.empty((len(feedback.arms), 0)) if feedback.contexts is None else feedback.contexts
        design, sums = self.scale.design(contexts), self.sums * decay
        origin = self.origin
        if feedback.rewards is not None:
            origin, sums = _recentered(origin, sums, feedback.rewards, feedback.weights)
        scale = self.scale.updated(design, feedback.weights)
        for arm, rows, rewards, weights in feedback.by_arm(len(sums)):
            gaps = rewards[:, None] - origin
            table = np.concatenate([design[rows], gaps, gaps * gaps], axis=1)
            sums[arm] += (table.T * weights) @ table
        return self._from_sums(scale, origin, sums)

    def discounted(self, decay: float) -> NormalModel:
        return self._from_sums(self.scale, self.origin, self.sums * decay)

    def rearranged(self, sources: Array, priors: Array) -> NormalModel:
        return self._from_sums(self.scale, self.origin, take_arms(self.sums, sources))

    def belief(self, contexts: Any, exploration: float | None = 1.0) -> BellBelief:
        if not len(self.scale.origin):
            return BellBelief(*self.weights.marginals(np.ones((1, 1)), exploration), self.dof, self.origin)
        # A Gaussian of the same variance stands in for the Student-t, whose integrals cost ten times as much.
        location, scale = self.weights.marginals(self.scale.design(contexts), exploration)
        return BellBelief(location, scale * self._inflation(), offset=self.origin)

    def _inflation(self) -> Array:
        return np.sqrt(self.dof / (self.dof - 2))

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        if not len(self.scale.origin):
            return super().draw_jointly(None, n_samples, rng)
        design = self.scale.design(contexts)
        return self.origin + self.weights.draw(design, n_samples, rng, self._inflation()[:, None, None])


def _recentered(origin: float, sums: Array, rewards: Array, weights: Array) -> tuple[float, Array]:
    """Return the mean of the old and the new rewards, and the old sums measured from there."""
    old_weight, old_sum = sums[:, 0, 0].sum(), sums[:, 0, -2].sum()
    first = float(rewards[0])  # equal rewards then give their exact value
    excess = weights @ (rewards - first) + old_sum + old_weight * (origin - first)
    mean = first + float(excess / (old_weight + weights.sum()))
    shift, change = mean - origin, np.eye(sums.shape[1])
    change[-2, 0], change[-1, 0], change[-1, -2] = -shift, shift**2, -2 * shift
    return mean, change @ sums @ change.T


def _pooled_moments(products: Array, origin: float) -> tuple[float, float, float, bool]:
    """Return the mean, variance and kurtosis of all rewards, and whether they have varied at all."""
    mean, square, cube, fourth = map(float, (*products[0, -2:], *products[-1, -2:]))
    variance = square - mean**2
    if variance <= RESOLUTION * square + (1e-15 * origin) ** 2:  # then any scale gives the same choices
        return mean, square + (1e-6 * origin) ** 2 or 1.0, 3.0, False
    central = fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4
    return mean, variance, central / variance / variance, True


def _noises(
    misfits: Array, own_dof: Array, pooled: float, pooled_dof: float, kurtosis: float
) -> tuple[Array, Array]:
    """Return each arm's noise variance, drawn towards the pooled one, and its degrees of freedom."""
    borrowed = np.minimum(pooled_dof - own_dof, POOLED_NOISE_STRENGTH)
    dof = borrowed + own_dof
    # With rare large rewards, a quiet arm may only have been unlucky: a row says 2 / (kurtosis - 1) as
    # much about a variance as a Gaussian one does.
    strength = POOLED_NOISE_STRENGTH * max(kurtosis - 1, 2) / 2
    cautious = (strength * pooled + misfits) / (strength + own_dof)
    return np.maximum((borrowed * pooled + misfits) / dof, cautious), dof


def _ridge(scatters: Array, variances: Array, floor: float, count: float, dof: float) -> tuple[float, Array]:
    """Return the penalty that all arms share, and each arm's penalised sum of squared residuals."""
    totals = np.maximum(scatters[:, -1, -1], 0)
    if not len(variances):
        return 1.0, totals
    inverse_std = variances**-0.5
    strengths, vectors = np.linalg.eigh(scatters[:, :-1, :-1] * (inverse_std[:, None] * inverse_std))
    least_strength = RESOLUTION * count * len(variances)
    seen = strengths > least_strength
    if not seen.any():
        return float(len(variances)), totals
    products = ((scatters[:, None, -1, :-1] * inverse_std) @ vectors)[:, 0]
    signal = np.divide(products**2, strengths, out=np.zeros_like(strengths), where=seen)
    residuals = totals - signal.sum(axis=1)
    residuals *= residuals > RESOLUTION * totals
    grid, masses = penalty_posterior(strengths[seen], signal[seen], residuals.sum() + floor, count, dof, None)
    penalty = max(
        np.exp(np.interp(PENALTY_QUANTILE, masses.cumsum() - masses / 2, grid)), least_strength, LEAST_PENALTY
    )
    return penalty, residuals + (signal * penalty / (strengths * seen + penalty)).sum(axis=1)
