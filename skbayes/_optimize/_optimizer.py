"""``BayesianOptimizer``: ask for settings, tell their results."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skbayes._optimize._acquisition import ACQUISITIONS, DEFAULT_ACQUISITION
from skbayes._optimize._landscape import Landscape
from skbayes._optimize._proposer import Proposer
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import Evidence
from skbayes._random import as_generator
from skbayes._typing import Array, Seed

MAX_BATCH = 10_000
MAX_VALUE = 1e300  # so that the difference of two values is finite


class BayesianOptimizer:
    """Find the best settings of an experiment or a simulation in few trials.

    Results may come in any order, for settings that were never proposed, and more than once. The
    optimiser can be pickled at any time, and goes on as it would have.

    Parameters
    ----------
    space : dict or list of dicts
        Written as ``param_grid`` in :class:`BayesSearchCV`.
    direction : {"minimize", "maximize"}, default="minimize"
        Which values are better.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        How the next setting is chosen: by expected improvement, probability of improvement, a
        confidence bound, or a draw from the surrogate.
    initial_params : dict or list of dicts, default=None
        Settings to propose first.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the proposals.

    Examples
    --------
    >>> from skbayes import BayesianOptimizer, Real
    >>> optimizer = BayesianOptimizer({"x": Real(-5, 5)}, random_state=0)
    >>> for _ in range(15):
    ...     params = optimizer.ask()
    ...     optimizer.tell(params, (params["x"] - 2) ** 2)
    >>> round(optimizer.best_params_["x"], 1)
    2.0
    """

    def __init__(
        self,
        space: Any,
        direction: str = "minimize",
        *,
        acquisition: str = DEFAULT_ACQUISITION,
        initial_params: Any = None,
        random_state: Seed = None,
    ) -> None:
        if direction not in ("minimize", "maximize"):
            raise ValueError(f"direction must be 'minimize' or 'maximize'; got {direction!r}.")
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"acquisition must be one of {ACQUISITIONS}; got {acquisition!r}.")
        self.space, self.direction, self.acquisition = space, direction, acquisition
        # Points hold positions in the lists of choices, so later edits of those must not reach them.
        self._grid = [{name: copy.copy(v) for name, v in branch.items()} for branch in Space(space).grid]
        self._seed = int(as_generator(random_state).integers(2**62))
        self._initial = [] if initial_params is None else self._locate(initial_params, "initial_params")
        self._told: list[Array] = []
        self._values: list[float] = []
        self._pending: list[Array] = []
        self._hyperparameters: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_space", "_landscape")}

    def __repr__(self) -> str:
        return f"<BayesianOptimizer: {len(self._told)} results, {len(self._pending)} pending>"

    @cached_property
    def _space(self) -> Space:
        return Space(self._grid)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self._space, self._evidence(self._pending), self.acquisition, self._sign)

    @property
    def _sign(self) -> int:
        return 1 if self.direction == "maximize" else -1

    def _locate(self, params: Any, argument: str = "params") -> list[Array]:
        settings = params if isinstance(params, list | tuple) else [params]
        return [self._space.point(setting, argument) for setting in settings]

    def _evidence(self, pending: list[Array]) -> Evidence:
        points = np.reshape(self._told + pending, (-1, len(self._space.axes)))
        scores = self._sign * np.array(self._values + [np.nan] * len(pending))
        scores = np.where(np.isfinite(scores), np.clip(scores, -MAX_VALUE, MAX_VALUE), np.nan)
        return Evidence(points, scores, np.zeros(len(points)), np.arange(len(points)) >= len(self._told))

    def _propose(self, n: int, tol: float | None = None, budget: float = np.inf) -> list[dict[str, Any]]:
        """Return n settings, which become pending; or none, with nothing changed."""
        proposer = Proposer(self._space, self._seed, self.acquisition, self._initial)
        pending, hyperparameters = list(self._pending), self._hyperparameters
        for _ in range(n):
            proposal = proposer.propose(self._evidence(pending), hyperparameters, tol, budget)
            if proposal is None:
                return []
            point, hyperparameters = proposal
            pending.append(point)
        self._pending, self._hyperparameters = pending, hyperparameters
        return [self._space.params(point) for point in pending[-n:]]

    def ask(self, n: int | None = None) -> Any:
        """Propose settings that have been neither told nor proposed before.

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
        settings = self._propose(count)
        if not settings:
            raise ValueError(f"The space is exhausted: it has fewer than {count} untried settings. Widen it.")
        return settings[0] if n is None else settings

    def tell(self, params: Any, value: Any) -> None:
        """Record results. If one is refused, none is recorded.

        Parameters
        ----------
        params : dict or list of dicts
            Settings in the space.
        value : float or list of floats
            Their results. NaN or an infinity marks a failure, which the search moves away from.
        """
        points = self._locate(params)
        values = np.ravel(value)
        if values.dtype.kind not in "biuf" or len(values) != len(points):
            raise ValueError(
                f"value must be one number for each setting, or NaN for a failure; got {value!r}."
            )
        keys = set(map(self._space.key, points))
        self._pending = [point for point in self._pending if self._space.key(point) not in keys]
        self._told += points
        self._values += values.astype(float).tolist()
        vars(self).pop("_landscape", None)

    def predict(self, params: Any, return_std: bool = False) -> Any:
        """Predict the noise-free result of settings.

        Parameters
        ----------
        params : dict or list of dicts
            Settings in the space.
        return_std : bool, default=False
            Also return the uncertainty.

        Returns
        -------
        value : float or ndarray
            The posterior median; an array for a list of settings.
        std : float or ndarray
            Half the width of the central 68% interval. Only with ``return_std``.
        """
        points = np.reshape(self._locate(params), (-1, len(self._space.axes)))
        value: Any
        std: Any
        value, std = self._landscape.predict(points)
        if isinstance(params, Mapping):
            value, std = float(value[0]), float(std[0])
        return (value, std) if return_std else value

    def _best_row(self) -> int:
        scores = self._evidence([]).scores
        if np.isnan(scores).all():
            raise AttributeError("There is no best result yet: tell a finite value first.")
        return int(np.nanargmax(scores))

    @property
    def best_params_(self) -> dict[str, Any]:
        """The setting with the best result so far."""
        return self._space.params(self._told[self._best_row()])

    @property
    def best_value_(self) -> float:
        """The best result so far."""
        return self._values[self._best_row()]

    @property
    def history_(self) -> list[tuple[dict[str, Any], float]]:
        """Each setting with its result, in the order told."""
        return list(zip(map(self._space.params, self._told), self._values, strict=True))

    @property
    def share_in_play_(self) -> float:
        """The share of the space that confidence bounds have not ruled out."""
        return self._landscape.share_in_play() if np.isfinite(self._values).any() else 1.0
