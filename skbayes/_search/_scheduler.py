"""Keeps the workers supplied with the planner's jobs, and the checkpoint with their results."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable

from skbayes._search._checkpoint import Checkpoint
from skbayes._search._ledger import FoldResult, Job
from skbayes._search._planner import Planner
from skbayes._search._workers import Task, Workers


class Scheduler:
    """Results are saved in the order in which they end, and shown to the planner in the order planned."""

    def __init__(
        self,
        planner: Planner,
        workers: Workers,
        capacity: int,
        checkpoint: Checkpoint | None,
        make_task: Callable[[Job], Task],
        check_result: Callable[[FoldResult], FoldResult],
    ) -> None:
        self.planner, self.ledger, self.workers, self.capacity = planner, planner.ledger, workers, capacity
        self.checkpoint, self.make_task, self.check_result = checkpoint, make_task, check_result
        self.halted = False
        self._waiting: deque[Job] = deque()
        self._n_queued = 0

    def run(self, deadline: float, on_finished: Callable[[int], bool]) -> None:
        """Run until the plan is done, the deadline passes or ``on_finished`` returns True."""
        ledger = self.ledger
        while not self.halted:
            self.planner.plan()
            self._save_decisions()
            self._waiting += (job for job in ledger.jobs[self._n_queued :] if job not in ledger.results)
            self._n_queued = len(ledger.jobs)
            if ledger.n_seen == len(ledger.jobs):
                return
            self._exchange(wait=False)
            while ledger.jobs[ledger.n_seen] not in ledger.results and not self.halted:
                self._exchange(wait=True, deadline=deadline)
            if ledger.jobs[ledger.n_seen] in ledger.results:
                finished = self.planner.see_next()
                self.halted |= finished is not None and on_finished(finished)
        self._waiting.clear()
        self.workers.withdraw()
        self._drain()

    def finish(self, candidates: list[int]) -> None:
        """Score candidates on the folds that they lack."""
        for candidate in candidates:
            jobs = [Job(candidate, fold) for fold in range(self.planner.n_folds)]
            self._waiting += (job for job in jobs if job not in self.ledger.results)
        self._drain()

    def _save_decisions(self) -> None:
        if self.checkpoint:
            self.checkpoint.save_decisions(self.ledger)

    def _drain(self) -> None:
        while self._waiting or self.workers.running:
            self._exchange(wait=True)

    def _exchange(self, wait: bool, deadline: float = float("inf")) -> None:
        """Hand out jobs and take in results."""
        while self._waiting and len(self.workers.running) < self.capacity:
            job = self._waiting.popleft()
            self.workers.submit(job, self.make_task(job))
        for job, result in self.workers.collect(wait):
            self.ledger.results[job] = result = self.check_result(result)
            if self.checkpoint:
                self.checkpoint.save_result(job, result)
        self.halted |= time.monotonic() >= deadline
