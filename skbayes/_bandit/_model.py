"""The contract of a reward model, and the batch of feedback that it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from skbayes._bandit._belief import Belief
from skbayes._typing import Array


class Feedback(NamedTuple):
    """Checked rows. Without rewards, ``arms`` holds right labels: that arm earns 1 and every other 0."""

    contexts: Any
    arms: Array  # positions in classes_
    rewards: Array | None
    weights: Array

    def by_arm(self, n_arms: int) -> Iterator[tuple[int, Array | slice, Array, Array]]:
        """Yield each arm that has news, with its rows, rewards and weights."""
        if self.rewards is None:
            for arm in range(n_arms):
                yield arm, slice(None), (self.arms == arm).astype(float), self.weights
            return
        order, start = np.argsort(self.arms, kind="stable"), 0
        for arm, size in enumerate(np.bincount(self.arms).tolist()):
            if size:
                rows, start = order[start : start + size], start + size
                yield arm, rows, self.rewards[rows], self.weights[rows]


class RewardModel(ABC):
    """A posterior over every arm's expected reward. Changes return a new model and leave this one whole."""

    is_informed = True  # whether beliefs have a scale in the units of the reward

    @abstractmethod
    def updated(self, feedback: Feedback, decay: float) -> Self:
        """Multiply the weight of the past by ``decay``, then learn from rows of positive weight."""

    @abstractmethod
    def discounted(self, decay: float) -> Self:
        """Multiply the weight of the past by ``decay``."""

    @abstractmethod
    def rearranged(self, sources: Array, priors: Array) -> Self:
        """Put old arm ``sources[k]`` at position k; -1 is a new arm. ``priors`` holds the Beta priors."""

    @abstractmethod
    def belief(self, contexts: Any, exploration: float | None = 1.0) -> Belief:
        """Return the posterior at each context, or at the average one for ``None``.

        ``exploration`` multiplies its width; ``None`` stands for the model's own choice.
        """

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        """Return draws of the expected rewards that are consistent across contexts, (n, K, n_samples)."""
        belief = self.belief(None)
        return belief.reward(belief.draw(rng, (n_samples, belief.shape[1]))).T[None]


def take_arms(values: Array, sources: Array) -> Array:
    """Reorder the first axis, with zeros for new arms."""
    taken = values[sources]
    taken[sources < 0] = 0
    return taken
