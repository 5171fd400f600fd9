"""Which fit to run next. Each decision depends on the ledger alone, so a resumed search repeats it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from skbayes._optimize._proposer import Proposer
from skbayes._optimize._surrogate import Evidence
from skbayes._search import _racing
from skbayes._search._ledger import Job, Ledger
from skbayes._search._standings import Standings
from skbayes._typing import Array


class Planner:
    """Keeps the ledger's indexes. By itself it plans nothing, which suits a grid that is run whole."""

    def __init__(self, ledger: Ledger, standings: Standings) -> None:
        self.ledger, self.standings = ledger, standings
        self.n_folds = standings.ran.shape[1]
        self.issued: defaultdict[int, set[int]] = defaultdict(set)
        standings.grow(len(ledger.points))
        for job in ledger.jobs:
            self.issued[job.candidate].add(job.fold)
        for job in ledger.jobs[: ledger.n_seen]:
            standings.add(job, ledger.results[job])
        self.open = {
            candidate
            for candidate in set(range(len(ledger.points))) - set(ledger.stopped)
            if not standings.ran[candidate].all()
        }

    def enter(self, point: Array) -> int:
        """Add a candidate and return its number."""
        self.ledger.points.append(point)
        self.standings.grow(len(self.ledger.points))
        self.open.add(len(self.ledger.points) - 1)
        return len(self.ledger.points) - 1

    def issue(self, candidate: int, folds: Iterable[int]) -> None:
        """Plan those of the folds that are not planned yet."""
        for fold in map(int, folds):
            if fold not in self.issued[candidate]:
                self.issued[candidate].add(fold)
                self.ledger.jobs.append(Job(candidate, fold))

    def enter_grid(self, points: Array) -> list[int]:
        """Plan every fold of every point, and return the points' candidate numbers."""
        known = {point.tobytes(): candidate for candidate, point in enumerate(self.ledger.points)}
        candidates = [known[p.tobytes()] if p.tobytes() in known else self.enter(p) for p in points]
        for candidate in candidates:
            self.issue(candidate, range(self.n_folds))
        return candidates

    def plan(self) -> None:
        """Add the jobs that can be decided now."""

    def see_next(self) -> int | None:
        """Take the next result into account, and return the candidate that it finishes, if any."""
        job = self.ledger.jobs[self.ledger.n_seen]
        self.standings.add(job, self.ledger.results[job])
        self.ledger.n_seen += 1
        if job.candidate not in self.open:
            return None
        if not self.standings.ran[job.candidate].all():
            if not self._should_stop(job.candidate):
                return None
            self.ledger.stopped.append(job.candidate)
        self.open.remove(job.candidate)
        return job.candidate

    def _should_stop(self, candidate: int) -> bool:
        return False


@dataclass
class Rules:
    """The settings of an adaptive search."""

    n_iter: int
    racing: bool
    tol: float | None
    n_workers: int
    prefer_cheap: bool


class AdaptivePlanner(Planner):
    """Proposes candidates from the surrogate and races them over the folds."""

    def __init__(self, ledger: Ledger, standings: Standings, proposer: Proposer, rules: Rules) -> None:
        super().__init__(ledger, standings)
        self.proposer, self.rules = proposer, rules
        # The lag lets workers go on past a slow fit; its price is decisions made on older results.
        self.lag = 1 if rules.n_workers == 1 else rules.n_workers * min(1 + self.n_folds, 4)
        self.look = _racing.folds_per_look(self.n_folds)

    def plan(self) -> None:
        can_propose = True
        while (n_unseen := len(self.ledger.jobs) - self.ledger.n_seen) < self.lag:
            unseen = {
                candidate: len(self.issued[candidate]) - self.standings.ran[candidate].sum()
                for candidate in sorted(self.open)
                if len(self.issued[candidate]) < self.n_folds
            }
            next_up = min(unseen, key=unseen.__getitem__, default=None)
            can_propose &= len(self.ledger.points) < self.rules.n_iter
            # Many candidates in flight would make the search blind; folds run ahead only waste fits.
            has_room = len(self.open) < max(self.rules.n_iter // 6, 2)
            if next_up is not None and not (unseen[next_up] and can_propose and has_room):
                if unseen[next_up] and not can_propose and n_unseen >= self.rules.n_workers:
                    return
                self._advance(next_up)
            elif can_propose and (has_room or n_unseen < 2 * self.rules.n_workers):
                can_propose = self._propose()
            else:
                return

    def _advance(self, candidate: int) -> None:
        # The first candidate has no rival, and all others are measured against it.
        if not self.rules.racing or candidate == 0:
            self.issue(candidate, range(self.n_folds))
            return
        order = _racing.fold_order(self.standings.scores, candidate)
        self.issue(candidate, [fold for fold in order if fold not in self.issued[candidate]][: self.look])

    def _propose(self) -> bool:
        proposal = self.proposer.propose(
            self._evidence(), self.ledger.hyperparameters, self.rules.tol, self.rules.n_iter
        )
        if proposal is not None:
            point, self.ledger.hyperparameters = proposal
            self._advance(self.enter(point))
        return proposal is not None

    def _evidence(self) -> Evidence:
        means, variances = self.standings.estimates()
        points = np.reshape(self.ledger.points, (len(means), len(self.proposer.space.axes)))
        pending = np.isnan(means) & ~self.standings.has_failed()
        seconds = self._seconds() if self.rules.prefer_cheap else None
        resolution = _racing.resolution(self.standings.table())
        return Evidence(points, means, variances, pending, seconds, resolution)

    def _seconds(self) -> Array:
        totals = np.zeros(len(self.ledger.points))
        for job in self.ledger.jobs[: self.ledger.n_seen]:
            totals[job.candidate] += (
                self.ledger.results[job]["fit_time"] + self.ledger.results[job]["score_time"]
            )
        return totals / np.maximum(self.standings.ran.sum(axis=1), 1)

    def _should_stop(self, candidate: int) -> bool:
        if not self.rules.racing or len(self.issued[candidate]) == self.n_folds:
            return False
        if self.standings.has_failed(candidate):
            return True
        if self.standings.ran[candidate].sum() % self.look:
            return False
        n_errors = _racing.allowance(
            len(self.ledger.jobs), len(self.ledger.points), self.rules.n_iter, self.n_folds
        )
        return _racing.is_hopeless(self.standings.table(), candidate, n_errors)
