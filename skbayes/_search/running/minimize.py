"""``minimize``: the optimiser's loop around a function, on the search's workers and checkpoint."""

from __future__ import annotations

import math
import numbers
import os
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils import check_scalar

from skbayes._optimize.acquisition import DEFAULT_ACQUISITION
from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.space.rules import Allowed
from skbayes._search.ledger import MAX_N_ITER, Job, Ledger
from skbayes._search.planning.evaluations import EvaluationPlanner
from skbayes._search.running.progress import EvaluationProgress
from skbayes._search.running.scheduler import Scheduler
from skbayes._search.running.tasks import Crash, Task
from skbayes._search.running.workers import open_workers
from skbayes._search.storing.evaluations import StoredRun
from skbayes._utils.typing import Seed


def minimize(
    func: Callable[[dict[str, Any]], Any],
    space: Any,
    n_iter: int | None = 50,
    random_state: Seed = None,
    *,
    acquisition: str = DEFAULT_ACQUISITION,
    initial_params: Any = None,
    tol: float | None = None,
    direction: str | float | Mapping[str, str | float] = "minimize",
    constraints: Mapping[str, tuple[float | None, float | None]] | None = None,
    allowed: Allowed = None,
    n_jobs: int | None = None,
    max_time: float | None = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: int = 0,
    verify_checkpoint: bool = True,
) -> OptimizeResult:
    """Minimise an expensive function in few evaluations.

    Parameters
    ----------
    func : callable
        Takes a dict of parameters and returns a number; NaN or an infinity marks a failure. With named
        objectives or constraints it returns a dict of numbers, in which an unnamed objective is "value".
    space : dict or list of dicts
        As in :class:`BayesianOptimizer`: a tuple of two numbers is an interval, and a list holds choices.
    n_iter : int or None, default=50
        The most evaluations, those in the checkpoint included. None, or over a million, needs something else
        to end the run: ``max_time``, ``tol``, ``callback`` or a finite space.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the proposals. With the same number of workers and no ``max_time``, a seed gives the same run.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        See :class:`BayesianOptimizer`.
    initial_params : dict or list of dicts, default=None
        Settings to try first.
    tol : float, default=None
        Stop once no setting can plausibly gain more than this. It needs a single objective.
    direction : {"minimize", "maximize"}, float or dict, default="minimize"
        Which values are better; a number is a target. A dict gives that for up to four named objectives.
    constraints : dict, default=None
        Limits on named outcomes, as ``{name: (low, high)}`` with None for an open side.
    allowed : Sum, AtMost, callable or list of them, default=None
        What a setting must meet to be tried. A function takes a dict of parameters and returns True or False.
    n_jobs : int, default=None
        The number of evaluations that run at once, through joblib. With a seed, results are used in the
        order proposed, so workers may wait for a slow one. Without, or under ``max_time``, none waits.
    max_time : float, default=None
        Start no evaluation after this many seconds. Once there is a result, those that are still running are
        given up soon after.
    callback : callable, default=None
        Called for each new evaluation with a dict of ``params``, ``value``, ``n_finished``, ``best_value``,
        ``best_params`` and ``seconds``. Returning True ends the run.
    checkpoint : path, default=None
        A file that gets each result at once, and from which the same call goes on.
    verbose : int, default=0
        1 shows a progress bar with the best value so far; 2 and above print each evaluation.
    verify_checkpoint : bool, default=True
        Refuse a checkpoint that another ``func`` wrote. A run that was broken off may go on with a mended
        one, if that gives the best and the worst stored value again. False resumes all the same.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``x`` is the best setting that meets the constraints, and ``fun`` its objective. If there is none,
        ``success`` is False and ``x`` is None. With several objectives ``x`` is None too, and
        ``pareto_front`` lists the best pairs of a setting and its outcomes. ``x_iters`` and ``func_vals``
        hold the history; ``optimizer`` is the :class:`BayesianOptimizer`, to predict, plot or go on with.

    Notes
    -----
    An exception in ``func``, or an interrupt, is raised as it is. Its attribute ``partial_result``
    holds the result of the evaluations that had finished.

    Examples
    --------
    >>> from skbayes import Integer, Real, minimize
    >>> def loss(params):
    ...     return (params["x"] - 1) ** 2 + abs(params["k"] - 3)
    >>> result = minimize(loss, {"x": Real(-3, 3), "k": Integer(0, 9)}, n_iter=30, random_state=0)
    >>> result.x["k"], round(result.x["x"])
    (3, 1)
    """
    _check_arguments(func, n_iter, tol, max_time, callback, checkpoint, verbose)
    deadline = time.monotonic() + (max_time or math.inf)
    stored = None if checkpoint is None else StoredRun(checkpoint, space)
    optimizer = BayesianOptimizer(
        stored.space if stored else space,
        direction,
        acquisition=acquisition,
        initial_params=initial_params,
        random_state=random_state,
        constraints=constraints,
        allowed=allowed,
    )
    outcomes = optimizer._outcomes
    most = math.inf if n_iter is None else n_iter
    has_other_end = tol is not None or callback is not None or deadline < math.inf
    if min(most, optimizer._space.size) > MAX_N_ITER and not has_other_end:
        raise ValueError(f"n_iter={n_iter} would not end. Give at most {MAX_N_ITER:,}, or a max_time or tol.")
    if tol is not None and outcomes.n_objectives > 1:
        raise ValueError("tol needs a single objective. Leave it out, or turn the others into constraints.")

    def make_task(job: Job) -> Task:
        params = planner.params(job)
        # A checkpoint may hold a pending setting that has been forbidden since. It counts as failed.
        if not optimizer._region.holds(ledger.points[job.candidate][None]):
            return Task(partial(float, "nan"))
        return Task(partial(_evaluate, params), inputs=(0,))

    def check_result(job: Job, value: Any) -> dict[str, Any]:
        return {"value": _plain_value(value, planner.params(job), outcomes)}

    def has_result() -> bool:
        return bool(ledger.results)

    ledger = Ledger(optimizer._seed)
    with ExitStack() as stack:
        store = stored.resume(func, optimizer, ledger, stack, verify_checkpoint) if stored else None
        workers = stack.enter_context(open_workers(n_jobs, [func]))
        planner = EvaluationPlanner(optimizer, ledger, workers.size, most, tol, deadline)
        scheduler = Scheduler(planner, workers, workers.size, store, make_task, check_result)
        workers.quarantine.n_suspects = 0  # func may drive a device, so it stays here even after a kill.
        progress = stack.enter_context(closing(EvaluationProgress(planner, verbose, callback)))
        try:
            scheduler.run(deadline, progress, has_result, any_order=random_state is None)
            if not has_result():  # Even the shortest max_time allows one evaluation.
                scheduler.run_jobs(ledger.jobs[:1])
        except BaseException as error:
            planner.finish()
            _attach_result(error, _result(optimizer, ""))
            raise
    planner.finish()
    if progress.was_stopped:
        return _result(optimizer, "The callback asked to stop.")
    if len(ledger.results) >= most:
        return _result(optimizer, "All n_iter evaluations were made.")
    if scheduler.halted:
        return _result(optimizer, "max_time has passed.")
    if tol is not None:
        return _result(optimizer, "No untried setting is left that could gain more than tol.")
    return _result(
        optimizer, f"No untried setting {'was found' if optimizer._region.listed() is None else 'is left'}."
    )


def _check_arguments(
    func: Any, n_iter: Any, tol: Any, max_time: Any, callback: Any, checkpoint: Any, verbose: Any
) -> None:
    if not callable(func):
        raise TypeError(f"func must be a function of a dict of parameters; got {func!r}.")
    if n_iter is not None:
        check_scalar(n_iter, "n_iter", numbers.Integral, min_val=1)
    if tol is not None and not (isinstance(tol, numbers.Real) and float(tol) >= 0):
        raise ValueError(f"tol must be None or a number >= 0; got {tol!r}.")
    if max_time is not None and not (isinstance(max_time, numbers.Real) and float(max_time) > 0):
        raise ValueError(f"max_time must be None or a positive number of seconds; got {max_time!r}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be None or a function of one dict; got {callback!r}.")
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise TypeError(f"checkpoint must be None or the path of a file; got {checkpoint!r}.")
    check_scalar(verbose, "verbose", numbers.Integral, min_val=0)


def _evaluate(params: dict[str, Any], func: Callable[[dict[str, Any]], Any]) -> Any:
    return func(params)


def _plain_value(value: Any, params: dict[str, Any], outcomes: Outcomes) -> Any:
    """Check what the function returned, and give it as a float or a dict of floats, for the checkpoint."""
    if isinstance(value, Crash):
        warnings.warn(f"func killed its process at {params}, which counts as a failure.", stacklevel=2)
        return math.nan
    entries = outcomes.numbers(value, "func's result")
    if not isinstance(value, Mapping):
        return entries[0]
    outcomes.read(value)  # This refuses a dict without any number.
    return {name: entry for name, entry in zip(outcomes.names, entries, strict=True) if entry is not None}


def _attach_result(error: BaseException, result: OptimizeResult) -> None:
    result.update(success=False, message=f"Stopped by {type(error).__name__}.")
    vars(error)["partial_result"] = result
    with suppress(AttributeError):  # A frozen exception takes no note.
        error.add_note(f"The {result.nfev} finished evaluations are in this exception's partial_result.")


def _result(optimizer: BayesianOptimizer, message: str) -> OptimizeResult:
    outcomes, history, front = optimizer._outcomes, optimizer.history_, optimizer.pareto_front_
    values = [value for _, value in history]
    if not front:
        message = _reason_for_no_best(optimizer)
    result = OptimizeResult(
        x=getattr(optimizer, "best_params_", None),
        fun=getattr(optimizer, "best_value_", math.nan),
        success=bool(front),
        message=message,
        nfev=len(values),
        nit=len(values),
        x_iters=[params for params, _ in history],
        func_vals=values if outcomes.is_named else np.array(values),
        optimizer=optimizer,
    )
    if outcomes.n_objectives > 1:
        result.pareto_front = front
    return result


def _reason_for_no_best(optimizer: BayesianOptimizer) -> str:
    outcomes, values = optimizer._outcomes, optimizer._trials([]).values
    if not len(values):
        return "No evaluation was made, since allowed refused every setting that was examined."
    if not np.isfinite(values).any():
        return "Every evaluation failed."
    if not optimizer._is_eligible.any():
        return "No evaluation has a setting that is allowed."
    if outcomes.is_feasible(values).any():
        return "No evaluation that meets the constraints has a value for every objective."
    nearest = outcomes.nearest_row(values)
    misses = outcomes.describe_misses(values[nearest])
    return f"No evaluation meets the constraints. The nearest is {optimizer.history_[nearest][0]}: {misses}."
