"""One call of ``fit``: it joins the planner, the workers and the checkpoint."""

from __future__ import annotations

import math
import numbers
import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from skbayes._optimize.acquisition import DEFAULT_ACQUISITION
from skbayes._optimize.proposer import COST_WEIGHT, Proposer
from skbayes._search.definition import SearchDefinition
from skbayes._search.ensemble import MAX_MEMBERS
from skbayes._search.folds import Split, Workload, run_fold, screening_split
from skbayes._search.goals import Goals, result_metric
from skbayes._search.ledger import FoldResult, Job, has_failed, score_of
from skbayes._search.planning.adaptive import AdaptivePlanner, SearchSettings
from skbayes._search.planning.planner import Planner
from skbayes._search.planning.score_table import ScoreTable
from skbayes._search.planning.time_budget import TimeBudget
from skbayes._search.results import ResultTable, results_of
from skbayes._search.rounds.curve import RoundsBudget
from skbayes._search.running.progress import Progress
from skbayes._search.running.scheduler import Scheduler
from skbayes._search.running.workers import Crash, Task, open_workers
from skbayes._search.sklearn_private import FitCallbacks, n_rows
from skbayes._search.storing.resume import resume

N_ANNOUNCED = 1000  # With n_iter=None, scikit-learn's callbacks hear of this many candidates.


class Run(SearchDefinition):
    """A search in progress."""

    def __init__(
        self,
        search: Any,
        workload: Workload,
        splitter: Any,
        splits: list[Split],
        callbacks: FitCallbacks,
        goals: Goals,
        scorer: Any,
    ) -> None:
        self.deadline = time.monotonic() + (search.max_time or math.inf)
        super().__init__(search, workload, splitter, splits, goals, scorer)
        self.callbacks = callbacks
        self.grid_order: list[int] = []  # The candidates of a whole grid, in GridSearchCV's order.
        self.time_budget: TimeBudget | None = None
        self.has_started = self.was_cut_short = False
        self.ended_by = "exception"

    def explore(self, stack: ExitStack) -> None:
        """Run the search. The workers and the checkpoint stay open for ``complete`` while ``stack`` lasts."""
        search = self.search
        checkpoint = None if search.checkpoint is None else resume(self, stack)
        self.screening_split = screening_split(self.splits[0])
        shared = [self.workload, *self.splits, *filter(None, [self.screening_split])]
        workers = stack.enter_context(open_workers(search.n_jobs, shared, search.fit_timeout))
        self.planner = planner = self._make_planner(workers.size)
        self.has_one_worker = workers.size == 1
        self.n_candidates = max(
            len(self.ledger.points), 0 if self.is_whole_grid else search.n_iter or N_ANNOUNCED
        )
        capacity = workers.capacity(search.pre_dispatch)
        self.scheduler = Scheduler(
            planner, workers, capacity, checkpoint, self._make_task, self._check_result
        )
        self.callbacks.begin_search(self.n_candidates * len(self.splits))
        total = self.n_candidates if search.n_iter else None
        progress = Progress(planner, self.params, total, search.verbose == 1, search.callback)

        def on_finished(candidate: int) -> bool:
            # any() would take a StopIteration from the callback for the end of its items.
            for finished in [candidate, *planner.stop_waiting()]:  # noqa: SIM110
                if progress(finished):
                    return True
            return False

        with closing(progress):
            self.has_started = True
            self.scheduler.run(
                self.deadline, on_finished, planner.score_table.has_score, needs=self._time_needs
            )
        self.was_cut_short = self.scheduler.halted or planner.is_out_of_time
        self.ended_by = "callback" if progress.was_stopped else self._reason_to_end()
        self._complete_leaders()

    def complete(self, candidates: list[int]) -> None:
        """Score candidates on the folds that they lack."""
        self.scheduler.run_jobs(Job(c, fold) for c in candidates for fold in range(len(self.splits)))

    def table(self, candidates: list[int] | None = None) -> ResultTable:
        """Return the results so far of some candidates, by default of all."""
        candidates = candidates or self.grid_order or list(range(len(self.ledger.points)))
        return ResultTable(self.ledger, candidates, len(self.splits), self.search.error_score, self.goals)

    def params(self, candidate: int, results: dict[int, FoldResult] | None = None) -> dict[str, Any]:
        """Return a candidate's parameters, with the rounds that its results so far have chosen."""
        results = results or results_of(self.ledger, candidate, len(self.splits), self.goals)
        chosen = (fit["params"] for fit in results.values() if "params" in fit and not has_failed(fit))
        return self.candidates.params(self.ledger.points[candidate]) | next(chosen, {})

    def params_in(self, table: ResultTable) -> list[dict[str, Any]]:
        return list(map(self.params, table.candidates, table.results))

    def cv_results(self, table: ResultTable) -> dict[str, Any]:
        return table.cv_results(self.search, self.params_in(table), count_splits=not self.is_whole_grid)

    def _time_needs(self) -> tuple[float, float]:
        """Return what the scheduler must leave time for. Once a race has a winner, it plans its own end."""
        table = self.planner.score_table
        if self.time_budget is None or (self.search.racing and not self.is_whole_grid and table.has_winner()):
            return 0, 0
        return self.time_budget.needs(table)

    def _reason_to_end(self) -> str:
        if not self.planner.unfinished and (len(self.ledger.points) >= self.n_iter or self.is_whole_grid):
            return "space" if self.is_whole_grid else "n_iter"
        return "max_time" if self.was_cut_short else "space" if self.search.tol is None else "tol"

    def _complete_leaders(self) -> None:
        """Score the best candidate of each metric, and the best trade-offs, on every fold.

        A search that was cut short runs only the fits that it needs to have a winner at all. Once time is
        up, a score on one fold makes a winner.
        """
        if self.ended_by == "max_time":
            for fold in range(len(self.splits)):
                if not self.table().is_sound.any():
                    self.scheduler.run_jobs([Job(0, fold)])
            return
        if not any(job.fold < len(self.splits) for job in self.ledger.results):
            self.complete([0])
        while contenders := self.table().contenders(only_if_no_winner=self.was_cut_short):
            self.complete(contenders)

    def _make_planner(self, n_workers: int) -> Planner:
        search = self.search
        score_table = ScoreTable(len(self.splits), self.goals)
        if math.isfinite(self.deadline):
            refit_folds = n_rows(self.workload.X) / max(len(self.splits[0].train), 1) if search.refit else 0
            n_refits = MAX_MEMBERS if search.ensemble else 1
            self.time_budget = TimeBudget(search.max_time, self.deadline, n_workers, refit_folds, n_refits)
        if self.grid is not None:
            planner = Planner(self.ledger, score_table)
            own = [self.candidates.own_point] if self.adds_own else []
            self.grid_order = planner.add_grid(np.vstack([*own, self.grid]))
            return planner
        acquisition, cost_weight = search.acquisition, COST_WEIGHT
        if search.n_iter is None and acquisition in (DEFAULT_ACQUISITION, "ei"):
            acquisition, cost_weight = "ei", 1.0  # This is the logarithm of the expected gain per second.
        proposer = Proposer(self.candidates.region, self.ledger.seed, acquisition, cost_weight=cost_weight)
        can_screen = self.screening_split is not None and search.racing and self.goals.is_plain
        has_timeout = search.fit_timeout is not None
        settings = SearchSettings(
            self.n_iter, search.racing, search.tol, n_workers, self.time_budget, can_screen, has_timeout
        )
        return AdaptivePlanner(self.ledger, score_table, proposer, self.start, settings)

    def _make_task(self, job: Job) -> Task:
        n_folds, is_screening = len(self.splits), job.fold == len(self.splits)
        function = partial(
            run_fold,
            parameters=self.candidates.params(self.ledger.points[job.candidate]),
            rounds=self._rounds_budget(job),
            keep_predictions=self.search.ensemble and not is_screening,
            split_progress=None if is_screening else (job.fold, n_folds),
            candidate_progress=(job.candidate, self.n_candidates),
            **({} if is_screening else self.callbacks.fit_arguments(job.candidate * n_folds + job.fold)),
        )
        return Task(function, inputs=(0, 1 + job.fold))  # The shared data is the workload, then the splits.

    def _rounds_budget(self, job: Job) -> RoundsBudget | None:
        branch = int(self.ledger.points[job.candidate][0])
        if branch not in self.candidates.rounds:
            return None
        refit = self.goals.refit
        budget = RoundsBudget(*self.candidates.rounds[branch], refit if isinstance(refit, str) else None)
        others = (self.ledger.results.get(Job(job.candidate, fold), {}) for fold in range(len(self.splits)))
        losses = [
            result["curve"]["losses"] for result in others if "curve" in result and not has_failed(result)
        ]
        if self.time_budget is None:
            # With several workers, a fit that depended on those that ended before it would not repeat.
            return budget._replace(earlier_losses=losses) if self.has_one_worker else budget
        table = self.planner.score_table
        if not losses:
            max_seconds = self.time_budget.seconds_per_fold(table)
            return budget._replace(max_seconds=max_seconds, rival=self.planner.rival(job))
        max_seconds = self.time_budget.seconds_per_later_fold(table, job.candidate)
        return budget._replace(earlier_losses=losses, max_seconds=max_seconds)

    def _crash_result(self, job: Job, crash: Crash) -> FoldResult:
        """Return the result of a fit that killed its process or timed out. Both count as failed."""
        error_type: type[Exception] = RuntimeError
        score, kind = self.search.error_score, "killed"
        cause = "The fit killed its process, by a crash or for lack of memory."
        if crash.timed_out:
            kind, error_type = "timed_out", TimeoutError
            cause = f"The fit ran longer than fit_timeout={self.search.fit_timeout:g} seconds."
        if score == "raise":
            raise error_type(
                f"{cause} It had {self.params(job.candidate)}, and error_score='raise'."
            ) from crash.error
        times = {"fit_time": crash.seconds, "score_time": 0.0}
        scores = {"test_scores": score, "train_scores": score}
        return times | scores | {"fit_error": f"{error_type.__name__}: {cause}\n", kind: True}

    def _check_result(self, job: Job, result: FoldResult | Crash) -> FoldResult:
        """Apply ``error_score`` to a crash, and to a score that is not finite.

        A whole grid keeps a score that is not finite, as GridSearchCV does.
        """
        if isinstance(result, Crash):
            return self._crash_result(job, result)
        search, scores = self.search, result["test_scores"]
        if isinstance(scores, dict) and result["fit_error"] is None and not self.has_added_metrics:
            search._check_refit_for_multimetric(scores)
        if result["fit_error"] is None and (isinstance(scores, dict) or math.isfinite(scores)):
            self.goals.check_scores(scores)
        metric = result_metric(result, self.goals.refit)
        score = score_of(result, metric)
        if self.is_whole_grid or result["fit_error"] is not None or math.isfinite(score):
            return result
        if not isinstance(search.error_score, numbers.Real):
            raise ValueError(f"A candidate scored {score}, and error_score='raise'. Give a number to go on.")
        replacement = (
            scores | {metric: search.error_score} if isinstance(scores, dict) else search.error_score
        )
        return result | {"test_scores": replacement, "bad_score": str(score)}
