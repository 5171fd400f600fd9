"""The kernel's probabilities, pooled on the log scale with those of the pooled effects and the trees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skbayes._learners.learners import Learners, describe_weights
from skbayes._learners.targets import Responses, log_chances
from skbayes._learners.weights import stacking_weights, supported_weights
from skbayes._utils.typing import Array

N_SCALINGS, PRIOR_ROWS = 2, 3.0  # The rows are added to each class's count, so a tiny class hardly moves.


@dataclass(frozen=True, eq=False)
class Pool:
    """A weighted sum of scores (Genest and Zidek 1986); ``Responses`` says what those are."""

    learners: Learners | None
    weights: Array  # of the kernel, and then of each learner
    log_shares: Array  # shifted, so that each class is predicted as often as it occurs
    uses_variance: bool  # If not, the kernel's scores are its means, and its weight does the moderation.

    @classmethod
    def fit(
        cls, learners: Learners, scores: Array, responses: Responses, uses_variance: bool
    ) -> tuple[Pool | None, Array]:
        """Weigh the left-out scores of the kernel and the learners. Return those of the learners, summed."""
        factors = np.ones(scores.shape[2])
        if not uses_variance:
            factors[:1] = stacking_weights(scores[..., :1], responses)
        weights = factors * supported_weights(scores * factors, responses)
        others = scores[..., 1:] @ weights[1:]
        log_shares = _calibrated_shares(scores @ weights, responses)
        if not weights[1:].any():
            return None if uses_variance else cls(None, weights[:1], log_shares, False), others
        learners, is_kept = learners.keeping(weights[1:])
        return cls(learners, weights[np.append(True, is_kept)], log_shares, uses_variance), others

    def of_learners(self, X: Array) -> Array:
        """Return the learners' part of the scores at finite rows."""
        return np.zeros((len(X), 1)) if self.learners is None else self.learners.scores(X) @ self.weights[1:]

    def spread(self, X: Array, of_kernel: Array) -> Array:
        """Return the standard deviation of the members' scores around their average, (n, n_scores)."""
        if self.learners is None:
            return np.zeros_like(of_kernel)
        scores, shares = np.dstack([of_kernel, self.learners.scores(X)]), self.weights / self.weights.sum()
        scores -= scores.mean(axis=1, keepdims=True) * (scores.shape[1] > 1)
        return np.sqrt(np.square(scores - (scores @ shares)[..., None]) @ shares)

    def log_probabilities(self, of_kernel: Array, of_learners: Array, log_weights: Array) -> Array:
        """Return the log probabilities, (n, n_classes). ``log_weights`` multiply the odds."""
        return log_chances(self.weights[0] * of_kernel + of_learners, self.log_shares + log_weights)

    def describe(self) -> list[str]:
        """Say which share each member has."""
        return [] if self.learners is None else [describe_weights(self.learners, self.weights)]


def _calibrated_shares(scores: Array, responses: Responses) -> Array:
    """Return log shares that make the left-out probabilities add up to the counts, by iterative scaling.

    An average on the log scale would otherwise make a rare class too rare.
    """
    assert responses.log_shares is not None
    log_shares, counts = responses.log_shares, responses.weights @ responses.values
    for _ in range(N_SCALINGS):
        expected = responses.weights @ np.exp(log_chances(scores, log_shares))
        log_shares = log_shares + np.log((counts + PRIOR_ROWS) / (expected + PRIOR_ROWS))
    return log_shares
