"""What a bandit holds, and how that starts from its parameters."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skbayes._bandit.contexts import ContextReader
from skbayes._bandit.diagnostics.timeline import Timeline
from skbayes._bandit.inputs.arm_features import ArmEncoder, read_catalogue
from skbayes._bandit.inputs.arms import check_arms
from skbayes._bandit.inputs.decisions import check_min_share
from skbayes._bandit.inputs.rewards import RewardKind, check_priors, is_one_pair
from skbayes._bandit.inputs.values import check_positive_number, count_rows
from skbayes._bandit.locking import locked
from skbayes._bandit.rewards.base import ModelSpec, RewardModel
from skbayes._bandit.rewards.families import FAMILIES, check_likelihood, prior_model
from skbayes._utils.random_state import as_generator
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.stored import Stored
from skbayes._utils.typing import Array, Seed


class BanditState(Stored, ContextReader):
    """The base of the parts of ``ThompsonBandit``. The estimator sets the parameters."""

    arms: Any
    likelihood: str
    prior: Any
    exploration: float | str
    half_life: float | None
    random_state: Seed
    min_share: float
    arm_features: Any

    _spec: ModelSpec
    _timeline: Timeline
    _has_selected = False

    get_params = locked(BaseEstimator.get_params)
    __getstate__ = locked(Stored.__getstate__)

    @locked
    def __sklearn_is_fitted__(self) -> bool:
        return self.arms is not None or self.arm_features is not None or hasattr(self, "_model")

    @locked
    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        ``exploration``, ``half_life``, ``min_share`` and ``random_state`` apply at once. Once there are
        data, the others wait for ``fit``.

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
        if self._has_context is None and params.keys() & {"arms", "likelihood", "prior", "arm_features"}:
            del self._model  # nothing was learned yet, so start again from the new values
        elif "random_state" in params:
            self._rng = as_generator(self.random_state)
        return self

    @property
    @locked
    def classes_(self) -> Array:
        """The arms, sorted."""
        if hasattr(self, "_model"):
            return self._classes
        if (arms := self._given_arms()) is None:
            raise NotFittedError("This ThompsonBandit has no arms yet: give arms, or call fit.")
        return np.array(sorted(check_arms(arms)))

    @property
    @locked
    def pulls_(self) -> Array:
        """How many rewards each arm has had."""
        return self._pulls.copy() if hasattr(self, "_model") else np.zeros(len(self.classes_))

    @property
    def _kind(self) -> RewardKind:
        return FAMILIES[self._spec.likelihood].kind

    def _given_arms(self) -> Any:
        """Return the arms that the parameters name, or None."""
        if self.arms is None and self.arm_features is not None:
            return read_catalogue(self.arm_features).arms
        return self.arms

    def _start(self, arms: Any) -> None:
        """Check the parameters, and reset the state to the prior."""
        check_likelihood(self.likelihood)
        if self.features is not None and not all(hasattr(self.features, m) for m in ("fit", "transform")):
            raise ValueError(f"features must be a transformer with fit and transform; got {self.features!r}.")
        self._check_exploration()
        arms = check_arms(arms)
        check_min_share(self.min_share, len(arms))
        order = sorted(range(len(arms)), key=arms.__getitem__)
        priors = check_priors(self.prior, arms, FAMILIES[self.likelihood].kind)[order]
        self._classes, self._pulls = np.array(arms)[order], np.zeros(len(arms))
        self._arm_encoder, features = None, None
        if self.arm_features is not None:
            if self.prior is not None and not is_one_pair(self.prior):
                raise ValueError(
                    "With arm_features, prior must be one pair, which describes the average arm. To pass on "
                    "what is known of single arms, fit their past rewards."
                )
            self._arm_encoder, features = ArmEncoder.fit(self.arm_features, self._classes.tolist())
        self._spec = ModelSpec(self.likelihood, priors, features)
        self._model, self._timeline = prior_model(self._spec), Timeline.empty(len(arms))
        self._has_context, self._saw_rewards, self._takes_raw_contexts = None, False, False
        self._rng = as_generator(self.random_state)
        for name in (
            "n_features_in_",
            "feature_names_in_",
            "_has_selected",
            "_encoder",
            "_origins",
            "_backlog",
        ):
            self.__dict__.pop(name, None)

    def _started_model(self) -> RewardModel:
        """Return the model. A bandit that was given its arms starts at first use, without ``fit``."""
        if not hasattr(self, "_model"):
            with unchanged_on_error(self):
                given = self._given_arms()
                self._start(self.classes_ if given is None else given)
        return self._model

    def _check_exploration(self) -> float | None:
        if self.exploration == "auto":
            return None
        return check_positive_number(self.exploration, "exploration", "'auto' or ")

    def _contexts(self, X: Any) -> tuple[Any, int]:
        self._started_model()
        contexts = self._check_contexts(X)
        return contexts, 1 if contexts is None else count_rows(contexts)
