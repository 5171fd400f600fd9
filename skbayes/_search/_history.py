"""A finished search as reports and plots read it.

The search keeps a dict of plain values beside ``cv_results_``. Pickles hold it, so its keys stay.
"""

from __future__ import annotations

import copy
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._optimize._landscape import Landscape
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import Evidence
from skbayes._search._ledger import FoldResult
from skbayes._search._racing import estimate_means, resolution
from skbayes._search._results import ResultTable
from skbayes._search._run import Run
from skbayes._search._standings import steering_metric
from skbayes._search._ties import split_scores
from skbayes._typing import Array


def _cause(fit: FoldResult, metric: str) -> str | None:
    if fit["fit_error"] is not None:
        # The exception stands on the first line past the last frame; its message may run on.
        lines = fit["fit_error"].rpartition("Traceback (most recent call last):\n")[2].splitlines()
        return next((line for line in lines if not line.startswith(" ")), "The fit raised an exception")
    score = fit["test_scores"][metric] if isinstance(fit["test_scores"], dict) else fit["test_scores"]
    return (
        f"The score was {fit.get('bad_score', score)}"
        if "bad_score" in fit or not np.isfinite(score)
        else None
    )


def record_history(run: Run, table: ResultTable) -> dict[str, Any]:
    """Return what ``History`` needs besides ``cv_results_``."""
    metric = steering_metric(table.metrics, run.search.refit)
    causes = Counter(_cause(fit, metric) for fit in table.fits)
    return {
        "grid": [{name: copy.copy(values) for name, values in branch.items()} for branch in run.space.grid],
        "points": np.array([run.ledger.points[candidate] for candidate in table.candidates]),
        "has_failed": table.has_failed,
        "metric": metric,
        "acquisition": run.search.acquisition,
        "failures": {cause: count for cause, count in causes.most_common() if cause is not None},
        "test_per_train": float(np.mean([len(s.test) / max(len(s.train), 1) for s in run.splits])),
    }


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
        self.n_fits: Array = cv_results.get("n_splits_evaluated", np.full(len(self.means), self.n_folds))
        self.is_stopped = (self.n_fits < self.n_folds) & ~self.has_failed
        self.best_index = (
            cv_results[f"rank_test_{self.metric}"].argmin() if best_index is None else best_index
        )
        self.is_exhaustive = len(self.points) >= self.space.size

    @cached_property
    def landscape(self) -> Landscape:
        pending = np.zeros(len(self.points), dtype=bool)
        evidence = Evidence(self.points, *estimate_means(self.scores), pending, None, resolution(self.scores))
        return Landscape(self.space, evidence, self.record["acquisition"])

    def share_in_play(self) -> float:
        return 1.0 if self.has_failed.all() else self.landscape.share_in_play()
