"""Tells the progress bar and the user's callback about each finished candidate."""

from __future__ import annotations

import copy
import reprlib
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from skbayes._search.ledger import MAX_N_ITER, Job
from skbayes._search.planning.evaluations import EvaluationPlanner
from skbayes._search.planning.planner import Planner


def _open_bar(title: str, unit: str, n_finished: int, total: int | None) -> Any:
    from tqdm.auto import tqdm  # Imported late, because in a notebook it loads the widgets.

    # With tqdm's rate as well, a terminal of 80 columns would cut digits off the best score.
    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]" if total else None
    return tqdm(total=total, initial=n_finished, desc=title, unit=unit, bar_format=layout)


def _asks_to_stop(callback: Callable[..., Any], report: dict[str, Any]) -> bool:
    answer = callback(report)
    if answer and not isinstance(answer, bool | np.bool_):
        warnings.warn(
            f"The search stops because callback returned {reprlib.repr(answer)}, which counts as true. "
            "Return True to stop on purpose, and None or False to go on.",
            UserWarning,
            stacklevel=2,
        )
    return bool(answer)


class Progress:
    """Call it with a finished candidate; it returns True if the callback wants to stop."""

    def __init__(
        self,
        planner: Planner,
        params_of: Callable[[int], dict[str, Any]],
        total: int | None,
        show_bar: bool,
        callback: Callable[..., Any] | None,
    ) -> None:
        self.planner, self.params_of, self.callback = planner, params_of, callback
        self.start = time.monotonic()
        self.n_finished = 0
        self.was_stopped = False
        self.resumed_jobs = set(planner.ledger.results)
        self.best_score, self.best_params = np.nan, None
        if show_bar or callback is not None:
            for candidate in sorted(set(range(len(planner.ledger.points))) - planner.unfinished):
                self._record(candidate)
        self.bar = _open_bar("BayesSearchCV", "candidate", self.n_finished, total) if show_bar else None

    def _record(self, candidate: int) -> dict[str, Any]:
        """Count a finished candidate, and return the dict that the callback gets."""
        score_table = self.planner.score_table
        ran, score = score_table.ran[candidate], score_table.estimate(candidate)
        params = self.params_of(candidate)
        status = "failed" if np.isnan(score) else "complete" if ran.all() else "stopped"
        self.n_finished += 1
        if status == "complete" and not score <= self.best_score and score_table.is_feasible(candidate):
            self.best_score, self.best_params = score, dict(params)  # type: ignore[assignment]
        return {
            "params": params,
            "score": score,
            "status": status,
            "n_splits_evaluated": int(ran.sum()),
            "n_finished": self.n_finished,
            "best_score": self.best_score,
            "best_params": self.best_params,
            "seconds": time.monotonic() - self.start,
        }

    def __call__(self, candidate: int) -> bool:
        if self.bar is None and self.callback is None:
            return False
        report = self._record(candidate)
        if self.bar is not None:
            self.bar.set_postfix_str(f"best score {self.best_score:.4g}", refresh=False)
            self.bar.update()
        # The callback does not hear again of a candidate whose fits all came from the checkpoint.
        folds = np.flatnonzero(self.planner.score_table.ran[candidate]).tolist()
        if self.callback is None or all((candidate, fold) in self.resumed_jobs for fold in folds):
            return False
        self.was_stopped = _asks_to_stop(self.callback, report)
        return self.was_stopped

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


class EvaluationProgress:
    """The same for ``minimize``, whose candidates are single evaluations."""

    def __init__(self, planner: EvaluationPlanner, verbose: int, callback: Callable[..., Any] | None) -> None:
        self.planner, self.verbose, self.callback = planner, verbose, callback
        self.start = time.monotonic()
        self.was_stopped = False
        self.resumed_jobs = set(planner.ledger.results)
        total = int(planner.n_iter) if planner.n_iter <= MAX_N_ITER else None
        self.bar = _open_bar("minimize", "evaluation", planner.ledger.n_seen, total) if verbose == 1 else None

    def __call__(self, candidate: int) -> bool:
        if not self.verbose and self.callback is None:
            return False
        job, ledger, optimizer = Job(candidate, fold=0), self.planner.ledger, self.planner.optimizer
        report = {
            "params": self.planner.params(job),
            "value": copy.copy(ledger.results[job]["value"]),
            "n_finished": ledger.n_seen,
            "best_value": getattr(optimizer, "best_value_", np.nan),
            "best_params": getattr(optimizer, "best_params_", None),
            "seconds": time.monotonic() - self.start,
        }
        if self.bar is not None:
            if report["best_params"] is not None:
                self.bar.set_postfix_str(f"best value {report['best_value']:.4g}", refresh=False)
            self.bar.update()
        if job in self.resumed_jobs:
            return False
        if self.verbose > 1:
            print(f"[{ledger.n_seen}] {report['params']} gave {report['value']}")
        self.was_stopped = self.callback is not None and _asks_to_stop(self.callback, report)
        return self.was_stopped

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
