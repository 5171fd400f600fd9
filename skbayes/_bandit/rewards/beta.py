"""Rewards between 0 and 1 without context: the conjugate Beta-Bernoulli model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._bandit.marginals import BetaMarginals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, Noise, RewardModel, reorder_arms
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class BetaModel(RewardModel):
    priors: Array  # (K, 2): each arm's prior alpha and beta
    counts: Array  # (K, 2): successes and failures

    @classmethod
    def start(cls, spec: ModelSpec, scale: object) -> BetaModel:
        return cls(spec.priors, np.zeros_like(spec.priors))

    def updated(self, feedback: Feedback, decay: float) -> BetaModel:
        _, arms, rewards, weights, _ = feedback
        counts = self.counts.copy() if decay == 1 else self.counts * decay
        if rewards is not None and len(arms) == 1:  # Plain numbers are quicker for the common single row.
            arm, won = arms.item(), weights.item() * rewards.item()
            counts[arm, 0] += won
            counts[arm, 1] += weights.item() - won
            return BetaModel(self.priors, counts)
        if rewards is None:
            successes = np.bincount(arms, weights, len(counts))
            failures = successes.sum() - successes
        else:
            won = weights * rewards
            successes = np.bincount(arms, won, len(counts))
            failures = np.bincount(arms, weights - won, len(counts))
        counts[:, 0] += successes
        counts[:, 1] += failures
        return BetaModel(self.priors, counts)

    def discounted(self, decay: float) -> BetaModel:
        return BetaModel(self.priors, self.counts * decay)

    def rearranged(self, sources: Array, spec: ModelSpec) -> BetaModel:
        return BetaModel(spec.priors, reorder_arms(self.counts, sources))

    def widened(self, n_new: int) -> BetaModel:
        return self

    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> BetaMarginals:
        # Dividing both parameters by c^2 keeps the mean and makes the posterior about c times as wide.
        shapes = self.priors + self.counts
        if exploration is not None:
            shapes /= exploration**2
        return BetaMarginals(shapes[None, :, 0], shapes[None, :, 1])


def simulate_bernoulli(means: Array, noise: Noise, rng: np.random.Generator) -> Array:
    return (rng.random(means.shape) < means).astype(float)
