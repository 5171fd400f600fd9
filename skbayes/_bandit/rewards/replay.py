"""The base of the models that prepare contexts for another model."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skbayes._bandit.marginals import CorrelatedMarginals, Marginals
from skbayes._bandit.rewards.base import Decay, Feedback, ModelSpec, Overall, RewardModel
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class ReplayingModel(RewardModel):
    """Wraps a model and keeps the first batches, to learn them again if their preparation changes."""

    inner: RewardModel
    spec: ModelSpec
    history: tuple[Feedback, ...] = field(default=(), kw_only=True)

    def _transform(self, contexts: Any) -> Any:
        """Return the contexts as the inner model takes them."""
        return contexts

    def _decayed_history(self, decay: Decay) -> tuple[Feedback, ...]:
        if not np.ndim(decay) and decay == 1:
            return self.history
        return tuple(batch.discounted(decay) for batch in self.history)

    def discounted(self, decay: Decay) -> Self:
        return replace(self, inner=self.inner.discounted(decay), history=self._decayed_history(decay))

    def rearranged(self, sources: Array, spec: ModelSpec) -> Self:
        positions = np.full(len(self.spec.priors), -1)
        positions[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
        history = []
        for batch in self.history:
            batch = batch.with_rewards(len(positions))
            arms = positions[batch.arms]
            if (arms >= 0).any():
                history.append(batch._replace(arms=arms).take(arms >= 0))
        return replace(self, inner=self.inner.rearranged(sources, spec), spec=spec, history=tuple(history))

    def _widened_history(self, n_new: int) -> tuple[Feedback, ...]:
        return tuple(b._replace(contexts=np.pad(b.contexts, ((0, 0), (0, n_new)))) for b in self.history)

    def widened(self, n_new: int) -> Self:
        return replace(self, inner=self.inner.widened(n_new), history=self._widened_history(n_new))

    def marginals(self, contexts: Any) -> Marginals:
        return self.inner.marginals(self._transform(contexts))

    def policy(self, contexts: Any, exploration: float | None) -> Marginals:
        return self.inner.policy(self._transform(contexts), exploration)

    def overall(self, contexts: Any) -> Overall:
        return self.inner.overall(self._transform(contexts))

    def evidence(self, contexts: Any) -> CorrelatedMarginals | None:
        return self.inner.evidence(self._transform(contexts))

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        return self.inner.draw_jointly(self._transform(contexts), n_samples, rng)
