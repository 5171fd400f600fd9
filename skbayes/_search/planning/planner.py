"""The base planner, which keeps the ledger's books. ``adaptive`` adds the decisions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from skbayes._search.ledger import Job, Ledger
from skbayes._search.planning.score_table import ScoreTable
from skbayes._search.rounds.curve import Rival
from skbayes._utils.typing import Array


class Planner:
    """Adds candidates and jobs to the ledger, and tracks which candidates are unfinished.

    This base class makes no decisions of its own, which suits a grid that is run whole.
    """

    def __init__(self, ledger: Ledger, score_table: ScoreTable) -> None:
        self.ledger, self.score_table = ledger, score_table
        self.n_folds = score_table.n_folds
        self.is_out_of_time = False  # Whether the planner has left something undone for lack of time.
        self.planned_folds: defaultdict[int, set[int]] = defaultdict(set)
        score_table.grow(len(ledger.points))
        self.n_awaited: Counter[int] = Counter(job.candidate for job in ledger.jobs[ledger.n_seen :])
        for job in ledger.jobs:
            if job.fold < self.n_folds:
                self.planned_folds[job.candidate].add(job.fold)
        for job in ledger.jobs[: ledger.n_seen]:
            score_table.add(job, ledger.results[job])
        self.unfinished = {
            candidate
            for candidate in set(range(len(ledger.points))) - set(ledger.stopped)
            if not score_table.ran[candidate].all()
        }

    def add_candidate(self, point: Array) -> int:
        """Add a candidate and return its number."""
        self.ledger.points.append(point)
        self.score_table.grow(len(self.ledger.points))
        self.unfinished.add(len(self.ledger.points) - 1)
        return len(self.ledger.points) - 1

    def add_jobs(self, candidate: int, folds: Iterable[int]) -> None:
        """Plan those of the folds that are not planned yet."""
        for fold in map(int, folds):
            if fold not in self.planned_folds[candidate]:
                self.planned_folds[candidate].add(fold)
                self._add_job(Job(candidate, fold))

    def _add_job(self, job: Job) -> None:
        self.ledger.jobs.append(job)
        self.n_awaited[job.candidate] += 1

    def add_grid(self, points: Array) -> list[int]:
        """Plan every fold of every point, and return the points' candidate numbers."""
        known = {point.tobytes(): candidate for candidate, point in enumerate(self.ledger.points)}
        candidates = [known[p.tobytes()] if p.tobytes() in known else self.add_candidate(p) for p in points]
        for candidate in candidates:
            self.add_jobs(candidate, range(self.n_folds))
        return candidates

    def plan(self) -> None:
        """Add the jobs that can be decided now."""

    def observe_next(self) -> int | None:
        """Take the next result into account, and return the candidate that it finishes, if any."""
        job = self.ledger.jobs[self.ledger.n_seen]
        self.score_table.add(job, self.ledger.results[job])
        self.ledger.n_seen += 1
        self.n_awaited[job.candidate] -= 1
        if job.candidate not in self.unfinished:
            return None
        if not self.score_table.ran[job.candidate].all():
            return self._stop(job.candidate) if self._should_stop(job.candidate) else None
        self.unfinished.remove(job.candidate)
        return job.candidate

    def stop_waiting(self) -> list[int]:
        """Stop and return the candidates that others have overtaken while they waited for their next fold."""
        return []

    def rival(self, job: Job) -> Rival | None:
        """Return the curve that a booster's fit must be likely to catch up with, if there is one."""
        return None

    def _stop(self, candidate: int) -> int:
        self.ledger.stopped.append(candidate)
        self.unfinished.remove(candidate)
        return candidate

    def _should_stop(self, candidate: int) -> bool:
        return False
