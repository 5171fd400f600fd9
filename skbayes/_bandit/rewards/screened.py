"""A reward model that leaves out rows whose context holds a gross outlier.

One value such as 999999 for "unknown" outweighs all other rows together, and would hold its column's slopes
at zero. The models keep only sums, from which a row cannot be removed later, so it must never enter them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._bandit.rewards.base import Decay, Feedback, ModelSpec, RewardModel
from skbayes._bandit.rewards.replay import ReplayingModel
from skbayes._utils.typing import Array

WINDOW = 200  # A row is compared with this many recent rows.
OUTLIER_RATIO = 10  # An outlier is this many times farther from the median than the rest of its column.
MAX_OUTLIER_SHARE = 0.1  # Far values that are more common than this are part of the data.


@dataclass(frozen=True)
class ScreenedModel(ReplayingModel):
    """Passes on to the inner model only the rows that are not outliers among the recent ones.

    The first rows have little to be compared with. So they are kept until the window is full, and the inner
    model learns them again from the start whenever the verdict on one of them changes.
    """

    initial: RewardModel | None  # the inner model before any data; None once the window is full
    recent: Array  # (at most WINDOW, d): the latest contexts
    counts: Array  # how many plays each recent row stands for
    center: Array  # (d,): the median of the first rows
    radius: Array  # (d,): the farthest from the centre that an accepted value has been

    @classmethod
    def around(cls, initial: RewardModel, spec: ModelSpec, n_columns: int) -> ScreenedModel:
        zeros = np.zeros(n_columns)
        return cls(initial, spec, initial, np.empty((0, n_columns)), np.empty(0), zeros, zeros)

    def _in_range(self, contexts: Array) -> Array:
        return abs(contexts - self.center) <= OUTLIER_RATIO * self.radius

    def _learn(self, inner: RewardModel, feedback: Feedback, decay: Decay) -> RewardModel:
        accepted = np.asarray(self._in_range(feedback.contexts).all(axis=1))
        if not accepted.any():
            return inner.discounted(decay)
        return inner.updated(feedback if accepted.all() else feedback.take(accepted), decay)

    def updated(self, feedback: Feedback, decay: Decay) -> ScreenedModel:
        contexts, new_counts = feedback.contexts, np.maximum(feedback.weights, 1)
        if self.initial is None and np.count_nonzero(self._in_range(contexts)) == contexts.size:
            recent = np.concatenate([self.recent[len(contexts) :], contexts[-WINDOW:]])
            counts = np.concatenate([self.counts[len(contexts) :], new_counts[-WINDOW:]])
            inner = self.inner.updated(feedback, decay)
            return ScreenedModel(inner, self.spec, None, recent, counts, self.center, self.radius)
        rows, counts = np.concatenate([self.recent, contexts]), np.concatenate([self.counts, new_counts])
        window = rows[-WINDOW:].copy(), counts[-WINDOW:].copy()
        center, least = self.center, self.radius
        if self.initial is not None:
            center, least = np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2].copy(), 0 * least
        radius = _radius(abs(rows - center), counts, least)
        model, inner = ScreenedModel(self.inner, self.spec, None, *window, center, radius), self.inner
        if self.initial is not None:
            if (model._in_range(self.recent).all(axis=1) != self._in_range(self.recent).all(axis=1)).any():
                inner = self.initial
                for batch in self.history:
                    inner = model._learn(inner, batch, 1.0)
            if len(rows) < WINDOW:
                history = (*self._decayed_history(decay), feedback.copied())
                model = replace(model, initial=self.initial, history=history)
        return replace(model, inner=model._learn(inner, feedback, decay))

    def rearranged(self, sources: Array, spec: ModelSpec) -> ScreenedModel:
        initial = self.initial and self.initial.rearranged(sources, spec)
        return replace(super().rearranged(sources, spec), initial=initial)

    def widened(self, n_new: int) -> ScreenedModel:
        return replace(
            super().widened(n_new),
            initial=self.initial and self.initial.widened(n_new),
            recent=np.pad(self.recent, ((0, 0), (0, n_new))),
            center=np.pad(self.center, (0, n_new)),
            radius=np.pad(self.radius, (0, n_new)),
        )


def _radius(distances: Array, counts: Array, least: Array) -> Array:
    """Return each column's largest distance, ignoring those that are rare and lie beyond a wide gap."""
    ordered = np.maximum(np.sort(distances, axis=0), least)
    radius, near, far = ordered[-1].copy(), ordered[:-1], ordered[1:]
    for row, column in np.argwhere((far > OUTLIER_RATIO * near) & (near > 0))[::-1]:
        # Values at the centre, such as the zeros of a sparse column, say nothing about its spread.
        is_far = distances[:, column] > near[row, column]
        n_far, n_near = counts[is_far].sum(), counts[~is_far & (distances[:, column] > 0)].sum()
        gap = OUTLIER_RATIO * (1 + 100 / max(n_near, 1) ** 2)  # A few values can be close by chance.
        is_rare = n_far <= max(MAX_OUTLIER_SHARE * (n_far + n_near), 1)
        if far[row, column] > gap * near[row, column] and is_rare:
            radius[column] = near[row, column]
    return radius
