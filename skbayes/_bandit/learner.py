"""Learning from feedback, and forgetting it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets

from skbayes._bandit.diagnostics.cautions import ZEROS
from skbayes._bandit.forgetting import age_by_observations, age_by_time
from skbayes._bandit.inputs.arms import as_labels, check_arms, encode
from skbayes._bandit.inputs.periods import check_periods
from skbayes._bandit.inputs.rewards import AMOUNTS, REVENUES, check_rewards
from skbayes._bandit.inputs.values import check_counts, check_positive_number, zero_if_unplayed
from skbayes._bandit.locking import locked
from skbayes._bandit.rewards.base import Feedback, RewardModel
from skbayes._bandit.rewards.families import prior_model
from skbayes._bandit.rewards.featurized import FIRST_FIT_ROWS, FeaturizedModel
from skbayes._bandit.rewards.screened import ScreenedModel
from skbayes._bandit.state import BanditState
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.tables.labels import as_known, one_spelling
from skbayes._utils.typing import Array
from skbayes._utils.validation import refuse_shares_as_counts


class Learner(BanditState):
    """The part of ``ThompsonBandit`` that learns."""

    @locked
    def fit(
        self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None, *, period: Any = None
    ) -> Self:
        """Start afresh, and learn from these rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The contexts.
        y : array-like of shape (n_samples,)
            The arms played or, without ``reward``, the right labels.
        reward : array-like of shape (n_samples,), default=None
            What each play earned.
        sample_weight : array-like of shape (n_samples,), default=None
            How many plays each row stands for. Under ``"bernoulli"`` and ``"poisson"``, ``reward`` may then
            be their mean.
        period : label or array-like of shape (n_samples,), default=None
            When the plays happened, such as their date: one label for all rows, or one for each. Arms are
            then compared within periods, so drift that they share cannot favour one.

        Returns
        -------
        self
            The fitted bandit.
        """
        with unchanged_on_error(self):
            labels = as_labels(y)
            given = self._given_arms()
            self._start(self._arms_in(labels, reward) if given is None else given)
            self._learn(X, labels, reward, sample_weight, period, first_fit_rows=1)
            if self._has_context is None:
                raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
        return self

    @locked
    def partial_fit(
        self,
        X: Any,
        y: Any,
        reward: Any = None,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        period: Any = None,
    ) -> Self:
        """Learn from more rows, however late they come. A refused batch changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The contexts.
        y : array-like of shape (n_samples,), or one arm
            The arms played or, without ``reward``, the right labels.
        reward : array-like of shape (n_samples,) or float, default=None
            What each play earned.
        sample_weight : array-like of shape (n_samples,), default=None
            How many plays each row stands for. Under ``"bernoulli"`` and ``"poisson"``, ``reward`` may then
            be their mean.
        classes : array-like, default=None
            Stands in for ``arms``, as scikit-learn's incremental classifiers expect.
        period : label or array-like of shape (n_samples,), default=None
            When the plays happened, as in :meth:`fit`. Pass it in every call or in none.

        Returns
        -------
        self
            The updated bandit.
        """
        with unchanged_on_error(self):
            labels = as_labels(y)
            if not hasattr(self, "_model"):
                given = self._given_arms()
                if self.arms is None and classes is not None:
                    usual = one_spelling(labels).tolist()
                    given = dict.fromkeys(as_known(one_spelling(np.asarray(classes)).tolist(), usual))
                self._start(self._arms_in(labels, reward) if given is None else given)
            if classes is not None:
                encode(np.asarray(classes), self._classes, "classes")
            self._learn(X, labels, reward, sample_weight, period, FIRST_FIT_ROWS)
        return self

    @locked
    def forget(self, elapsed: Any, half_life: Any) -> Self:
        """Let time pass: multiply the weight of all rewards so far by ``0.5 ** (elapsed / half_life)``.

        Parameters
        ----------
        elapsed : float or timedelta
            The time since the last call.
        half_life : float or timedelta
            The time after which a reward counts half, in the same units.

        Returns
        -------
        self
            The bandit.
        """
        model, decay = self._started_model(), age_by_time(elapsed, half_life)
        self._model, self._timeline = model.discounted(decay), self._timeline.discounted(decay)
        self._backlog = self._backlog and self._backlog.after_time(decay)
        return self

    @staticmethod
    def _arms_in(labels: Array, reward: Any) -> list[Any]:
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise ValueError("y contains NaN or infinity.")
        if reward is None:
            check_classification_targets(labels)
        return sorted(check_arms(dict.fromkeys(one_spelling(labels).tolist()), "y"))

    def _learn(
        self, X: Any, labels: Array, reward: Any, sample_weight: Any, period: Any, first_fit_rows: int
    ) -> None:
        self._check_same_form(reward, period)
        contexts = self._check_contexts(X, len(labels), learning=True)
        arms = encode(labels, self._classes)
        counts = check_counts(sample_weight, len(arms))
        if reward is not None and sample_weight is not None and not counts.all():
            reward = zero_if_unplayed(reward, counts)
        rewards = None if reward is None else check_rewards(reward, len(arms), self._kind)
        periods = None if period is None else check_periods(period, counts)
        if reward is None and (X is None or self._has_selected):  # A classifier has X and never selects.
            _warn(
                "reward is missing, so each row counts as a win for the arm in y and a loss for all others. "
                "If y holds the arms that were shown, pass what they earned as reward=."
            )
        feedback, n_plays = Feedback(contexts, arms, rewards, counts, periods), float(len(arms))
        if sample_weight is not None:
            rows, n_plays = np.flatnonzero(counts), float(counts.sum())
            if not len(rows):
                return
            refuse_shares_as_counts(counts, self._pulls.sum())
            if len(rows) < len(arms):
                kept_contexts = None if contexts is None else _safe_indexing(contexts, rows)
                feedback = feedback._replace(contexts=None).take(rows)._replace(contexts=kept_contexts)
            if self._looks_averaged(feedback):
                _warn(
                    f"Each reward looks like the mean of many plays. Under likelihood={self.likelihood!r} a "
                    "weight repeats that exact amount, so the intervals will be far too narrow. Pass one row "
                    "for each amount, and for each arm a row of 0 whose weight counts all who paid nothing."
                )
        is_first = self._has_context is None
        if is_first:
            self._spec = replace(self._spec, has_periods=period is not None)
            self._model, self._has_context = (
                self._first_model(feedback.contexts, first_fit_rows),
                X is not None,
            )
        pulls = n_plays if rewards is None else np.bincount(arms, counts, len(self._pulls))
        self._pulls, self._saw_rewards, decay = self._pulls + pulls, rewards is not None, 1.0
        if self.half_life is not None:
            half_life = check_positive_number(self.half_life, "half_life", "None or ")
            decay, weights = age_by_observations(feedback.weights, half_life, feedback.periods)
            feedback = feedback._replace(weights=weights)
        if rewards is not None:
            self._watch(feedback, n_plays, decay, is_first)
        self._backlog = self._backlog and self._backlog.after_feedback(self._model, feedback, counts, decay)
        self._model = self._model.updated(feedback, decay)

    def _check_same_form(self, reward: Any, period: Any) -> None:
        """Refuse a batch that does not continue the earlier ones."""
        if self.likelihood != self._spec.likelihood:
            raise ValueError(
                f"likelihood was {self._spec.likelihood!r} when the bandit started; call fit to start afresh."
            )
        if reward is None and self._saw_rewards:
            raise ValueError(
                "reward is missing. Earlier rows had one; without it, y would count as the right answer."
            )
        if period is None and self._spec.has_periods:
            raise ValueError(
                "period is missing; this bandit compares arms within periods, so each row needs one."
            )
        if period is not None and self._has_context is not None and not self._spec.has_periods:
            raise ValueError(
                "This bandit has learned without period, and cannot sort those rows into periods now. "
                "Call fit with period= to start afresh, on the earlier rows too if you have kept them."
            )

    def _looks_averaged(self, feedback: Feedback) -> bool:
        """Tell whether the rows are probably a report's averages, which the likelihood cannot take."""
        _, _, rewards, weights, periods = feedback
        if self._kind.takes_averages or rewards is None:
            return False
        # Zeros are left out here, since a report may give the mean order beside the visitors without one.
        is_repeated = (weights >= 10) & (rewards != 0)
        if weights[is_repeated] @ _look_like_quotients(rewards[is_repeated]) > 0.7 * weights @ (rewards != 0):
            return True
        if self._kind is not REVENUES and periods is None:
            return False
        # Single amounts rarely repeat so often, and if they are prices, the zeros outweigh them.
        return bool(weights @ ((weights >= 20) & (rewards % 1 != 0)) > 0.7 * weights.sum())

    def _watch(self, feedback: Feedback, n_plays: float, decay: float, is_first: bool) -> None:
        """Add the rewards to the timeline, and object to amounts that the likelihood cannot handle."""
        (_, arms, rewards, weights, _), before, kind = feedback, self._timeline, self._kind
        assert rewards is not None
        if not kind.takes_averages and not self._model.is_informed and 0 < abs(rewards).max() < 1e-70:
            raise ValueError("reward is below 1e-70 throughout, too small for its moments; rescale it.")
        if kind is REVENUES:
            rewards = np.sqrt(rewards)  # Otherwise one large order would look like drift, or hide it.
        if is_first:
            self._timeline = before.started(arms, rewards, weights, kind)
        else:
            self._timeline = before.updated(arms, rewards, weights, n_plays, decay)
        if kind is AMOUNTS and self._timeline.is_mostly_zeros and not before.is_mostly_zeros:
            _warn(ZEROS, stacklevel=6)

    def _first_model(self, contexts: Any, first_fit_rows: int) -> RewardModel:
        """Build the model when the first rows show whether there is a context."""
        spec, features = self._spec, self.features
        if contexts is None:
            if features is not None:
                raise ValueError("features is set, but the context X is missing.")
            return prior_model(spec)
        if isinstance(features, FrozenEstimator):
            return FeaturizedModel.frozen(spec, features, _safe_indexing(contexts, [0]))
        if features is None:
            model = prior_model(spec, contexts.shape[1])
        else:
            model = FeaturizedModel.unfitted(spec, features, first_fit_rows, self._rng)
        return ScreenedModel.around(model, spec, contexts.shape[1])


def _look_like_quotients(amounts: Array) -> Array:
    """Tell which non-zero amounts have more digits than a price: over two decimals, and over five in all."""
    scaled = amounts * np.maximum(100, 10 ** (4 - np.floor(np.log10(np.maximum(abs(amounts), 1e-70)))))
    return abs(scaled - scaled.round()) > 1e-7 * abs(scaled)  # A float32 has errors up to this size.


def _warn(message: str, stacklevel: int = 5) -> None:
    """Warn at the user's call of ``fit`` or ``partial_fit``."""
    warnings.warn(message, UserWarning, stacklevel=stacklevel)
