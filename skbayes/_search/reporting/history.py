"""A finished search as reports and plots read it.

The search keeps a dict of plain values beside ``cv_results_``. Pickles hold it, so its keys stay.
"""

from __future__ import annotations

import copy
import warnings
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space
from skbayes._optimize.surface import ResponseSurface
from skbayes._optimize.trials import Trials
from skbayes._search.goals import Goals
from skbayes._search.ledger import FoldResult, score_of, seconds_of
from skbayes._search.lineup import MODEL
from skbayes._search.planning.racing import estimate_means, resolution
from skbayes._search.results import ResultTable
from skbayes._search.run import Run
from skbayes._search.ties import split_scores
from skbayes._utils.typing import Array


def _failure_cause(fit: FoldResult, metric: str) -> str | None:
    """Return one line that says why a fit failed, or None if it did not."""
    if fit["fit_error"] is not None:
        # A traceback's frames are indented, so the first line that is not names the exception.
        lines = fit["fit_error"].rpartition("Traceback (most recent call last):\n")[2].splitlines()
        return next((line for line in lines if not line.startswith(" ")), "The fit raised an exception")
    score = score_of(fit, metric)
    is_bad = "bad_score" in fit or not np.isfinite(score)
    return f"The score was {fit.get('bad_score', score)}" if is_bad else None


def _seconds_by_model(run: Run) -> dict[str, float]:
    names = run.candidates.model_names
    seconds = dict.fromkeys(names, 0.0)
    for job, result in run.ledger.results.items():
        if "is_left_out" not in result:  # Their time is that of the fit to all rows.
            seconds[names[int(run.ledger.points[job.candidate][0])]] += seconds_of(result)
    return seconds


def record_history(run: Run, table: ResultTable) -> dict[str, Any]:
    """Return what ``History`` needs besides ``cv_results_``."""
    metric, candidates = table.metric, run.candidates
    points = [run.ledger.points[candidate] for candidate in table.candidates]
    own_rows = [row for row, point in enumerate(points) if run.start.is_own(point)]
    is_outside = candidates.is_outside(np.array(points))
    causes = Counter(_failure_cause(fit, metric) for fit in table.fits)
    return {
        "ended_by": run.ended_by,
        "n_splits": len(run.splits),
        "unscored_folds": np.flatnonzero(table.broken_folds | table.unscored_folds(metric)).tolist(),
        "grid": [{name: copy.copy(values) for name, values in branch.items()} for branch in run.space.grid],
        "points": np.array(list(map(candidates.to_written, points, run.params_in(table)))),
        "is_outside": is_outside,
        "is_exhaustive": bool(
            (~is_outside).sum() >= (candidates.searched.size if run.grid is None else len(run.grid))
        ),
        "own_index": own_rows[0] if own_rows else None,
        "objectives": copy.copy(run.search.objectives),
        "constraints": copy.deepcopy(run.search.constraints),
        "allowed": copy.copy(run.search.allowed),
        "models": None if run.lineup is None else _seconds_by_model(run),
        "left_out_rows": [
            row for row, fits in enumerate(table.results) if any("is_left_out" in f for f in fits.values())
        ],
        "n_screened_out": len({job.candidate for job in run.ledger.results}) - len(points),
        "has_failed": table.has_failed,
        "metric": metric,
        "acquisition": run.search.acquisition,
        "failures": {cause: count for cause, count in causes.most_common() if cause is not None},
        "test_per_train": float(np.mean([len(s.test) / max(len(s.train), 1) for s in run.splits])),
    }


def warn_of_unscored_folds(run: Run, table: ResultTable) -> None:
    """Name each fold that fails for every candidate, since the fault then lies in the split."""
    for metric in table.metrics:
        is_steering = metric == table.metric
        for fold in np.flatnonzero(table.unscored_folds(metric) | (table.broken_folds & is_steering)):
            fit = next(result for job, result in run.ledger.results.items() if job.fold == fold)
            cause = (
                _failure_cause(fit, metric) if fit["fit_error"] or is_steering else "The score was not finite"
            )
            warnings.warn(
                f"No candidate has a test {metric} on fold {fold} (split{fold} in cv_results_, "
                f"{len(run.splits[fold].test)} test rows), so candidates are compared on the other folds. "
                f"{cause}. The fold may hold one class or one row: shuffle cv, or use fewer folds.",
                UserWarning,
                stacklevel=4,
            )


class History:
    """The candidates in the order of ``cv_results_``, on the metric that steered the search."""

    def __init__(self, record: dict[str, Any], cv_results: dict[str, Any], best_index: int | None) -> None:
        self.record, self.metric, self.points = record, record["metric"], record["points"]
        self.space = Space(record["grid"])
        self.params = cv_results["params"]
        self.means = cv_results[f"mean_test_{self.metric}"]
        self.has_failed = record["has_failed"] | ~np.isfinite(self.means)
        self.scores = np.where(self.has_failed[:, None], np.nan, split_scores(cv_results, self.metric))
        self.n_folds = self.scores.shape[1]
        self.n_splits = record["n_splits"]  # This counts the unscored folds too.
        self.n_fits: Array = cv_results.get("n_splits_evaluated", np.full(len(self.means), self.n_splits))
        self.is_stopped = (self.n_fits < self.n_splits) & ~self.has_failed
        # A callable refit may choose another row than the one with the top score.
        self.top_index = int(cv_results[f"rank_test_{self.metric}"].argmin())
        self.best_index = self.top_index if best_index is None else best_index
        self.is_exhaustive = record["is_exhaustive"]
        self.own_index = record["own_index"]  # the row of the estimator's own settings, if they were tried
        # Where those settings lie outside the space, their row has the nearest point inside.
        self.is_outside = record["is_outside"]
        # Each row's model, if there was a list of them.
        self.models: list[str] | None = record["models"] and [params[MODEL] for params in self.params]
        goals = Goals(record["objectives"], record["constraints"], self.metric)
        self.outcomes, self.goals = goals.outcomes, goals
        self.meets_constraints = cv_results.get("meets_constraints", np.ones(len(self.points), dtype=bool))
        is_unknown = self.has_failed | (self.is_stopped & (np.arange(len(self.means)) != best_index))
        self.values = np.where(is_unknown[:, None], np.nan, goals.read_table(cv_results, self.metric))

    def front(self) -> list[int]:
        """Return the feasible, complete rows that no other dominates, best first in the first objective."""
        rows = self.outcomes.front(self.values)
        return rows[np.argsort(-self.outcomes.scores(self.values)[rows, 0], kind="stable")].tolist()

    @cached_property
    def surface(self) -> ResponseSurface:
        # A trial that is marked as pending is left out.
        pending = self.is_outside & (~self.has_failed & ~self.is_outside).any()
        evidence = Trials(self.points, *estimate_means(self.scores), pending, None, resolution(self.scores))
        return ResponseSurface(
            Region(self.space, self.record["allowed"]), evidence, self.record["acquisition"]
        )

    def share_in_play(self) -> float:
        return 1.0 if self.has_failed.all() else self.surface.share_in_play()
