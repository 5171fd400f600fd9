"""The first updates of a bandit, kept for as long as a column of their contexts may be read otherwise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skbayes._bandit.rewards.base import Decay, Feedback, RewardModel
from skbayes._utils.typing import Array


class Update(NamedTuple):
    """What a model was told, apart from the contexts. Without feedback, only time passed."""

    feedback: Feedback | None
    rows: Array | None  # the places of its contexts in the backlog
    decay: Decay


@dataclass(frozen=True)
class Backlog:
    """Every context so far as the encoder reads it, and the updates that led from the prior to the model."""

    values: Array
    n_first_columns: int  # of the encoded contexts that the prior is for
    prior: RewardModel | None = None  # None until the first rows have been checked
    updates: tuple[Update, ...] = ()

    def after_feedback(self, model: RewardModel, feedback: Feedback, counts: Array, decay: Decay) -> Backlog:
        """Record an update of ``model`` by the latest rows, without those whose count is 0."""
        rows = len(self.values) - len(counts) + np.flatnonzero(counts)
        update = Update(feedback._replace(contexts=None).copied(), rows, decay)
        return replace(self, prior=self.prior or model, updates=(*self.updates, update))

    def after_time(self, decay: float) -> Backlog:
        """Record that the rewards so far have lost weight."""
        return replace(self, updates=(*self.updates, Update(None, None, decay)))

    def replayed(self, contexts: Array) -> RewardModel:
        """Return the model that the updates give with these contexts, one for each row of ``values``."""
        assert self.prior is not None
        model = self.prior
        if n_new := contexts.shape[1] - self.n_first_columns:
            model = model.widened(n_new)
        for feedback, rows, decay in self.updates:
            if feedback is None:
                model = model.discounted(decay)
            else:
                model = model.updated(feedback._replace(contexts=contexts[rows]), decay)
        return model
