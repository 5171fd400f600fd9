"""The scores that steer a search, as a table of candidates by folds."""

from __future__ import annotations

from typing import Any

import numpy as np

from skbayes._search._ledger import FoldResult, Job, has_failed
from skbayes._search._racing import complete_table, estimate_means
from skbayes._search._ties import SimplestTied
from skbayes._typing import Array


def steering_metric(metrics: list[str], refit: Any) -> str:
    """Return the metric that ``refit`` names, or else the first."""
    name = refit.metric if isinstance(refit, SimplestTied) else refit
    return name if isinstance(name, str) and name in metrics else metrics[0]


def steering_score(result: FoldResult, refit: Any) -> float:
    """Return a fit's score, or NaN if it failed."""
    scores = result["test_scores"]
    score = scores[steering_metric(list(scores), refit)] if isinstance(scores, dict) else scores
    return np.nan if has_failed(result) or not np.isfinite(score) else score


class Standings:
    """Scores so far. A fold on which every fit has failed is left out: the fault is the fold's."""

    def __init__(self, n_folds: int, refit: Any) -> None:
        self.refit = refit
        self._scores = np.full((0, n_folds), np.nan)
        self._ran = np.zeros((0, n_folds), dtype=bool)
        self._works = np.zeros(n_folds, dtype=bool)
        self._size = 0

    def grow(self, n_candidates: int) -> None:
        if n_candidates > len(self._scores):
            room = (0, max(n_candidates, 2 * len(self._scores)) - len(self._scores)), (0, 0)
            self._scores, self._ran = (
                np.pad(self._scores, room, constant_values=np.nan),
                np.pad(self._ran, room),
            )
        self._size = max(self._size, n_candidates)

    def add(self, job: Job, result: FoldResult) -> None:
        self.grow(job.candidate + 1)
        self._scores[job] = steering_score(result, self.refit)
        self._ran[job] = True
        self._works[job.fold] |= not np.isnan(self._scores[job])

    @property
    def ran(self) -> Array:
        return self._ran[: self._size]

    @property
    def scores(self) -> Array:
        """All folds, with NaN where a fit failed or has not run."""
        return self._scores[: self._size]

    def table(self) -> Array:
        """Return the folds that count: all but those which two candidates have failed and none passed."""
        broken = ~self._works & (self.ran.sum(axis=0) > 1)
        return self.scores if broken.all() else self.scores[:, ~broken]

    def has_failed(self, candidates: Any = slice(None)) -> Any:
        """Tell whether candidates failed on a fold that works for others, or on all that they ran."""
        ran, missing = self.ran[candidates], np.isnan(self.scores[candidates])
        return (ran & missing & self._works).any(axis=-1) | (ran & missing).all(axis=-1)

    def estimates(self) -> tuple[Array, Array]:
        """Return the expected mean of each candidate, NaN if it failed or has no score, and its variance."""
        means, variances = estimate_means(self.table())
        return np.where(self.has_failed(), np.nan, means), variances

    def estimate(self, candidate: int) -> float:
        """Return the expected mean of one candidate."""
        if self.has_failed(candidate):
            return np.nan
        row = self.scores[candidate]
        return float((complete_table(self.table())[candidate] if np.isnan(row).any() else row).mean())
