"""Moments in the order of arrival: runs of rewards within which the arms can be compared.

A moment must be a fair sample of its time. So rows that are sorted by arm or by reward stay together, and so
do the parts of a report that come arm by arm, or the successes apart from the failures.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._bandit.inputs.rewards import HEAVY_ROW
from skbayes._bandit.rewards.base import Feedback
from skbayes._utils.typing import Array

LEAST_PLAYS = 100  # A moment holds at least this many plays.
MAX_PIECES = 128  # One batch is cut into about this many moments at most.
COMMON_ZEROS = 0.2  # If this share of the rewards is 0, a moment is not complete without some.


class Arrival(NamedTuple):
    """The latest moment, which is still open."""

    seen: Array  # (K, 2): whether it has a zero, and another reward, of each arm
    takes_averages: bool
    number: int = 0
    plays: float = 0.0
    opened_with_zero: bool = False
    is_sorted: bool = True  # whether all rows so far came arm by arm
    last_arm: int = -1
    all_plays: float = 0.0
    all_zeros: float = 0.0

    def numbered(self, feedback: Feedback) -> tuple[Arrival, Array]:
        """Return the state after these rows, and the number of each one's moment."""
        _, arms, rewards, weights, _ = feedback
        if rewards is None:  # A label tells about all arms at once.
            return self, np.full(len(arms), self.number)
        runs = _starts_of_runs(arms)
        is_report = weights.max() >= HEAVY_ROW
        are_averages = bool(is_report and self.takes_averages and (rewards % 1).any())
        if len(runs) == np.count_nonzero(np.bincount(arms)) or weights.sum() < 2 * LEAST_PLAYS:
            starts = runs[:1]
        elif is_report:
            starts = _cut_report(arms, rewards, weights, are_averages)
        else:
            starts = _cut_log(arms, rewards, runs)
        sizes = np.diff(starts, append=len(arms))
        seen = np.zeros((len(starts), *self.seen.shape), bool)
        seen[np.arange(len(starts)).repeat(sizes), arms, (rewards != 0).astype(np.intp)] = True
        if are_averages:
            seen[:] = seen.any(axis=2, keepdims=True)

        new_arms = arms[runs[int(arms[0] == self.last_arm) :]]
        is_sorted = self.is_sorted and len(set(new_arms.tolist())) == len(new_arms)
        is_sorted = is_sorted and not self.seen[new_arms].any()
        all_plays, all_zeros = self.all_plays + weights.sum(), self.all_zeros + weights @ (rewards == 0)
        needs_zeros = all_zeros > COMMON_ZEROS * all_plays
        is_one_moment = is_sorted and not (is_report and len(runs) > 1)

        held, number, plays, opened_with_zero = self.seen, self.number, self.plays, self.opened_with_zero
        numbers, least = [], max(LEAST_PLAYS, weights.sum() // MAX_PIECES)
        for start, piece, weight in zip(starts, seen, np.add.reduceat(weights, starts).tolist(), strict=True):
            if plays >= (least if start else LEAST_PLAYS) and not is_one_moment and (held & piece).any():
                has_zero, has_other = held[:, 0].any(), held[:, 1].any()
                is_complete = has_other and (has_zero or not needs_zeros)
                if is_complete and piece[:, int(not (opened_with_zero and needs_zeros))].any():
                    held, number, plays = piece, number + 1, 0.0
            if not plays:
                opened_with_zero = bool(rewards[start] == 0)
            held, plays = held | piece, plays + weight
            numbers.append(number)
        latest = number, plays, opened_with_zero, is_sorted, int(arms[-1]), all_plays, all_zeros
        return Arrival(held, self.takes_averages, *latest), np.array(numbers).repeat(sizes)


def _starts_of_runs(values: Array) -> Array:
    return np.concatenate([[0], 1 + (values[1:] != values[:-1]).nonzero()[0]])


def _cut_log(arms: Array, rewards: Array, runs: Array) -> Array:
    """Return the first row of each piece of a log of single plays."""
    is_zero, half = rewards == 0, len(arms) // 2
    rarer = min(rewards[1:] > rewards[:-1], rewards[1:] < rewards[:-1], key=np.count_nonzero)
    # Stretches may be sorted by reward. Rows that are far apart show how often neighbours differ by chance.
    for values, steps in (is_zero & (is_zero.mean() > COMMON_ZEROS), np.diff(is_zero)), (rewards, rarer):
        if 3 * np.count_nonzero(steps) < np.count_nonzero(values[:half] != values[-half:]):
            return np.flatnonzero(np.append(True, steps))
    if 4 * np.count_nonzero(runs[1:] - runs[:-1] <= 2) >= len(runs):  # The arms are mixed.
        n_pieces = min(len(arms) // LEAST_PLAYS or 1, MAX_PIECES)
        return np.arange(n_pieces) * len(arms) // n_pieces
    return runs[_rounds(arms[runs], 1)]


def _cut_report(arms: Array, rewards: Array, weights: Array, are_averages: bool) -> Array:
    """Return the first row of each round of a report, if it goes through the arms in regular rounds.

    In counts of each outcome, the one that opens or closes a round marks it, and the others go with that.
    """
    is_marked = are_averages | (rewards == rewards[0 if weights[0] >= weights[-1] else -1])
    marks, whole = np.flatnonzero(is_marked), np.zeros(1, np.intp)
    lengths = np.diff(_starts_of_runs(arms[marks]), append=len(marks))
    firsts = _rounds(arms[marks], int(min(lengths[0], np.median(lengths))))
    starts = marks[firsts] if is_marked[0] else np.concatenate([whole, marks[firsts[1:] - 1] + 1])
    rounds = np.arange(len(starts)).repeat(np.diff(starts, append=len(arms)))
    cells, codes = np.unique(arms * (len(starts) + 1) + rounds, return_inverse=True)
    marked, others = (np.bincount(codes, weights * mask) for mask in (is_marked, ~is_marked))
    # In a shuffled report, an arm often misses a round and then comes back.
    misses = (np.diff(cells) > 1) & (np.diff(cells // (len(starts) + 1)) == 0)
    is_regular = marked[:-1] @ misses <= 0.05 * marked.sum() and others @ (marked == 0) <= others.sum() / 100
    if not are_averages:
        is_regular &= len(starts) > 2 and 2 * len(np.unique(rounds[~is_marked])) >= len(starts)
    return starts if is_regular else whole


def _rounds(arms: Array, n_each: int) -> Array:
    """Return the starts of the longest stretches in which no arm comes more than ``n_each`` times."""
    order, excess = arms.argsort(kind="stable"), np.full(len(arms), len(arms))
    earlier, later = order[:-n_each], order[n_each:]
    excess[earlier] = np.where(arms[earlier] == arms[later], later, len(arms))
    ends, starts = np.minimum.accumulate(excess[::-1])[::-1].tolist(), [0]
    while ends[starts[-1]] < len(arms):
        starts.append(ends[starts[-1]])
    return np.array(starts)
