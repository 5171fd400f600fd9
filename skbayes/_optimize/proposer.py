"""The next point to try, as a pure function of the trials so far, the previous hyperparameters and a seed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc

from skbayes._optimize.acquisition import make_acquisition, make_comparison
from skbayes._optimize.exploration import choose_exploration, leaves_plateau
from skbayes._optimize.improvement import Improvement
from skbayes._optimize.local_search import MAX_ENUMERATED, WHOLE_CUBE, Box, Polish, local_search
from skbayes._optimize.outcome_models import OutcomeModels, read_outcomes
from skbayes._optimize.space.space import Space
from skbayes._optimize.surface import plausible_gain
from skbayes._optimize.surrogate import Surrogate, fit_ranking
from skbayes._optimize.trials import Trials
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

DESIGN_SIZES = 4, 12  # the least and the most points that are tried before the surrogate is used
N_DESIGNS = 20  # the number of designs of which the best is taken
COST_WEIGHT = 0.2  # A trial that is predicted to take e times as long loses this much acquisition value.
SAME_PLACE = 2e-6  # Settings that are closer than this share of each continuous axis count as one.
N_ALWAYS_REFITTED = 100  # After this many trials, one more hardly moves the hyperparameters.
MIN_REFIT_RATE = 0.05  # However long the search, this share of the proposals refits them.
MAX_PROPOSAL_POINTS = 250  # the most trials that the surrogate of a proposal is conditioned on
N_MAXIMIN = 16  # An exploring trial is the most remote of this many random points.
QUICK_POLISH = Polish(n_starts=2, n_steps=4)  # Random steps alone fall short of the top in many dimensions.
EDGE_POLISH = Polish(n_starts=8, n_steps=8)  # Under limits the best point lies on a narrow, curved edge.
MAX_DRAWS = 50  # the batches of random points among which an allowed one is sought
NOISE_TEST_CYCLE = 4  # While no run has been repeated, one proposal in this many tests an outcome for noise.
SUSPECT_LOG_ODDS = 2.0  # If the log odds of noise are above this, the best run is repeated to make sure.
MAX_TEST_REPEATS = 2  # the most runs that are repeated for that
LEAST_SUCCESS = 0.8  # A trial that is less likely than this to succeed is penalised heavily,
FAILURE_PENALTY = 10.0  # by this much acquisition value for each unit of log probability that it lacks.


def _is_refit_due(trials: Trials, budget: float, rng: np.random.Generator) -> bool:
    """Refit less often as trials add up, but always under ask and tell, where many may come at once."""
    rate = (N_ALWAYS_REFITTED / len(trials.points)) ** 2
    return rate >= 1 or budget == np.inf or rng.random() < max(rate, MIN_REFIT_RATE)


def _design(space: Space, seed: int) -> Array:
    """Return the first points: the centre, and the most widely spread of a few Latin hypercubes."""
    size = int(np.clip(1 + space.n_dimensions // 4 + len(space.branches), *DESIGN_SIZES))
    sampler = qmc.LatinHypercube(len(space.axes), seed=np.random.default_rng([seed]))
    designs = np.array([sampler.random(size) for _ in range(N_DESIGNS)])
    designs[:, 0, [j for j in space.ordered if j not in space.nominal]] = 0.5
    snapped = [space.snap(design) for design in designs]
    return space.from_units(designs[np.argmax([pdist(design).min() for design in snapped])])


class Proposer:
    """Tries the given points, then the centre and a Latin hypercube, then follows the surrogates.

    ``allowed`` takes parameters and tells whether they may be proposed. With ``may_repeat``, readings may be
    noisy, so that a setting can be worth trying again.
    """

    def __init__(
        self,
        space: Space,
        seed: int,
        acquisition: str,
        initial_points: Sequence[Array] = (),
        *,
        allowed: Callable[[dict[str, Any]], Any] | None = None,
        may_repeat: bool = False,
        cost_weight: float = COST_WEIGHT,
    ) -> None:
        self.space, self.seed = space, seed
        self.acquisition, self.initial_points = acquisition, initial_points
        self.allowed, self.may_repeat, self.cost_weight = allowed, may_repeat, cost_weight
        self.design = _design(space, seed)
        self._keys: dict[bytes, Hashable] = {}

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

    def is_allowed(self, point: Array) -> bool:
        return self.allowed is None or bool(self.allowed(self.space.params(point)))

    def rank(
        self,
        function: Callable[[Array], Array],
        starts: Array,
        rng: np.random.Generator,
        box: Box = WHOLE_CUBE,
        polish: Polish | None = None,
    ) -> Array:
        """Return allowed points in falling order of a function of their units."""

        def where_allowed(units: Array) -> Array:
            if self.allowed is None:
                return function(units)
            return np.where(
                [self.is_allowed(point) for point in self.space.from_units(units)], function(units), -np.inf
            )

        units, values = local_search(self.space, where_allowed, starts, rng, box, polish)
        return self.space.from_units(units[values > -np.inf])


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
        self.space = self.proposer.space
        self.units = self.space.to_units(self.trials.points)
        self.taken = set(map(self.proposer.key, self.trials.points))
        self.margins = np.array([0 if axis.is_discrete else SAME_PLACE for axis in self.space.axes])
        self.rng = np.random.default_rng([self.proposer.seed, len(self.trials.points)])
        self.is_noisy = self.proposer.may_repeat and self.trials.is_noisy
        n_scores, n_designed = np.isfinite(self.trials.scores).sum(), len(self.proposer.design)
        self.has_enough_scores = n_scores >= max(2 * n_designed, 10)
        self.can_stop = (
            self.tol is not None and self.has_enough_scores and self.trials.outcomes.n_objectives == 1
        )

    def choose(self) -> Array | None:
        proposer, trials = self.proposer, self.trials
        point = next((p.copy() for p in proposer.initial_points if proposer.key(p) not in self.taken), None)
        if point is None and len(self.taken) < len(proposer.design):
            point = self._first_new(proposer.design)
        if point is not None:
            return point
        finished = trials.finished()
        readings = np.nan_to_num(trials.outcomes.scores(finished.values), nan=-np.inf)
        if not (readings != readings[:1]).any():  # Equal results leave nothing to model.
            return None if self.can_stop else self._explore()
        if self._is_noise_test_due() and (point := self._repeat_if_suspect()) is not None:
            return point
        if trials.outcomes.is_plain and not self.is_noisy:
            return self._follow_ranking()
        return self._follow_measurements()

    def _is_new(self, point: Array) -> bool:
        if self.space.key(point) in self.taken:
            return False
        is_near = np.abs(self.units - self.space.to_units(point[None])) <= self.margins
        return not is_near.all(axis=1).any() and self.proposer.is_allowed(point)

    def _first_new(self, points: Array) -> Array | None:
        return next((point.copy() for point in points if self._is_new(point)), None)

    @cached_property
    def _fit_options(self) -> dict[str, Any]:
        refit = self.refit and _is_refit_due(self.trials, self.budget, self.rng)
        return {"refit": refit, "max_points": MAX_PROPOSAL_POINTS}

    def _follow_ranking(self) -> Array | None:
        """Seek the best of one objective whose scores are taken as exact."""
        space, trials, options = self.space, self.trials, self._fit_options
        surrogate = fit_ranking(space, trials, self.hyperparameters, flatten_poor=True, **options)
        self.hyperparameters = surrogate.hyperparameters
        if self.can_stop and self._is_done(
            fit_ranking(space, trials.finished(), self.hyperparameters, **options)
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

    def _follow_measurements(self) -> Array | None:
        """Seek the best under noise, under limits or in several objectives."""
        models = OutcomeModels(self.space, self.trials, self.hyperparameters, **self._fit_options)
        self.hyperparameters = models.hyperparameters.ravel()

        def penalty(units: Array) -> Array:
            return FAILURE_PENALTY * np.maximum(np.log(LEAST_SUCCESS) - models.log_success(units), 0)

        acquisition: Callable[[Array], Array]
        if self.trials.outcomes.is_plain:
            acquisition = self._noisy_acquisition(models.surrogates[0], penalty)
            starts, has_winner = models.surrogates[0].incumbents, True
        else:
            acquisition = improvement = Improvement(models, bool(self.is_noisy), self.rng)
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
            units = self.space.to_units(self.proposer.rank(lambda u: mean(u) - penalty(u), starts, self.rng))
            if len(units := units[penalty(units) < 1]):  # Settings that may well fail are no rivals.
                return make_comparison(surrogate, units, self.rng)
        return make_acquisition(self.proposer.acquisition, surrogate, self.rng)

    def _is_done(self, surrogate: Surrogate) -> bool:
        return self.tol is not None and plausible_gain(surrogate, self._is_new) <= self.tol

    def _rank(
        self, acquisition: Callable[[Array], Array], starts: Array, box: Box, polish: Polish | None
    ) -> Array:
        """Return candidate points, in falling order of their acquisition value less their cost."""
        cost, weight = self._log_seconds(), self.proposer.cost_weight
        return self.proposer.rank(
            lambda units: acquisition(units) - weight * cost(units), starts, self.rng, box, polish
        )

    def _pick(self, candidates: Array) -> Array | None:
        """Return the best candidate that may be proposed. Once none is left, check for noise."""
        if self.is_noisy and len(candidates):
            return candidates[0].copy()
        point = self._first_new(candidates)
        point = self._explore() if point is None else point
        return self._repeat_if_suspect() if point is None else point

    def _is_noise_test_due(self) -> bool:
        """Return whether this proposal tests for noise. Small spaces wait until every point has been run."""
        n_trials = len(self.units)
        cycle = NOISE_TEST_CYCLE * (1 + n_trials // N_ALWAYS_REFITTED) ** 2
        return self.has_enough_scores and self.space.size > MAX_ENUMERATED and n_trials % cycle == 0

    def _repeat_if_suspect(self) -> Array | None:
        """Test an outcome for noise, each in turn, and if it seems noisy return the best setting so far.

        A model cannot tell noise from roughness, but one repeat can.
        """
        trials, space = self.trials, self.space
        if self.is_noisy is not None or len(self.units) - len(self.taken) >= MAX_TEST_REPEATS:
            return None
        if len(set(map(self.proposer.key, trials.finished().points))) + trials.pending.sum() > len(
            self.taken
        ):
            return None  # A repeat is pending.
        readings = list(read_outcomes(space, trials).values())
        turn = len(self.units) // NOISE_TEST_CYCLE % len(readings)
        if readings[turn].log_odds_of_noise() <= SUSPECT_LOG_ODDS:
            return None
        for row in np.argsort(-trials.scores, kind="stable")[: np.isfinite(trials.scores).sum()]:
            point = trials.points[row]
            is_valid = np.allclose(space.snap(self.units[[row]]), self.units[row], rtol=0, atol=1e-12)
            if is_valid and self.proposer.is_allowed(point):
                return point.copy()
        return None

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
        units = self.units[timed][:, free]
        centred = units - units.mean(axis=0)
        logs = np.log(seconds[timed] + 0.01)
        slopes = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(free.sum()), centred.T @ logs)
        return lambda units: units[:, free] @ slopes

    def _explore(self) -> Array | None:
        """Return a new random point: of the first few, the one that lies farthest from all trials."""
        space = self.space
        is_listed = space.size <= MAX_ENUMERATED
        for _ in range(1 if is_listed else MAX_DRAWS):
            if is_listed:
                points = self.rng.permutation(space.all_points())
            else:
                points = space.from_units(self.rng.random((MAX_ENUMERATED, len(space.axes))))
            distances = cdist(space.to_units(points[:N_MAXIMIN]), self.units).min(axis=1, initial=np.inf)
            points[:N_MAXIMIN] = points[np.argsort(-distances, kind="stable")]
            if (point := self._first_new(points)) is not None:
                return point
        return None
