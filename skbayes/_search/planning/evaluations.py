"""Which evaluation ``minimize`` runs next: the optimiser's ask and tell, as a planner for the scheduler."""

from __future__ import annotations

import math
import time
from typing import Any

from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._search.ledger import MAX_N_ITER, Job, Ledger


class EvaluationPlanner:
    """Keeps one proposal pending for each worker. A candidate has one job, whose result has a ``value``."""

    def __init__(
        self,
        optimizer: BayesianOptimizer,
        ledger: Ledger,
        n_workers: int,
        n_iter: float,
        tol: float | None,
        deadline: float,
    ) -> None:
        self.optimizer, self.ledger, self.n_workers = optimizer, ledger, n_workers
        self.n_iter, self.tol, self.deadline = n_iter, tol, deadline
        self._start, self._n_resumed = time.monotonic(), ledger.n_seen
        # A ledger from a checkpoint puts the optimiser back where it was.
        optimizer._seed, optimizer._hyperparameters = ledger.seed, ledger.hyperparameters
        for job in ledger.jobs[: ledger.n_seen]:
            self._tell(job)
        optimizer._pending = [ledger.points[job.candidate] for job in ledger.jobs[ledger.n_seen :]]

    def params(self, job: Job) -> dict[str, Any]:
        return self.optimizer._space.params(self.ledger.points[job.candidate])

    def plan(self) -> None:
        """Propose a setting for each idle worker."""
        ledger, optimizer = self.ledger, self.optimizer
        while len(ledger.jobs) < min(ledger.n_seen + self.n_workers, self.n_iter):
            if not optimizer._propose(1, self.tol, self._expected_total()):
                return
            ledger.jobs.append(Job(len(ledger.points), fold=0))
            ledger.points.append(optimizer._pending[-1])
            ledger.hyperparameters = optimizer._hyperparameters

    def observe_next(self) -> int:
        """Tell the optimiser the next result, and return its candidate."""
        job = self.ledger.jobs[self.ledger.n_seen]
        self._tell(job)
        self.ledger.n_seen += 1
        return job.candidate

    def finish(self) -> None:
        """Tell the optimiser the results that it has not seen, and leave nothing pending."""
        for job in self.ledger.jobs[self.ledger.n_seen :]:
            if job in self.ledger.results:
                self._tell(job)
        self.optimizer._pending = []

    def _tell(self, job: Job) -> None:
        self.optimizer.tell(self.params(job), self.ledger.results[job]["value"])

    def _expected_total(self) -> int:
        """Return how many evaluations there will be in all, if they go on at their pace so far."""
        now, n_new = time.monotonic(), self.ledger.n_seen - self._n_resumed
        n_in_time = math.inf
        if n_new and now > self._start:
            n_in_time = len(self.ledger.jobs) + 1 + max(self.deadline - now, 0) * n_new / (now - self._start)
        return int(min(self.n_iter, n_in_time, MAX_N_ITER))
