"""From a batch as the user gave it to the state that has learned from it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from skbayes._bandit.contexts import ContextReader
from skbayes._bandit.forgetting import age_by_observations, age_by_periods
from skbayes._bandit.inputs.arms import encode
from skbayes._bandit.inputs.periods import Calendar, check_periods
from skbayes._bandit.inputs.rewards import AMOUNTS, check_rewards, refuse_averages
from skbayes._bandit.inputs.values import check_counts, check_length, check_positive_number, zero_if_unplayed
from skbayes._bandit.rewards.base import Decay, Feedback, ModelSpec, RewardModel
from skbayes._bandit.rewards.families import plain_model, streamed_model
from skbayes._bandit.rewards.featurized import FeaturizedModel
from skbayes._bandit.rewards.screened import ScreenedModel
from skbayes._bandit.state import BanditState
from skbayes._utils.tables.frames import index_rows
from skbayes._utils.typing import Array
from skbayes._utils.validation import refuse_shares_as_counts

MOSTLY_ZEROS, LEAST_PLAYS = 2 / 3, 100  # Gaussian rewards get a warning at this share of so many.


def learned(
    bandit: Any,
    state: BanditState,
    X: Any,
    labels: Array,
    reward: Any,
    sample_weight: Any,
    period: Any,
    first_fit_rows: int,
) -> BanditState:
    _check_same_form(bandit, state, X, reward, period)
    model, reader, spec, contexts = state.model, state.reader, state.spec, None
    if reader is not None:
        reader, model, contexts = reader.learn(bandit, X, model)
    elif X is not None:
        reader, contexts = ContextReader.fit(bandit, X, isinstance(bandit.features, FrozenEstimator))
    check_length(contexts, len(labels))
    arms, counts = encode(labels, state.classes), check_counts(sample_weight, len(labels))
    if reward is not None and sample_weight is not None and not counts.all():
        reward = zero_if_unplayed(reward, counts)
    rewards = None if reward is None else check_rewards(reward, len(arms), state.kind)
    periods = None if period is None else check_periods(period, counts)
    feedback = Feedback(contexts, arms, rewards, counts, periods)
    if sample_weight is not None:
        if not len(rows := np.flatnonzero(counts)):
            return state
        refuse_shares_as_counts(counts, state.pulls.sum())
        if len(rows) < len(counts):
            kept_contexts = None if contexts is None else index_rows(contexts, rows)
            feedback = feedback._replace(contexts=None).take(rows)._replace(contexts=kept_contexts)
    if not state.has_data:
        spec = replace(spec, has_periods=period is not None)
        model = _first_model(bandit, spec, feedback.contexts, first_fit_rows)
    _, arms, rewards, weights, _ = feedback
    pulls = state.pulls + (weights.sum() if rewards is None else np.bincount(arms, weights, len(state.pulls)))
    zeros = state.n_zeros
    if rewards is not None and not state.kind.takes_averages:
        zeros = _check_amounts(state, feedback, pulls.sum(), sample_weight is not None)
    calendar, feedback, decay = _aged(state.calendar, feedback, bandit.half_life)
    if reader is not None and reader.backlog is not None:
        reader = replace(reader, backlog=reader.backlog.after_feedback(model, feedback, counts, decay))
    flags = rewards is not None, rewards is None, state.has_selected and rewards is not None
    model = model.updated(feedback, decay)
    return BanditState(model, pulls, reader, calendar, zeros, state.classes, spec, state.arm_encoder, *flags)


def _check_same_form(bandit: Any, state: BanditState, X: Any, reward: Any, period: Any) -> None:
    """Refuse a batch that does not continue the earlier ones."""
    if bandit.likelihood != state.spec.likelihood:
        raise ValueError(
            f"likelihood was {state.spec.likelihood!r} when the bandit started; call fit to start afresh."
        )
    state.check_presence(X)
    if reward is None and (X is None or state.saw_rewards or state.has_selected):
        raise ValueError(
            "reward is missing; pass what each arm in y earned as reward=. Without it, y would count as the "
            "right label, which suits only a classifier: one with X, no rewards and no call of select."
        )
    if period is None and state.spec.has_periods:
        raise ValueError(
            "period is missing; this bandit compares arms within periods, so each row needs one."
        )
    if period is not None and state.has_data and not state.spec.has_periods:
        raise ValueError(
            "This bandit has learned without period, and cannot sort those rows into periods now. "
            "Call fit with period= to start afresh, on the earlier rows too if you have kept them."
        )


def _check_amounts(state: BanditState, feedback: Feedback, n_plays: float, has_weights: bool) -> float:
    """Object to amounts that the likelihood cannot handle, and return the new count of zeros."""
    _, arms, rewards, weights, _ = feedback
    assert rewards is not None
    if 0 < abs(rewards).max() < 1e-70 and not state.model.overall(None).is_informed:
        raise ValueError("reward is below 1e-70 throughout, too small for its moments; rescale it.")
    if has_weights:
        refuse_averages(arms, rewards, weights)
    n_zeros = state.n_zeros + float(weights @ (rewards == 0))
    if state.kind is AMOUNTS and n_plays >= LEAST_PLAYS and n_zeros > MOSTLY_ZEROS * n_plays:
        warnings.warn(
            "Most rewards are zero, which likelihood='gaussian' fits badly: it may stop early, on the wrong "
            "arm. Use likelihood='revenue' for amounts, 'poisson' for counts, or 'bernoulli' for 0 and 1.",
            UserWarning,
            stacklevel=5,
        )
        return -np.inf
    return n_zeros


def _aged(calendar: Calendar, feedback: Feedback, half_life: Any) -> tuple[Calendar, Feedback, Decay]:
    """Number the rows' periods. Return them with the weights that they keep, and the decay of the past."""
    earlier, decay = calendar, 1.0
    if feedback.periods is not None:
        calendar, numbers = calendar.with_plays(feedback.periods, feedback.weights, half_life is not None)
        feedback = feedback._replace(periods=numbers)
    if half_life is None:
        return calendar, feedback, decay
    half_life = check_positive_number(half_life, "half_life", "None or ")
    if feedback.periods is None:
        decay, weights = age_by_observations(feedback.weights, half_life)
        return calendar, feedback._replace(weights=weights), decay
    decays, left = age_by_periods(earlier, calendar, half_life)
    return calendar, feedback.discounted(left), decays


def _first_model(bandit: Any, spec: ModelSpec, contexts: Any, first_fit_rows: int) -> RewardModel:
    """Build the model when the first rows show whether there is a context."""
    features = bandit.features
    if contexts is None:
        if features is not None:
            raise ValueError("features is set, but the context X is missing.")
        return plain_model(spec)
    if isinstance(features, FrozenEstimator):
        return FeaturizedModel.frozen(spec, features, index_rows(contexts, [0]))
    model: RewardModel
    if features is None:
        model = streamed_model(spec, contexts.shape[1])
    else:
        model = FeaturizedModel.unfitted(spec, features, first_fit_rows, bandit._rng)
    return ScreenedModel.around(model, spec, contexts.shape[1])
