"""Rewards between 0 and 1 without context: Beta counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._bandit._belief import BetaBelief
from skbayes._bandit._model import Feedback, RewardModel, take_arms
from skbayes._typing import Array


@dataclass(frozen=True)
class BetaModel(RewardModel):
    priors: Array  # (K, 2)
    counts: Array  # (K, 2): successes and failures

    @classmethod
    def blank(cls, priors: Array) -> BetaModel:
        return cls(priors, np.zeros_like(priors))

    def updated(self, feedback: Feedback, decay: float) -> BetaModel:
        _, arms, rewards, weights = feedback
        counts = self.counts * decay
        if rewards is None:
            successes = np.bincount(arms, weights, len(counts))
            failures = successes.sum() - successes
        else:
            won = weights * rewards
            successes, failures = (
                np.bincount(arms, won, len(counts)),
                np.bincount(arms, weights - won, len(counts)),
            )
        counts[:, 0] += successes
        counts[:, 1] += failures
        return BetaModel(self.priors, counts)

    def discounted(self, decay: float) -> BetaModel:
        return BetaModel(self.priors, self.counts * decay)

    def rearranged(self, sources: Array, priors: Array) -> BetaModel:
        return BetaModel(priors, take_arms(self.counts, sources))

    def belief(self, contexts: Any, exploration: float | None = 1.0) -> BetaBelief:
        alpha, beta = (self.priors + self.counts).T[:, None] / (exploration or 1.0) ** 2
        return BetaBelief(alpha, beta)
