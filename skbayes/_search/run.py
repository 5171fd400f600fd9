"""One call of ``fit``: it joins the planner, the workers and the checkpoint."""

from __future__ import annotations

import itertools
import math
import numbers
import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier

from skbayes._optimize.acquisition import DEFAULT_ACQUISITION
from skbayes._optimize.proposer import COST_WEIGHT, Proposer
from skbayes._optimize.space.region import Region
from skbayes._search.definition import SearchDefinition
from skbayes._search.ensemble import blended_rows, folds_can_predict
from skbayes._search.folds import Split, Workload, run_fold, screening_split
from skbayes._search.goals import Goals, result_metric
from skbayes._search.ledger import FoldResult, Job, has_failed, score_of, whole_job
from skbayes._search.lineup import MODEL, models_of
from skbayes._search.planning.adaptive import AdaptivePlanner, SearchSettings
from skbayes._search.planning.blend_table import BlendTable
from skbayes._search.planning.families import FamilyPlanner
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
from skbayes._search.whole_fits import WholeFits, can_leave_out, draws_rows_at_random, run_whole
from skbayes._utils.typing import Array

N_ANNOUNCED = 1000  # With n_iter=None, scikit-learn's callbacks hear of this many candidates.
N_KEPT = 4  # Besides the blend's members, so many of the best candidates keep the models of their folds.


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
        self.blend: BlendTable | None = None
        self.models: dict[Job, Any] = {}  # the fitted models that may spare a refit
        self.keeps_folds = False  # whether a booster joins the blend with the models of its folds

    def explore(self, stack: ExitStack) -> None:
        """Run the search. The workers and the checkpoint stay open for ``complete`` while ``stack`` lasts."""
        search = self.search
        checkpoint = None if search.checkpoint is None else resume(self, stack)
        self.whole_fits = WholeFits(self.ledger, self.splits, self.workload.X)
        self.screening_split = screening_split(self.splits[0])
        shared = [self.workload, *self.splits, *filter(None, [self.screening_split])]
        self._share_encodings(shared[1:])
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
            self._drop_models()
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

    def _share_encodings(self, splits: list[Any]) -> None:
        """Encode the folds now if other processes will fit them, since those would each do it anew."""
        workload = self.workload
        workload.shares_encodings &= not self.goals.has_times  # Those must be the whole pipeline's.
        if effective_n_jobs(self.search.n_jobs) > 1 or self.search.fit_timeout is not None:
            for model, split in itertools.product(models_of(workload.estimator), splits):
                workload.encoded(model, {}, split)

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
        if (
            self.time_budget is not None
            and self.lineup
            and (table.has_winner() or self.whole_fits.candidates())
        ):
            return 0, self.time_budget.reserve(table)  # A family's first fit may take any time.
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
            self.complete(self.whole_fits.candidates())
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
        if search.ensemble:
            self.blend = self._blend_table(score_table)
            self.keeps_folds = folds_can_predict(self.splits, self.workload.y, self.blend.has_classes)
        if math.isfinite(self.deadline):
            refit_folds = n_rows(self.workload.X) / max(len(self.splits[0].train), 1) if search.refit else 0
            self.time_budget = TimeBudget(
                search.max_time, self.deadline, n_workers, refit_folds, self._to_refit
            )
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
            self.n_iter,
            search.racing,
            search.tol,
            n_workers,
            self.time_budget,
            can_screen,
            has_timeout,
            self.blend,
        )
        arguments = self.ledger, score_table, proposer, self.start, settings
        if self.lineup is None:
            return AdaptivePlanner(*arguments)
        proposers, region = {}, self.candidates.region
        for name in self.lineup.models:
            family = Region(region.space, region.allowed, {MODEL: name}, region.known)
            proposers[name] = Proposer(family, self.ledger.seed, acquisition, cost_weight=cost_weight)
        return FamilyPlanner(*arguments, proposers=proposers, fits_whole=self._fits_whole)

    def _blend_table(self, score_table: ScoreTable) -> BlendTable:
        y, has_classes = np.asarray(self.workload.y), is_classifier(self.workload.estimator)
        y = np.unique(y.ravel(), return_inverse=True)[1] if has_classes else y.astype(float)
        weights = self.workload.arguments["score_params"].get("sample_weight")
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
        rows = [np.asarray(split.test)[blended_rows(len(split.test))] for split in self.splits]
        return BlendTable(score_table, [y[r] for r in rows], [weights[r] for r in rows], has_classes)

    def _fits_whole(self, point: Array) -> bool:
        """Tell whether a candidate starts with a fit to all rows, which a blend or a lack of time can use."""
        is_of_use = self.search.ensemble or self.time_budget is not None
        is_comparable = draws_rows_at_random(self.splitter) and not self.goals.has_times
        return is_of_use and is_comparable and can_leave_out(self.workload, self.candidates.params(point))

    def has_fold_models(self, candidate: int) -> bool:
        return self.keeps_folds and int(self.ledger.points[candidate][0]) in self.candidates.rounds

    def _to_refit(self) -> list[int]:
        members = [] if self.blend is None else self.blend.likely_members()
        members = [c for c in members if Job(c, 0) not in self.models]
        wanted = dict.fromkeys(self.planner.score_table.ranked()[:1] + members)
        return [c for c in wanted if whole_job(c, len(self.splits)) not in self.models]

    def _drop_models(self) -> None:
        """Let go of the models that are unlikely to be used, which may be large."""
        if self.models:
            members = [] if self.blend is None else self.blend.likely_members()
            wanted = {*self.planner.unfinished, *self.planner.score_table.ranked()[:N_KEPT], *members}
            wanted |= set(self.whole_fits.candidates())
            self.models = {job: m for job, m in self.models.items() if job.candidate in wanted}

    def _make_task(self, job: Job) -> Task:
        n_folds, is_screening = len(self.splits), job.fold == len(self.splits)
        budget, table = self.time_budget, self.planner.score_table
        seconds = math.inf if budget is None else budget.seconds_left(table) * (not self.was_cut_short)
        if job == whole_job(job.candidate, n_folds):
            whole = partial(run_whole, parameters=self.params(job.candidate), seconds=seconds)
            return Task(whole, inputs=tuple(range(1 + n_folds)))
        if (
            budget
            and not is_screening
            and (result := self.whole_fits.stand_in(job, seconds, budget.n_workers))
        ):
            return Task(partial(dict, result))
        function = partial(
            run_fold,
            parameters=self.candidates.params(self.ledger.points[job.candidate]),
            rounds=self._rounds_budget(job),
            keep_predictions=self.search.ensemble and not is_screening,
            keep_model=self.has_fold_models(job.candidate) and not is_screening,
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
        if "model" in result:
            self.models[job] = result.pop("model")
        if job == whole_job(job.candidate, len(self.splits)):
            return result
        result = self.whole_fits.for_blend(job, result)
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
