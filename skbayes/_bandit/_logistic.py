"""Rewards between 0 and 1 with context: a Bayesian logistic model for each arm.

Each batch's likelihood is replaced by a quadratic, with the slope and curvature that it has on average
under the posterior. The quadratics add up, so no row is kept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import digamma, expit, zeta

from skbayes._bandit._belief import BellBelief
from skbayes._bandit._model import Feedback, RewardModel, take_arms
from skbayes._bandit._weights import PINNED, ArmWeights, ContextScale, solve, with_prior
from skbayes._typing import Array

EXPECTED_SIGNAL = 4.0  # the variance of the log odds that the context is expected to explain
LARGEST_SIGNAL = 1e3
SIGNAL_STRENGTH = 4.0  # how many well-measured weights that expectation is worth
COLUMN_STRENGTH = 2.0  # likewise, the expectation that a column matters as much as the others
SETTLED_DIVERGENCE = 1.0  # nats, summed over the batch
SETTLED_PENALTY = 0.1
LARGEST_STEP = 2.0  # in log odds
MAX_STEPS = 50


@dataclass(frozen=True)
class LogisticModel(RewardModel):
    scale: ContextScale
    levels: Array  # (2, K): the prior mean and precision of the log odds at the average context
    precisions: Array  # (K, 1 + d, 1 + d), of the likelihood alone
    shifts: Array  # (K, 1 + d)
    penalties: Array  # (d,): the prior precision of each standardised slope, shared by the arms
    weights: ArmWeights

    @classmethod
    def blank(cls, scale: ContextScale, priors: Array) -> LogisticModel:
        n_arms, d = len(priors), len(scale.origin)
        precisions, shifts = np.zeros((n_arms, d + 1, d + 1)), np.zeros((n_arms, d + 1))
        model = cls(
            scale,
            _levels(priors),
            precisions,
            shifts,
            np.full(d, d / EXPECTED_SIGNAL),
            ArmWeights(shifts, precisions),
        )
        return model._solved()

    def _with_prior(self, penalties: Array, variances: Array) -> tuple[Array, Array]:
        return with_prior(self.precisions, self.shifts, self.scale, penalties * variances, *self.levels)

    def _solved(self) -> LogisticModel:
        means, roots = zip(
            *map(solve, *self._with_prior(self.penalties, self.scale.variances())), strict=True
        )
        return replace(self, weights=ArmWeights(np.array(means), np.array(roots)))

    def updated(self, feedback: Feedback, decay: float) -> LogisticModel:
        design = self.scale.design(feedback.contexts)
        scale = self.scale.updated(design, feedback.weights)
        model = replace(self, scale=scale, precisions=self.precisions * decay, shifts=self.shifts * decay)
        news = {arm: (design[rows], *rest) for arm, rows, *rest in feedback.by_arm(len(self.shifts))}
        means, roots, penalties, variances = (
            self.weights.means.copy(),
            self.weights.roots.copy(),
            self.penalties,
            scale.variances(),
        )
        sites = {}
        for _ in range(MAX_STEPS):
            for arm, known in enumerate(zip(*model._with_prior(penalties, variances), strict=True)):
                if arm in news:
                    means[arm], roots[arm], sites[arm] = _absorb(known, means[arm], roots[arm], *news[arm])
                else:
                    means[arm], roots[arm] = solve(*known)
            previous, penalties = (
                penalties,
                _next_penalties(means, roots, penalties, variances, scale.per_column),
            )
            if abs(np.log(penalties / previous)).mean() < SETTLED_PENALTY:
                break
        for arm, (precision, shift) in sites.items():
            model.precisions[arm] += precision
            model.shifts[arm] += shift
        return replace(model, penalties=penalties, weights=ArmWeights(means, roots))

    def discounted(self, decay: float) -> LogisticModel:
        return replace(self, precisions=self.precisions * decay, shifts=self.shifts * decay)._solved()

    def rearranged(self, sources: Array, priors: Array) -> LogisticModel:
        precisions, shifts = take_arms(self.precisions, sources), take_arms(self.shifts, sources)
        return replace(self, levels=_levels(priors), precisions=precisions, shifts=shifts)._solved()

    def belief(self, contexts: Any, exploration: float | None = 1.0) -> BellBelief:
        return BellBelief(*self.weights.marginals(self.scale.design(contexts), exploration), log_odds=True)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        return expit(self.weights.draw(self.scale.design(contexts), n_samples, rng))


def _levels(priors: Array) -> Array:
    """Return the mean and precision of the log odds of a Beta variable."""
    return np.array([digamma(priors[:, 0]) - digamma(priors[:, 1]), 1 / zeta(2, priors).sum(axis=1)])


def _absorb(
    known: tuple[Array, Array], mean: Array, root: Array, design: Array, rewards: Array, weights: Array
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Take Newton steps on one arm's batch. Return the posterior and the batch's quadratic."""
    log_odds = design @ mean
    for attempt in range(MAX_STEPS):
        spread = design @ root
        # E[sigmoid(f)] is close to sigmoid(flatness * E[f]).
        flatness = (1 + np.pi / 8 * np.einsum("ij,ij->i", spread, spread)) ** -0.5
        chance = expit(flatness * log_odds)
        curvature = weights * flatness * chance * (1 - chance)
        site = (design.T * curvature) @ design, (weights * (rewards - chance) + curvature * log_odds) @ design
        mean, root = solve(known[0] + site[0], known[1] + site[1])
        target = design @ mean
        step = flatness * (target - log_odds)
        if (weights * step) @ (expit(flatness * target) - chance) < SETTLED_DIVERGENCE:
            break
        length = np.sqrt(weights @ step**2 / weights.sum())
        log_odds = log_odds + (target - log_odds) * min(LARGEST_STEP / length, 1.0 if attempt < 15 else 0.5)
    return mean, root, site


def _next_penalties(
    means: Array, roots: Array, penalties: Array, variances: Array, per_column: bool
) -> Array:
    """Take one of MacKay's steps up the evidence, pooling all arms."""
    varies = variances < PINNED
    n_columns = int(np.count_nonzero(varies)) or 1
    measured = np.maximum(len(means) - penalties * variances * np.einsum("kij,kij->i", roots, roots)[1:], 0)
    squares = variances * np.einsum("ki,ki->i", means, means)[1:]
    common = (measured.sum() + SIGNAL_STRENGTH) / (
        squares.sum() + SIGNAL_STRENGTH * EXPECTED_SIGNAL / n_columns
    )
    common = max(common, n_columns / LARGEST_SIGNAL)
    if not per_column:
        return np.full(len(penalties), common)
    return np.maximum((measured + COLUMN_STRENGTH) / (squares + COLUMN_STRENGTH / common), 1 / LARGEST_SIGNAL)
