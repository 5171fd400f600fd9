"""Plots of bandits and of their simulations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import gaussian_filter1d

from skbayes._bandit.estimator import ThompsonBandit
from skbayes._bandit.marginals import draw_rewards
from skbayes._bandit.quadrature import probability_best
from skbayes._bandit.simulate import Simulation
from skbayes._utils.random_state import as_generator
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage
from skbayes.plot._colors import BLUE, COLORS, DARK, GREY, LIGHT, series_style
from skbayes.plot._labels import labels, percent
from skbayes.plot._layout import add_legend, get_axes, largest, name_rows

N_DRAWS = 10_000  # the posterior draws behind each arm's density
MAX_ROUNDS_DRAWN = 2000  # a longer simulation is drawn at this many evenly spaced rounds


def _check_bandit(bandit: Any) -> None:
    if not isinstance(bandit, ThompsonBandit):
        raise TypeError(f"bandit must be a ThompsonBandit; got {type(bandit).__name__}.")


def _add_chances(ax: Axes, chances: Array, meaning: str) -> None:
    """Write a probability to the right of each row."""
    beside = ax.secondary_yaxis("right")
    beside.set_ticks(range(len(chances)), [f"{chance:.0%}" for chance in chances])
    beside.set_ylabel(meaning)


def _drawn_rounds(result: Any) -> Array:
    """Return the indices of the rounds to draw. Refuse anything but a simulation."""
    if not isinstance(result, Simulation):
        raise TypeError(f"result must come from skbayes.simulate_bandit; got {type(result).__name__}.")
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
    X : array-like of shape (n_samples, n_features), default=None
        Contexts to average over, as in :meth:`~skbayes.ThompsonBandit.summary`.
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
    _check_bandit(bandit)
    quantile, (marginals, is_informed, _) = check_coverage(coverage), bandit._overall(X)
    if not is_informed:
        raise ValueError("The rewards have not varied yet, so their scale is unknown; plot after some have.")
    draws, chances = (
        draw_rewards(marginals, N_DRAWS, as_generator(random_state)),
        probability_best(marginals)[0],
    )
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
    _add_chances(ax, chances[shown], "chance of being best")
    return ax


def plot_lift(
    bandit: ThompsonBandit,
    control: Any,
    X: Any = None,
    *,
    coverage: float = 0.95,
    max_shown: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot each arm's relative gain over a control, with its interval and its chance of being better.

    Parameters
    ----------
    bandit : ThompsonBandit
        The bandit.
    control : str or number
        The arm to compare with.
    X : array-like of shape (n_samples, n_features), default=None
        Contexts to average over, as in :meth:`~skbayes.ThompsonBandit.lift`.
    coverage : float, default=0.95
        The probability that each interval holds.
    max_shown : int, default=20
        The most arms to show; those of the highest lift come first.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import ThompsonBandit
    >>> from skbayes.plot import plot_lift
    >>> bandit = ThompsonBandit().fit(None, ["old", "new"], reward=[0.10, 0.12], sample_weight=5000)
    >>> plot_lift(bandit, "old").get_xlabel()
    'lift over old, with 95% interval'
    """
    _check_bandit(bandit)
    table = bandit.lift(control, X, coverage)
    if not len(table["arm"]):
        raise ValueError("The bandit has no arm but the control, so there is no lift to plot.")
    if not np.isfinite(table["upper"]).all():
        raise ValueError(f"The lift cannot be plotted. {table.parts[1]}")
    shown = largest(table["lift"], max_shown)
    ax, rows = get_axes(ax, len(shown)), np.arange(len(shown))
    ax.axvline(0, color=GREY, lw=1)
    ax.hlines(rows, table["lower"][shown], table["upper"][shown], color=BLUE, lw=2)
    ax.plot(table["lift"][shown], rows, "o", ms=5, color=DARK)
    name_rows(ax, table["arm"].tolist(), shown)
    ax.set_xlabel(f"lift over {labels([control])[0]}, with {percent(coverage)} interval")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _add_chances(ax, table["P(better)"][shown], "chance of being better")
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
    rounds = _drawn_rounds(result)
    shares = result.share(max((rounds[-1] + 1) // 20, 1) if window is None else window)[rounds].T
    shown = largest(shares.sum(axis=1), len(COLORS))
    layers, names = list(shares[shown]), labels(result.arms[shown].tolist(), 24)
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
    results: list[Any] = list(named.values())
    all_rounds = [_drawn_rounds(simulation) for simulation in results]
    ax = get_axes(ax)
    for index, name in enumerate(labels(list(named), 30)):
        rounds, style = all_rounds[index], series_style(index)
        regret = results[index].regret[:, rounds]
        band = np.quantile(regret, [0.1, 0.9], axis=0)
        ax.fill_between(rounds + 1, *band, color=style["color"], alpha=0.2, lw=0)
        ax.plot(rounds + 1, regret.mean(axis=0), **style, lw=2, label=name)
    # The even split's regret soon dwarfs the others, so the height of the view is set without it.
    top, rounds = ax.get_ylim()[1], all_rounds[0]
    even = results[0].even_split_regret[:, rounds].mean(axis=0)
    ax.plot(rounds + 1, even, color=GREY, lw=1, label="even split")
    ax.set(xlabel="round", ylabel="cumulative regret", ylim=(0, min(ax.get_ylim()[1], 1.5 * top)))
    ax.margins(x=0)
    add_legend(ax)
    return ax
