"""Which model of a list gets the next candidate: a bandit whose arms are the families.

The best of n candidates gains about 1 / n of the family's spread from one more. That reaches the blend by the
family's weight, and the winner by its chance to take the lead. So the gains per second are level when each
family's time is in proportion to the sum of the two, its *promise*.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skbayes._optimize.proposer import Proposer
from skbayes._search.folds import SCREENED_SHARE
from skbayes._search.ledger import Job, has_failed, seconds_of, whole_job
from skbayes._search.planning import racing
from skbayes._search.planning.adaptive import AdaptivePlanner
from skbayes._search.planning.time_budget import LEAST_SHARE
from skbayes._search.rounds.curve import Rival
from skbayes._utils.typing import Array

MAX_FAILURES = 5  # A family is given up if this many candidates have failed, and none has worked.
LEAST_PROMISE = 1e-3  # However far a family trails, a long search comes back to it.
COST_POWER = 0.75  # A fit takes at least this power of its number of rows.


class FamilyPlanner(AdaptivePlanner):
    """Starts each family in turn, and then shares out the time. Each has a surrogate of its own.

    ``fits_whole`` tells of a point whether its first job is one fit to all rows; see ``whole_fits``.
    """

    def __init__(
        self, *arguments: Any, proposers: dict[str, Proposer], fits_whole: Callable[[Array], bool]
    ) -> None:
        super().__init__(*arguments)
        self.proposers, self.fits_whole = proposers, fits_whole
        self._exhausted: set[str] = set()

    def _members(self, family: str) -> list[int]:
        return [c for c, point in enumerate(self.ledger.points) if self._family(point) == family]

    def _family(self, point: Array) -> str:
        return self.start.candidates.model_names[int(point[0])]

    def _is_first(self, candidate: int) -> bool:
        return self._members(self._family(self.ledger.points[candidate]))[0] == candidate

    def _start_of(self, family: str) -> Array | None:
        return next((point for point in self._starts_left() if self._family(point) == family), None)

    def _unstarted(self) -> list[str]:
        closed = self._exhausted | set(map(self._family, self.ledger.points))
        return [family for family in self.proposers if family not in closed]

    def _next_point(self) -> Array | None:
        taken = {point.tobytes() for point in self.ledger.points}
        if given := [point for point in self.start.given if point.tobytes() not in taken]:
            return given[0]
        if not self._unstarted() and (slow := self._slowed_leader()) is not None:
            return slow
        for family in self._by_turn():
            if (point := self._start_of(family)) is not None:
                return point
            trials = self._trials()
            own = trials.take(np.array([self._family(point) == family for point in trials.points], bool))
            budget = len(own.points) * self._n_planned() // max(len(self.ledger.points), 1) + 1
            # The ledger has room for one surrogate's hyperparameters, so each fit starts afresh.
            if proposal := self.proposers[family].propose(own, None, self.settings.tol, budget):
                return proposal[0]
            self._exhausted.add(family)
        return None

    def _by_turn(self) -> Iterator[str]:
        """Yield the families that can have a candidate, first those that have had least for their promise."""
        yield from self._unstarted()
        table, budget, means = self.score_table, self.time_budget, self.score_table.estimates()[0]
        loads, has_failed = {}, table.has_failed() & table.ran.any(axis=1)
        for family in self.proposers:
            members = self._members(family)
            if family in self._exhausted or (len(members) >= MAX_FAILURES and has_failed[members].all()):
                continue
            spent = float(sum(max(len(self.planned_folds[c]), 1) for c in members))
            if budget is not None:
                seconds = np.array([self._fold_seconds(candidate) for candidate in members])
                seconds = seconds[np.isfinite(seconds)] if np.isfinite(seconds).any() else np.zeros(1)
                has_rounds = int(self.ledger.points[members[0]][0]) in self.start.candidates.rounds
                if not budget.can_run(table, np.quantile(seconds, 0.25) * (LEAST_SHARE if has_rounds else 1)):
                    self.is_out_of_time = True
                    continue
                spent *= seconds.mean()
            loads[family] = spent / self._promise(members, means)
        yield from sorted(loads, key=loads.__getitem__)

    def _promise(self, members: list[int], means: Array) -> float:
        """Return a family's weight in the blend, plus a heavy-tailed chance that tuning puts it ahead."""
        weights = {} if self.blend is None else self.blend.weights
        scores = np.sort(means[members][np.isfinite(means[members])])
        if not len(scores):
            return 1.0
        # Tuning moves a family by about the spread of its better half, and the folds blur each comparison.
        error = racing.resolution(self.score_table.usable_scores()) / racing.RESOLUTION
        reach, gap = np.hypot(np.ptp(scores[len(scores) // 2 :]), error), np.nanmax(means) - scores[-1]
        chance = (reach / np.hypot(reach, gap)) ** 2 if gap > 0 else 1.0
        return sum(weights.get(candidate, 0.0) for candidate in members) + chance + LEAST_PROMISE

    def _fold_seconds(self, candidate: int) -> float:
        """Return the seconds of a candidate's fold, if need be at least, to judge by a share of the rows."""
        seconds = self.score_table.fold_seconds[candidate]
        if np.isnan(seconds) and candidate in self.score_table.screened:
            return seconds_of(self.ledger.results[Job(candidate, self.n_folds)]) / SCREENED_SHARE**COST_POWER
        return seconds

    def _is_short_of_time(self) -> bool:
        return self.time_budget is not None and (bool(self._unstarted()) or super()._is_short_of_time())

    def _queue(self) -> list[int]:
        return [c for c in super()._queue() if not (self.n_awaited[c] and not self.planned_folds[c])]

    def _can_wait(self, candidate: int) -> bool:
        """Let a family that one fit completes go before the other folds of a candidate."""
        if self.time_budget is None or not (unstarted := self._unstarted()):
            return False
        point = self._start_of(unstarted[0])
        is_whole = self.fits_whole(self.ledger.points[candidate])
        return (
            point is not None
            and self.fits_whole(point)
            and not is_whole
            and bool(self.planned_folds[candidate])
        )

    def _advance(self, candidate: int) -> None:
        whole = whole_job(candidate, self.n_folds)
        if self.fits_whole(self.ledger.points[candidate]) and whole not in self.ledger.jobs:
            self._add_job(whole)
        elif self._has_whole(candidate) and self.time_budget is None:
            self.add_jobs(candidate, range(self.n_folds))
        else:
            super()._advance(candidate)

    def _is_reference(self, candidate: int) -> bool:
        return self.time_budget is None and super()._is_reference(candidate)

    def _may_wait(self, candidate: int) -> bool:
        return self.races_time and self._is_first(candidate)

    def _has_whole(self, candidate: int) -> bool:
        result = self.ledger.results.get(whole_job(candidate, self.n_folds))
        return result is not None and not has_failed(result)

    def _should_stop(self, candidate: int) -> bool:
        table, has_run = self.score_table, self.score_table.ran[candidate].any()
        if has_run and table.has_failed(candidate):
            return super()._should_stop(candidate)
        if self._has_whole(candidate):  # Its folds are free if need be.
            return False
        if has_run:
            return super()._should_stop(candidate)
        if candidate not in table.screened or self.planned_folds[candidate]:
            return False
        return self._is_screened_out(candidate)

    def _is_screened_out(self, candidate: int) -> bool:
        budget, table, point = self.time_budget, self.score_table, self.ledger.points[candidate]
        turns = 1 if self.fits_whole(point) else math.ceil(self.n_folds / self.settings.n_workers)
        if (
            budget
            and table.has_score()
            and turns * self._fold_seconds(candidate) > budget.seconds_left(table)
        ):
            return True
        scores = [table.screened[c] for c in self._members(self._family(point)) if c in table.screened]
        return self._trails(table.screened[candidate], scores)

    def rival(self, job: Job) -> Rival | None:
        return None if self._is_first(job.candidate) else super().rival(job)

    def _to_slow(self) -> int:
        """Return the heaviest booster of the blend, or else the leader."""
        members = [] if self.blend is None else self.blend.weights
        return next(filter(self.score_table.has_curves, members), self.score_table.leader())
