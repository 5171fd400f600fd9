"""All that a bandit has learned. A change returns a new state, so one that is refused changes nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from skbayes._bandit.contexts import ContextReader, is_plain_array
from skbayes._bandit.inputs.arm_features import ArmEncoder
from skbayes._bandit.inputs.arms import check_arms, position_of
from skbayes._bandit.inputs.decisions import check_exploration, check_min_share
from skbayes._bandit.inputs.periods import Calendar
from skbayes._bandit.inputs.rewards import RewardKind, check_priors, is_one_pair
from skbayes._bandit.inputs.values import check_length
from skbayes._bandit.rewards.base import ModelSpec, RewardModel, reorder_arms
from skbayes._bandit.rewards.families import FAMILIES, check_likelihood, plain_model
from skbayes._utils.typing import Array


class BanditState(NamedTuple):
    """Methods that need the parameters take the estimator as ``bandit``."""

    model: RewardModel
    pulls: Array
    reader: ContextReader | None  # None without context, and before any data
    calendar: Calendar
    n_zeros: float  # counts the rewards of 0 among Gaussian ones, until that has had its warning
    classes: Array
    spec: ModelSpec
    arm_encoder: ArmEncoder | None
    saw_rewards: bool = False
    saw_labels: bool = False
    has_selected: bool = False

    @classmethod
    def start(cls, bandit: Any, arms: Any) -> BanditState:
        """Check the parameters, and return the state before any data."""
        kind, features = check_likelihood(bandit.likelihood).kind, bandit.features
        if features is not None and not all(hasattr(features, method) for method in ("fit", "transform")):
            raise ValueError(f"features must be a transformer with fit and transform; got {features!r}.")
        check_exploration(bandit.exploration)
        arms = check_arms(arms)
        check_min_share(bandit.min_share, len(arms))
        order = sorted(range(len(arms)), key=arms.__getitem__)
        priors, classes = check_priors(bandit.prior, arms, kind)[order], np.array(arms)[order]
        encoder, arm_features = None, None
        if bandit.arm_features is not None:
            if bandit.prior is not None and not is_one_pair(bandit.prior):
                raise ValueError(
                    "With arm_features, prior must be one pair, which describes the average arm. To pass on "
                    "what is known of single arms, fit their past rewards."
                )
            encoder, arm_features = ArmEncoder.fit(bandit.arm_features, classes.tolist())
        spec = ModelSpec(bandit.likelihood, priors, arm_features)
        return cls(plain_model(spec), np.zeros(len(arms)), None, Calendar(), 0.0, classes, spec, encoder)

    @property
    def kind(self) -> RewardKind:
        return FAMILIES[self.spec.likelihood].kind

    @property
    def has_data(self) -> bool:
        return self.saw_rewards or self.saw_labels

    def check_presence(self, X: Any) -> None:
        """Refuse a context where there was none, and the reverse."""
        if X is None and self.reader is not None:
            raise ValueError(
                "The context X is missing; this bandit has learned from contexts, and needs one per row."
            )
        if X is not None and self.reader is None and self.has_data:
            raise ValueError(
                "This bandit has learned without context, so X must be None; call fit to start afresh."
            )

    def read(self, bandit: Any, X: Any, n_rows: int | None = None) -> Any:
        """Return X as the model takes it, without learning from it."""
        self.check_presence(X)
        if self.reader is not None:
            X = self.reader.read(bandit, X)
        elif X is not None and not is_plain_array(X):
            # Only learning may fix the columns, so an earlier decision is checked on a spare bandit.
            X = ContextReader.fit(type(bandit)(), X, isinstance(bandit.features, FrozenEstimator))[1]
        return X if n_rows is None else check_length(X, n_rows)

    def discounted(self, decay: float) -> BanditState:
        reader = self.reader
        if reader is not None and reader.backlog is not None:
            reader = replace(reader, backlog=reader.backlog.after_time(decay))
        return self._replace(model=self.model.discounted(decay), reader=reader)

    def with_arm(self, bandit: Any, arm: Any, prior: Any, features: Any) -> BanditState:
        if arm in self.classes.tolist():
            raise ValueError(f"The arm {arm!r} is already there.")
        arms = check_arms([*self.classes.tolist(), arm])
        check_min_share(bandit.min_share, len(arms))
        encoder, known = self.arm_encoder, self.spec.arm_features
        if encoder is None or known is None:
            if features is not None:
                raise ValueError(
                    "features needs those of the other arms too: set arm_features, and call fit."
                )
            if prior is None and is_one_pair(bandit.prior):
                prior = bandit.prior
            pair = check_priors(prior, arms[-1:], self.kind)
        elif prior is not None:
            raise ValueError(
                "With arm_features, a new arm starts from similar arms; pass features, not prior."
            )
        else:
            encoder, known = encoder.with_arm(arms[-1], features, bandit.arm_features, known)
            pair = self.spec.priors[:1]
        spec = replace(self.spec, priors=np.vstack([self.spec.priors, pair]), arm_features=known)
        return self._keeping(np.array(arms), spec, np.argsort(arms))._replace(arm_encoder=encoder)

    def without_arm(self, arm: Any) -> BanditState:
        kept = np.delete(np.arange(len(self.classes)), position_of(arm, self.classes, "arm"))
        if not len(kept):
            raise ValueError(f"{arm!r} is the last arm; add another before removing it.")
        return self._keeping(self.classes, self.spec, kept)

    def _keeping(self, arms: Array, spec: ModelSpec, kept: Array) -> BanditState:
        """Keep those at the positions ``kept`` of ``arms``, which are the present ones and any new one."""
        features = None if spec.arm_features is None else spec.arm_features[kept]
        spec = replace(spec, priors=spec.priors[kept], arm_features=features)
        sources = np.where(kept < len(self.classes), kept, -1)
        model, pulls = self.model.rearranged(sources, spec), reorder_arms(self.pulls, sources)
        # The backlog's updates name the arms by their former places.
        reader = self.reader and replace(self.reader, backlog=None)
        return self._replace(model=model, pulls=pulls, reader=reader, classes=arms[kept], spec=spec)
