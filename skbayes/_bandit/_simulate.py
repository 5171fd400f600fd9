"""Play a bandit against a known world."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array, check_consistent_length, check_scalar

from skbayes._bandit import _inputs
from skbayes._bandit._estimator import ThompsonBandit
from skbayes._random import as_generator
from skbayes._typing import Array, Seed


@dataclass(repr=False, eq=False)
class Simulation:
    """What :func:`skbayes.simulate_bandit` returns; its attributes are listed there."""

    arms: Array
    choices: Array
    rewards: Array
    regret: Array
    even_split_regret: Array
    bandit: ThompsonBandit

    def share(self, window: int = 100) -> Array:
        """Return each arm's share of the last ``window`` decisions over all runs, (n_rounds, n_arms)."""
        check_scalar(window, "window", Integral, min_val=1)
        totals = np.column_stack([(self.choices == arm).mean(axis=0) for arm in self.arms]).cumsum(axis=0)
        totals[window:] = totals[window:] - totals[:-window]
        return totals / totals.sum(axis=1, keepdims=True)

    def __repr__(self) -> str:
        n_runs, n_rounds = self.regret.shape
        return (
            f"Simulation({n_runs} x {n_rounds} rounds, regret {self.regret[:, -1].mean():.4g}, "
            f"against {self.even_split_regret[:, -1].mean():.4g} for an even split)"
        )


def simulate_bandit(
    bandit: ThompsonBandit,
    means: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    n_rounds: int | None = None,
    batch_size: int = 1,
    noise_std: float = 1.0,
    n_runs: int = 1,
    random_state: Seed = None,
) -> Simulation:
    """Play a fresh clone of a bandit against known arms or a labelled data set.

    Parameters
    ----------
    bandit : ThompsonBandit
        The policy. Without ``arms``, it takes them from ``means`` or ``y``.
    means : dict, or array-like of shape (n_arms,) or (n_rounds, n_arms), default=None
        Each arm's expected reward: by name in a dict or a data frame, otherwise in the order of the
        bandit's ``arms``. One row per round, played in order, lets it drift or depend on X.
    X : array-like of shape (n_samples, n_features), default=None
        The contexts.
    y : array-like of shape (n_samples,), default=None
        Labels, in place of ``means``: the right one earns 1 and any other 0. Each run shuffles the rows.
    n_rounds : int, default=None
        The number of decisions: by default the number of rows, or 1000 without any.
    batch_size : int, default=1
        Rewards arrive after this many decisions.
    noise_std : float, default=1.0
        The noise around ``means`` under the ``"gaussian"`` likelihood.
    n_runs : int, default=1
        The number of independent runs.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the rewards and the bandit's draws. By default, the bandit's own ``random_state``.

    Returns
    -------
    result
        With these attributes:

        - ``regret``, (n_runs, n_rounds): the expected reward lost against the best arm, cumulated.
        - ``even_split_regret``: the same for a policy that chooses uniformly.
        - ``choices`` and ``rewards``, (n_runs, n_rounds): the arms played and what they earned.
        - ``share(window=100)``, (n_rounds, n_arms): each arm's share of the recent decisions.
        - ``arms``, sorted, and ``bandit``, as the last run left it.

    Examples
    --------
    >>> from skbayes import ThompsonBandit, simulate_bandit
    >>> result = simulate_bandit(ThompsonBandit(), {"old": 0.1, "new": 0.3}, random_state=0)
    >>> round(float(result.even_split_regret[0, -1]))
    100
    >>> bool(result.regret[0, -1] < 20)
    True
    """
    if not isinstance(bandit, ThompsonBandit):
        raise TypeError(f"bandit must be a ThompsonBandit; got {type(bandit).__name__}.")
    if (means is None) == (y is None):
        raise ValueError("Give either means, the arms' expected rewards, or y, the right labels.")
    check_scalar(batch_size, "batch_size", Integral, min_val=1)
    check_scalar(n_runs, "n_runs", Integral, min_val=1)
    if not isinstance(noise_std, Real) or not 0 <= float(noise_std) < np.inf:
        raise ValueError(f"noise_std must be a finite number, at least 0; got {noise_std!r}.")
    arms, table = _known_means(bandit, means) if y is None else _labelled_means(bandit, y)
    if X is not None and len(table) == 1:
        table = np.broadcast_to(table, (_inputs.count_rows(X), len(arms)))
    check_consistent_length(X, table)
    n_rows = len(table) if len(table) > 1 or X is not None else None
    n_rounds = check_scalar(
        (n_rows or 1000) if n_rounds is None else n_rounds, "n_rounds", Integral, min_val=1, max_val=n_rows
    )

    rng, runs = as_generator(bandit.random_state if random_state is None else random_state), []
    for _ in range(n_runs):
        player = clone(bandit).set_params(arms=arms, random_state=int(rng.integers(2**63)))
        rows = np.arange(n_rounds) % len(table) if y is None else rng.permutation(len(table))[:n_rounds]
        truth = table[rows][:, np.argsort(arms)]
        if bandit.likelihood == "bernoulli":
            outcomes = (rng.random(truth.shape) < truth).astype(float)
        else:
            outcomes = truth + (y is None) * noise_std * rng.standard_normal(truth.shape)
        chosen = _play(player, None if X is None else _safe_indexing(X, rows), outcomes, batch_size)
        played, best = (np.arange(n_rounds), chosen), truth.max(axis=1)
        runs.append(
            (
                player.classes_[chosen],
                outcomes[played],
                (best - truth[played]).cumsum(),
                (best - truth.mean(axis=1)).cumsum(),
            )
        )
    choices, rewards, regret, even_split_regret = map(np.array, zip(*runs, strict=True))
    return Simulation(player.classes_, choices, rewards, regret, even_split_regret, player)


def _play(player: ThompsonBandit, X: Any, outcomes: Array, batch_size: int) -> Array:
    chosen = np.empty(len(outcomes), np.intp)
    for start in range(0, len(outcomes), batch_size):
        rounds = np.arange(start, min(start + batch_size, len(outcomes)))
        contexts = None if X is None else _safe_indexing(X, rounds)
        arms = player.select(contexts, len(rounds))
        chosen[rounds] = np.searchsorted(player.classes_, arms)
        player.partial_fit(contexts, arms, outcomes[rounds, chosen[rounds]])
    return chosen


def _known_means(bandit: ThompsonBandit, means: Any) -> tuple[list[Any], Array]:
    """Return the arms and their means, (1, K) or (n_rounds, K)."""
    names = None
    if hasattr(means, "columns"):
        names = list(means.columns)
    elif isinstance(means, Mapping) or hasattr(means, "keys"):
        names, means = list(means.keys()), np.transpose([values for _, values in means.items()])
    table = check_array(np.atleast_2d(means), dtype=np.float64, input_name="means")
    arms = _inputs.check_arms(bandit.arms if bandit.arms is not None else names or range(table.shape[1]))
    if table.shape[1] != len(arms) or (names is not None and set(names) != set(arms)):
        raise ValueError(f"means must have one entry for each of the bandit's arms, {arms[:10]!r}.")
    if bandit.likelihood == "bernoulli" and (table.min() < 0 or table.max() > 1):
        raise ValueError("means lie outside [0, 1]; use likelihood='gaussian' for amounts.")
    return arms, table if names is None else table[:, [names.index(arm) for arm in arms]]


def _labelled_means(bandit: ThompsonBandit, y: Any) -> tuple[list[Any], Array]:
    labels = _inputs.as_labels(y)
    arms = _inputs.check_arms(dict.fromkeys(labels.tolist()) if bandit.arms is None else bandit.arms)
    return arms, (_inputs.encode(labels, np.array(arms))[:, None] == np.arange(len(arms))).astype(float)
