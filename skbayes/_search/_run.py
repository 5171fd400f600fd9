"""One call of ``fit``: it joins the planner, the workers and the checkpoint."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from skbayes._optimize._proposer import Proposer
from skbayes._optimize._space import Space
from skbayes._random import as_generator
from skbayes._search._checkpoint import Checkpoint, fold_digest, is_unseeded, open_checkpoint
from skbayes._search._fingerprint import digest
from skbayes._search._folds import Split, Workload, run_fold
from skbayes._search._ledger import FoldResult, Job, Ledger
from skbayes._search._planner import AdaptivePlanner, Planner, Rules
from skbayes._search._progress import Progress
from skbayes._search._results import ResultTable
from skbayes._search._scheduler import Scheduler
from skbayes._search._sklearn import FitTasks, named_scorers
from skbayes._search._standings import Standings, steering_metric
from skbayes._search._ties import SimplestTied
from skbayes._search._validation import check_names, initial_points
from skbayes._search._workers import Task, open_workers


class Run:
    """A search in progress. ``search`` is the ``BayesSearchCV``, which is read and never changed."""

    def __init__(
        self, search: Any, workload: Workload, splitter: Any, splits: list[Split], tasks: FitTasks
    ) -> None:
        self.search, self.workload, self.splitter, self.splits, self.tasks = (
            search,
            workload,
            splitter,
            splits,
            tasks,
        )
        self.deadline = time.monotonic() + (search.max_time or math.inf)
        self.space = Space(search.param_grid)
        check_names(search.estimator, self.space)
        if isinstance(search.refit, SimplestTied):
            search.refit.check(self.space, search.scoring)
        self.initial_points = initial_points(search.initial_params, search.estimator, self.space)
        self.is_whole_grid = self.space.size <= search.n_iter
        if len(self.initial_points) > search.n_iter:
            raise ValueError(
                f"initial_params has {len(self.initial_points)} settings; raise n_iter to as many."
            )
        # A whole grid draws nothing, which leaves NumPy's global stream as GridSearchCV leaves it.
        needs_seed = not self.is_whole_grid or search.random_state is not None
        self.ledger = Ledger(int(as_generator(search.random_state).integers(2**62)) if needs_seed else 0)
        self.grid_order: list[int] = []

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Run the search, and keep the workers for ``finish`` until the block ends."""
        search = self.search
        with ExitStack() as stack:
            checkpoint = None if search.checkpoint is None else self._resume(stack)
            workers = stack.enter_context(open_workers(search.n_jobs, self.workload, self.splits))
            planner = self._planner(workers.size)
            self.n_candidates = max(len(self.ledger.points), 0 if self.is_whole_grid else search.n_iter)
            capacity = workers.capacity(search.pre_dispatch)
            self.scheduler = Scheduler(planner, workers, capacity, checkpoint, self._task, self._checked)
            self.tasks.begin_search(self.n_candidates * len(self.splits))
            show_bar = search.verbose == 1
            with closing(
                Progress(planner, self.space, self.n_candidates, show_bar, search.callback)
            ) as progress:
                self.scheduler.run(self.deadline, progress)
            self._settle()
            yield
            self.tasks.end_search()

    def table(self, complete_only: bool = False) -> ResultTable:
        """Return the results so far."""
        candidates = self.grid_order or list(range(len(self.ledger.points)))
        table = ResultTable(self.ledger, candidates, len(self.splits), self.search.error_score)
        if complete_only:
            candidates = [table.candidates[row] for row in np.flatnonzero(table.is_complete)]
            table = ResultTable(self.ledger, candidates, len(self.splits), self.search.error_score)
        return table

    def cv_results(self, table: ResultTable) -> dict[str, Any]:
        params = [self.space.params(self.ledger.points[candidate]) for candidate in table.candidates]
        return table.cv_results(self.search, params, count_splits=not self.is_whole_grid)

    def _settle(self) -> None:
        """Make sure that the best candidate on each metric is scored on every fold."""
        halted = self.scheduler.halted
        if not self.ledger.results:
            self.scheduler.finish([0])
        while True:
            table = self.table()
            metrics = [steering_metric(table.metrics, self.search.refit)] if halted else table.metrics
            contenders = table.contenders(metrics, only_if_no_winner=halted)
            if not contenders:
                return
            self.scheduler.finish(contenders)

    def _resume(self, stack: ExitStack) -> Checkpoint:
        search, arguments = self.search, self.workload.arguments
        scorer = named_scorers(arguments["scorer"]) if callable(search.scoring) else search.scoring
        digests = {
            "data": digest((self.workload.X, self.workload.y, self.workload.split_params)),
            "fit parameters": digest((dict(arguments["fit_params"]), dict(arguments["score_params"]))),
            "folds": fold_digest(self.splitter, self.splits),
            "estimator": digest(search.estimator),
            "space": digest(
                [{name: self.space.written[j] for name, j in b.items()} for b in self.space.branches]
            ),
            "scoring": digest(sorted(scorer) if isinstance(scorer, list | tuple) else scorer),
            "error_score": digest("nan" if search.error_score == "raise" else str(float(search.error_score))),
            "return_train_score": digest(bool(search.return_train_score)),
        }
        checkpoint = stack.enter_context(open_checkpoint(search.checkpoint, digests, self.space))
        checkpoint.load(digests, self.ledger, self.splits, is_unseeded(self.splitter))
        return checkpoint

    def _planner(self, n_workers: int) -> Planner:
        search = self.search
        standings = Standings(len(self.splits), search.refit)
        if self.is_whole_grid:
            planner = Planner(self.ledger, standings)
            self.grid_order = planner.enter_grid(self.space.all_points())
            return planner
        proposer = Proposer(self.space, self.ledger.seed, search.acquisition, self.initial_points)
        rules = Rules(search.n_iter, search.racing, search.tol, n_workers, search.max_time is not None)
        return AdaptivePlanner(self.ledger, standings, proposer, rules)

    def _task(self, job: Job) -> Task:
        return partial(
            run_fold,
            parameters=self.space.params(self.ledger.points[job.candidate]),
            split_progress=(job.fold, len(self.splits)),
            candidate_progress=(job.candidate, self.n_candidates),
            **self.tasks.fit_arguments(job.candidate * len(self.splits) + job.fold),
        )

    def _checked(self, result: FoldResult) -> FoldResult:
        """Apply ``error_score`` to a score that is not finite. A whole grid keeps it, like GridSearchCV."""
        search, scores = self.search, result["test_scores"]
        if isinstance(scores, dict) and result["fit_error"] is None:
            search._check_refit_for_multimetric(scores)
        metric = steering_metric(list(scores), search.refit) if isinstance(scores, dict) else None
        score = scores if metric is None else scores[metric]
        if self.is_whole_grid or result["fit_error"] is not None or math.isfinite(score):
            return result
        if not isinstance(search.error_score, numbers.Real):
            raise ValueError(f"A candidate scored {score}, and error_score='raise'. Give a number to go on.")
        replacement = search.error_score if metric is None else scores | {metric: search.error_score}
        return result | {"test_scores": replacement, "bad_score": str(score)}
