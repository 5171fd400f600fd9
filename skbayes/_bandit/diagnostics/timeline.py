"""A coarse history of the rewards, in which drift shows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._bandit.inputs.rewards import RewardKind
from skbayes._bandit.rewards.base import reorder_arms
from skbayes._utils.typing import Array

N_SPANS = 16  # The past is kept as this many spans of time, of similar size.
LEAST_SPAN = 100  # A span has at least this many plays.
NEW_SPAN_SHARE = 0.125  # A new span is due when it would add this share to the plays.
MAX_PENDING = 10_000  # Rows wait to be added to the spans in bulk, which is quicker; at most this many.
MAX_PENDING_BATCHES = 200

MOSTLY_ZEROS = 2 / 3


class Timeline(NamedTuple):
    """A coarse history of the rewards, in a fixed amount of memory."""

    spans: Array  # (N_SPANS, 3, K), oldest first: the sums of 1, r and r^2, where r = reward - origin
    origin: float = 0.0
    plays: float = 0.0  # the total weight in the spans
    zeros: float = 0.0  # the weight of the rewards in them that were zero
    pending: tuple[tuple[Array, Array, Array], ...] = ()  # batches of arms, rewards and weights
    pending_rows: int = 0
    pending_plays: float = 0.0
    pending_decay: float = 1.0

    @classmethod
    def empty(cls, n_arms: int) -> Timeline:
        return cls(np.zeros((N_SPANS, 3, n_arms)))

    def updated(self, arms: Array, rewards: Array, weights: Array, plays: float, decay: float) -> Timeline:
        """Add a batch whose weights sum to ``plays``."""
        pending = (*self.pending, (arms, rewards.copy(), weights))  # The caller may reuse its rewards.
        n_rows, plays = self.pending_rows + len(arms), self.pending_plays + plays
        decay *= self.pending_decay
        timeline = Timeline(self.spans, self.origin, self.plays, self.zeros, pending, n_rows, plays, decay)
        is_span = plays >= LEAST_SPAN and plays >= NEW_SPAN_SHARE * self.plays
        is_full = n_rows >= MAX_PENDING or len(pending) >= MAX_PENDING_BATCHES
        return timeline.flushed() if is_span or is_full else timeline

    def started(self, arms: Array, rewards: Array, weights: Array, kind: RewardKind) -> Timeline:
        """Add the first batch. It may be a whole log, which is cut into spans if it is in order of time."""
        n_spans = int(min(N_SPANS, weights.sum() / LEAST_SPAN, len(arms) / len(np.unique(arms))))
        order = None if n_spans < 2 else _order_in_time(arms, rewards, weights, kind)
        if order is None:
            return self.updated(arms, rewards, weights, weights.sum(), 1.0)
        timeline = self
        for rows in np.array_split(order, n_spans):
            timeline = timeline._replace(pending=((arms[rows], rewards[rows], weights[rows]),)).flushed()
        return timeline

    def flushed(self) -> Timeline:
        """Make the pending rows the latest span, and merge the two neighbours that are the smallest."""
        spans, decay = self.spans * self.pending_decay, self.pending_decay
        if not self.pending:
            return Timeline(spans, self.origin, self.plays * decay, self.zeros * decay)
        arms, rewards, weights = map(np.concatenate, zip(*self.pending, strict=True))
        origin = self.origin if self.plays else float(weights @ rewards / weights.sum())
        centred = rewards - origin
        latest = [np.bincount(arms, weights * term, spans.shape[2]) for term in (1, centred, centred**2)]
        spans = np.concatenate([spans, [latest]])
        sizes = spans[:, 0].sum(axis=1)
        first = (sizes[:-1] + sizes[1:]).argmin()
        spans[first + 1] += spans[first]
        spans[1 : first + 1] = spans[:first].copy()
        return Timeline(
            spans[1:].copy(), origin, float(sizes.sum()), self.zeros * decay + weights @ (rewards == 0)
        )

    def discounted(self, decay: float) -> Timeline:
        return self.flushed()._replace(pending_decay=decay).flushed()

    def rearranged(self, sources: Array) -> Timeline:
        timeline = self.flushed()
        return timeline._replace(spans=reorder_arms(timeline.spans.T, sources).T)

    @property
    def is_mostly_zeros(self) -> bool:
        return self.plays >= LEAST_SPAN and self.zeros > MOSTLY_ZEROS * self.plays


def _order_in_time(arms: Array, rewards: Array, weights: Array, kind: RewardKind) -> Array | None:
    """Return the rows of a log in their likely order of time, or None if they show none."""
    if weights.max() <= 1:  # Single plays are in order, unless they were sorted by arm or by reward.
        steps = np.sign(np.diff(rewards))
        n_changes = min(np.count_nonzero(np.diff(arms)), np.count_nonzero(np.diff(steps[steps != 0])))
        return np.arange(len(arms)) if n_changes > N_SPANS / 2 else None
    if not (kind.takes_averages and (rewards % 1).any()):  # These are counts of each outcome.
        return None
    # A report may list its averages day by day or arm by arm. Either way, each arm's rows are in order.
    by_arm, sizes = arms.argsort(kind="stable"), np.bincount(arms)
    progress = (np.arange(len(arms)) - (sizes.cumsum() - sizes).repeat(sizes) + 0.5) / sizes.repeat(sizes)
    return by_arm[progress.argsort(kind="stable")]
