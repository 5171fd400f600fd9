"""What the learners learn from: amounts or labels, with weights, and split into folds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_softmax, softmax

from skbayes._utils.typing import Array

N_FOLDS = 4
MAX_LOG_ODDS = 6.0
GRID = 2.0**-14
MAX_CLASSES = 200  # Each class costs the time and the memory of a fit of its own.
LEAST_CURVATURE = 1e-3  # of a label's log likelihood, which keeps Newton's steps finite


@dataclass(frozen=True, eq=False)
class Responses:
    """Standardised amounts (n, 1), or each class's share of a row's labels (n, n_classes).

    A learner gives each row *scores*, which are 0 if it knows nothing. For amounts the score is the amount.
    For classes it is what is added to the log of each class's overall share; of two, to that of the second.
    """

    values: Array
    weights: Array
    log_shares: Array | None = None  # of the classes

    @classmethod
    def of_counts(cls, counts: Array, shares: Array | None = None) -> Responses:
        """Return the responses of rows that hold each label so many times."""
        totals = counts.sum(axis=1)
        return cls(
            counts / totals[:, None],
            totals,
            np.log(counts.sum(axis=0) / totals.sum() if shares is None else shares),
        )

    @classmethod
    def of_amounts(cls, y: Array, weights: Array) -> tuple[Responses, float, float]:
        """Return the responses, and the centre and the scale by which they were standardised."""
        centre = float(np.average(y, weights=weights))
        scale = float(np.sqrt(np.average((y - centre) ** 2, weights=weights)))
        scale = scale if scale > 1e-12 * abs(centre) else np.inf  # What varies only by rounding is constant.
        values, weights = on_grid((y[:, None] - centre) / scale), weights / weights.mean()
        return cls(values, np.maximum(on_grid(weights), GRID)), centre, scale

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_scores(self) -> int:
        """The number of scores of a row."""
        return 1 if self.values.shape[1] == 2 else self.values.shape[1]

    @cached_property
    def folds(self) -> Array:
        """Each row's fold. The folds share out the classes, or the range of the amounts, evenly."""
        rng = np.random.default_rng(0)
        if self.log_shares is None:  # Sorting amounts would let the other folds give away a row's own.
            return rng.permutation(len(self)) % N_FOLDS
        return np.argsort(np.lexsort([rng.random(len(self)), self.values.argmax(axis=1)])) % N_FOLDS

    @property
    def reach(self) -> tuple[float, float]:
        """The scores that are believable without more evidence than a line gives."""
        if self.log_shares is not None:
            return -MAX_LOG_ODDS, MAX_LOG_ODDS
        margin = np.ptp(self.values) / 2
        return float(self.values.min() - margin), float(self.values.max() + margin)

    def take(self, rows: Array) -> Responses:
        """Return some of the rows."""
        return replace(self, values=self.values[rows], weights=self.weights[rows])

    def slopes(self, scores: Array) -> tuple[Array, Array]:
        """Return the slope and the curvature of the log likelihood at scores of shape (n, fits, n_scores)."""
        if self.log_shares is None:
            return self.values[:, None] - scores, np.ones_like(scores)
        if self.n_scores == 1:
            chances = expit(scores + np.diff(self.log_shares))
        else:
            chances = softmax(scores + self.log_shares, axis=-1)
        curvature = np.maximum(chances * (1 - chances), LEAST_CURVATURE)
        return self.values[:, None, -self.n_scores :] - chances, curvature

    def losses(self, scores: Array) -> Array:
        """Return each row's squared error or log loss, under scores of shape (n, n_scores)."""
        if self.log_shares is None:
            return np.square(self.values - scores)[:, 0]
        return -(self.values * log_chances(scores, self.log_shares)).sum(axis=1)

    def loss(self, scores: Array) -> float:
        """Return the weighted mean of ``losses``."""
        return float(self.weights @ self.losses(scores) / self.weights.sum())


def on_grid(values: Array) -> Array:
    """Round numbers of about 1, whose last digits would otherwise break ties between splits.

    The trees then do not change with the order of the rows, or with the units of the columns.
    """
    return np.round(values / GRID) * GRID


def bent(scores: Array, reach: tuple[float, float]) -> Array:
    """Return scores that grow only as a logarithm beyond their reach, so that no far value is decisive."""
    inside = np.minimum(np.maximum(scores, reach[0]), reach[1])
    return inside + np.copysign(np.log1p(abs(scores - inside)), scores - inside)


def log_chances(scores: Array, log_shares: Array) -> Array:
    """Return the log of each class's probability, (n, n_classes)."""
    logs = log_shares + scores * (np.array([0, 1]) if len(log_shares) == 2 else 1)
    return (
        logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)
        if len(log_shares) == 2
        else log_softmax(logs, axis=1)
    )


def scores_of(logs: Array, log_shares: Array) -> Array:
    """Undo ``log_chances``. The classes run along the last axis."""
    scores = logs - log_shares
    return np.diff(scores) if len(log_shares) == 2 else scores
