"""Plots of bandits and of their simulations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import gaussian_filter1d

from skbayes._bandit._estimator import ThompsonBandit
from skbayes._bandit._simulate import Simulation
from skbayes._regressor import check_coverage
from skbayes._typing import Seed
from skbayes.plot._style import (
    BLUE,
    COLORS,
    DARK,
    GREY,
    LIGHT,
    add_legend,
    get_axes,
    label,
    largest,
    name_rows,
    percent,
    series_style,
)

N_DRAWS = 10_000
MAX_ROUNDS_DRAWN = 2000


def _check_simulation(result: Any) -> Simulation:
    if not isinstance(result, Simulation):
        raise TypeError(f"result must come from skbayes.simulate_bandit; got {type(result).__name__}.")
    return result


def _drawn_rounds(result: Simulation) -> Any:
    n_rounds = result.regret.shape[1]
    return np.linspace(0, n_rounds - 1, min(n_rounds, MAX_ROUNDS_DRAWN)).round().astype(int)


def plot_arms(
    bandit: ThompsonBandit,
    X: Any = None,
    *,
    coverage: float = 0.95,
    max_shown: int = 20,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the posterior of each arm's expected reward, and its chance of being the best.

    The plot is made from draws of its own, and changes nothing in the bandit.

    Parameters
    ----------
    bandit : ThompsonBandit
        The bandit.
    X : array-like of shape (1, n_features), default=None
        One context, if the bandit uses them.
    coverage : float, default=0.95
        The probability that each interval holds.
    max_shown : int, default=20
        The most arms to show; those of the highest median come first.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the draws.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import ThompsonBandit
    >>> from skbayes.plot import plot_arms
    >>> bandit = ThompsonBandit().fit(None, ["a", "b"], reward=[0.10, 0.12], sample_weight=[1000, 1000])
    >>> plot_arms(bandit).get_yticklabels()[0].get_text()
    'b'
    """
    if not isinstance(bandit, ThompsonBandit):
        raise TypeError(f"bandit must be a ThompsonBandit; got {type(bandit).__name__}.")
    if X is not None and np.shape(X)[:1] != (1,):
        raise ValueError(f"X must be one context, of shape (1, n_features); got shape {np.shape(X)}.")
    quantile = check_coverage(coverage)
    draws = bandit.sample_rewards(X, N_DRAWS, random_state).reshape(-1, N_DRAWS)
    if not bandit._model.is_informed:
        raise ValueError("The rewards have not varied yet, so their scale is unknown; plot after some have.")
    chances = bandit.predict_proba(X)[0]
    low, median, high = np.quantile(draws, [1 - quantile, 0.5, quantile], axis=1)
    shown = largest(median, max_shown)
    ax, rows = get_axes(ax, round(1.5 * len(shown))), np.arange(len(shown))
    for row, arm in enumerate(shown):
        counts, edges = np.histogram(draws[arm], 100, tuple(np.quantile(draws[arm], [0.002, 0.998])))
        density = gaussian_filter1d(counts.astype(float), 3)
        centres, top = (edges[1:] + edges[:-1]) / 2, row - 0.65 * density / density.max()
        ax.fill_between(centres, row, top, color=BLUE, alpha=0.4, lw=0)
    ax.hlines(rows, low[shown], high[shown], color=DARK)
    ax.plot(median[shown], rows, "o", ms=4, color=DARK)
    name_rows(ax, bandit.classes_.tolist(), shown)
    ax.set_xlabel(f"expected reward, with {percent(coverage)} interval")
    beside = ax.secondary_yaxis("right")
    beside.set_ticks(rows, [f"{chance:.0%}" for chance in chances[shown]])
    beside.set_ylabel("chance of being best")
    return ax


def plot_traffic(result: Simulation, *, window: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot each arm's share of the decisions over time, averaged over runs.

    Parameters
    ----------
    result : result of :func:`~skbayes.simulate_bandit`
        The simulation. Beyond seven arms, the least played are shown as one.
    window : int, default=None
        Each share is of so many recent decisions; by default a twentieth of the rounds.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import ThompsonBandit, simulate_bandit
    >>> from skbayes.plot import plot_traffic
    >>> ax = plot_traffic(simulate_bandit(ThompsonBandit(), {"old": 0.1, "new": 0.3}, n_rounds=200))
    """
    rounds = _drawn_rounds(_check_simulation(result))
    shares = result.share(max((rounds[-1] + 1) // 20, 1) if window is None else window)[rounds].T
    shown = largest(shares.sum(axis=1), len(COLORS))
    layers, names = list(shares[shown]), [label(arm, 24) for arm in result.arms[shown].tolist()]
    if len(shown) < len(shares):
        layers.append(1 - sum(layers))
        names.append(f"{len(shares) - len(shown)} more")
    ax = get_axes(ax)
    ax.stackplot(rounds + 1, layers, labels=names, colors=[*COLORS, LIGHT], edgecolor="white", lw=0.3)
    ax.set(xlabel="round", ylabel="share of the decisions", ylim=(0, 1))
    ax.margins(x=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, beside=True, reverse=True)
    return ax


def plot_regret(result: Simulation | Mapping[Any, Simulation], *, ax: Axes | None = None) -> Axes:
    """Plot the expected reward lost against the best arm, cumulated, beside that of an even split.

    The curve is the mean over runs, and the band holds the middle 80% of them.

    Parameters
    ----------
    result : result of :func:`~skbayes.simulate_bandit`, or dict of them
        A dict compares policies by name. The even split is that of the first.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import ThompsonBandit, simulate_bandit
    >>> from skbayes.plot import plot_regret
    >>> ax = plot_regret(simulate_bandit(ThompsonBandit(), {"old": 0.1, "new": 0.3}, n_rounds=200))
    """
    named = result if isinstance(result, Mapping) and result else {"Thompson sampling": result}
    results = [_check_simulation(value) for value in named.values()]
    ax = get_axes(ax)
    for index, (name, simulation) in enumerate(zip(named, results, strict=True)):
        rounds, style = _drawn_rounds(simulation), series_style(index)
        regret = simulation.regret[:, rounds]
        ax.fill_between(
            rounds + 1, *np.quantile(regret, [0.1, 0.9], axis=0), color=style["color"], alpha=0.2, lw=0
        )
        ax.plot(rounds + 1, regret.mean(axis=0), **style, lw=2, label=label(name, 30))
    # The even split grows in a straight line, and must not flatten the curves that matter.
    top, rounds = ax.get_ylim()[1], _drawn_rounds(results[0])
    even = results[0].even_split_regret[:, rounds].mean(axis=0)
    ax.plot(rounds + 1, even, color=GREY, lw=1, label="even split")
    ax.set(xlabel="round", ylabel="cumulative regret", ylim=(0, min(ax.get_ylim()[1], 1.5 * top)))
    ax.margins(x=0)
    add_legend(ax)
    return ax
