"""The next point to try, as a pure function of the trials so far, the previous hyperparameters and a seed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._optimize.acquisition import make_acquisition, make_comparison
from skbayes._optimize.exploration import choose_exploration, leaves_plateau
from skbayes._optimize.improvement import Improvement
from skbayes._optimize.local_search import WHOLE_CUBE, Box, Polish, local_search
from skbayes._optimize.model.surrogate import Surrogate, fit_ranking
from skbayes._optimize.noise_check import NoiseCheck
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.space.region import Region
from skbayes._optimize.surface import plausible_gain
from skbayes._optimize.trials import Trials
from skbayes._optimize.untried import Untried, first_design
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

COST_WEIGHT = 0.2  # A trial that is predicted to take e times as long loses this much acquisition value.
N_ALWAYS_REFITTED = 100  # After this many trials, one more hardly moves the hyperparameters.
MIN_REFIT_RATE = 0.05  # However long the search, this share of the proposals refits them.
MAX_PROPOSAL_POINTS = 250  # the most trials that the surrogate of a proposal is conditioned on
QUICK_POLISH = Polish(n_starts=2, n_steps=4)  # Random steps alone fall short of the top in many dimensions.
EDGE_POLISH = Polish(n_starts=8, n_steps=8)  # Under limits the best point lies on a narrow, curved edge.
MAX_TEST_REPEATS = 2  # the most runs that are repeated to find out whether results are noisy
LEAST_SUCCESS = 0.8  # A trial that is less likely than this to succeed is penalised heavily,
FAILURE_PENALTY = 10.0  # by this much acquisition value for each unit of log probability that it lacks.


def _is_refit_due(trials: Trials, budget: float, rng: np.random.Generator) -> bool:
    """Refit less often as trials add up, but always under ask and tell, where many may come at once."""
    rate = (N_ALWAYS_REFITTED / len(trials.points)) ** 2
    return rate >= 1 or budget == np.inf or rng.random() < max(rate, MIN_REFIT_RATE)


class Proposer:
    """Tries the given points, then the centre and a Latin hypercube, then follows the surrogates.

    With ``may_repeat``, readings may be noisy, so that a setting can be worth trying again.
    """

    def __init__(
        self,
        region: Region,
        seed: int,
        acquisition: str,
        initial_points: Sequence[Array] = (),
        *,
        may_repeat: bool = False,
        cost_weight: float = COST_WEIGHT,
    ) -> None:
        self.region, self.space, self.seed = region, region.space, seed
        self.acquisition, self.initial_points = acquisition, initial_points
        self.may_repeat, self.cost_weight = may_repeat, cost_weight
        self.design = first_design(region, seed)
        self._keys: dict[bytes, Hashable] = {}
        self.noise_check = NoiseCheck(region)

    def propose(
        self,
        trials: Trials,
        hyperparameters: Array | None,
        tol: float | None = None,
        budget: float = np.inf,
        refit: bool = True,
    ) -> tuple[Array, Array | None] | None:
        """Return a point and the surrogates' hyperparameters, from which their next fit can start.

        Return None if no point could gain more than ``tol``. ``budget`` counts all planned trials. Without
        ``refit``, hyperparameters that suit the model are used as they are.
        """
        step = _Step(self, trials, hyperparameters, tol, budget, refit)
        with one_blas_thread():
            point = step.choose()
        return None if point is None else (point, step.hyperparameters)

    def key(self, point: Array) -> Hashable:
        """Return ``space.key`` from a cache, since it is slow and each proposal needs that of every trial."""
        code = point.tobytes()
        if code not in self._keys:
            self._keys[code] = self.space.key(point)
        return self._keys[code]


@dataclass
class _Step:
    """The choice of one point. It replaces ``hyperparameters`` when it fits a model."""

    proposer: Proposer
    trials: Trials
    hyperparameters: Array | None
    tol: float | None
    budget: float
    refit: bool

    def __post_init__(self) -> None:
        self.region, self.space = self.proposer.region, self.proposer.space
        given = set(map(self.proposer.key, self.proposer.initial_points))
        # Where results may come again, people tell them, who may round a setting.
        may_be_rounded = ~self.trials.pending & self.proposer.may_repeat
        if given:
            may_be_rounded &= np.array([self.proposer.key(p) not in given for p in self.trials.points], bool)
        self.untried = Untried(self.region, self.trials.points, self.proposer.key, may_be_rounded)
        self.rng = np.random.default_rng([self.proposer.seed, len(self.trials.points)])
        self.is_noisy = self.proposer.may_repeat and self.trials.is_noisy
        n_scores, n_designed = np.isfinite(self.trials.scores).sum(), len(self.proposer.design)
        has_enough_scores = n_scores >= max(2 * n_designed, 10)
        self.can_stop = self.tol is not None and has_enough_scores and self.trials.outcomes.n_objectives == 1

    def choose(self) -> Array | None:
        proposer, trials = self.proposer, self.trials
        point = self.untried.first(np.array(proposer.initial_points), once_rounded=True)
        if point is None and len(self.untried.taken) < len(proposer.design):
            point = self.untried.first(proposer.design, once_rounded=True)
        if point is not None:
            return point
        finished = trials.finished()
        readings = np.nan_to_num(finished.readings, nan=-np.inf)
        if not (readings != readings[:1]).any():  # Equal results leave nothing to model.
            return None if self.can_stop else self.untried.remote(self.rng)
        if self._seems_noisy():
            # While the repeat is pending, or if none can be run, the suspicion stands.
            point = self._repeat()
            return self._follow_measurements(is_noisy=True) if point is None else point
        if trials.outcomes.is_plain and not self.is_noisy:
            return self._follow_ranking()
        return self._follow_measurements(bool(self.is_noisy))

    @cached_property
    def _fit_options(self) -> dict[str, Any]:
        refit = self.refit and _is_refit_due(self.trials, self.budget, self.rng)
        return {"refit": refit, "max_points": MAX_PROPOSAL_POINTS}

    def _follow_ranking(self) -> Array | None:
        """Seek the best of one objective whose scores are taken as exact."""
        region, trials, options = self.region, self.trials, self._fit_options
        surrogate = fit_ranking(region, trials, self.hyperparameters, flatten_poor=True, **options)
        self.hyperparameters = surrogate.hyperparameters
        if self.can_stop and self._is_done(
            fit_ranking(region, trials.finished(), self.hyperparameters, **options)
        ):
            return None
        candidates = trials.points[:0]
        if not leaves_plateau(trials, self.budget):
            box, std_factor, min_std = choose_exploration(surrogate, trials, self.budget)
            acquisition = make_acquisition(
                self.proposer.acquisition, surrogate, self.rng, std_factor, min_std
            )
            candidates = self._rank(acquisition, surrogate.incumbents, box, QUICK_POLISH)
        return self._pick(candidates)

    def _follow_measurements(self, is_noisy: bool) -> Array | None:
        """Seek the best under noise, under limits or in several objectives."""
        models = OutcomeModels(
            self.region,
            self.trials,
            self.hyperparameters,
            **self._fit_options,
            is_noisy=is_noisy,
            trusting=not self.proposer.may_repeat,
        )
        self.hyperparameters = models.hyperparameters.ravel()

        def penalty(units: Array) -> Array:
            return FAILURE_PENALTY * np.maximum(np.log(LEAST_SUCCESS) - models.log_success(units), 0)

        acquisition: Callable[[Array], Array]
        if self.trials.outcomes.is_plain:
            acquisition = self._noisy_acquisition(models.surrogates[0], penalty)
            starts, has_winner = models.surrogates[0].incumbents, True
        else:
            acquisition = improvement = Improvement(models, is_noisy, self.rng)
            starts, has_winner = improvement.starts, len(improvement.front) > 0
        if self.can_stop and has_winner and self._is_done(models.surrogates[0]):
            return None
        polish = EDGE_POLISH if self.trials.outcomes.limited else None
        return self._pick(self._rank(lambda u: acquisition(u) - penalty(u), starts, WHOLE_CUBE, polish))

    def _noisy_acquisition(
        self, surrogate: Surrogate, penalty: Callable[[Array], Array]
    ) -> Callable[[Array], Array]:
        if self.proposer.acquisition == "ucb":
            mean, starts = surrogate.process.mean, surrogate.incumbents
            units = local_search(self.region, lambda u: mean(u) - penalty(u), starts, self.rng)[0]
            units = units[penalty(units) < 1] if len(units) else units  # What may well fail is no rival.
            if len(units):
                return make_comparison(surrogate, units, self.rng)
        return make_acquisition(self.proposer.acquisition, surrogate, self.rng)

    def _is_done(self, surrogate: Surrogate) -> bool:
        if self.trials.outcomes.targets and self.tol is not None:
            best = self.trials.outcomes.best_row(self.trials.values)
            return best is not None and -self.trials.scores[best] <= self.tol
        return self.tol is not None and plausible_gain(surrogate, self.untried.has) <= self.tol

    def _rank(
        self, acquisition: Callable[[Array], Array], starts: Array, box: Box, polish: Polish | None
    ) -> Array:
        """Return candidate points, in falling order of their acquisition value less their cost."""
        cost, weight = self._log_seconds(), self.proposer.cost_weight
        found = local_search(
            self.region, lambda u: acquisition(u) - weight * cost(u), starts, self.rng, box, polish
        )
        return self.region.points(found[0])

    def _pick(self, candidates: Array) -> Array | None:
        """Return the best candidate that may be proposed. Once none is left, check for noise."""
        if self.is_noisy and len(candidates):
            return candidates[0].copy()
        point = self.untried.first(candidates, once_rounded=True)
        point = self.untried.first(candidates) if point is None else point
        point = self.untried.remote(self.rng) if point is None else point
        return self._repeat() if point is None and self._seems_noisy(is_exhausted=True) else point

    def _seems_noisy(self, is_exhausted: bool = False) -> bool:
        n_repeats = len(self.trials.points) - len(self.untried.taken)
        is_open = self.is_noisy is None and n_repeats < MAX_TEST_REPEATS
        return is_open and self.proposer.noise_check.suspects(self.trials, is_exhausted)

    def _repeat(self) -> Array | None:
        """Return the best setting so far that can be run again, unless a repeat is pending.

        A model cannot tell noise from roughness, but one repeat can.
        """
        trials = self.trials
        n_settings = len(set(map(self.proposer.key, trials.finished().points)))
        if n_settings + trials.pending.sum() > len(self.untried.taken):
            return None
        ranked = trials.points[np.argsort(-trials.scores, kind="stable")[: np.isfinite(trials.scores).sum()]]
        return next((p.copy() for p in ranked if self.space.has(p) and self.region.holds(p[None])), None)

    def _log_seconds(self) -> Callable[[Array], Array | float]:
        """Return a ridge regression of log seconds on the units, up to a constant."""
        seconds, free = self.trials.seconds, self.space.free
        if seconds is None:
            return lambda units: 0.0
        # A fit that failed at once says nothing of the cost of one that works, but one that timed out does.
        timed = np.isfinite(seconds) & ~self.trials.pending
        if (worked := timed & ~self.trials.failed).any():
            timed &= worked | (seconds > np.median(seconds[worked]))
        if not timed.any():
            return lambda units: 0.0
        units = self.untried.units[timed][:, free]
        centred = units - units.mean(axis=0)
        logs = np.log(seconds[timed] + 0.01)
        slopes = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(free.sum()), centred.T @ logs)
        return lambda units: units[:, free] @ slopes
