"""The value of a policy, from rows that another policy logged."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skbayes._bandit.inputs.arms import as_labels, encode
from skbayes._bandit.inputs.decisions import check_min_share, with_floor
from skbayes._bandit.inputs.rewards import check_rewards
from skbayes._bandit.inputs.values import check_counts, check_propensities
from skbayes._bandit.locking import locked
from skbayes._bandit.quadrature import probability_best
from skbayes._bandit.state import BanditState
from skbayes._gaussian.student import student_half_width
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage


class PolicyValue(NamedTuple):
    """The expected reward per decision, with its confidence interval."""

    value: float
    std_error: float
    lower: float
    upper: float
    effective_rows: float


class OffPolicyEvaluation(BanditState):
    """The part of ``ThompsonBandit`` that values its own policy on a log."""

    @locked
    def off_policy_value(
        self,
        X: Any,
        y: Any,
        reward: Any,
        propensity: Any,
        sample_weight: Any = None,
        *,
        greedy: bool = False,
        coverage: float = 0.95,
    ) -> PolicyValue:
        """Estimate the reward per decision that this bandit would earn, from another policy's log.

        The estimate is doubly robust. Use rows that the bandit has not learned from, logged by a policy
        that gave every arm a chance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The logged contexts.
        y : array-like of shape (n_samples,)
            The arms played.
        reward : array-like of shape (n_samples,)
            What they earned.
        propensity : array-like of shape (n_samples,) or float
            The probability with which the logging policy played each of them.
        sample_weight : array-like of shape (n_samples,), default=None
            How many identical plays each row stands for.
        greedy : bool, default=False
            Value the choices of :meth:`predict`, rather than those of :meth:`select`.
        coverage : float, default=0.95
            The confidence level of the interval.

        Returns
        -------
        named tuple
            ``value``, ``std_error``, ``lower``, ``upper``, and ``effective_rows``, the number of equally
            weighted rows that would tell as much. Distrust the interval below a hundred or so.
        """
        check_coverage(coverage)
        model = self._started_model()
        arms = encode(as_labels(y), self._classes)
        contexts = self._check_contexts(X, len(arms))
        rewards = check_rewards(reward, len(arms), self._kind)
        counts = check_counts(sample_weight, len(arms))
        propensities = check_propensities(propensity, len(arms))
        predicted = model.marginals(contexts).mean_reward()
        if greedy:
            policy = (predicted.argmax(axis=1)[:, None] == np.arange(len(self._classes))).astype(float)
        else:
            policy = probability_best(model.marginals(contexts, self._check_exploration()))
            policy = with_floor(
                policy, len(self._classes), check_min_share(self.min_share, len(self._classes))
            )
        # A mean with a weight stands for many outcomes, whose variance the one row does not show.
        row_variance = (counts > 1) * self._kind.least_variance(rewards)
        return doubly_robust(policy, predicted, arms, rewards, row_variance, propensities, counts, coverage)


def doubly_robust(
    policy: Array,
    predicted: Array,
    arms: Array,
    rewards: Array,
    row_variance: Array,
    propensities: Array,
    counts: Array,
    coverage: float,
) -> PolicyValue:
    """Return the model's value of the policy, corrected by its importance-weighted residuals.

    This is the self-normalised doubly robust estimate (Dudik, Langford and Li, 2011). The weights sum to
    one, so that the offset of the rewards does not matter. ``policy`` and ``predicted`` are (n, K) or
    (1, K). ``row_variance`` is the variance among the plays that one row averages.
    """
    rows = np.arange(len(arms)) % len(policy)
    direct = (policy * predicted).sum(axis=1)[rows]
    ratios, residuals = policy[rows, arms] / propensities, rewards - predicted[rows, arms]
    total = counts @ ratios
    if not total > 0:
        raise ValueError(
            "No logged row played an arm that this policy would choose, so its value is unknown."
        )
    shares = ratios / total
    model_value, correction = counts @ direct / counts.sum(), counts @ (shares * residuals)
    effective_rows = 1 / (counts @ shares**2)
    # The jackknife measures how far the estimate moves when each row is left out. Plain residuals would
    # understate the error, because a heavy row pulls the estimate towards itself.
    leverages = shares / np.maximum(1 - shares, 1e-12)
    moves = (direct - model_value) / counts.sum() + leverages * (residuals - correction)
    variance = counts @ (moves**2 + leverages**2 * row_variance) if effective_rows > 1 + 1e-9 else np.inf
    value = float(model_value + correction)
    # Satterthwaite's degrees of freedom are few when a few heavy rows make up most of the variance.
    dof = (counts @ shares**2) ** 2 / (counts @ shares**4) - 1
    half_width = float(student_half_width(np.asarray(variance), dof, coverage))
    return PolicyValue(
        value, float(np.sqrt(variance)), value - half_width, value + half_width, float(effective_rows)
    )
