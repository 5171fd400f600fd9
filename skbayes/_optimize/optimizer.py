"""``BayesianOptimizer``: ask for settings, tell their results."""

from __future__ import annotations

import copy
import numbers
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects
from sklearn.utils import check_scalar

from skbayes._optimize.acquisition import ACQUISITIONS, DEFAULT_ACQUISITION
from skbayes._optimize.experiment.matching import enter_book, enter_runs, settle
from skbayes._optimize.experiment.recommendation import Recommendation, recommend
from skbayes._optimize.experiment.results import Run, read_lab_book, read_runs
from skbayes._optimize.experiment.settings import read_fixed, read_points
from skbayes._optimize.experiment.summary import OptimizerSummary, summarize
from skbayes._optimize.model.surrogate import is_inside
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.proposer import Proposer
from skbayes._optimize.space.nesting import flatten
from skbayes._optimize.space.notation import interval_of_pair, is_pair
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.rules import Allowed, read_allowed
from skbayes._optimize.space.space import Space
from skbayes._optimize.surface import ResponseSurface
from skbayes._optimize.trials import Trials
from skbayes._utils.random_state import as_generator
from skbayes._utils.stored import Stored
from skbayes._utils.tables.frames import is_table, row_index
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage

MAX_BATCH = 10_000  # the most settings that one call of ask gives
MAX_OVERSHOOT = 3.0  # A run that lies more than this many ranges beyond a bound is too far away to inform.
# Each result changes the first of these caches, and a retired choice the others too.
FITTED_CACHES = "_results", "_is_eligible", "_models", "_surface", "_recommendation"
SPACE_CACHES = "_space", "_region", "_proposer"


def _why_no_settings(region: Region, count: int) -> str:
    which = "untried settings that allowed accepts" if region.allowed else "untried settings"
    which += " at the fixed values" if region.fixed else ""
    if region.listed() is not None:
        return (
            f"The space is exhausted: it has fewer than {count} {which}. Widen it. "
            "If results are noisy, tell a repeated run or give std, so that settings may come again."
        )
    return (
        f"The search found fewer than {count} {which}. Write sums and orderings with Sum, or give "
        "one allowed setting in initial_params, from which others can be reached."
    )


class BayesianOptimizer(Stored):
    """Find the best settings of an experiment or a simulation in few trials.

    Results may come in any order, for settings that were never proposed, and more than once. The
    optimiser can be pickled at any time, and goes on as it would have.

    Parameters
    ----------
    space : dict or list of dicts
        Written as ``param_grid`` in :class:`BayesSearchCV`, except that a tuple of two numbers is an
        interval: ``(1, 8)`` is ``Integer(1, 8)``, and ``(1.0, 8.0)`` is ``Real(1.0, 8.0)``.
    direction : {"minimize", "maximize"}, float or dict, default="minimize"
        Which values are better. A number is a target, to come as near to as possible. A dict such as
        ``{"yield": "maximize", "pH": 7}`` names one to four objectives, and each result is then a dict too.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        How the next setting is chosen for one objective without constraints: by expected improvement,
        probability of improvement, a confidence bound, or a draw from the surrogate. Constraints and
        several objectives always use expected improvement.
    initial_params : dict or list of dicts, default=None
        Settings to propose first.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the proposals.
    constraints : dict, default=None
        Limits on outcomes, as ``{"purity": (0.95, None)}``, where None leaves a side open. An objective
        that ``direction`` does not name is called "value".
    allowed : Sum, AtMost, callable or list of them, default=None
        What a setting must meet to be run. A function takes a dict of parameters and tells whether they may
        be. No proposal violates any, and a told run that does informs the model but is never the best.

    Examples
    --------
    >>> from skbayes import BayesianOptimizer, Real
    >>> optimizer = BayesianOptimizer({"x": Real(-5, 5)}, random_state=0)
    >>> for _ in range(15):
    ...     params = optimizer.ask()
    ...     optimizer.tell(params, (params["x"] - 2) ** 2)
    >>> round(optimizer.best_params_["x"], 1)
    2.0

    With named outcomes and a limit:

    >>> optimizer = BayesianOptimizer(
    ...     {"x": Real(0, 10)}, {"yield": "maximize"}, constraints={"cost": (None, 16)}, random_state=0
    ... )
    >>> for _ in range(12):
    ...     params = optimizer.ask()
    ...     optimizer.tell(params, {"yield": params["x"], "cost": params["x"] ** 2})
    >>> round(optimizer.recommend()["x"])
    4
    """

    def __init__(
        self,
        space: Any,
        direction: str | float | Mapping[str, str | float] = "minimize",
        *,
        acquisition: str = DEFAULT_ACQUISITION,
        initial_params: Any = None,
        random_state: Seed = None,
        constraints: Mapping[str, tuple[float | None, float | None]] | None = None,
        allowed: Allowed = None,
    ) -> None:
        self._outcomes = Outcomes(direction, constraints)
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"acquisition must be one of {ACQUISITIONS}; got {acquisition!r}.")
        self.space, self.acquisition = space, acquisition
        self.allowed = list(allowed) if isinstance(allowed, list) else allowed
        self.direction, self.constraints = copy.deepcopy((direction, constraints))
        # A point stores an index into each list of choices, so we copy lists that the user may edit.
        self._grid = [
            {name: interval_of_pair(name, v) if is_pair(v) else copy.copy(v) for name, v in branch.items()}
            for branch in flatten(space)
        ]
        self._retired: dict[int, list[Any]] = {}  # as in ``Space``
        self._seed = int(as_generator(random_state).integers(2**62))
        self._initial = (
            [] if initial_params is None else read_points(self._space, initial_params, "initial_params")
        )
        self._region = Region(self._space, allowed)
        for point in self._initial:
            if not self._region.holds(point[None]):
                raise ValueError(
                    f"initial_params has {self._space.params(point)}, which allowed refuses. Leave it out."
                )
        self._runs: list[Run] = []  # those with a result, and the pending rows of lab books
        self._pending: list[Array] = []  # the proposals that no run has settled
        self._hyperparameters: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if read_allowed(self.allowed)[1]:  # A function is usually a lambda, which pickle refuses.
            state["allowed"] = wrap_non_picklable_objects(self.allowed, keep_wrapper=False)
        return state

    def __repr__(self) -> str:
        return f"<BayesianOptimizer: {len(self._results)} results, {len(self._unsettled())} pending>"

    @cached_property
    def _space(self) -> Space:
        return Space(self._grid, self._retired)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.direction, self.constraints)

    @cached_property
    def _region(self) -> Region:
        return Region(self._space, self.allowed)

    @cached_property
    def _proposer(self) -> Proposer:
        return self._proposer_in(self._region)

    def _proposer_in(self, region: Region) -> Proposer:
        return Proposer(region, self._seed, self.acquisition, self._initial, may_repeat=True)

    def _region_with(self, fixed: Any) -> Region:
        """Return the region at the fixed values. If it is too small to find, the runs may lead into it."""
        values = read_fixed(self._space, fixed)
        region = Region(self._space, self.allowed, values) if values else self._region
        if region.walkers is not None and not len(region.walkers):
            known = [*self._initial, *(run.point for run in self._runs)]
            region = Region(self._space, self.allowed, values, np.array(known)) if known else region
        return region

    @cached_property
    def _results(self) -> list[Run]:
        return [run for run in self._runs if run.result is not None]

    def _unsettled(self) -> list[Array]:
        return self._pending + [run.point for run in self._runs if run.result is None]

    @cached_property
    def _models(self) -> OutcomeModels:
        with one_blas_thread():
            models = OutcomeModels(self._region, self._trials_in_reach([]), for_reports=True)
        if not models.surrogates:
            raise ValueError("No trial has a finite result yet, so there is nothing to predict from.")
        return models

    @cached_property
    def _surface(self) -> ResponseSurface:
        return ResponseSurface(self._region, self._models.trials, self.acquisition, self._models)

    @cached_property
    def _recommendation(self) -> Recommendation:
        return self._recommend(None)

    def _recommend(self, fixed: Any) -> Recommendation:
        region = self._region_with(fixed)
        if unread := self._unread_outcomes():
            raise ValueError(f"There is no recommendation yet: tell a finite result for {unread} first.")
        with one_blas_thread():
            return recommend(self._models, region)

    def _unread_outcomes(self) -> list[str]:
        columns = self._trials_in_reach([]).values.T
        return [n for n, v in zip(self._outcomes.names, columns, strict=True) if not np.isfinite(v).any()]

    def _trials(self, pending: list[Array]) -> Trials:
        results, unknown = self._results, np.full(len(self._outcomes.names), np.nan)
        points = np.reshape([run.point for run in results] + pending, (-1, len(self._space.axes)))
        values = np.array([run.values for run in results] + [unknown] * len(pending))
        errors = np.array([run.errors for run in results] + [np.zeros(len(unknown))] * len(pending))
        return Trials(points, values, errors, np.arange(len(points)) >= len(results), outcomes=self._outcomes)

    def _trials_in_reach(self, pending: list[Array]) -> Trials:
        trials = self._trials(pending)
        return trials.take(is_inside(self._space.to_units(trials.points), MAX_OVERSHOOT))

    def _propose(
        self, n: int, tol: float | None = None, budget: float = np.inf, region: Region | None = None
    ) -> list[dict[str, Any]]:
        """Return n settings, which become pending; or none, with nothing changed."""
        region = region or self._region_with(None)
        proposer = self._proposer if region is self._region else self._proposer_in(region)
        points, hyperparameters = list[Array](), self._hyperparameters
        for _ in range(n):
            trials = self._trials_in_reach(self._unsettled() + points)
            refit = hyperparameters is self._hyperparameters  # One fit serves a whole batch.
            proposal = proposer.propose(trials, hyperparameters, tol, budget, refit)
            if proposal is None:
                return []
            point, hyperparameters = proposal
            points.append(point)
        self._pending, self._hyperparameters = self._pending + points, hyperparameters
        return list(map(self._space.params, points))

    def ask(self, n: int | None = None, fixed: Mapping[str, Any] | None = None) -> Any:
        """Propose settings to run next. A setting comes again only where results seem noisy.

        Parameters
        ----------
        n : int, default=None
            The number of settings, at most 10,000. They are spread apart, to run side by side.
        fixed : dict, default=None
            The values of parameters that are not ours to choose this time, such as today's humidity. Runs
            under other values inform the choice.

        Returns
        -------
        dict or list of dicts
            One setting or, with ``n``, a list.
        """
        count = 1 if n is None else check_scalar(n, "n", numbers.Integral, min_val=1, max_val=MAX_BATCH)
        region = self._region_with(fixed)
        has_room = region.listed(count - 1) is None or self._trials([]).is_noisy
        settings = self._propose(count, region=region) if has_room else []
        if not settings:
            raise ValueError(_why_no_settings(region, count))
        return settings[0] if n is None else settings

    def tell(self, params: Any, value: Any = None, std: Any = None, *, outside: str = "raise") -> None:
        """Record results. If one is refused, none is recorded.

        Parameters
        ----------
        params : dict, list of dicts or DataFrame
            Settings. Without ``value``, a frame is a lab book, with a column for each parameter and each
            outcome. Other columns are ignored, and empty rows are skipped. A row without a result is
            pending, and the word "failed" marks a failure. Several columns of one outcome are replicates.
            A book that is told again replaces what it said before: add, correct or delete rows in it.
        value : float, dict, a list of either, or str, default=None
            The result of each setting: a number, or a dict of named outcomes, of which some may be absent
            or None. To add those later, tell the whole dict again. NaN or an infinity marks a failure,
            which the search moves away from. For a lab book with one outcome, the name of its column.
        std : float, dict, a list of either, or str, default=None
            The standard deviation of the noise in ``value``, for all settings or for each. For a lab
            book, the name of a column can stand for a number. Where it is not given, it is learned.
        outside : {"raise", "keep"}, default="raise"
            With "keep", numbers beyond the bounds or between the steps of the space are accepted, and so
            are choices that a list no longer has. Those runs inform the model, but are never the best
            or on the front.
        """
        if outside not in ("raise", "keep"):
            raise ValueError(f"outside must be 'raise' or 'keep'; got {outside!r}.")
        # Reading may retire choices, which must not stay if the results are refused.
        space = Space(self._grid, self._retired) if outside == "keep" else self._space
        arguments = space, self._outcomes, params, value, std, outside == "keep"
        if is_table(params) and (value is None or isinstance(value, str)):
            runs, added = enter_book(space, self._runs, read_lab_book(*arguments), row_index(params))
        else:
            runs, added = enter_runs(self._runs, read_runs(*arguments))
        self._runs, self._pending = settle(space, runs, added, self._pending)
        stale = FITTED_CACHES if space.retired == self._retired else FITTED_CACHES + SPACE_CACHES
        self._retired = space.retired
        for name in stale:
            vars(self).pop(name, None)

    def predict(self, params: Any, return_std: bool = False) -> Any:
        """Predict the true results of settings, without the noise of a reading.

        Parameters
        ----------
        params : dict, list of dicts or DataFrame
            Settings in the space.
        return_std : bool, default=False
            Also return the uncertainty.

        Returns
        -------
        value : float, ndarray or dict
            The posterior median; an array for several settings. With named outcomes, a dict of these.
        std : float, ndarray or dict
            The width of the central 95% interval, over 2 x 1.96. Only with ``return_std``.
        """
        points = np.reshape(read_points(self._space, params), (-1, len(self._space.axes)))
        if not len(points):
            raise ValueError("params is empty; give at least one setting.")
        units, outcomes = self._space.to_units(points), self._outcomes

        def as_told(values: Array) -> Any:
            columns = values[0].tolist() if isinstance(params, Mapping) else list(values.T)
            return dict(zip(outcomes.names, columns, strict=True)) if outcomes.is_named else columns[0]

        value = as_told(self._models.medians(units))
        return (value, as_told(self._models.spreads(units))) if return_std else value

    def recommend(self, fixed: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the setting with the best predicted result, of those that probably meet the constraints.

        Under noise it is a better choice than ``best_params_``, which is the luckiest reading. It need not
        have been tried. "Probably" is at least 90%. If no setting is that likely to be feasible, the
        likeliest is returned, with a warning if that is under 50%. With several objectives it is a
        compromise: the setting that alone dominates the most volume.

        Parameters
        ----------
        fixed : dict, default=None
            The values at which some parameters are held, as in ``ask``.

        Returns
        -------
        dict
            A setting, of which ``predict`` tells what to expect.
        """
        point, probability = self._recommendation if fixed is None else self._recommend(fixed)
        if probability < 0.5:
            warnings.warn(
                f"No setting is likely to work and to meet the constraints; this one does with probability "
                f"{probability:.2g}. Run more trials, or loosen the constraints.",
                stacklevel=2,
            )
        return self._space.params(point)

    def summary(self, coverage: float = 0.95) -> OptimizerSummary:
        """Report the recommendation with its intervals, the noise, the importances and the history.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability that an interval holds the true value.

        Returns
        -------
        report
            It prints as text, or as HTML in a notebook. ``to_frame()`` gives the history,
            ``to_frame("parameters")`` the recommended setting with the importances, and
            ``to_frame("outcomes")`` its predicted outcomes with their intervals and noise.
        """
        check_coverage(coverage)
        fitted = None if self._unread_outcomes() else (self._models, self._recommendation)
        return summarize(
            self._space, self._trials(self._unsettled()), self._eligible_values(), fitted, coverage
        )

    @cached_property
    def _is_eligible(self) -> Array:
        """Whether each result's setting lies in the space, and is allowed."""
        points = self._trials([]).points
        is_eligible = np.array(list(map(self._space.has, points)), dtype=bool)
        is_eligible[is_eligible] = self._region.holds(points[is_eligible], as_written=True)
        return is_eligible

    def _eligible_values(self) -> Array:
        """Return the results as rows, with NaN for those that cannot be the best."""
        return np.where(self._is_eligible[:, None], self._trials([]).values, np.nan)

    def _best_row(self) -> int:
        outcomes, values = self._outcomes, self._eligible_values()
        if outcomes.n_objectives > 1:
            raise AttributeError(
                "With several objectives no result is best: see pareto_front_ or recommend()."
            )
        if (row := outcomes.best_row(values)) is not None:
            return row
        if np.isfinite(values[:, 0]).any():
            if outcomes.is_feasible(values).any():
                raise AttributeError(
                    f"No result that meets the constraints has a value for {outcomes.names[0]!r}. To add an "
                    "outcome to a run, tell its whole dict again."
                )
            row = outcomes.nearest_row(values)
            raise AttributeError(
                f"No result meets the constraints yet. The nearest is {self._entry(row)[0]}, "
                f"where {outcomes.describe_misses(values[row]) or 'the objective is unknown'}."
            )
        where = "" if self._is_eligible.all() else " for a setting in the space that is allowed"
        raise AttributeError(f"There is no best result yet: tell a finite value{where} first.")

    @property
    def best_params_(self) -> dict[str, Any]:
        """The setting with the best feasible reading so far, if there is one objective."""
        return self._space.params(self._results[self._best_row()].point)

    @property
    def best_value_(self) -> float:
        """The objective's reading at ``best_params_``."""
        return float(self._results[self._best_row()].values[0])

    def _entry(self, row: int) -> tuple[dict[str, Any], Any]:
        return self._space.params(self._results[row].point), copy.copy(self._results[row].result)

    @property
    def history_(self) -> list[tuple[dict[str, Any], Any]]:
        """Each setting with its result, in the order told. With named outcomes, a result is a dict."""
        return list(map(self._entry, range(len(self._results))))

    @property
    def pareto_front_(self) -> list[tuple[dict[str, Any], Any]]:
        """The entries of ``history_`` that are feasible, and that no other beats in every objective."""
        return list(map(self._entry, self._outcomes.front(self._eligible_values())))

    @property
    def share_in_play_(self) -> float:
        """The share of the space that confidence bounds have not ruled out."""
        return 1.0 if self._unread_outcomes() else self._surface.share_in_play()
