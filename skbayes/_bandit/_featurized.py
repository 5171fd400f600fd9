"""A reward model behind a transformer, which has to be fitted while the stream is already running."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from skbayes._bandit._belief import Belief
from skbayes._bandit._blank import blank_model
from skbayes._bandit._model import Feedback, RewardModel
from skbayes._features._base import FeatureMap
from skbayes._linear._blocks import dense
from skbayes._typing import Array

FIRST_FIT_ROWS = 20
LAST_FIT_ROWS = 320


@dataclass(frozen=True)
class FeaturizedModel(RewardModel):
    """Keeps the first rows. Each time that they double, it refits the transformer and replays them.

    Past ``LAST_FIT_ROWS`` the transformer is final and the rows are dropped.
    """

    likelihood: str
    priors: Array
    transformer: Any
    inner: RewardModel  # ignores the context until the first fit
    next_fit: int | None  # the number of rows that triggers a fit; None once the transformer is final
    is_fitted: bool = False
    history: tuple[Feedback, ...] = ()

    @classmethod
    def unfitted(
        cls, likelihood: str, priors: Array, features: Any, first_fit_rows: int, rng: np.random.Generator
    ) -> FeaturizedModel:
        """Return a model without data, behind a clone of ``features`` that has a seed."""
        transformer, rng = clone(features), deepcopy(rng)  # a refused batch must not advance the stream
        for name, value in transformer.get_params().items():
            if name.endswith("random_state") and value is None:
                transformer.set_params(**{name: int(rng.integers(2**31))})
        return cls(likelihood, priors, transformer, blank_model(likelihood, priors), first_fit_rows)

    @classmethod
    def frozen(cls, likelihood: str, priors: Array, transformer: Any, first_row: Any) -> FeaturizedModel:
        """Return a model without data, behind a transformer that is already final."""
        model = cls(likelihood, priors, transformer, blank_model(likelihood, priors), None, is_fitted=True)
        return replace(model, inner=model._blank_inner(model._transform(first_row)))

    def _blank_inner(self, features: Any) -> RewardModel:
        # Our own maps are scaled to approach a kernel, which standardising each column would undo.
        per_column = not isinstance(getattr(self.transformer, "estimator", self.transformer), FeatureMap)
        return blank_model(self.likelihood, self.priors, features[0], per_column)

    @property
    def is_informed(self) -> bool:  # type: ignore[override]
        return self.inner.is_informed

    def _transform(self, contexts: Any) -> Any:
        if contexts is None or not self.is_fitted:
            return None
        features = self.transformer.transform(contexts)
        return dense(
            check_array(features, accept_sparse=True, dtype=np.float64, input_name="The output of features")
        )

    def _learn(self, feedback: Feedback, decay: float) -> RewardModel:
        return self.inner.updated(feedback._replace(contexts=self._transform(feedback.contexts)), decay)

    def updated(self, feedback: Feedback, decay: float) -> FeaturizedModel:
        if self.next_fit is None:
            return replace(self, inner=self._learn(feedback, decay))
        history = (*self._decayed_history(decay), feedback)
        n_rows = sum(len(batch.arms) for batch in history)
        if n_rows >= LAST_FIT_ROWS:
            return replace(self._refitted(history), next_fit=None, history=())
        history = (*history[:-1], deepcopy(feedback))  # the caller may reuse its arrays
        if n_rows >= self.next_fit:
            return replace(self._refitted(history), next_fit=2 * n_rows, history=history)
        return replace(self, inner=self._learn(feedback, decay), history=history)

    def _refitted(self, history: tuple[Feedback, ...]) -> FeaturizedModel:
        contexts = np.vstack([batch.contexts for batch in history])
        model = replace(self, transformer=clone(self.transformer).fit(contexts, None), is_fitted=True)
        features = model._transform(contexts)
        inner = model._blank_inner(features)
        ends = np.cumsum([len(batch.arms) for batch in history])
        for batch, part in zip(history, np.split(features, ends[:-1]), strict=True):
            inner = inner.updated(batch._replace(contexts=part), 1.0)
        return replace(model, inner=inner)

    def _decayed_history(self, decay: float) -> tuple[Feedback, ...]:
        return tuple(
            batch._replace(weights=np.maximum(batch.weights * decay, 1e-100)) for batch in self.history
        )

    def discounted(self, decay: float) -> FeaturizedModel:
        return replace(self, inner=self.inner.discounted(decay), history=self._decayed_history(decay))

    def rearranged(self, sources: Array, priors: Array) -> FeaturizedModel:
        positions = np.full(len(self.priors) + 1, -1)
        positions[sources] = np.arange(len(sources))
        history = []
        for batch in self.history:
            for arm, rows, rewards, weights in batch.by_arm(len(self.priors)):
                if positions[arm] >= 0:
                    history.append(
                        Feedback(
                            batch.contexts[rows], np.full(len(rewards), positions[arm]), rewards, weights
                        )
                    )
        return replace(
            self, priors=priors, inner=self.inner.rearranged(sources, priors), history=tuple(history)
        )

    def belief(self, contexts: Any, exploration: float | None = 1.0) -> Belief:
        return self.inner.belief(self._transform(contexts), exploration)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        return self.inner.draw_jointly(self._transform(contexts), n_samples, rng)
