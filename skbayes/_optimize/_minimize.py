"""``minimize``: the optimiser's loop around a function."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils import check_scalar

from skbayes._optimize._acquisition import DEFAULT_ACQUISITION
from skbayes._optimize._optimizer import BayesianOptimizer
from skbayes._typing import Seed


def minimize(
    func: Callable[[dict[str, Any]], float],
    space: Any,
    n_iter: int = 50,
    random_state: Seed = None,
    *,
    acquisition: str = DEFAULT_ACQUISITION,
    initial_params: Any = None,
    tol: float | None = None,
) -> OptimizeResult:
    """Minimise an expensive function in few evaluations.

    Parameters
    ----------
    func : callable
        Takes a dict of parameters and returns a number; NaN or an infinity marks a failure.
    space : dict or list of dicts
        Written as ``param_grid`` in :class:`BayesSearchCV`.
    n_iter : int, default=50
        The most evaluations.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the proposals.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        See :class:`BayesianOptimizer`.
    initial_params : dict or list of dicts, default=None
        Settings to try first.
    tol : float, default=None
        Stop once no setting can plausibly gain more than this.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``x`` is the best setting and ``fun`` its value; ``x_iters`` and ``func_vals`` hold the history;
        ``optimizer`` is the :class:`BayesianOptimizer`, to predict, plot or go on with. If every
        evaluation failed, ``success`` is False and ``x`` is None.

    Examples
    --------
    >>> from skbayes import Integer, Real, minimize
    >>> def loss(params):
    ...     return (params["x"] - 1) ** 2 + abs(params["k"] - 3)
    >>> result = minimize(loss, {"x": Real(-3, 3), "k": Integer(0, 9)}, n_iter=30, random_state=0)
    >>> result.x["k"], round(result.x["x"])
    (3, 1)
    """
    check_scalar(n_iter, "n_iter", numbers.Integral, min_val=1)
    if tol is not None and not (isinstance(tol, numbers.Real) and float(tol) >= 0):
        raise ValueError(f"tol must be None or a number >= 0; got {tol!r}.")
    optimizer = BayesianOptimizer(
        space, acquisition=acquisition, initial_params=initial_params, random_state=random_state
    )
    message = "All n_iter evaluations were made."
    for _ in range(n_iter):
        settings = optimizer._propose(1, tol, n_iter)
        if not settings:
            message = "No untried setting is left" + (
                "." if tol is None else " that could gain more than tol."
            )
            break
        optimizer.tell(settings[0], func(dict(settings[0])))
    settings, values = map(list, zip(*optimizer.history_, strict=True))
    success = bool(np.isfinite(np.array(values)).any())
    return OptimizeResult(
        x=optimizer.best_params_ if success else None,
        fun=optimizer.best_value_ if success else np.nan,
        success=success,
        message=message if success else "Every evaluation failed.",
        nfev=len(values),
        nit=len(values),
        x_iters=settings,
        func_vals=np.array(values),
        optimizer=optimizer,
    )
