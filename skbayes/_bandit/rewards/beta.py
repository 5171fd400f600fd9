"""Rewards between 0 and 1 without context: the conjugate Beta-Bernoulli model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbayes._bandit.marginals import BetaMarginals, CorrelatedMarginals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, Overall, RewardModel, reorder_arms
from skbayes._bandit.rewards.streamed import StreamedModel
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class BetaModel(RewardModel):
    priors: Array  # (K, 2): each arm's prior alpha and beta
    counts: Array  # (K, 2): successes and failures
    witness: StreamedModel  # Counts cannot show drift, so the evidence for a winner comes from this model.

    def updated(self, feedback: Feedback, decay: float) -> BetaModel:
        _, arms, rewards, weights, _ = feedback = feedback.with_rewards(len(self.counts))
        assert rewards is not None
        counts, won = self.counts * decay, weights * rewards
        counts[:, 0] += np.bincount(arms, won, len(counts))
        counts[:, 1] += np.bincount(arms, weights - won, len(counts))
        return BetaModel(self.priors, counts, self.witness.postponed(feedback, decay))

    def discounted(self, decay: float) -> BetaModel:
        return BetaModel(self.priors, self.counts * decay, self.witness.discounted(decay))

    def rearranged(self, sources: Array, spec: ModelSpec) -> BetaModel:
        witness = self.witness.rearranged(sources, replace(spec, priors=spec.priors * np.nan))
        # A new arm without a prior finds every rate equally likely.
        return BetaModel(np.nan_to_num(spec.priors, nan=1), reorder_arms(self.counts, sources), witness)

    def widened(self, n_new: int) -> BetaModel:
        return self

    def marginals(self, contexts: Any) -> BetaMarginals:
        return self.policy(contexts, 1.0)

    def policy(self, contexts: Any, exploration: float | None) -> BetaMarginals:
        # Dividing both parameters by c^2 keeps the mean and makes the posterior about c times as wide.
        shapes = (self.priors + self.counts) / (exploration or 1.0) ** 2
        return BetaMarginals(shapes[None, :, 0], shapes[None, :, 1])

    def overall(self, contexts: Any) -> Overall:
        return Overall(self.marginals(None))

    def evidence(self, contexts: Any) -> CorrelatedMarginals | None:
        return self.witness.evidence(None)
