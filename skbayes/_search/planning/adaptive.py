"""Which fit to run next. Without ``max_time``, each decision depends on the ledger alone, and so repeats."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skbayes._optimize.proposer import Proposer
from skbayes._optimize.trials import Trials
from skbayes._search.ledger import MAX_N_ITER, Job, Ledger
from skbayes._search.planning import racing
from skbayes._search.planning.blend_table import BlendTable
from skbayes._search.planning.planner import Planner
from skbayes._search.planning.score_table import ScoreTable
from skbayes._search.planning.start import Start
from skbayes._search.planning.time_budget import TimeBudget
from skbayes._search.rounds.curve import Rival
from skbayes._utils.typing import Array

PROMOTED_SHARE = 1 / 3  # This best share of the fits on a share of the rows go on, as in successive halving.
AMPLE_CANDIDATES = 100  # A search that has time for this many candidates fits them all on all the rows.
MAX_FAILED = 50  # A search without a number of candidates ends if so many have failed, and none has worked.
SLOWDOWNS = 1.4, 4.0  # the least and the most by which the leader's learning rate is divided in the end
LAST_CHANCE = 1.25  # That happens once less than this many times its cost is left,
SLOW_SHARE = 0.6  # and less than this share of max_time.


@dataclass
class SearchSettings:
    """The settings of an adaptive search."""

    n_iter: int
    racing: bool
    tol: float | None
    n_workers: int
    time_budget: TimeBudget | None
    can_screen: bool  # Whether the data is large enough to try a candidate on a share of the rows first.
    has_timeout: bool
    blend: BlendTable | None = None


class AdaptivePlanner(Planner):
    """Proposes candidates from the surrogate and races them over the folds."""

    def __init__(
        self,
        ledger: Ledger,
        score_table: ScoreTable,
        proposer: Proposer,
        start: Start,
        settings: SearchSettings,
    ) -> None:
        super().__init__(ledger, score_table)
        self.proposer, self.start, self.settings = proposer, start, settings
        self.time_budget, self.goals = settings.time_budget, score_table.goals
        self.blend = settings.blend
        self.races_time = self.time_budget is not None and settings.racing and self.goals.is_plain
        # The planner stays this many jobs ahead of the results that it has seen. A longer lag keeps the
        # workers busy while one fit is slow, but decisions then rest on older results. Under max_time it sees
        # results as they arrive, so a slow fit holds up nothing.
        jobs_per_worker = 2 if self.time_budget else min(1 + self.n_folds, 4)
        self.lag = 1 if settings.n_workers == 1 else settings.n_workers * jobs_per_worker
        self.folds_per_test = racing.folds_per_test(self.n_folds)
        self._n_resumed = len(ledger.points)
        self._slowed: int | None = None  # the candidate that is a leader at a lower learning rate

    def plan(self) -> None:
        """Fill the lag with jobs: more folds for a candidate whose results are all in, or else a new one."""
        can_propose, awaited = True, self.n_awaited
        while (n_unseen := len(self.ledger.jobs) - self.ledger.n_seen) < self.lag:
            queue = self._queue()
            next_up = min(queue, key=awaited.__getitem__, default=None)
            can_propose &= len(self.ledger.points) < self.settings.n_iter
            if can_propose and queue and self._can_wait(queue[0]):
                can_propose = self._propose()
                continue
            # A candidate that is proposed while many are unfinished learns nothing from them. Past this
            # limit it is better to plan folds ahead of their results, which at worst wastes fits.
            has_room = len(self.unfinished) < max(self.settings.n_iter // 6, 2)
            if next_up is not None and not (awaited[next_up] and can_propose and has_room):
                if awaited[next_up] and not can_propose and n_unseen >= self.settings.n_workers:
                    return
                self._advance(next_up)
            elif can_propose and (has_room or n_unseen < 2 * self.settings.n_workers):
                can_propose = self._propose()
            else:
                return

    def _queue(self) -> list[int]:
        """Return the candidates that have folds left to plan. In a race against time the best goes first."""
        queue = [c for c in sorted(self.unfinished) if len(self.planned_folds[c]) < self.n_folds]
        if len(queue) < 2 or not self.races_time:
            return queue
        means = np.nan_to_num(self.score_table.estimates()[0], nan=-np.inf)
        # One that has been chosen goes on, or time could run out with several that are nearly done.
        is_chosen = {
            c: len(self.planned_folds[c]) > self.folds_per_test or self.start.is_own(self.ledger.points[c])
            for c in queue
        }
        return sorted(queue, key=lambda c: (not is_chosen[c], -means[c]))

    def _can_wait(self, candidate: int) -> bool:
        """Tell whether the best unfinished candidate should wait until another starting point has had a fold.

        Completing a candidate costs as much as a first look at several others, of which one may be better.
        """
        if not (self.time_budget and self.races_time) or not self._starts_left():
            return False
        table, n_left = self.score_table, self.n_folds - len(self.planned_folds[candidate])
        is_own = self.start.is_own(self.ledger.points[candidate])
        return table.has_winner() and not is_own and self.time_budget.can_wait(table, candidate, n_left)

    def _starts_left(self) -> list[Array]:
        taken = {point.tobytes() for point in self.ledger.points}
        return [point for point in self.start.points if point.tobytes() not in taken]

    def stop_waiting(self) -> list[int]:
        if not self.races_time:
            return []
        idle = (c for c in sorted(self.unfinished) if not self.n_awaited[c])
        return [self._stop(candidate) for candidate in idle if self._should_stop(candidate)]

    def rival(self, job: Job) -> Rival | None:
        is_racing = self.races_time and job.candidate != self._slowed
        return self.score_table.rivals.get(job.fold) if is_racing else None

    def _advance(self, candidate: int) -> None:
        """Plan a candidate's next folds."""
        if not self.settings.racing or self._is_reference(candidate):
            self.add_jobs(candidate, range(self.n_folds))
            return
        may_wait = self._may_wait(candidate)
        order = racing.fold_order(self.score_table.scores, 0 if may_wait else candidate)
        if may_wait:  # A first look at a fold that nobody can score would leave it waiting for good.
            order = order[np.argsort(self.score_table.doubtful_folds[order], kind="stable")]
        unplanned = [fold for fold in order if fold not in self.planned_folds[candidate]]
        self.add_jobs(candidate, unplanned[: self.folds_per_test])

    def _is_reference(self, candidate: int) -> bool:
        """Tell whether a candidate runs on every fold at once, as the others need one to be compared with.

        If it could time out, it should not do so on each of them.
        """
        return candidate == 0 and not self.settings.has_timeout

    def _may_wait(self, candidate: int) -> bool:
        """Tell whether it is one of the starting points that wait for each other, and share a first fold."""
        return self.races_time and candidate < len(self.start.points)

    def _n_planned(self) -> int:
        """Return the number of candidates that the search is likely to end with."""
        if self.time_budget is None:
            return self.settings.n_iter
        expected = self._n_resumed + self.time_budget.expected_candidates(
            len(self.ledger.points) - self._n_resumed
        )
        return int(min(expected, self.settings.n_iter))

    def _propose(self) -> bool:
        """Start a new candidate, and return False if there is no time or the proposer has none to offer."""
        if self.time_budget and not self.time_budget.can_start(self.score_table):
            self.is_out_of_time = True
            return False
        if self._is_futile() or (point := self._next_point()) is None:
            return False
        is_screened = self.settings.can_screen and self._is_short_of_time()
        candidate = self.add_candidate(point)
        if is_screened:
            self._add_job(Job(candidate, self.n_folds))
        else:
            self._advance(candidate)
        return True

    def _is_futile(self) -> bool:
        """Tell whether a search that only time would end has had nothing but failures for long."""
        is_endless = self.settings.n_iter == MAX_N_ITER
        n_finished = len(self.ledger.points) - len(self.unfinished)
        return is_endless and n_finished >= MAX_FAILED and not np.isfinite(self.score_table.scores).any()

    def _is_short_of_time(self) -> bool:
        return self._n_planned() < min(self.settings.n_iter, AMPLE_CANDIDATES)

    def _next_point(self) -> Array | None:
        if starts := self._starts_left():
            return starts[0]
        if (slow := self._slowed_leader()) is not None:
            return slow
        trials = self._trials()
        budget = self._n_planned() + len(trials.points) - len(self.ledger.points)
        proposal = self.proposer.propose(trials, self.ledger.hyperparameters, self.settings.tol, budget)
        if proposal is None:
            return None
        point, self.ledger.hyperparameters = proposal
        return point

    def _to_slow(self) -> int:
        return self.score_table.leader()

    def _slowed_leader(self) -> Array | None:
        """Return the leading booster at a lower learning rate, if this is the last chance to afford it.

        A lower rate nearly always gains a little and costs much, so a search by gain per second puts it off.
        """
        table, candidates = self.score_table, self.start.candidates
        budget, is_due = self.time_budget, self._slowed is None and self.races_time
        if not (budget and is_due and table.has_winner() and budget.share_left < SLOW_SHARE):
            return None
        leader = self._to_slow()
        point, rounds = self.ledger.points[leader], table.rounds(leader)
        affordable = budget.seconds_per_fold(table) / max(table.fold_seconds[leader], 1e-9)
        slow, factor = candidates.slowed(point, rounds, min(affordable, SLOWDOWNS[1]))
        is_new = not any(slow.tobytes() == other.tobytes() for other in self.ledger.points)
        if not (is_new and factor >= SLOWDOWNS[0] and affordable < LAST_CHANCE * factor):
            return None
        self._slowed = len(self.ledger.points)
        return slow

    def _trials(self) -> Trials:
        """Return what the surrogate learns from: this search's candidates, and those of an earlier one."""
        table, outcomes = self.score_table, self.goals.outcomes
        values, errors = table.outcome_estimates()
        points = np.reshape(self.ledger.points, (len(values), len(self.proposer.space.axes)))
        pending = np.isnan(values).all(axis=1) & ~table.has_failed()
        pending[[candidate for candidate, score in table.screened.items() if score == -np.inf]] = False
        seconds = table.fold_seconds if self.time_budget else None
        is_score_first = not self.goals.has_objectives
        resolution = racing.resolution(table.usable_scores()) if is_score_first else 0.0
        inside = ~self.start.candidates.is_outside(points)
        trials = Trials(points, values, errors, pending, seconds, resolution, outcomes).take(inside)
        return self.start.with_earlier(trials, self.settings.n_iter) if self.goals.is_plain else trials

    def _should_stop(self, candidate: int) -> bool:
        table, n_unplanned = self.score_table, self.n_folds - len(self.planned_folds[candidate])
        if not self.settings.racing or not n_unplanned:
            return False
        if table.has_failed(candidate):
            return True
        if self.start.is_own(self.ledger.points[candidate]):
            return False
        if not table.ran[candidate].any():
            return n_unplanned == self.n_folds and self._is_screened_out(candidate)
        budget, may_shorten = self.time_budget, self.time_budget is not None and self._may_shorten(candidate)
        adds_refit = self.blend is not None and not table.has_curves(candidate)  # as a further member
        if budget and not budget.can_finish(table, candidate, n_unplanned, may_shorten, adds_refit):
            self.is_out_of_time = True
            return True
        if table.ran[candidate].sum() % self.folds_per_test or not self._is_hopeless(candidate):
            return False
        return self.blend is None or not self.blend.would_add(candidate)

    def _may_shorten(self, candidate: int) -> bool:
        """Tell whether a candidate is a booster that leads, and so is worth finishing with fewer rounds."""
        table, branch = self.score_table, int(self.ledger.points[candidate][0])
        if branch not in self.start.candidates.rounds:
            return False
        means = table.estimates()[0]
        return bool(means[candidate] > means[table.is_complete].max(initial=-np.inf))

    def _is_screened_out(self, candidate: int) -> bool:
        scores = self.score_table.screened
        return self._trails(scores[candidate], list(scores.values()))

    def _trails(self, score: float, scores: list[float]) -> bool:
        """Tell whether a score on a share of the rows is too low among its rivals' to go on."""
        n_better = sum(other > score for other in scores)
        return self.score_table.has_winner() and n_better >= PROMOTED_SHARE * len(scores)

    def _is_hopeless(self, candidate: int) -> bool:
        table, n_started = self.score_table, len(self.ledger.points)
        threshold = racing.stopping_threshold(
            len(self.ledger.jobs), n_started, self.settings.n_iter, self.n_folds
        )
        if self._n_planned() < self.settings.n_iter:
            threshold = racing.THRESHOLD_WITH_TIME_LIMIT
        if self.goals.is_plain:
            return racing.is_hopeless(table.usable_scores(), candidate, threshold)
        values, errors = table.outcome_estimates()
        rivals = values[table.is_complete]
        return len(rivals) > 0 and racing.is_ruled_out(
            values[candidate], threshold * errors[candidate], rivals, self.goals.outcomes
        )
