"""Plots of searches and optimisers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from skbayes._optimize._landscape import Landscape, Profile
from skbayes._typing import Array
from skbayes.plot._style import (
    BLUE,
    COLORS,
    DARK,
    GREEN,
    LIGHT,
    ORANGE,
    RED,
    add_legend,
    add_legend_on_top,
    get_axes,
    label,
    largest,
    series_style,
    share_bars,
)
from skbayes.plot._trials import Ruler, Trials, read_trials

FAR_OUT = 4  # times the range of the better 70% of the results: worse ones would flatten the rest
STRIP = 0.18  # the acquisition's share of the height
MAX_MARKED = 25  # so few values of a parameter get a marker each


def _on_edge(ax: Axes, x: Array, height: float, marker: str, color: str, meaning: str) -> None:
    if len(x):
        place = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), height), marker, color=color, transform=place, label=meaning)


def _tried(landscape: Landscape, rulers: Sequence[Ruler]) -> Array:
    """Return where each trial lies along each ruler, (n_rulers, n_trials)."""
    settings = [landscape.space.params(point) for point in landscape.evidence.points]
    return np.array([ruler.locate(settings) for ruler in rulers])


def _curve(ax: Axes, ruler: Ruler, bands: Array, name: str, rank: int = 0, n_curves: int = 1) -> None:
    """Draw the mean and the two ends in ``bands`` along a ruler, as one of ``n_curves``."""
    (mean, lower, upper), style = bands, series_style(rank)
    if ruler.is_numeric:
        ax.fill_between(ruler.positions, lower, upper, color=style["color"], alpha=0.18 / n_curves**0.7, lw=0)
        marker = "." if len(mean) <= MAX_MARKED else ""
        ax.plot(ruler.positions, mean, **style, marker=marker, label=name)
    else:
        shift = 0.6 * ((rank + 0.5) / n_curves - 0.5)
        ax.vlines(ruler.positions + shift, lower, upper, color=style["color"], linestyles=style["linestyle"])
        ax.plot(ruler.positions + shift, mean, "o", color=style["color"], label=name)
        ax.set_xlim(-0.5, len(mean) - 0.5)


def _bands(profile: Profile) -> Array:
    return np.array([profile.mean, profile.lower, profile.upper])


def _frame(ax: Axes, bands: Array, sign: int, results: Array | None = None) -> None:
    """Limit the worse side of the view, where the surrogate's warping makes its bands very long."""
    extra = np.empty(0) if results is None else results
    everything, worst = sign * np.append(bands, extra), np.nanmin(sign * np.append(bands[0], extra))
    top = np.nanmax(everything)
    bottom = max(np.nanmin(everything), worst - (top - worst) / 2)
    if top > bottom:
        margin = 0.05 * (top - bottom)
        ax.set_ylim(*sorted([sign * (bottom - margin), sign * (top + margin)]))


def plot_progress(search: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each result, and the best so far, against the fits or trials spent.

    Candidates that were stopped early show the mean of their finished folds, and do not count as best.
    Failures, and results too bad for the scale, are marked on the worse edge.

    Parameters
    ----------
    search : BayesSearchCV, BayesianOptimizer or result of ``minimize``
        With at least one result.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import Real, minimize
    >>> from skbayes.plot import plot_progress
    >>> result = minimize(lambda p: (p["x"] - 1) ** 2, {"x": Real(-3, 3)}, n_iter=10, random_state=0)
    >>> ax = plot_progress(result)
    """
    trials, ax = read_trials(search), get_axes(ax)
    spent, gains = np.cumsum(trials.costs), trials.sign * trials.values
    has_failed = np.isnan(gains)
    best = np.fmax.accumulate(np.where(trials.is_stopped, np.nan, gains))
    gap = 0 if has_failed.all() else np.nanmax(gains) - np.nanquantile(gains, 0.3)
    is_far = gains < (np.nanmax(gains) - FAR_OUT * gap if gap > 0 else -np.inf)
    ax.step(spent, trials.sign * best, where="post", color=BLUE, lw=2, label="best so far")
    kinds = [
        (~trials.is_stopped, DARK, DARK, "finished"),
        (trials.is_stopped, "white", ORANGE, "stopped early"),
    ]
    for chosen, face, edge, meaning in kinds:
        if (chosen := chosen & ~has_failed & ~is_far).any():
            ax.plot(spent[chosen], trials.values[chosen], "o", ms=4, mfc=face, mec=edge, label=meaning)
    height, arrow = (0.025, "v") if trials.sign > 0 else (0.975, "^")
    _on_edge(ax, spent[is_far], height, arrow, DARK, "off the scale")
    _on_edge(ax, spent[has_failed], height, "x", RED, "failed")
    if (is_far | has_failed).any() and not has_failed.all():
        low, high = np.min(gains[~has_failed & ~is_far]), np.nanmax(gains)
        span = high - low or abs(high) or 1
        ax.set_ylim(*sorted(trials.sign * np.array([low - 0.1 * span, high + 0.05 * span])))
    ax.set(xlabel=trials.cost_name, ylabel=trials.value_name, xlim=(0, 1.03 * spent[-1]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(ax)
    return ax


def plot_effect(search: Any, parameters: str | Sequence[str], *, ax: Axes | None = None) -> Axes:
    """Plot the predicted result along one or two parameters, with the others as in the best trial.

    Bands reach two standard deviations. Two numeric parameters give a map, on which brighter is better and
    dashed contours say how much better the truth may be; if one of them has few values, each value gets a
    curve instead.

    Parameters
    ----------
    search : BayesSearchCV, BayesianOptimizer or result of ``minimize``
        With at least one finite result.
    parameters : str or pair of str
        The names of tuned parameters.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import Real, minimize
    >>> from skbayes.plot import plot_effect
    >>> space = {"rate": Real(1e-3, 1, prior="log-uniform"), "x": Real(-3, 3)}
    >>> result = minimize(lambda p: p["rate"] + p["x"] ** 2, space, n_iter=10, random_state=0)
    >>> plot_effect(result, "rate").get_xscale()
    'log'
    """
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise ValueError(f"parameters must be one name, or two different ones; got {parameters!r}.")
    trials = read_trials(search)
    landscape = trials.landscape()
    profile = landscape.profile(names, 200 if len(names) == 1 else 60)
    rulers = [Ruler(landscape, name, values) for name, values in zip(names, profile.values, strict=True)]
    bands, ax = _bands(profile), get_axes(ax)
    is_continuous = [ruler.is_numeric and len(ruler.values) > len(COLORS) for ruler in rulers]
    if len(names) == 2 and all(is_continuous):
        return _effect_map(ax, trials, rulers, bands)

    if len(names) == 1:
        _curve(ax, rulers[0], bands, "predicted")
        _on_edge(ax, _tried(landscape, rulers)[0], 0.02, "|", DARK, "trials")
        add_legend(ax)
    else:
        if (is_continuous[1], len(rulers[1].values)) > (is_continuous[0], len(rulers[0].values)):
            rulers, bands = rulers[::-1], bands.swapaxes(1, 2)
        shown = np.sort(largest((trials.sign * bands[0]).max(axis=0), len(COLORS)))
        for rank, i in enumerate(shown):
            _curve(ax, rulers[0], bands[..., i], label(rulers[1].values[i], 24), rank, len(shown))
        n_values, bands = len(rulers[1].values), bands[..., shown]
        note = f"\n(top {len(shown)} of {n_values})" if len(shown) < n_values else ""
        add_legend(ax, label(rulers[1].name, 24) + note, beside=True)
    _frame(ax, bands, trials.sign)
    rulers[0].mark(ax.xaxis)
    ax.set_ylabel(trials.value_name)
    return ax


def _effect_map(ax: Axes, trials: Trials, rulers: list[Ruler], bands: Array) -> Axes:
    landscape, (x, y) = trials.landscape(), (ruler.positions for ruler in rulers)
    for ruler, axis in zip(rulers, (ax.xaxis, ax.yaxis), strict=True):
        ruler.mark(axis)
    mean, lower, upper = bands.swapaxes(1, 2)
    # Colours by quantile keep the good region from melting into one shade beside a very bad one.
    levels = np.unique(np.quantile(mean, np.linspace(0, 1, 11)))
    colors = colormaps["viridis" if trials.sign > 0 else "viridis_r"]
    if np.ptp(mean) > 1e-9 * abs(mean).max():
        filled = ax.contourf(x, y, mean, levels, cmap=colors, norm=BoundaryNorm(levels, colors.N))
    else:
        filled = ax.contourf(x, y, np.full_like(mean, mean.mean()), cmap=colors)
    usual_step = np.median(np.diff(list(filled.levels)))
    digits = int(np.clip(np.log10(abs(levels).max() / usual_step + 1) + 2, 3, 8))
    ax.figure.colorbar(filled, ax=ax, label=f"predicted {trials.value_name}", format=f"%.{digits}g")
    reach, way = (upper - mean, "+") if trials.sign > 0 else (mean - lower, "−")
    steps = np.unique([float(f"{value:.1g}") for value in np.quantile(reach, [0.15, 0.5, 0.85])])
    if len(steps := steps[(steps > reach.min()) & (steps < reach.max())]):
        lines = ax.contour(x, y, reach, steps, colors="white", linewidths=0.8, linestyles="--")
        for text in ax.clabel(lines, fmt=lambda value: f"{way}{value:g}", fontsize="small"):
            text.set_path_effects([withStroke(linewidth=2, foreground=DARK)])
    tried = _tried(landscape, rulers)
    at_best = tried[:, np.nanargmax(np.where(np.isnan(tried).any(axis=0), np.nan, landscape.evidence.scores))]
    on_top: dict[str, Any] = {"clip_on": False, "zorder": 3}
    ax.scatter(tried[0], tried[1], s=16, color="white", edgecolors=DARK, lw=0.7, label="trials", **on_top)
    ax.scatter(
        at_best[0], at_best[1], s=150, marker="*", color=RED, edgecolors="white", label="best", **on_top
    )
    ax.plot([], [], "--", color=DARK, lw=0.8, label="may be better by")
    add_legend(ax)
    return ax


def plot_importance(search: Any, *, max_shown: int = 30, ax: Axes | None = None) -> Axes:
    """Plot each parameter's share in the variation of the predicted result, interactions included.

    Parameters
    ----------
    search : BayesSearchCV, BayesianOptimizer or result of ``minimize``
        With at least one finite result.
    max_shown : int, default=30
        The most parameters to show.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import Real, minimize
    >>> from skbayes.plot import plot_importance
    >>> space = {"idle": Real(0, 1), "x": Real(-3, 3)}
    >>> result = minimize(lambda p: p["x"] ** 2, space, n_iter=15, random_state=0)
    >>> plot_importance(result).get_yticklabels()[0].get_text()
    'x'
    """
    shares = read_trials(search).landscape().importance()
    meaning = "share in the variation of the result"
    return share_bars(list(shares), np.array(list(shares.values())), meaning, max_shown, ax)


def plot_surrogate(search: Any, *, ax: Axes | None = None) -> Axes:
    """Plot what a search over one parameter believes, where it would look next, and what it has ruled out.

    The band reaches two standard deviations. The strip at the bottom is the acquisition, scaled to fit.

    Parameters
    ----------
    search : BayesianOptimizer, result of ``minimize`` or BayesSearchCV
        With one tuned parameter, and at least one finite result.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import Real, minimize
    >>> from skbayes.plot import plot_surrogate
    >>> result = minimize(lambda p: abs(p["x"] - 1), {"x": Real(-3, 3)}, n_iter=6, random_state=0)
    >>> ax = plot_surrogate(result)
    """
    trials = read_trials(search)
    landscape = trials.landscape()
    names = [name for name, free in zip(landscape.space.names, landscape.space.free, strict=True) if free]
    if len(names) != 1 or len(landscape.space.branches) > 1:
        raise ValueError("plot_surrogate needs a space with one tuned parameter; use plot_effect for others.")
    profile = landscape.profile(names, 400)
    ruler, ax = Ruler(landscape, names[0], profile.values[0]), get_axes(ax)
    x, place = ruler.positions, ax.get_xaxis_transform()
    ruler.mark(ax.xaxis)
    _curve(ax, ruler, _bands(profile), "surrogate")
    tried, values = _tried(landscape, [ruler])[0], trials.sign * landscape.evidence.scores
    ax.plot(tried, values, "o", ms=5, color=DARK, label="results")
    _on_edge(ax, tried[np.isnan(values)], 0.025, "x", RED, "failed")
    _frame(ax, _bands(profile), trials.sign, values)
    low, high = ax.get_ylim()
    ax.set(ylim=(low - (high - low) * STRIP / (1 - STRIP), high), ylabel=trials.value_name)

    # Each value owns the stretch up to halfway to its neighbours.
    margin = 0 if ruler.is_numeric else 0.5
    edges = np.concatenate([x[:1] - margin, (x[1:] + x[:-1]) / 2, x[-1:] + margin])
    worth = profile.acquisition - profile.acquisition.max()
    worth = np.exp(worth) if landscape.acquisition in ("ei", "pi") else 1 + worth / (np.ptp(worth) or 1)
    if not profile.in_play.all():
        ax.stairs(
            1.0 - profile.in_play, edges, fill=True, color=LIGHT, transform=place, zorder=0, label="ruled out"
        )
    ax.stairs(STRIP * worth, edges, fill=True, color=GREEN, alpha=0.6, transform=place, label="acquisition")
    add_legend_on_top(ax)
    return ax
