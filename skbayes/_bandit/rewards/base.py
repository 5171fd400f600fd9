"""The contract of a reward model, and the batch of feedback that it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from skbayes._bandit.marginals import Marginals
from skbayes._utils.typing import Array

LEAST_WEIGHT = 1e-100  # Forgetting stops here, so that a total weight is never zero.


@dataclass(frozen=True)
class ModelSpec:
    """What a model is built from, apart from the data and the number of context columns."""

    likelihood: str
    priors: Array  # (K, 2): each arm's pair from ``prior``, or the family's default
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
    periods: Array | None = None  # each row's label

    def take(self, rows: Array) -> Feedback:
        """Return some of the rows."""
        return Feedback._make(None if part is None else part[rows] for part in self)

    def copied(self) -> Feedback:
        """Return a copy that is safe to keep, as the caller may reuse its arrays."""
        return Feedback._make(None if part is None else part.copy() for part in self)

    def with_rewards(self, n_arms: int) -> Feedback:
        """Return these rows or, if they hold labels, one row for each label and arm."""
        if self.rewards is not None:
            return self
        rows, arms = np.divmod(np.arange(len(self.arms) * n_arms), n_arms)
        return self.take(rows)._replace(arms=arms, rewards=(self.arms[rows] == arms).astype(float))

    def by_arm(self, n_arms: int) -> Iterator[tuple[int, Array | slice, Array, Array]]:
        """Yield each arm that the batch tells about, with its rows, rewards and weights."""
        if self.rewards is None:
            for arm in range(n_arms):
                yield arm, slice(None), (self.arms == arm).astype(float), self.weights
            return
        order, start = self.arms.argsort(kind="stable"), 0
        rewards, weights = self.rewards[order], self.weights[order]
        for arm, size in enumerate(np.bincount(self.arms).tolist()):
            if size:
                own, start = slice(start, start + size), start + size
                yield arm, order[own], rewards[own], weights[own]


class RewardModel(ABC):
    """A posterior over every arm's expected reward. Changes return a new model and leave this one whole."""

    is_informed = True  # This is False while the model cannot know the scale of the rewards.

    @property
    def core(self) -> RewardModel:
        """The model inside all those that only prepare its contexts."""
        return self

    @property
    def n_periods(self) -> int:
        """The number of periods that the model tells apart."""
        return 1

    @property
    def compares_arms(self) -> bool:
        """False if several arms were played, but never two in the same period."""
        return True

    def stopping_certainty(self) -> float:
        """Return the probability of being the best that the leader needs before a test may stop."""
        return 0.0

    def recent_means(self) -> Array | None:
        """Return each arm's expected reward at some recent contexts, if any are kept."""
        return None

    @abstractmethod
    def updated(self, feedback: Feedback, decay: float) -> Self:
        """Multiply the weight of the past by ``decay``, then learn from rows of positive weight."""

    @abstractmethod
    def discounted(self, decay: float) -> Self:
        """Multiply the weight of the past by ``decay``."""

    @abstractmethod
    def rearranged(self, sources: Array, spec: ModelSpec) -> Self:
        """Put old arm ``sources[k]`` at position k; -1 is a new arm. ``spec`` describes the new arms."""

    @abstractmethod
    def widened(self, n_new: int) -> Self:
        """Append context columns that were 0 in all rows so far."""

    @abstractmethod
    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> Marginals:
        """Return the posterior at each context, or at the average one for ``None``.

        ``exploration`` multiplies its width; ``None`` stands for the model's own choice.
        """

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        """Return draws of the expected rewards that are consistent across contexts, (n, K, n_samples)."""
        marginals = self.marginals(None)
        return marginals.reward(marginals.draw(rng, (n_samples, marginals.shape[1]))).T[None]


def reorder_arms(values: Array, sources: Array) -> Array:
    """Put ``values[sources[k]]`` at position k, and zeros where ``sources`` is -1, which marks a new arm."""
    taken = values[sources]
    taken[sources < 0] = 0
    return taken


def insert_zeros(values: Array, position: int, n_new: int, *axes: int) -> Array:
    """Insert ``n_new`` zeros at ``position`` along each of the axes."""
    for axis in axes:
        values = np.insert(values, [position] * n_new, 0, axis=axis)
    return values
