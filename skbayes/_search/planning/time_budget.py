"""Spending ``max_time`` so that the search and its refit end near it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from skbayes._search.planning.score_table import ScoreTable

OVERDRAFT = 0.03  # A candidate that is under way may be finished with this share of max_time on top.
MAX_RESERVE = 0.5  # At most this share of max_time is kept for the refit.
LEAST_SHARE = 0.5  # A leading booster is finished with fewer rounds, if it can have this share of its time.
SPARE_TURNS = 2  # A new candidate's first fold is expected to take at most this many of the leader's.


class TimeBudget:
    """``refit_folds`` is the cost of one refit in fits of a fold.

    ``to_refit`` returns the candidates that would be refitted if the search ended now.
    """

    def __init__(
        self,
        max_time: float,
        deadline: float,
        n_workers: int,
        refit_folds: float,
        to_refit: Callable[[], list[int]],
    ) -> None:
        self.max_time, self.deadline, self.n_workers = max_time, deadline, n_workers
        self.refit_folds, self.to_refit = refit_folds, to_refit

    def reserve(self, table: ScoreTable) -> float:
        """Return the seconds to keep for the refits."""
        return min(self.refit_folds * table.fold_seconds[self.to_refit()].sum(), MAX_RESERVE * self.max_time)

    def seconds_left(self, table: ScoreTable) -> float:
        return self.deadline - time.monotonic() - self.reserve(table)

    def needs(self, table: ScoreTable) -> tuple[float, float]:
        """Return the seconds of one more fold and of the refit, to judge by the best candidate so far."""
        if not table.has_score():
            return 0, 0
        leader = table.leader()
        seconds = table.fold_seconds[leader] * (LEAST_SHARE if table.has_curves(leader) else 1)
        return seconds, self.refit_folds * seconds

    def can_start(self, table: ScoreTable) -> bool:
        """Tell whether a new candidate, if it is one of the quicker ones, could still run on every fold."""
        seconds = table.fold_seconds[np.isfinite(table.scores).any(axis=1)]
        return self.can_run(table, np.quantile(seconds, 0.25) if len(seconds) else 0)

    def can_run(self, table: ScoreTable, fold_seconds: float) -> bool:
        """Tell whether there is time for all folds of a candidate that takes so long for each."""
        needed = fold_seconds * table.n_folds / self.n_workers
        return not table.has_winner() or self.seconds_left(table) > needed

    def can_finish(
        self, table: ScoreTable, candidate: int, n_folds: int, may_shorten: bool, adds_refit: bool
    ) -> bool:
        """Tell whether a candidate can run this many more folds. Until one is complete, ``needs`` decides."""
        turns = self._turns(n_folds) if adds_refit else math.ceil(n_folds / self.n_workers)
        needed = table.fold_seconds[candidate] * turns
        needed *= LEAST_SHARE if may_shorten else 1
        return not table.has_winner() or not needed > self.seconds_left(table) + OVERDRAFT * self.max_time

    def can_wait(self, table: ScoreTable, candidate: int, n_folds: int) -> bool:
        """Tell whether another candidate could be tried first, and either one then finished and refitted."""
        needed = table.fold_seconds[candidate] * (self._turns(n_folds) + SPARE_TURNS)
        return not needed > self.seconds_left(table)

    @property
    def share_left(self) -> float:
        return (self.deadline - time.monotonic()) / self.max_time

    def seconds_per_fold(self, table: ScoreTable) -> float:
        """Return the most that each fold of a new candidate may take, for it to finish and be refitted."""
        return self.seconds_left(table) / self._turns(table.n_folds)

    def seconds_per_later_fold(self, table: ScoreTable, candidate: int) -> float:
        """Return the same for a booster that is under way. If it wins, its refit replaces the leader's."""
        left = (self.share_left + OVERDRAFT) * self.max_time
        n_folds = max(table.n_folds - table.ran[candidate].sum(), 1)
        return float(np.fmax(left / self._turns(n_folds), LEAST_SHARE * table.fold_seconds[candidate]))

    def _turns(self, n_folds: int) -> float:
        """Return how long some folds and a refit take, in fits of one fold."""
        return math.ceil(n_folds / self.n_workers) + self.refit_folds

    def expected_candidates(self, n_started: int) -> float:
        """Return how many candidates the search will have tried by the deadline, at its present pace."""
        elapsed = self.max_time - (self.deadline - time.monotonic())
        return max(n_started * self.max_time / max(elapsed, 1e-9), n_started + 2)
