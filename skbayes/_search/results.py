"""From the ledger to ``cv_results_``, with estimates for the candidates that were stopped."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.stats import rankdata

from skbayes._search.goals import STEERING, TIMES, Goals, steering_metric
from skbayes._search.ledger import FoldResult, Job, Ledger, has_failed, score_of
from skbayes._search.planning.racing import impute_scores
from skbayes._search.rounds.choice import at_common_rounds
from skbayes._search.sklearn_private import insert_error_scores
from skbayes._search.ties import row_std
from skbayes._utils.typing import Array


def results_of(ledger: Ledger, candidate: int, n_folds: int, goals: Goals) -> dict[int, FoldResult]:
    """Return a candidate's results by fold. Those of a booster are at the rounds that suit all its folds."""
    jobs = (Job(candidate, fold) for fold in range(n_folds))
    return at_common_rounds({job.fold: ledger.results[job] for job in jobs if job in ledger.results}, goals)


class ResultTable:
    """The results of some candidates, as arrays of (candidates, folds)."""

    def __init__(
        self, ledger: Ledger, candidates: list[int], n_folds: int, error_score: Any, goals: Goals
    ) -> None:
        started = {job.candidate for job in ledger.results if job.fold < n_folds}
        self.candidates, self.goals = [candidate for candidate in candidates if candidate in started], goals
        self.results = [results_of(ledger, candidate, n_folds, goals) for candidate in self.candidates]
        ran = [fold in results for results in self.results for fold in range(n_folds)]
        self.ran = np.array(ran, dtype=bool).reshape(-1, n_folds)
        self.is_complete: Array = np.all(self.ran, axis=1)
        self.fits: list[FoldResult] = [dict(fit) for results in self.results for fit in results.values()]
        # A failed fit has a single error score. With several metrics, it needs one for each.
        insert_error_scores(self.fits, error_score)
        failures = self._as_table([has_failed(fit) for fit in self.fits]) == 1
        # A fold that fails for every candidate is at fault itself, and counts against none of them.
        self.broken_folds = self._folds_where_all(failures)
        self.has_failed = failures[:, ~self.broken_folds].any(axis=1)
        self.is_multimetric = bool(self.fits) and isinstance(self.fits[0]["test_scores"], dict)
        self.metrics = list(self.fits[0]["test_scores"]) if self.is_multimetric else ["score"]
        self.metric = steering_metric(self.metrics, goals.refit)

    def _as_table(self, values: list[Any]) -> Array:
        """Arrange one value for each fit as a table, with NaN where no fit ran."""
        table = np.full(self.ran.shape, np.nan)
        table[self.ran] = values
        return table

    def _folds_where_all(self, condition: Array) -> Array:
        """Mark the folds where a condition holds for every candidate that ran, unless that is all folds."""
        folds = (condition | ~self.ran).all(axis=0) & (self.ran.sum(axis=0) >= np.clip(len(self.ran), 1, 2))
        return folds & (self.ran & ~condition).any()

    def _values(self, key: str, metric: str | None = None) -> Array:
        """Return a time, or with ``metric`` a score, for each candidate and fold."""
        return self._as_table([score_of(fit, metric, key) if metric else fit[key] for fit in self.fits])

    def unscored_folds(self, metric: str, key: str = "test_scores") -> Array:
        """Mark the folds on which no candidate has a finite score. Means leave them out."""
        return self._folds_where_all(~np.isfinite(self._values(key, metric)))

    def _filled(self, key: str, metric: str | None = None) -> Array:
        """Return the scored folds, with estimates for the fits that did not run.

        Times, and the scores of failed candidates, are filled with the row's mean. Other scores are imputed.
        """
        counts = slice(None) if metric is None else ~self.unscored_folds(metric, key)
        table, ran = self._values(key, metric)[:, counts], self.ran[:, counts]
        with np.errstate(invalid="ignore"):
            row_means = (np.where(ran, table, 0).sum(axis=1) / ran.sum(axis=1))[:, None]
            fill = (
                np.where(self.has_failed[:, None], row_means, impute_scores(table)) if metric else row_means
            )
        return np.where(ran, table, fill)

    def has_finite_mean(self, metric: str) -> Array:
        with np.errstate(invalid="ignore"):
            return np.isfinite(self._filled("test_scores", metric).mean(axis=1))

    @property
    def is_sound(self) -> Array:
        """Marks the candidates that have not failed, and have a finite mean on the steering metric."""
        return ~self.has_failed & self.has_finite_mean(self.metric)

    def outcome_values(self) -> Array:
        """Return the mean of each outcome of the goals, (candidates, outcomes), and NaN for a failure."""
        tables = (
            self._filled(name)
            if name in TIMES
            else self._filled("test_scores", self.metric if name == STEERING else name)
            for name in self.goals.names
        )
        return np.where(
            self.has_failed[:, None], np.nan, np.transpose([table.mean(axis=1) for table in tables])
        )

    def _goal_contenders(self, only_if_no_winner: bool) -> set[int]:
        """Return the stopped candidates that are expected on the front, or nearest to the constraints."""
        values, outcomes = self.outcome_values(), self.goals.outcomes
        if self.has_failed.all() or (only_if_no_winner and (self.is_complete & ~self.has_failed).any()):
            return set()
        rows = [self.goals.choose(values), *([] if only_if_no_winner else outcomes.front(values))]
        return {
            self.candidates[row] for row in rows if not self.is_complete[row] and not self.has_failed[row]
        }

    def contenders(self, only_if_no_winner: bool) -> list[int]:
        """Return the stopped candidates that are expected to beat the complete ones on a metric or goal."""
        found = set() if self.goals.is_plain else self._goal_contenders(only_if_no_winner)
        for metric in [self.metric] if only_if_no_winner else self.metrics:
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
        filled = {(k, metric): self._filled(f"{k}_scores", metric) for k in kinds for metric in self.metrics}
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for (kind, metric), table in filled.items():
                # scikit-learn averages over all folds, so an unscored fold gets the mean of the others.
                padded = np.repeat(table.mean(axis=1, keepdims=True), self.ran.shape[1], axis=1)
                padded[:, ~self.unscored_folds(metric, f"{kind}_scores")] = table
                for fit, value in zip(fits, padded.ravel(), strict=True):
                    fit.setdefault(f"{kind}_scores", {})[metric] = value
            results = search._format_results(params, self.ran.shape[1], fits)
            for (kind, metric), table in filled.items():
                if table.shape != self.ran.shape:
                    results[f"std_{kind}_{metric}"] = row_std(table)
                for fold, scores in enumerate(self._values(f"{kind}_scores", metric).T):
                    results[f"split{fold}_{kind}_{metric}"] = scores
        if count_splits or not self.is_complete.all():
            results["n_splits_evaluated"] = self.ran.sum(axis=1)
        if not self.is_complete.all():
            for metric in self.metrics:
                self._rank_stopped_lower(results, metric)
        if self.goals.outcomes.limited:
            results["meets_constraints"] = self.goals.outcomes.is_feasible(self.outcome_values())
        return results

    def _rank_stopped_lower(self, results: dict[str, Any], metric: str) -> None:
        means = results[f"mean_test_{metric}"]
        best = np.fmax.reduce(means[self.is_complete & ~self.has_failed], initial=-np.inf)
        if best > -np.inf:
            means[~self.is_complete] = np.minimum(means[~self.is_complete], np.nextafter(best, -np.inf))
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"rank_test_{metric}"] = ranks.astype(np.int32)
