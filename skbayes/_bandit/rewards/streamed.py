"""A regression on a stream. It finds the moments, keeps a sample of the visitors, and saves small fits.

A fit costs as much as a hundred decisions, and one more reward among many changes next to nothing. So single
plays wait until they add a share to an arm's rewards. Only ``policy`` may lag; all else includes them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from skbayes._bandit.inputs.rewards import HEAVY_ROW
from skbayes._bandit.marginals import CorrelatedMarginals, Marginals
from skbayes._bandit.rewards.arrival import Arrival
from skbayes._bandit.rewards.base import Decay, Feedback, ModelSpec, Overall, RewardModel, reorder_arms
from skbayes._bandit.rewards.glm.model import Regression
from skbayes._bandit.rewards.revenue import Hurdle
from skbayes._bandit.rewards.visitors import Visitors
from skbayes._utils.typing import Array

SPARE_PLAYS, ARM_SHARE, TOTAL_SHARE = 2, 0.3, 0.1  # what may wait: of each arm's plays, and of all plays
MAX_WAITING_PLAYS, MAX_WAITING_BATCHES = 2000, 200


@dataclass(frozen=True)
class StreamedModel(RewardModel):
    core: Regression | Hurdle
    arrival: Arrival
    visitors: Visitors
    room: Array  # (K + 1,): how many more plays of each arm may wait, and how many in all
    waiting: tuple[tuple[Feedback, float, bool], ...] = ()  # each with its decay, and whether it is a report

    @classmethod
    def around(cls, core: Regression | Hurdle, n_columns: int, takes_averages: bool) -> StreamedModel:
        arrival = Arrival(np.zeros((len(core.counts), 2), bool), takes_averages)
        return cls(core, arrival, Visitors.empty(n_columns), np.zeros(len(core.counts) + 1))

    def updated(self, feedback: Feedback, decay: Decay) -> StreamedModel:
        _, arms, rewards, weights, _ = feedback
        if rewards is None or isinstance(decay, np.ndarray):
            return self._caught_up()._learned([feedback], decay)._polished
        plays = np.bincount(arms, weights, len(self.room))
        plays[-1] = total = plays.sum()
        is_report = total >= HEAVY_ROW and weights.max() >= HEAVY_ROW
        room = self.room - plays
        if decay < 1:  # What is forgotten changes the posterior as much as what is new.
            room[-1] -= (1 - decay) * self.core.counts.sum()
        is_due = is_report or room[room.argmin()] < 0 or len(self.waiting) >= MAX_WAITING_BATCHES
        waiting = (*self.waiting, (feedback if is_due else feedback.copied(), decay, is_report))
        model = StreamedModel(self.core, self.arrival, self.visitors, room, waiting)
        if is_report or (total >= MAX_WAITING_PLAYS and feedback.contexts is None):
            return model._polished
        return model._caught_up() if is_due else model

    def postponed(self, feedback: Feedback, decay: float) -> StreamedModel:
        """Take rows as ``updated`` does, for a model that makes no decisions and so is in no hurry."""
        batch = feedback.copied(), decay, feedback.weights.max() >= HEAVY_ROW
        room = self.room - len(feedback.arms) / 10
        model = StreamedModel(self.core, self.arrival, self.visitors, room, (*self.waiting, batch))
        return model._caught_up() if room[-1] < 0 or len(self.waiting) >= MAX_WAITING_BATCHES else model

    def _caught_up(self) -> StreamedModel:
        """Return the model that has learned the waiting rows. Batches of single plays count as one log."""
        if not self.waiting:
            return self
        batches, decay = [], 1.0
        for feedback, own_decay, is_report in reversed(self.waiting):
            batches.append((feedback if decay == 1 else feedback.discounted(decay), is_report))
            decay *= own_decay
        logs: list[Feedback] = []
        for is_report, group in groupby(reversed(batches), lambda batch: batch[1]):
            parts = [feedback for feedback, _ in group]
            logs += parts if is_report or len(parts) == 1 else [Feedback.joined(parts)]
        return self._learned(logs, decay)

    def _learned(self, batches: list[Feedback], decay: Decay) -> StreamedModel:
        arrival, numbered = self.arrival, []
        for batch in batches:
            if batch.periods is None:
                arrival, numbers = arrival.numbered(batch)
                batch = batch._replace(periods=numbers)
            numbered.append(batch)
        feedback = numbered[0] if len(numbered) == 1 else Feedback.joined(numbered)
        core, visitors = self.core.updated(feedback, decay), self.visitors
        if visitors.contexts.shape[1]:
            visitors = self._fewer_visitors(decay).updated(feedback.contexts, feedback.weights)
        return self._with(core, arrival, visitors)

    def _fewer_visitors(self, decay: Decay) -> Visitors:
        return self.visitors if np.all(decay == 1) else self.visitors.discounted(np.min(decay))

    @staticmethod
    def _with(core: Regression | Hurdle, arrival: Arrival, visitors: Visitors) -> StreamedModel:
        room = np.append(SPARE_PLAYS + ARM_SHARE * core.counts, TOTAL_SHARE * core.counts.sum())
        return StreamedModel(core, arrival, visitors, np.minimum(room, MAX_WAITING_PLAYS))

    @cached_property
    def _polished(self) -> StreamedModel:
        """The model for reports. It is kept apart, so that a report changes no later decision."""
        model = self._caught_up()
        return replace(model, core=model.core.polished())

    def discounted(self, decay: Decay) -> StreamedModel:
        model = self._caught_up()
        return self._with(model.core.discounted(decay), model.arrival, model._fewer_visitors(decay))

    def rearranged(self, sources: Array, spec: ModelSpec) -> StreamedModel:
        model = self._caught_up()
        arrival = model.arrival._replace(seen=reorder_arms(model.arrival.seen, sources), last_arm=-1)
        return self._with(model.core.rearranged(sources, spec), arrival, model.visitors)

    def widened(self, n_new: int) -> StreamedModel:
        model = self._caught_up()
        return self._with(model.core.widened(n_new), model.arrival, model.visitors.widened(n_new))

    def marginals(self, contexts: Any) -> Marginals:
        return self._polished.core.marginals(contexts)

    def policy(self, contexts: Any, exploration: float | None) -> Marginals:
        return self.core.policy(contexts, exploration)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        return self._polished.core.draw_jointly(contexts, n_samples, rng)

    def _population(self, contexts: Any) -> tuple[Any, Array]:
        """Return the contexts to average over, and their shares."""
        visitors = self._polished.visitors
        if not visitors.contexts.size:
            return None, np.ones((1, 1))
        if contexts is None:
            return visitors.contexts, visitors.shares
        return contexts, np.full((len(contexts), 1), 1 / len(contexts))

    def overall(self, contexts: Any) -> Overall:
        return self._polished.core.overall(*self._population(contexts))

    def evidence(self, contexts: Any) -> CorrelatedMarginals | None:
        return self._polished.core.evidence(*self._population(contexts))
