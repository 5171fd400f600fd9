"""The scores that steer a search, as a table of candidates by folds."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from skbayes._search.goals import TIMES, Goals, result_metric
from skbayes._search.ledger import FoldResult, Job, has_failed, score_of, seconds_of
from skbayes._search.planning.racing import estimate_means, impute_scores
from skbayes._search.rounds.choice import at_common_rounds
from skbayes._search.rounds.curve import Rival
from skbayes._utils.typing import Array

# Under limits or several objectives, a good candidate may lie far from the leader of one outcome. Its gap
# then says less about its noise than it does in a race for one score.
OUTCOME_GAP_SPREAD = 0.1


class ScoreTable:
    """The steering metric and the outcomes of each fit that the planner has seen, and the time it took."""

    def __init__(self, n_folds: int, goals: Goals) -> None:
        self.goals, self.n_folds = goals, n_folds
        self._results: defaultdict[int, dict[int, FoldResult]] = defaultdict(dict)  # by candidate and fold
        self._values = np.full((0, n_folds, 1 + len(goals.names)), np.nan)  # the score, then the outcomes
        self._ran = np.zeros((0, n_folds), dtype=bool)
        self._seconds = np.zeros(0)
        self._fold_works = np.zeros(n_folds, dtype=bool)  # The folds on which some candidate got a score.
        self.screened: dict[int, float] = {}  # Scores on a share of the rows; -inf for a failure.
        self.rivals: dict[int, Rival] = {}  # by fold
        # The amounts or probabilities that each candidate predicted, by fold, if there is to be a blend.
        self.predictions: defaultdict[int, dict[int, Array]] = defaultdict(dict)
        self._size = 0

    def grow(self, n_candidates: int) -> None:
        """Make room for this many candidates. The arrays double, so that they are seldom copied."""
        if n_candidates > len(self._ran):
            room = 0, max(n_candidates, 2 * len(self._ran)) - len(self._ran)
            self._values = np.pad(self._values, [room, (0, 0), (0, 0)], constant_values=np.nan)
            self._ran, self._seconds = np.pad(self._ran, [room, (0, 0)]), np.pad(self._seconds, room)
        self._size = max(self._size, n_candidates)

    def add(self, job: Job, result: FoldResult) -> None:
        self.grow(job.candidate + 1)
        if job.fold == self.n_folds:
            self.screened[job.candidate] = np.fmax(self._score(result), -np.inf)
        if job.fold >= self.n_folds:
            return
        self._ran[job.candidate, job.fold] = True
        self._seconds[job.candidate] += seconds_of(result)
        changed = {job.fold: result}
        # One more curve may move the best rounds, and with them the other folds' scores.
        if "curve" in result:
            losses = np.fmin.reduce(result["curve"]["losses"])
            if job.fold not in self.rivals or losses[-1] < self.rivals[job.fold].losses[-1]:
                self.rivals[job.fold] = Rival(losses, *result["params"].values())
            self._results[job.candidate] |= changed
            changed = at_common_rounds(self._results[job.candidate], self.goals)
        for fold, fit in changed.items():
            if np.isfinite(score := self._score(fit)):
                self._values[job.candidate, fold] = score, *self.goals.read(fit)
                self._fold_works[fold] = True
                if fit.get("method") in ("predict", "predict_proba"):
                    self.predictions[job.candidate][fold] = fit["predictions"]

    def _score(self, result: FoldResult) -> float:
        score = score_of(result, result_metric(result, self.goals.refit))
        return np.nan if has_failed(result) or not np.isfinite(score) else score

    @property
    def ran(self) -> Array:
        return self._ran[: self._size]

    @property
    def scores(self) -> Array:
        """All folds, with NaN where a fit failed or has not run."""
        return self._values[: self._size, :, 0]

    @property
    def fold_seconds(self) -> Array:
        """Each candidate's mean seconds per fold, or NaN if it has run on none."""
        n_run = self.ran.sum(axis=1)
        return self._seconds[: self._size] / np.where(n_run, n_run, np.nan)

    @property
    def is_complete(self) -> Array:
        """Marks the candidates that ran on every fold and did not fail."""
        return self.ran.all(axis=1) & ~self.has_failed()

    def has_winner(self) -> bool:
        """Tell whether some candidate is complete."""
        return bool(self.is_complete.any())

    def has_score(self) -> bool:
        """Tell whether some candidate has a score on a fold, and has not failed."""
        return bool((self.ran.any(axis=1) & ~self.has_failed()).any())

    def leader(self) -> int:
        """Return the best complete candidate, or without one the best that has a score."""
        means = np.nan_to_num(self.estimates()[0], nan=-np.inf)
        return int(
            np.where(self.is_complete if self.has_winner() else self.ran.any(axis=1), means, -np.inf).argmax()
        )

    def ranked(self) -> list[int]:
        """Return the complete candidates, best first."""
        complete = np.flatnonzero(self.is_complete)
        return complete[np.argsort(-np.nansum(self.scores[complete], axis=1), kind="stable")].tolist()

    def has_curves(self, candidate: int) -> bool:
        """Tell whether a candidate is a booster whose rounds come from its curves."""
        return bool(self._results.get(candidate))

    @property
    def doubtful_folds(self) -> Array:
        """Marks the folds that have been tried, and have given no score yet."""
        return ~self._fold_works & self.ran.any(axis=0)

    def _usable_folds(self) -> Array:
        """Mark all folds but the broken ones, on which two or more fits ran and all failed."""
        broken = ~self._fold_works & (self.ran.sum(axis=0) > 1)
        return ~broken | broken.all()

    def usable_scores(self) -> Array:
        return self.scores[:, self._usable_folds()]

    def has_failed(self, candidates: Any = slice(None)) -> Any:
        """Tell whether candidates failed on a fold that works for others, or on all that they ran."""
        ran, missing = self.ran[candidates], np.isnan(self.scores[candidates])
        return (ran & missing & self._fold_works).any(axis=-1) | (ran & missing).all(axis=-1)

    def estimates(self) -> tuple[Array, Array]:
        """Return the expected mean of each candidate, NaN if it failed or has no score, and its error."""
        means, errors = estimate_means(self.usable_scores())
        means = np.where(self.has_failed(), np.nan, means)
        if self.screened:
            # Those that ran on both show how much the other rows add to a score on a share of them.
            rows, screened = np.array(list(self.screened)), np.array(list(self.screened.values()))
            is_scored = np.isfinite(screened)
            gains = (means[rows] - screened)[is_scored & np.isfinite(means[rows])]
            if len(gains):
                only = is_scored & ~self.ran[rows].any(axis=1)
                means[rows[only]], errors[rows[only]] = screened[only] + np.median(gains), gains.std()
        return means, errors

    def outcome_estimates(self) -> tuple[Array, Array]:
        """Return the same for each outcome of the goals, as arrays of (candidates, outcomes)."""
        if self.goals.is_plain:
            means, errors = self.estimates()
            return means[:, None], errors[:, None]
        tables = self._values[: self._size, self._usable_folds(), 1:].transpose(2, 0, 1)
        signs = np.array([-1 if name in TIMES else 1 for name in self.goals.names])
        pairs = [
            estimate_means(sign * table, OUTCOME_GAP_SPREAD)
            for sign, table in zip(signs, tables, strict=True)
        ]
        means, errors = np.transpose(pairs, (1, 2, 0))
        return np.where(self.has_failed()[:, None], np.nan, signs * means), np.nan_to_num(errors)

    def estimate(self, candidate: int) -> float:
        """Return the expected mean of one candidate."""
        if self.has_failed(candidate) or not self.ran[candidate].any():
            return float(self.estimates()[0][candidate])
        row = self.scores[candidate]
        return float((impute_scores(self.usable_scores())[candidate] if np.isnan(row).any() else row).mean())

    def rounds(self, candidate: int) -> int:
        """Return the rounds that a booster's curves have chosen."""
        fits = at_common_rounds(self._results[candidate], self.goals).values()
        return next((rounds for fit in fits for rounds in fit["params"].values()), 1)

    def is_feasible(self, candidate: int) -> bool:
        """Tell whether a candidate is expected to meet the constraints."""
        outcomes = self.goals.outcomes
        return not outcomes.limited or bool(outcomes.is_feasible(self.outcome_estimates()[0])[candidate])
