"""Keeps the workers supplied with the planner's jobs, and the checkpoint with their results."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol

from skbayes._search.ledger import FoldResult, Job, Ledger
from skbayes._search.running.tasks import Task
from skbayes._search.running.workers import Workers
from skbayes._search.storing.checkpoint import Checkpoint

GRACE = 0.05  # Jobs that are running at the deadline get this share of the time allowed on top.


class JobSource(Protocol):
    """What the scheduler needs of a planner. ``planning.planner.Planner`` describes the methods."""

    ledger: Ledger

    def plan(self) -> None: ...

    def observe_next(self) -> int | None: ...


class Scheduler:
    """Runs a planner's jobs, with at most ``capacity`` of them at the workers.

    Results are saved as soon as they arrive. ``check_result`` turns what a worker returned, which may be a
    ``Crash``, into the result to keep.
    """

    def __init__(
        self,
        planner: JobSource,
        workers: Workers,
        capacity: int,
        checkpoint: Checkpoint | None,
        make_task: Callable[[Job], Task],
        check_result: Callable[[Job, Any], FoldResult],
    ) -> None:
        self.planner, self.ledger, self.workers, self.capacity = planner, planner.ledger, workers, capacity
        self.checkpoint, self.make_task, self.check_result = checkpoint, make_task, check_result
        self.halted = False  # Whether the deadline or ``on_finished`` cut the run short.
        self._waiting: deque[Job] = deque()
        self._arrived: deque[Job] = deque()  # Jobs that have ended, in that order.
        self._n_queued = 0  # How many of the ledger's jobs have been queued, or were done before.
        if any("killed" in result for result in self.ledger.results.values()):
            workers.quarantine.n_suspects = math.inf
        elif checkpoint and checkpoint.was_killed:
            # The last run died. The jobs that it had in flight come first, and one may have killed it.
            workers.quarantine.n_suspects = capacity

    def run(
        self,
        deadline: float,
        on_finished: Callable[[int], bool],
        has_answer: Callable[[], bool],
        any_order: bool = False,
        needs: Callable[[], tuple[float, float]] = lambda: (0, 0),
    ) -> None:
        """Run until the plan is done, the deadline passes or ``on_finished`` returns True.

        The planner sees results in the order in which it planned the jobs. That makes a run repeatable, but a
        slow job holds up the others. With a deadline, or with ``any_order``, it sees them as they arrive.

        Soon after the deadline, running jobs are given up if ``has_answer`` says that there is one.
        ``needs`` gives the seconds to leave for one more job, and for the work that follows the run.
        """
        cutoff = deadline + GRACE * max(deadline - time.monotonic(), 0)
        any_order |= deadline < math.inf
        self._arrived.clear()
        self._n_queued = self.ledger.n_seen

        def wait_until() -> float:
            return cutoff - needs()[1] if cutoff < math.inf and has_answer() else math.inf

        def is_late() -> bool:
            return time.monotonic() >= min(deadline, cutoff - sum(needs()))

        try:
            while not self.halted and self._plan():
                self._exchange(until=-math.inf)
                self.halted |= is_late()
                while not (has_next := self._line_up_next(any_order)) and not self.halted:
                    self._exchange(wait_until())
                    self.halted |= is_late()
                if has_next:
                    finished = self.planner.observe_next()
                    self.halted |= finished is not None and on_finished(finished)
            self._waiting.clear()
            self.workers.withdraw()
            while self.workers.running:
                while any_order and self._arrived and self._line_up_next(any_order):
                    self.planner.observe_next()  # This may make a winner, which shortens the wait.
                self._exchange(until := wait_until())
                if time.monotonic() >= until:
                    self.workers.abandon()
        except BaseException:
            self._rescue_results()
            raise

    def run_jobs(self, jobs: Iterable[Job]) -> None:
        """Run, outside the plan, those jobs that have no result yet, and wait until all work has ended."""
        self._waiting += (job for job in jobs if job not in self.ledger.results)
        while self._waiting or self.workers.running:
            self._exchange(until=math.inf)

    def _plan(self) -> bool:
        """Queue the planner's new jobs, and tell whether it awaits any result."""
        ledger = self.ledger
        self.planner.plan()
        if self.checkpoint:
            self.checkpoint.save_decisions(ledger)
        for job in ledger.jobs[self._n_queued :]:
            (self._arrived if job in ledger.results else self._waiting).append(job)
        self._n_queued = len(ledger.jobs)
        return ledger.n_seen < len(ledger.jobs)

    def _line_up_next(self, any_order: bool) -> bool:
        """Tell whether the job that the planner sees next has ended. ``any_order`` moves one there."""
        jobs, n_seen = self.ledger.jobs, self.ledger.n_seen
        if any_order and self._arrived:
            index = jobs.index(self._arrived.popleft(), n_seen)
            jobs[n_seen], jobs[index] = jobs[index], jobs[n_seen]
        return jobs[n_seen] in self.ledger.results

    def _exchange(self, until: float) -> None:
        """Hand out jobs and take in results. If there is none, wait for one until this time."""
        while self._waiting and len(self.workers.running) < self.capacity:
            job = self._waiting.popleft()
            self.workers.submit(job, self.make_task(job))
        self.workers.collect(until, self._take)

    def _take(self, job: Job, outcome: Any) -> None:
        self.ledger.results[job] = result = self.check_result(job, outcome)
        self._arrived.append(job)
        if self.checkpoint:
            self.checkpoint.save_result(job, result)

    def _rescue_results(self) -> None:
        """After an exception, take in the jobs that have ended, and start nothing."""
        self._waiting.clear()
        self.workers.quarantine.close()
        for _ in range(len(self.workers.running)):
            with suppress(Exception, KeyboardInterrupt):  # Other jobs may have failed in the same way.
                self._exchange(until=-math.inf)
