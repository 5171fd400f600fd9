"""A reward model behind a transformer, which has to be fitted while the stream is already running."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from skbayes._bandit.rewards.base import Decay, Feedback, ModelSpec, RewardModel
from skbayes._bandit.rewards.families import streamed_model
from skbayes._bandit.rewards.replay import ReplayingModel
from skbayes._bandit.rewards.screened import ScreenedModel
from skbayes._features.base import FeatureMap
from skbayes._utils.blocks import dense
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.random_state import seeded_clone

FIRST_FIT_ROWS = 20  # A stream ignores its contexts until it has this many rows to fit the transformer on.
LAST_FIT_ROWS = 320  # A fit on this many rows is final, and the kept rows are dropped.


@dataclass(frozen=True)
class FeaturizedModel(ReplayingModel):
    """Refits the transformer and learns the kept rows again, each time that their number doubles."""

    transformer: Any
    next_fit: int | None  # the number of rows that triggers a fit; None once the transformer is final
    is_fitted: bool = False
    n_late: int = 0  # The last so many columns appeared after the fit, and pass by the transformer.

    @classmethod
    def unfitted(
        cls, spec: ModelSpec, features: Any, first_fit_rows: int, rng: np.random.Generator
    ) -> FeaturizedModel:
        """Return a model without data, behind a clone of ``features`` that has a seed."""
        transformer = seeded_clone(features, deepcopy(rng))  # A refused batch must not advance the stream.
        return cls(streamed_model(spec), spec, transformer, first_fit_rows)

    @classmethod
    def frozen(cls, spec: ModelSpec, transformer: Any, first_row: Any) -> FeaturizedModel:
        """Return a model without data, behind a transformer that is already final."""
        model = cls(streamed_model(spec), spec, transformer, None, is_fitted=True)
        # Raw contexts may be text, so outliers are looked for among the features.
        n_columns = model._transform(first_row).shape[1]
        return replace(model, inner=ScreenedModel.around(model._prior_model(n_columns), spec, n_columns))

    def _prior_model(self, n_columns: int) -> RewardModel:
        # Our own maps are scaled to approach a kernel, which standardising each column would undo.
        per_column = not isinstance(getattr(self.transformer, "estimator", self.transformer), FeatureMap)
        return streamed_model(self.spec, n_columns, per_column)

    def _transform(self, contexts: Any) -> Any:
        if contexts is None or not self.is_fitted:
            return None
        features = self.transformer.transform(contexts[:, : -self.n_late] if self.n_late else contexts)
        name = "the output of features"
        features = dense(check_array(features, accept_sparse=True, dtype=np.float64, input_name=name))
        check_magnitude(features, name, smallest=0)
        return np.hstack([features, contexts[:, -self.n_late :]]) if self.n_late else features

    def widened(self, n_new: int) -> FeaturizedModel:
        if not self.is_fitted:  # The inner model has no context yet.
            return replace(self, history=self._widened_history(n_new))
        return replace(super().widened(n_new), n_late=self.n_late + n_new)

    def _learn(self, feedback: Feedback, decay: Decay) -> RewardModel:
        return self.inner.updated(feedback._replace(contexts=self._transform(feedback.contexts)), decay)

    def updated(self, feedback: Feedback, decay: Decay) -> FeaturizedModel:
        if self.next_fit is None:
            return replace(self, inner=self._learn(feedback, decay))
        history = (*self._decayed_history(decay), feedback)
        n_rows = sum(len(batch.arms) for batch in history)
        if n_rows >= LAST_FIT_ROWS:
            return replace(self._refitted(history), next_fit=None, history=())
        history = (*history[:-1], feedback.copied())
        if n_rows >= self.next_fit:
            return replace(self._refitted(history), next_fit=2 * n_rows, history=history)
        return replace(self, inner=self._learn(feedback, decay), history=history)

    def _refitted(self, history: tuple[Feedback, ...]) -> FeaturizedModel:
        contexts = np.vstack([batch.contexts for batch in history])
        transformer = clone(self.transformer).fit(contexts, None)
        model = replace(self, transformer=transformer, is_fitted=True, n_late=0)
        features = model._transform(contexts)
        inner = model._prior_model(features.shape[1])
        ends = np.cumsum([len(batch.arms) for batch in history])
        for batch, part in zip(history, np.split(features, ends[:-1]), strict=True):
            inner = inner.updated(batch._replace(contexts=part), 1.0)
        return replace(model, inner=inner)
