"""The bandit's state, and all that changes it: feedback, arms that come and go, and forgetting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from skbayes._bandit import _inputs
from skbayes._bandit._blank import blank_model
from skbayes._bandit._featurized import FIRST_FIT_ROWS, FeaturizedModel
from skbayes._bandit._forgetting import age_by_observations, age_by_time
from skbayes._bandit._model import Feedback, RewardModel, take_arms
from skbayes._linear._blocks import dense
from skbayes._random import as_generator
from skbayes._regressor import validate_rows
from skbayes._state import unchanged_on_error
from skbayes._typing import Array, Seed


class ArmLearner(BaseEstimator):
    """The half of ``ThompsonBandit`` that learns. The subclass sets the parameters and decides."""

    arms: Any
    likelihood: str
    prior: Any
    features: Any
    exploration: float | str
    half_life: float | None
    random_state: Seed

    _model: RewardModel
    _has_context: bool | None  # None before any data

    def __sklearn_is_fitted__(self) -> bool:
        return self.arms is not None or hasattr(self, "_model")

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        ``exploration``, ``half_life`` and ``random_state`` apply at once. Once there are data, the
        others wait for ``fit``.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self
            The bandit.
        """
        super().set_params(**params)
        if not hasattr(self, "_model"):
            return self
        if self._has_context is None and params.keys() & {"arms", "likelihood", "prior"}:
            del self._model  # nothing was learned yet, so start again from the new values
        elif "random_state" in params:
            self._rng = as_generator(self.random_state)
        return self

    @property
    def classes_(self) -> Array:
        """The arms, sorted."""
        if hasattr(self, "_model"):
            return self._classes
        if self.arms is None:
            raise NotFittedError("This ThompsonBandit has no arms yet: give arms, or call fit.")
        return np.array(sorted(_inputs.check_arms(self.arms)))

    @property
    def pulls_(self) -> Array:
        """How many rewards each arm has had."""
        return self._pulls.copy() if hasattr(self, "_model") else np.zeros(len(self.classes_))

    def fit(self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None) -> Self:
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
            How many plays each row stands for. Under ``"bernoulli"``, ``reward`` may then be their rate.

        Returns
        -------
        self
            The fitted bandit.
        """
        with unchanged_on_error(self):
            labels = _inputs.as_labels(y)
            self._start(self._arms_in(labels, reward) if self.arms is None else self.arms)
            self._learn(X, labels, reward, sample_weight, first_fit_rows=1)
            if self._has_context is None:
                raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
        return self

    def partial_fit(
        self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None, classes: Any = None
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
            How many plays each row stands for. Under ``"bernoulli"``, ``reward`` may then be their rate.
        classes : array-like, default=None
            Stands in for ``arms``, as scikit-learn's incremental classifiers expect.

        Returns
        -------
        self
            The updated bandit.
        """
        with unchanged_on_error(self):
            labels = _inputs.as_labels(y)
            if not hasattr(self, "_model"):
                given = classes if self.arms is None else self.arms
                self._start(self._arms_in(labels, reward) if given is None else given)
            if classes is not None:
                _inputs.encode(np.asarray(classes), self._classes, "classes")
            self._learn(X, labels, reward, sample_weight, FIRST_FIT_ROWS)
        return self

    @staticmethod
    def _arms_in(labels: Array, reward: Any) -> list[Any]:
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise ValueError("y contains NaN or infinity.")
        if reward is None:
            check_classification_targets(labels)
        return sorted(_inputs.check_arms(dict.fromkeys(labels.tolist()), "y"))

    def _start(self, arms: Any) -> None:
        if self.likelihood not in ("bernoulli", "gaussian"):
            raise ValueError(f"likelihood must be 'bernoulli' or 'gaussian'; got {self.likelihood!r}.")
        if self.features is not None and not (
            hasattr(self.features, "fit") and hasattr(self.features, "transform")
        ):
            raise ValueError(
                f"features must be a transformer, with fit and transform; got {self.features!r}."
            )
        self._width()
        arms = _inputs.check_arms(arms)
        order = sorted(range(len(arms)), key=arms.__getitem__)
        self._likelihood = self.likelihood
        self._classes, self._pulls = np.array(arms)[order], np.zeros(len(arms))
        self._priors = self._check_priors(self.prior, arms)[order]
        self._model = blank_model(self.likelihood, self._priors)
        self._has_context, self._saw_rewards, self._takes_raw_contexts = None, False, False
        self._rng = as_generator(self.random_state)
        for name in "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)

    def _check_priors(self, prior: Any, arms: list[Any]) -> Array:
        if prior is not None and self._likelihood == "gaussian":
            raise ValueError(
                "prior is a Beta prior, for likelihood='bernoulli'; 'gaussian' takes its scale from the data."
            )
        return _inputs.check_priors(prior, arms)

    def _ready(self) -> RewardModel:
        if not hasattr(self, "_model"):
            with unchanged_on_error(self):
                self._start(self.classes_ if self.arms is None else self.arms)
        return self._model

    def _width(self) -> float | None:
        if self.exploration == "auto":
            return None
        return _inputs.check_positive_number(self.exploration, "exploration", "'auto' or ")

    def _learn(self, X: Any, labels: Array, reward: Any, sample_weight: Any, first_fit_rows: int) -> None:
        if self.likelihood != self._likelihood:
            raise ValueError(
                f"likelihood was {self._likelihood!r} when the bandit started; call fit to start afresh."
            )
        if reward is None and self._saw_rewards:
            raise ValueError(
                "reward is missing. Earlier rows had one; without it, y would count as the right answer."
            )
        contexts = self._check_contexts(X, len(labels), learning=True)
        arms = _inputs.encode(labels, self._classes)
        rewards = None if reward is None else _inputs.check_rewards(reward, len(arms), self._likelihood)
        counts = _inputs.check_counts(sample_weight, len(arms))
        if sample_weight is not None and not counts.all():
            rows = np.flatnonzero(counts)
            if not len(rows):
                return
            arms, counts, rewards = arms[rows], counts[rows], None if rewards is None else rewards[rows]
            contexts = None if contexts is None else _safe_indexing(contexts, rows)
        if self._has_context is None:
            self._model, self._has_context = self._first_model(contexts, first_fit_rows), contexts is not None
        decay, weights = 1.0, counts
        if self.half_life is not None:
            half_life = _inputs.check_positive_number(self.half_life, "half_life", "None or ")
            decay, weights = age_by_observations(counts, half_life)
        self._model = self._model.updated(Feedback(contexts, arms, rewards, weights), decay)
        self._pulls = self._pulls + (
            counts.sum() if rewards is None else np.bincount(arms, counts, len(self._pulls))
        )
        self._saw_rewards = rewards is not None

    def _first_model(self, contexts: Any, first_fit_rows: int) -> RewardModel:
        if self.features is None:
            return blank_model(self._likelihood, self._priors, None if contexts is None else contexts[0])
        if contexts is None:
            raise ValueError("features is set, but the context X is missing.")
        if isinstance(self.features, FrozenEstimator):
            return FeaturizedModel.frozen(
                self._likelihood, self._priors, self.features, _safe_indexing(contexts, [0])
            )
        return FeaturizedModel.unfitted(
            self._likelihood, self._priors, self.features, first_fit_rows, self._rng
        )

    def _check_contexts(self, X: Any, n_rows: int | None = None, learning: bool = False) -> Any:
        """Return X as the model takes it: a float array, or untouched for a frozen transformer."""
        if X is None:
            if self._has_context:
                raise ValueError(
                    "The context X is missing; this bandit has learned from contexts, and needs one per row."
                )
            return None
        if self._has_context is False:
            raise ValueError(
                "This bandit has learned without context, so X must be None; call fit to start afresh."
            )
        reset = self._has_context is None
        checker = self if learning or not reset else type(self)()  # only learning fixes the columns
        if reset:
            checker._takes_raw_contexts = isinstance(self.features, FrozenEstimator)
        if checker._takes_raw_contexts:
            validate_data(checker, X, reset=reset, skip_check_array=True)
        elif reset or not self._is_clean(X):
            try:
                X = dense(validate_rows(checker, X, reset, accept_sparse="csr", dtype=np.float64))
            except ValueError as error:
                if "could not convert" in str(error):
                    error.add_note(
                        "For text columns, pass a fitted encoder as features=FrozenEstimator(encoder)."
                    )
                raise
        if n_rows is not None and _inputs.count_rows(X) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {_inputs.count_rows(X)} and {n_rows}."
            )
        return X

    def _is_clean(self, X: Any) -> bool:
        """Whether X can skip scikit-learn's validation, which takes longer than a decision."""
        return (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
            and bool(np.isfinite(X).all())
        )

    def _contexts(self, X: Any) -> tuple[Any, int]:
        self._ready()
        contexts = self._check_contexts(X)
        return contexts, 1 if contexts is None else _inputs.count_rows(contexts)

    def add_arm(self, arm: Any, prior: Any = None) -> Self:
        """Add an arm without data, which its wide posterior then gets explored.

        Parameters
        ----------
        arm : str or number
            The new arm.
        prior : (float, float), default=None
            Its Beta prior; by default the bandit's, if that is one pair.

        Returns
        -------
        self
            The bandit.
        """
        self._ready()
        if arm in self._classes.tolist():
            raise ValueError(f"The arm {arm!r} is already there.")
        arms = _inputs.check_arms([*self._classes.tolist(), arm])
        if prior is None and not isinstance(self.prior, Mapping) and np.ndim(self.prior) == 1:
            prior = self.prior
        priors = np.vstack([self._priors, self._check_priors(prior, arms[-1:])])
        order = np.argsort(arms)
        return self._rearrange(
            np.array(arms)[order], np.where(order < len(self._classes), order, -1), priors[order]
        )

    def remove_arm(self, arm: Any) -> Self:
        """Remove an arm and what was learned about it. Later rewards for it are refused.

        Parameters
        ----------
        arm : str or number
            The arm to remove.

        Returns
        -------
        self
            The bandit.
        """
        self._ready()
        kept = np.delete(np.arange(len(self._classes)), _inputs.encode(np.array([arm]), self._classes, "arm"))
        if not len(kept):
            raise ValueError(f"{arm!r} is the last arm; add another before removing it.")
        return self._rearrange(self._classes[kept], kept, self._priors[kept])

    def _rearrange(self, classes: Array, sources: Array, priors: Array) -> Self:
        self._model = self._model.rearranged(sources, priors)
        self._classes, self._priors, self._pulls = classes, priors, take_arms(self._pulls, sources)
        return self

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
        self._model = self._ready().discounted(age_by_time(elapsed, half_life))
        return self
