"""The contract of a reward model, and the batch of feedback that it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from skbayes._bandit.marginals import CorrelatedMarginals, Marginals, draw_rewards
from skbayes._utils.typing import Array

LEAST_WEIGHT = 1e-100  # Forgetting stops here, so that a total weight is never zero.
TINY = 1e-300  # stands in for a weight of zero in a divisor

Decay: TypeAlias = Any  # multiplies the weight of the past: one number, or an array with one for each period


@dataclass(frozen=True)
class ModelSpec:
    """What a model is built from, apart from the data and the number of context columns."""

    likelihood: str
    priors: Array  # (K, 2): each arm's pair from ``prior``, or NaN
    arm_features: Array | None = None  # (K, m), encoded
    has_periods: bool = False


class Noise(NamedTuple):
    """How simulated rewards vary around their means."""

    std: float
    order_rates: Array  # (K,): the share of visitors who order, for revenue


class Feedback(NamedTuple):
    """A batch of checked rows. Without rewards, ``arms`` holds labels: that arm earns 1 and the others 0."""

    contexts: Any
    arms: Array  # positions in classes_
    rewards: Array | None
    weights: Array
    periods: Array | None = None  # each row's number of a period, or of a moment in the order of arrival

    def take(self, rows: Array) -> Feedback:
        """Return some of the rows."""
        return Feedback._make(None if part is None else part[rows] for part in self)

    def copied(self) -> Feedback:
        """Return a copy that is safe to keep, as the caller may reuse its arrays."""
        return Feedback._make([None if part is None else part.copy() for part in self])

    def discounted(self, decay: Decay) -> Feedback:
        """Return these rows with less weight."""
        weights = self.weights * (decay[self.periods] if np.ndim(decay) else decay)
        return self._replace(weights=np.maximum(weights, LEAST_WEIGHT))

    @classmethod
    def joined(cls, batches: list[Feedback]) -> Feedback:
        parts = zip(*batches, strict=True)
        return cls._make(None if part[0] is None else np.concatenate(part) for part in parts)

    def with_rewards(self, n_arms: int) -> Feedback:
        """Return these rows or, if they hold labels, one row for each label and arm."""
        if self.rewards is not None:
            return self
        rows, arms = np.divmod(np.arange(len(self.arms) * n_arms), n_arms)
        return self.take(rows)._replace(arms=arms, rewards=(self.arms[rows] == arms).astype(float))


class RewardModel(ABC):
    """A posterior over every arm's expected reward. Changes return a new model and leave this one whole."""

    @abstractmethod
    def updated(self, feedback: Feedback, decay: Decay) -> Self:
        """Multiply the weight of the past by ``decay``, then learn from rows of positive weight."""

    @abstractmethod
    def discounted(self, decay: Decay) -> Self:
        """Multiply the weight of the past by ``decay``."""

    @abstractmethod
    def rearranged(self, sources: Array, spec: ModelSpec) -> Self:
        """Put old arm ``sources[k]`` at position k; -1 is a new arm. ``spec`` describes the new arms."""

    @abstractmethod
    def widened(self, n_new: int) -> Self:
        """Append context columns that were 0 in all rows so far."""

    @abstractmethod
    def marginals(self, contexts: Any) -> Marginals:
        """Return the posterior at each context. A model without context has one row."""

    @abstractmethod
    def policy(self, contexts: Any, exploration: float | None) -> Marginals:
        """Return what decisions are drawn from. ``exploration`` is its width; None is the model's choice."""

    @abstractmethod
    def overall(self, contexts: Any) -> Overall:
        """Describe each arm's mean reward over these contexts or, for None, over the visitors so far."""

    @abstractmethod
    def evidence(self, contexts: Any) -> CorrelatedMarginals | None:
        """Return what the data alone say about the same means, within moments; None if that has no scale.

        The latent scale is one on which 0.1 is a small difference, and 1 a large one.
        """

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        """Return draws of the expected rewards that are consistent across contexts, (n, K, n_samples)."""
        return draw_rewards(self.marginals(None), n_samples, rng)[None]


class Overall(NamedTuple):
    """The posterior of each arm's mean reward over many visitors."""

    marginals: Marginals  # of one row
    is_informed: bool = True  # This is False while the model cannot know the scale of the rewards.
    certainty: float = 0.0  # the probability of being the best that the leader needs before a test may stop


def reorder_arms(values: Array, sources: Array) -> Array:
    """Put ``values[sources[k]]`` at position k, and zeros where ``sources`` is -1, which marks a new arm."""
    taken = values[sources]
    taken[sources < 0] = 0
    return taken
