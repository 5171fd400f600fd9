"""From the ledger to ``cv_results_``, with estimates for the candidates that were stopped."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.stats import rankdata

from skbayes._search._ledger import FoldResult, Job, Ledger, has_failed
from skbayes._search._racing import complete_table
from skbayes._search._sklearn import insert_error_scores
from skbayes._typing import Array


class ResultTable:
    """The results of some candidates, as arrays of (candidates, folds)."""

    def __init__(self, ledger: Ledger, candidates: list[int], n_folds: int, error_score: Any) -> None:
        started = {job.candidate for job in ledger.results}
        self.candidates = [candidate for candidate in candidates if candidate in started]
        jobs = [Job(candidate, fold) for candidate in self.candidates for fold in range(n_folds)]
        self.ran = np.array([job in ledger.results for job in jobs], dtype=bool).reshape(-1, n_folds)
        self.is_complete: Array = np.all(self.ran, axis=1)
        self.fits: list[FoldResult] = [dict(ledger.results[job]) for job in jobs if job in ledger.results]
        # Only a fit that worked tells whether a callable scorer returns several metrics.
        insert_error_scores(self.fits, error_score)
        self.has_failed = np.any(self._spread([has_failed(fit) for fit in self.fits]) == 1, axis=1)
        self.is_multimetric = bool(self.fits) and isinstance(self.fits[0]["test_scores"], dict)
        self.metrics = list(self.fits[0]["test_scores"]) if self.is_multimetric else ["score"]

    def _spread(self, values: list[Any]) -> Array:
        table = np.full(self.ran.shape, np.nan)
        table[self.ran] = values
        return table

    def _filled(self, key: str, metric: str | None = None) -> Array:
        """Return a table with estimates in place of the folds that did not run."""
        by_metric = metric is not None and self.is_multimetric
        table = self._spread([fit[key][metric] if by_metric else fit[key] for fit in self.fits])
        with np.errstate(invalid="ignore"):
            plain = (np.where(self.ran, table, 0).sum(axis=1) / self.ran.sum(axis=1))[:, None]
            guess = (
                plain if metric is None else np.where(self.has_failed[:, None], plain, complete_table(table))
            )
        return np.where(self.ran, table, guess)

    def contenders(self, metrics: list[str], only_if_no_winner: bool) -> list[int]:
        """Return the stopped candidates that are expected to beat every complete one on a metric."""
        found = set()
        for metric in metrics:
            means = np.nan_to_num(
                self._filled("test_scores", metric).mean(axis=1), nan=-np.inf, neginf=-np.inf
            )
            best = means[self.is_complete].max(initial=-np.inf)
            means[self.is_complete | self.has_failed] = -np.inf
            if means.max() > best and not (only_if_no_winner and best > -np.inf):
                found.add(self.candidates[means.argmax()])
        if not found and not self.is_complete.any():
            found.add(self.candidates[0])
        return sorted(found)

    def cv_results(self, search: Any, params: list[dict[str, Any]], count_splits: bool) -> dict[str, Any]:
        """Return scikit-learn's table. No stopped candidate outranks the best complete one."""
        kinds = ["test", "train"] if search.return_train_score else ["test"]
        fits: list[dict[str, Any]] = [{} for _ in range(self.ran.size)]
        for key in ["fit_time", "score_time"]:
            for fit, value in zip(fits, self._filled(key).ravel(), strict=True):
                fit[key] = value
        for key, metric in ((f"{kind}_scores", metric) for kind in kinds for metric in self.metrics):
            for fit, value in zip(fits, self._filled(key, metric).ravel(), strict=True):
                fit.setdefault(key, {})[metric] = value
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            results = search._format_results(params, self.ran.shape[1], fits)
        if count_splits or not self.is_complete.all():
            results["n_splits_evaluated"] = self.ran.sum(axis=1)
        if not self.is_complete.all():
            for metric in self.metrics:
                self._mark_stopped(results, metric, kinds)
        return results

    def _mark_stopped(self, results: dict[str, Any], metric: str, kinds: list[str]) -> None:
        for kind in kinds:
            for fold, ran in enumerate(self.ran.T):
                results[f"split{fold}_{kind}_{metric}"][~ran] = np.nan
        means = results[f"mean_test_{metric}"]
        best = np.fmax.reduce(means[self.is_complete], initial=-np.inf)
        if best > -np.inf:
            means[~self.is_complete] = np.minimum(means[~self.is_complete], np.nextafter(best, -np.inf))
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"rank_test_{metric}"] = ranks.astype(np.int32)
