"""``BayesianOptimizer``: ask for settings, tell their results."""

from __future__ import annotations

import copy
import numbers
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects
from sklearn.utils import check_scalar

from skbayes._optimize.acquisition import ACQUISITIONS, DEFAULT_ACQUISITION
from skbayes._optimize.experiment.matching import earlier_entries, still_pending
from skbayes._optimize.experiment.recommendation import Recommendation, recommend
from skbayes._optimize.experiment.results import Result, read_lab_book, read_points, read_runs
from skbayes._optimize.experiment.summary import OptimizerSummary, summarize
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.proposer import Proposer
from skbayes._optimize.space.axes import interval_of_pair, is_pair
from skbayes._optimize.space.nesting import flatten
from skbayes._optimize.space.space import Space
from skbayes._optimize.surface import ResponseSurface
from skbayes._optimize.surrogate import is_inside
from skbayes._optimize.trials import Trials
from skbayes._utils.random_state import as_generator
from skbayes._utils.stored import Stored
from skbayes._utils.tables.frames import is_table
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage

MAX_BATCH = 10_000  # the most settings that one call of ask gives
MAX_OVERSHOOT = 3.0  # A run that lies more than this many ranges beyond a bound is too far away to inform.
FITTED_CACHES = "_models", "_surface", "_recommendation"  # These change with each result.


class BayesianOptimizer(Stored):
    """Find the best settings of an experiment or a simulation in few trials.

    Results may come in any order, for settings that were never proposed, and more than once. The
    optimiser can be pickled at any time, and goes on as it would have.

    Parameters
    ----------
    space : dict or list of dicts
        Written as ``param_grid`` in :class:`BayesSearchCV`, except that a tuple of two numbers is an
        interval: ``(1, 8)`` is ``Integer(1, 8)``, and ``(1.0, 8.0)`` is ``Real(1.0, 8.0)``.
    direction : {"minimize", "maximize"} or dict, default="minimize"
        Which values are better. A dict such as ``{"yield": "maximize", "cost": "minimize"}`` names one to
        four objectives, and each result is then a dict too.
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
    allowed : callable, default=None
        Takes a dict of parameters and tells whether they may be run. No proposal violates it.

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
        direction: str | Mapping[str, str] = "minimize",
        *,
        acquisition: str = DEFAULT_ACQUISITION,
        initial_params: Any = None,
        random_state: Seed = None,
        constraints: Mapping[str, tuple[float | None, float | None]] | None = None,
        allowed: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        self._outcomes = Outcomes(direction, constraints)
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"acquisition must be one of {ACQUISITIONS}; got {acquisition!r}.")
        if not (allowed is None or callable(allowed)):
            raise TypeError(f"allowed must be a function of a dict of parameters; got {allowed!r}.")
        self.space, self.acquisition, self.allowed = space, acquisition, allowed
        self.direction, self.constraints = copy.deepcopy((direction, constraints))
        # A point stores an index into each list of choices, so we copy lists that the user may edit.
        self._grid = [
            {name: interval_of_pair(name, v) if is_pair(v) else copy.copy(v) for name, v in branch.items()}
            for branch in flatten(space)
        ]
        self._space = Space(self._grid)
        self._seed = int(as_generator(random_state).integers(2**62))
        self._initial = (
            [] if initial_params is None else read_points(self._space, initial_params, "initial_params")
        )
        for params in map(self._space.params, self._initial):
            if allowed is not None and not allowed(params):
                raise ValueError(f"initial_params has {params}, which allowed refuses. Leave it out.")
        self._told: list[Array] = []
        self._values: list[Result] = []
        self._pending: list[Array] = []
        self._hyperparameters: Array | None = None
        self._errors: Mapping[int, Array] = {}  # the known errors, by the number of the result
        self._outside: frozenset[int] = frozenset()  # the results whose settings lie outside the space

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.allowed is not None:  # It is usually a lambda, which pickle refuses.
            state["allowed"] = wrap_non_picklable_objects(self.allowed, keep_wrapper=False)
        return state

    def __repr__(self) -> str:
        return f"<BayesianOptimizer: {len(self._told)} results, {len(self._pending)} pending>"

    @cached_property
    def _space(self) -> Space:
        return Space(self._grid)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.direction, self.constraints)

    @cached_property
    def _proposer(self) -> Proposer:
        options = self._space, self._seed, self.acquisition, self._initial
        return Proposer(*options, allowed=self.allowed, may_repeat=True)

    @cached_property
    def _rows(self) -> list[Array]:
        """The results as rows of numbers."""
        return list(map(self._outcomes.read, self._values))

    @cached_property
    def _models(self) -> OutcomeModels:
        with one_blas_thread():
            models = OutcomeModels(self._space, self._trials_in_reach([]), for_reports=True)
        if not models.surrogates:
            raise ValueError("No trial has a finite result yet, so there is nothing to predict from.")
        return models

    @cached_property
    def _surface(self) -> ResponseSurface:
        return ResponseSurface(self._space, self._models.trials, self.acquisition, self._models)

    @cached_property
    def _recommendation(self) -> Recommendation:
        if unread := self._unread_outcomes():
            raise ValueError(f"There is no recommendation yet: tell a finite result for {unread} first.")
        with one_blas_thread():
            return recommend(self._models, self._proposer)

    def _unread_outcomes(self) -> list[str]:
        columns = self._trials_in_reach([]).values.T
        return [n for n, v in zip(self._outcomes.names, columns, strict=True) if not np.isfinite(v).any()]

    def _trials(self, pending: list[Array]) -> Trials:
        points = np.reshape(self._told + pending, (-1, len(self._space.axes)))
        unknown = np.full(len(self._outcomes.names), np.nan)
        errors = np.zeros((len(points), len(unknown)))
        for row, known in self._errors.items():
            errors[row] = known
        values = np.array(self._rows + [unknown] * len(pending))
        return Trials(
            points, values, errors, np.arange(len(points)) >= len(self._told), outcomes=self._outcomes
        )

    def _trials_in_reach(self, pending: list[Array]) -> Trials:
        trials = self._trials(pending)
        return trials.take(is_inside(self._space.to_units(trials.points), MAX_OVERSHOOT))

    def _propose(self, n: int, tol: float | None = None, budget: float = np.inf) -> list[dict[str, Any]]:
        """Return n settings, which become pending; or none, with nothing changed."""
        pending, hyperparameters = list(self._pending), self._hyperparameters
        for _ in range(n):
            trials = self._trials_in_reach(pending)
            refit = hyperparameters is self._hyperparameters  # One fit serves a whole batch.
            proposal = self._proposer.propose(trials, hyperparameters, tol, budget, refit)
            if proposal is None:
                return []
            point, hyperparameters = proposal
            pending.append(point)
        self._pending, self._hyperparameters = pending, hyperparameters
        return [self._space.params(point) for point in pending[-n:]]

    def ask(self, n: int | None = None) -> Any:
        """Propose settings to run next. A setting comes again only where results seem noisy.

        Parameters
        ----------
        n : int, default=None
            The number of settings, at most 10,000. They are spread apart, to run side by side.

        Returns
        -------
        dict or list of dicts
            One setting or, with ``n``, a list.
        """
        count = 1 if n is None else check_scalar(n, "n", numbers.Integral, min_val=1, max_val=MAX_BATCH)
        settings = self._propose(count) if count <= self._space.size or self._trials([]).is_noisy else []
        if not settings:
            which = "untried settings" if self.allowed is None else "untried settings that allowed accepts"
            raise ValueError(
                f"The space is exhausted: it seems to have fewer than {count} {which}. Widen it. "
                "If results are noisy, tell a repeated run or give std, so that settings may come again."
            )
        return settings[0] if n is None else settings

    def tell(self, params: Any, value: Any = None, std: Any = None, *, outside: str = "raise") -> None:
        """Record results. If one is refused, none is recorded.

        Parameters
        ----------
        params : dict, list of dicts or DataFrame
            Settings. Without ``value``, a frame is a lab book, with a column for each parameter and each
            outcome. Other columns are ignored, and empty rows are skipped. A row without a result is
            pending, and the word "failed" marks a failure. Runs that were told before, with the same
            results, are skipped, so a growing book can be told again.
        value : float, dict, a list of either, or str, default=None
            The result of each setting: a number, or a dict of named outcomes, of which some may be absent
            or None. To add those later, tell the whole dict again. NaN or an infinity marks a failure,
            which the search moves away from. For a lab book with one outcome, the name of its column.
        std : float, dict, a list of either, or str, default=None
            The standard deviation of the noise in ``value``, for all settings or for each. For a lab
            book, the name of a column can stand for a number. Where it is not given, it is learned.
        outside : {"raise", "keep"}, default="raise"
            With "keep", numbers beyond the bounds or between the steps of the space are accepted. Those
            runs inform the model, but are never the best or on the front.
        """
        if outside not in ("raise", "keep"):
            raise ValueError(f"outside must be 'raise' or 'keep'; got {outside!r}.")
        arguments = self._space, self._outcomes, params, value, std, outside == "keep"
        is_lab_book = is_table(params) and (value is None or isinstance(value, str))
        runs = read_lab_book(*arguments) if is_lab_book else read_runs(*arguments)
        waiting = [run.point for run in runs if run.result is None]
        finished = [(point, result, errors) for point, result, errors in runs if result is not None]
        told = [(point, self._outcomes.read(result)) for point, result, _ in finished]
        earlier: dict[int, int] = {}
        if is_lab_book or len(self._outcomes.names) > 1:
            history = list(zip(self._told, self._rows, strict=True))
            earlier = earlier_entries(self._space, history, told, is_lab_book)
        new = [point for number, (point, _) in enumerate(told) if number not in earlier]
        self._pending = still_pending(self._space, self._pending, new + waiting) + waiting
        rows, known_errors, beyond = self._rows, dict(self._errors), set(self._outside)
        for number, (point, result, errors) in enumerate(finished):
            row = earlier.get(number, len(rows))
            place = slice(row, row + 1)  # Past the end of a list, this appends.
            self._told[place], self._values[place], rows[place] = [point], [result], [told[number][1]]
            if errors.any():
                known_errors[row] = np.where(errors > 0, errors, known_errors.get(row, 0))
            if outside == "keep" and not self._is_in_space(point):
                beyond.add(row)
        self._errors, self._outside = known_errors, frozenset(beyond)
        for name in FITTED_CACHES:
            vars(self).pop(name, None)

    def _is_in_space(self, point: Array) -> bool:
        axes = [(self._space.axes[j], point[j]) for j in self._space.branches[int(point[0])].values()]
        return all(axis.code(axis.value(code)) is not None for axis, code in axes)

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

    def recommend(self) -> dict[str, Any]:
        """Return the setting with the best predicted result, of those that probably meet the constraints.

        Under noise it is a better choice than ``best_params_``, which is the luckiest reading. It need not
        have been tried. "Probably" is at least 90%. If no setting is that likely to be feasible, the
        likeliest is returned, with a warning if that is under 50%. With several objectives it is a
        compromise: the setting that alone dominates the most volume.

        Returns
        -------
        dict
            A setting, of which ``predict`` tells what to expect.
        """
        point, probability = self._recommendation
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
        return summarize(self._space, self._trials(self._pending), self._eligible_values(), fitted, coverage)

    def _eligible_values(self) -> Array:
        """Return the results as rows, with NaN for the settings outside the space."""
        values = self._trials([]).values
        values[list(self._outside)] = np.nan
        return values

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
                f"No result meets the constraints yet. The nearest is {self._space.params(self._told[row])}, "
                f"where {outcomes.describe_misses(values[row]) or 'the objective is unknown'}."
            )
        where = " for a setting in the space" if self._outside else ""
        raise AttributeError(f"There is no best result yet: tell a finite value{where} first.")

    @property
    def best_params_(self) -> dict[str, Any]:
        """The setting with the best feasible reading so far, if there is one objective."""
        return self._space.params(self._told[self._best_row()])

    @property
    def best_value_(self) -> float:
        """The objective's reading at ``best_params_``."""
        return float(self._rows[self._best_row()][0])

    def _entry(self, row: int) -> tuple[dict[str, Any], Any]:
        return self._space.params(self._told[row]), copy.copy(self._values[row])

    @property
    def history_(self) -> list[tuple[dict[str, Any], Any]]:
        """Each setting with its result, in the order told. With named outcomes, a result is a dict."""
        return list(map(self._entry, range(len(self._told))))

    @property
    def pareto_front_(self) -> list[tuple[dict[str, Any], Any]]:
        """The entries of ``history_`` that are feasible, and that no other beats in every objective."""
        return list(map(self._entry, self._outcomes.front(self._eligible_values())))

    @property
    def share_in_play_(self) -> float:
        """The share of the space that confidence bounds have not ruled out."""
        return 1.0 if self._unread_outcomes() else self._surface.share_in_play()
