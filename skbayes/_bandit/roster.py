"""Arms that come and go while a bandit runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from skbayes._bandit.inputs.arms import check_arms, position_of
from skbayes._bandit.inputs.decisions import check_min_share
from skbayes._bandit.inputs.rewards import check_priors, is_one_pair
from skbayes._bandit.locking import locked
from skbayes._bandit.rewards.base import ModelSpec, reorder_arms
from skbayes._bandit.state import BanditState
from skbayes._utils.typing import Array


class Roster(BanditState):
    """The part of ``ThompsonBandit`` that adds and removes arms."""

    @locked
    def add_arm(self, arm: Any, prior: Any = None, *, features: Any = None) -> Self:
        """Add an arm. It starts at its prior or from what is known of similar arms, and so gets explored.

        Parameters
        ----------
        arm : str or number
            The new arm.
        prior : (float, float), default=None
            Its prior; by default the bandit's, if that is one pair. It cannot be combined with features.
        features : dict, series, one-row data frame, list or single value, default=None
            Its features, if the bandit has ``arm_features``. By default they are looked up there.

        Returns
        -------
        self
            The bandit.
        """
        self._started_model()
        if arm in self._classes.tolist():
            raise ValueError(f"The arm {arm!r} is already there.")
        arms = check_arms([*self._classes.tolist(), arm])
        check_min_share(self.min_share, len(arms))
        encoder, known = self._arm_encoder, self._spec.arm_features
        if encoder is None or known is None:
            if features is not None:
                raise ValueError(
                    "features needs those of the other arms too: set arm_features, and call fit."
                )
            if prior is None and is_one_pair(self.prior):
                prior = self.prior
            pair = check_priors(prior, arms[-1:], self._kind)
        elif prior is not None:
            raise ValueError(
                "With arm_features, a new arm starts from similar arms; pass features, not prior."
            )
        else:
            encoder, known = encoder.with_arm(arms[-1], features, self.arm_features, known)
            pair = self._spec.priors[:1]
        spec = replace(self._spec, priors=np.vstack([self._spec.priors, pair]), arm_features=known)
        self._keep_arms(np.array(arms), spec, np.argsort(arms))
        self._arm_encoder = encoder
        return self

    @locked
    def remove_arm(self, arm: Any) -> Self:
        """Remove an arm and what was learned about it. Later rewards for it are refused.

        With ``arm_features``, its past rewards go on informing the arms that are like it.

        Parameters
        ----------
        arm : str or number
            The arm to remove.

        Returns
        -------
        self
            The bandit.
        """
        self._started_model()
        kept = np.delete(np.arange(len(self._classes)), position_of(arm, self._classes, "arm"))
        if not len(kept):
            raise ValueError(f"{arm!r} is the last arm; add another before removing it.")
        self._keep_arms(self._classes, self._spec, kept)
        return self

    def _keep_arms(self, arms: Array, spec: ModelSpec, kept: Array) -> None:
        """Keep those at the positions ``kept`` of ``arms``, which are the present ones and any new one."""
        features = None if spec.arm_features is None else spec.arm_features[kept]
        spec = replace(spec, priors=spec.priors[kept], arm_features=features)
        sources = np.where(kept < len(self._classes), kept, -1)
        self._model, self._timeline = (
            self._model.rearranged(sources, spec),
            self._timeline.rearranged(sources),
        )
        self._backlog = None  # Its updates name the arms by their former places.
        self._classes, self._spec, self._pulls = arms[kept], spec, reorder_arms(self._pulls, sources)
