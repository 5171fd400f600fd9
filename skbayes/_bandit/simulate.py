"""Play a bandit against arms whose expected rewards are known, to measure its regret and its stops."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array, check_consistent_length, check_scalar

from skbayes._bandit.estimator import ThompsonBandit
from skbayes._bandit.inputs.arms import as_labels, check_arms, encode
from skbayes._bandit.inputs.rewards import check_rewards
from skbayes._bandit.inputs.values import count_rows
from skbayes._bandit.rewards.families import Noise, check_likelihood
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report, Table
from skbayes._utils.tables.frames import column_names, index_rows, is_table
from skbayes._utils.typing import Array, Seed


@dataclass(repr=False, eq=False)
class Simulation:
    """What :func:`skbayes.simulate_bandit` returns; its attributes are listed there."""

    arms: Array
    choices: Array
    rewards: Array
    regret: Array
    even_split_regret: Array
    bandit: ThompsonBandit
    # The rest have one entry for each run, and are None without a rule for stopping.
    stopped: Any = None
    duration: Any = None
    loss: Any = None
    wrong: Any = None

    def share(self, window: int = 100) -> Array:
        """Return each arm's share of the last ``window`` decisions over all runs, (n_rounds, n_arms)."""
        check_scalar(window, "window", Integral, min_val=1)
        totals = np.column_stack([(self.choices == arm).mean(axis=0) for arm in self.arms]).cumsum(axis=0)
        totals[window:] = totals[window:] - totals[:-window]
        return totals / totals.sum(axis=1, keepdims=True)

    def summary(self) -> Report:
        """Tabulate the runs: their regret and, with a rule for stopping, their length and their choice."""
        columns = {"run": np.arange(len(self.regret)), "regret": self.regret[:, -1]}
        if self.stopped is not None:
            columns |= {name: getattr(self, name) for name in ("stopped", "duration", "wrong", "loss")}
        return Report("Simulated runs", [f"{self._describe()}.", Table("", columns)])

    def _describe(self) -> str:
        n_runs, n_rounds = self.regret.shape
        text = (
            f"{n_runs} x {n_rounds} rounds, regret {self.regret[:, -1].mean():.4g}, "
            f"against {self.even_split_regret[:, -1].mean():.4g} for an even split"
        )
        if self.stopped is None:
            return text
        if not self.stopped.any():
            return f"{text}; none stopped"
        median, late = np.quantile(self.duration[self.stopped], [0.5, 0.9], method="inverted_cdf")
        return (
            f"{text}; {self.stopped.mean():.0%} stopped, half of those by round {median} and nine in ten by "
            f"round {late}; {self.wrong[self.stopped].mean():.1%} of the stops picked wrongly"
        )

    def __repr__(self) -> str:
        return f"Simulation({self._describe()})"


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
    threshold: float | None = None,
    period: bool | int = False,
    order_rate: Any = 0.05,
    error_rate: float | None = None,
) -> Simulation:
    """Play a fresh clone of a bandit against known arms or a labelled data set.

    Parameters
    ----------
    bandit : ThompsonBandit
        The policy. Without ``arms``, it takes them from ``means`` or ``y``.
    means : dict, or array-like of shape (n_arms,) or (n_rows, n_arms), default=None
        Each arm's expected reward: by name in a dict or a data frame, otherwise in the order of the
        bandit's ``arms``. Several rows, played in order, let it change over time or depend on X. If there
        are more rounds than rows, each row lasts equally long, as with one row for each day.
    X : array-like of shape (n_samples, n_features), default=None
        The contexts.
    y : array-like of shape (n_samples,), default=None
        Labels, in place of ``means``: the right one earns 1 and any other 0. Each run shuffles the rows.
    n_rounds : int, default=None
        The number of decisions: by default the number of rows, or 1000 without any.
    batch_size : int, default=1
        Rewards arrive after this many decisions.
    noise_std : float, default=1.0
        The noise around ``means`` under ``"gaussian"``. Under ``"revenue"``, the standard deviation of the
        log of an order's size.
    n_runs : int, default=1
        The number of independent runs.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the rewards and the bandit's draws. By default, the bandit's own ``random_state``.
    threshold : float, default=None
        Ask ``should_stop(threshold)`` after each batch. Once it agrees, the run plays its leading arm.
    period : bool or int, default=False
        Whether to tell the bandit the period: True makes each batch one, and a number so many rounds.
    order_rate : float or dict, default=0.05
        Under ``"revenue"``, the share of visitors who order, or a dict of it by arm. ``means`` is the
        revenue per visitor.
    error_rate : float, default=None
        Ask ``winner(error_rate)`` after each batch, in place of ``should_stop``, and stop when there is one.

    Returns
    -------
    result
        With these attributes:

        - ``regret``, (n_runs, n_rounds): the expected reward lost against the best arm, cumulated.
        - ``even_split_regret``: the same for a policy that chooses uniformly.
        - ``choices`` and ``rewards``, (n_runs, n_rounds): the arms played and what they earned.
        - ``share(window=100)``, (n_rounds, n_arms): each arm's share of the recent decisions.
        - ``arms``, sorted, and ``bandit``, as the last run left it.
        - ``summary()``: a table of the runs, with ``to_frame()``.

        With a ``threshold`` or an ``error_rate``, these have one entry for each run:

        - ``stopped``, and ``duration``: the rounds until it stopped, or all of them.
        - ``loss``: the reward per decision that its final arm gives up against the best, over all rounds.
        - ``wrong``: whether it stopped with a loss or, as a winner, named one of several equally good arms.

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
    if not isinstance(noise_std, Real) or not 0 <= float(noise_std) < 1e59:
        raise ValueError(f"noise_std must be a number from 0 to 1e59; got {noise_std!r}.")
    if threshold is not None and error_rate is not None:
        raise ValueError("Give threshold or error_rate, not both: each is a rule for stopping.")
    rule = None if threshold is None else lambda player: player.should_stop(threshold)
    rule = rule if error_rate is None else lambda player: player.winner(error_rate) is not None
    period_size = batch_size if period is True else check_scalar(period or 0, "period", Integral, min_val=0)
    family = check_likelihood(bandit.likelihood)
    arms, table = _known_means(bandit, means) if y is None else _labelled_means(bandit, y)
    noise = Noise(noise_std, _check_order_rates(order_rate, sorted(arms)))
    if X is not None and len(table) == 1:
        table = np.broadcast_to(table, (count_rows(X), len(arms)))
    check_consistent_length(X, table)
    n_rows = len(table) if len(table) > 1 or X is not None else None
    most = None if X is None and y is None else n_rows
    n_rounds = (n_rows or 1000) if n_rounds is None else n_rounds
    check_scalar(n_rounds, "n_rounds", Integral, min_val=1, max_val=most)
    check_memory(int(n_rounds) * (8 * int(n_runs) + 3 * len(arms)), "Lower n_rounds or n_runs.")
    rounds = np.arange(n_rounds)
    rows = rounds * len(table) // max(n_rounds, len(table))
    periods = rounds // period_size if period_size else None

    rng, runs, endings = as_generator(bandit.random_state if random_state is None else random_state), [], []
    for _ in range(n_runs):
        player = clone(bandit).set_params(arms=arms, random_state=int(rng.integers(2**63)))
        if y is not None:
            rows = rng.permutation(len(table))[:n_rounds]
        truth, contexts = table[rows][:, np.argsort(arms)], None if X is None else index_rows(X, rows)
        outcomes = family.simulate(truth, noise, rng) if y is None else truth
        chosen, stop = _play(player, contexts, outcomes, batch_size, periods, rule)
        if rule is not None:
            final = player._overall(None).marginals.mean_reward().argmax()
            if stop and error_rate is not None:
                final = player.classes_.tolist().index(player.winner(error_rate))
            chosen[stop or n_rounds :], losses = final, truth.mean(axis=0).max() - truth.mean(axis=0)
            is_best = losses <= 1e-12 * abs(truth).max()
            is_wrong = not is_best[final] or (error_rate is not None and is_best.sum() > 1)
            endings.append((stop is not None, stop or n_rounds, losses[final], stop is not None and is_wrong))
        played, best = (rounds, chosen), truth.max(axis=1)
        regret, even_split_regret = (best - truth[played]).cumsum(), (best - truth.mean(axis=1)).cumsum()
        runs.append((player.classes_[chosen], outcomes[played], regret, even_split_regret))
    choices, rewards, regret, even_split_regret = map(np.array, zip(*runs, strict=True))
    stops = map(np.array, zip(*endings, strict=True))
    return Simulation(player.classes_, choices, rewards, regret, even_split_regret, player, *stops)


def _play(
    player: ThompsonBandit, X: Any, outcomes: Array, batch_size: int, periods: Array | None, rule: Any
) -> tuple[Array, int | None]:
    """Return the position of the arm played in each round, and the number of rounds until a stop, if any."""
    chosen = np.empty(len(outcomes), np.intp)
    for start in range(0, len(outcomes), batch_size):
        rounds = np.arange(start, min(start + batch_size, len(outcomes)))
        contexts = None if X is None else index_rows(X, rounds)
        arms = player.select(contexts, len(rounds))
        chosen[rounds] = np.searchsorted(player.classes_, arms)
        period = None if periods is None else periods[rounds]
        player.partial_fit(contexts, arms, outcomes[rounds, chosen[rounds]], period=period)
        if rule is not None and rule(player):
            return chosen, int(rounds[-1]) + 1
    return chosen, None


def _check_order_rates(order_rate: Any, arms: list[Any]) -> Array:
    if hasattr(order_rate, "keys") and set(order_rate.keys()) == set(arms):
        rates = [order_rate[arm] for arm in arms]
    else:
        rates = [order_rate] * len(arms)
    if not all(isinstance(rate, Real) and 0 < float(rate) <= 1 for rate in rates):
        raise ValueError(
            f"order_rate must lie in (0, 1], or be a dict of that for all arms; got {order_rate!r}."
        )
    return np.array(rates, dtype=float)


def _known_means(bandit: ThompsonBandit, means: Any) -> tuple[list[Any], Array]:
    """Return the arms and their means, (1, K) or (n_rounds, K)."""
    names = None
    if is_table(means):
        names = column_names(means)
    elif hasattr(means, "keys"):
        names, columns = list(means.keys()), [np.ravel(values) for _, values in means.items()]
        if len(lengths := {len(column) for column in columns} - {1}) > 1:
            raise ValueError(f"means needs one value or equally many for each arm; got {sorted(lengths)}.")
        means = np.transpose(np.broadcast_arrays(*columns))
    elif callable(means):
        raise ValueError("means must hold numbers, not a function; give one row for each day or round.")
    table = check_array(np.atleast_2d(means), dtype=np.float64, input_name="means")
    given = bandit.arms if bandit.arms is not None else names or bandit._given_arms()
    arms = check_arms(range(table.shape[1]) if given is None else given)
    if table.shape[1] != len(arms) or (names is not None and set(names) != set(arms)):
        raise ValueError(f"means must have one entry for each of the bandit's arms, {arms[:10]!r}.")
    if abs(table).max() > 1e59:
        raise ValueError("means has values beyond 1e59, whose moments would overflow; rescale them.")
    check_rewards(table.ravel(), table.size, check_likelihood(bandit.likelihood).kind, "means")
    return arms, table if names is None else table[:, [names.index(arm) for arm in arms]]


def _labelled_means(bandit: ThompsonBandit, y: Any) -> tuple[list[Any], Array]:
    labels = as_labels(y)
    arms = check_arms(dict.fromkeys(labels.tolist()) if bandit.arms is None else bandit.arms)
    check_memory(len(labels) * len(arms), "y has too many different labels; is it a class?")
    return arms, (encode(labels, np.array(arms))[:, None] == np.arange(len(arms))).astype(float)
