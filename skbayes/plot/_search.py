"""Plots of searches and optimisers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from skbayes._optimize.surface import Profile
from skbayes._utils.typing import Array
from skbayes.plot._colors import BLUE, COLORS, DARK, GREEN, GREY, LIGHT, ORANGE, RED, series_style
from skbayes.plot._labels import label, labels
from skbayes.plot._layout import add_legend, add_legend_on_top, get_axes, largest, share_bars, side_step
from skbayes.plot._trials import ParameterScale, SearchProgress, read_progress

FAR_OUT = 4  # a result is off the scale if it trails the best by this many ranges of the better 70%
ACQUISITION_HEIGHT = 0.18  # the share of the plot's height that shows the acquisition
MAX_MARKED = 25  # if a parameter has at most this many values, each gets a marker


def _mark_edge(ax: Axes, x: Array, height: float, marker: str, color: str, meaning: str) -> None:
    """Draw markers at a fixed ``height``, from 0 at the bottom of the axes to 1 at the top."""
    if len(x):
        place = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), height), marker, color=color, transform=place, label=meaning)


def _draw_curve(
    ax: Axes, scale: ParameterScale, bands: Array, name: str, rank: int = 0, n_curves: int = 1
) -> None:
    """Draw the mean and the two ends in ``bands`` along a scale, as one of ``n_curves``."""
    (mean, lower, upper), style = bands, series_style(rank)
    if scale.is_numeric:
        ax.fill_between(scale.positions, lower, upper, color=style["color"], alpha=0.18 / n_curves**0.7, lw=0)
        marker = "." if len(mean) <= MAX_MARKED else ""
        ax.plot(scale.positions, mean, **style, marker=marker, label=name)
    else:
        shift = side_step(rank, n_curves)
        ax.vlines(scale.positions + shift, lower, upper, color=style["color"], linestyles=style["linestyle"])
        ax.plot(scale.positions + shift, mean, "o", color=style["color"], label=name)
        ax.set_xlim(-0.5, len(mean) - 0.5)


def _bands(profile: Profile) -> Array:
    """Stack the mean and the two ends of its band along a new first axis."""
    return np.array([profile.mean, profile.lower, profile.upper])


def _limit_view(ax: Axes, bands: Array, sign: int, results: Array | None = None) -> None:
    """Set the vertical limits. The bands are cut on the worse side, where they can be very long."""
    extra = np.empty(0) if results is None else results
    everything, worst = sign * np.append(bands, extra), np.nanmin(sign * np.append(bands[0], extra))
    top = np.nanmax(everything)
    bottom = max(np.nanmin(everything), worst - (top - worst) / 2)
    if top > bottom:
        margin = 0.05 * (top - bottom)
        ax.set_ylim(*sorted([sign * (bottom - margin), sign * (top + margin)]))


def plot_progress(search: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each result, and the best so far, against the fits or trials spent.

    Candidates that were stopped early show the mean of their finished folds. They do not count as best,
    nor do those that miss a limit. Failures and results off the scale are marked on the worse edge.
    With a list of models, each has a colour of its own, and hollow marks are those that do not count.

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
    trials, ax = read_progress(search).as_distances(), get_axes(ax)
    spent, gains = np.cumsum(trials.costs), trials.sign * trials.values
    has_failed = np.isnan(gains)
    best = np.fmax.accumulate(np.where(trials.is_stopped | ~trials.is_feasible, np.nan, gains))
    gap = 0 if has_failed.all() else np.nanmax(gains) - np.nanquantile(gains, 0.3)
    is_far = gains < (np.nanmax(gains) - FAR_OUT * gap if gap > 0 else -np.inf)
    line = BLUE if trials.families is None else GREY
    ax.step(spent, trials.sign * best, where="post", color=line, lw=2, label="best so far")
    kinds = [
        (~trials.is_stopped & trials.is_feasible, DARK, DARK, "finished"),
        (~trials.is_stopped & ~trials.is_feasible, "white", RED, "misses a limit"),
        (trials.is_stopped, "white", ORANGE, "stopped early"),
    ]
    if trials.families is not None:
        kinds, counts = [], ~trials.is_stopped & trials.is_feasible
        for rank, name in enumerate(dict.fromkeys(trials.families)):
            color, is_own = (*COLORS, DARK)[rank % (len(COLORS) + 1)], np.equal(trials.families, name)
            ax.plot([], [], "o", ms=4, color=color, label=label(name))
            kinds += [(is_own & counts, color, color, ""), (is_own & ~counts, "white", color, "")]
    for chosen, face, edge, meaning in kinds:
        if (chosen := chosen & ~has_failed & ~is_far).any():
            ax.plot(spent[chosen], trials.values[chosen], "o", ms=4, mfc=face, mec=edge, label=meaning)
    height, arrow = (0.025, "v") if trials.sign > 0 else (0.975, "^")
    _mark_edge(ax, spent[is_far], height, arrow, DARK, "off the scale")
    _mark_edge(ax, spent[has_failed], height, "x", RED, "failed")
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
    trials = read_progress(search)
    surface = trials.surface()
    profile = surface.profile(names, 200 if len(names) == 1 else 60)
    scales = [ParameterScale(surface, *pair) for pair in zip(names, profile.values, strict=True)]
    bands, ax = _bands(profile), get_axes(ax)
    is_continuous = [scale.is_numeric and len(scale.values) > len(COLORS) for scale in scales]
    if len(names) == 2 and all(is_continuous):
        return _effect_map(ax, trials, scales, bands)

    if len(names) == 1:
        _draw_curve(ax, scales[0], bands, "predicted")
        _mark_edge(ax, scales[0].tried(), 0.02, "|", DARK, "trials")
        add_legend(ax)
    else:
        # The parameter with more values goes on the horizontal axis, and each of the other's gets a curve.
        if (is_continuous[1], len(scales[1].values)) > (is_continuous[0], len(scales[0].values)):
            scales, bands = scales[::-1], bands.swapaxes(1, 2)
        shown = np.sort(largest((trials.sign * bands[0]).max(axis=0), len(COLORS)))
        texts = labels([scales[1].values[i] for i in shown], 24)
        for rank, i in enumerate(shown):
            _draw_curve(ax, scales[0], bands[..., i], texts[rank], rank, len(shown))
        n_values, bands = len(scales[1].values), bands[..., shown]
        note = f"\n(top {len(shown)} of {n_values})" if len(shown) < n_values else ""
        add_legend(ax, label(scales[1].name, 24) + note, beside=True)
    _limit_view(ax, bands, trials.sign)
    scales[0].label_axis(ax.xaxis)
    ax.set_ylabel(trials.value_name)
    return ax


def _effect_map(ax: Axes, trials: SearchProgress, scales: list[ParameterScale], bands: Array) -> Axes:
    """Draw the predicted result over two numeric parameters as filled contours."""
    surface, (x, y) = trials.surface(), (scale.positions for scale in scales)
    for scale, axis in zip(scales, (ax.xaxis, ax.yaxis), strict=True):
        scale.label_axis(axis)
    mean, lower, upper = bands.swapaxes(1, 2)
    # The levels are quantiles. With even levels, one very bad region would leave the rest in one shade.
    levels = np.unique(np.quantile(mean, np.linspace(0, 1, 11)))
    colors = colormaps["viridis" if trials.sign > 0 else "viridis_r"]
    if np.ptp(mean) > 1e-9 * abs(mean).max():
        filled = ax.contourf(x, y, mean, levels, cmap=colors, norm=BoundaryNorm(levels, colors.N))
    else:
        filled = ax.contourf(x, y, np.full_like(mean, mean.mean()), cmap=colors)
    usual_step = np.median(np.diff(list(filled.levels)))
    digits = int(np.clip(np.log10(abs(levels).max() / usual_step + 1) + 2, 3, 8))
    ax.figure.colorbar(filled, ax=ax, label=f"predicted {trials.value_name}", format=f"%.{digits}g")
    # Dashed contours at up to three round values show how much better than predicted the truth may be.
    upside, sign_text = (upper - mean, "+") if trials.sign > 0 else (mean - lower, "−")
    steps = np.unique([float(f"{value:.1g}") for value in np.quantile(upside, [0.15, 0.5, 0.85])])
    if len(steps := steps[(steps > upside.min()) & (steps < upside.max())]):
        lines = ax.contour(x, y, upside, steps, colors="white", linewidths=0.8, linestyles="--")
        for text in ax.clabel(lines, fmt=lambda value: f"{sign_text}{value:g}", fontsize="small"):
            text.set_path_effects([withStroke(linewidth=2, foreground=DARK)])
    tried = np.array([scale.tried() for scale in scales])
    at_best = tried[:, np.nanargmax(np.where(np.isnan(tried).any(axis=0), np.nan, surface.trials.scores))]
    on_top: dict[str, Any] = {"clip_on": False, "zorder": 3}
    ax.scatter(tried[0], tried[1], s=16, color="white", edgecolors=DARK, lw=0.7, label="trials", **on_top)
    ax.scatter(at_best[0], at_best[1], s=150, c=RED, marker="*", edgecolors="white", label="best", **on_top)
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
    shares = read_progress(search).surface().importance()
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
    trials = read_progress(search)
    surface = trials.surface()
    names = [name for name, free in zip(surface.space.names, surface.space.free, strict=True) if free]
    if len(names) != 1 or len(surface.space.branches) > 1:
        raise ValueError("plot_surrogate needs a space with one tuned parameter; use plot_effect for others.")
    profile = surface.profile(names, 400)
    scale, ax = ParameterScale(surface, names[0], profile.values[0]), get_axes(ax)
    x, place = scale.positions, ax.get_xaxis_transform()
    scale.label_axis(ax.xaxis)
    _draw_curve(ax, scale, _bands(profile), "surrogate")
    tried, values = scale.tried(), trials.sign * surface.trials.outcomes.readings(surface.trials.values)[:, 0]
    ax.plot(tried, values, "o", ms=5, color=DARK, label="results")
    _mark_edge(ax, tried[np.isnan(values)], 0.025, "x", RED, "failed")
    _limit_view(ax, _bands(profile), trials.sign, values)
    low, high = ax.get_ylim()
    room = (high - low) * ACQUISITION_HEIGHT / (1 - ACQUISITION_HEIGHT)
    ax.set(ylim=(low - room, high), ylabel=trials.value_name)

    # The step of each value reaches halfway to its neighbours.
    margin = 0 if scale.is_numeric else 0.5
    edges = np.concatenate([x[:1] - margin, (x[1:] + x[:-1]) / 2, x[-1:] + margin])
    # Expected and probable improvement come as logarithms. Every acquisition is scaled to peak at 1.
    gaps = profile.acquisition - profile.acquisition.max()
    heights = np.exp(gaps) if surface.acquisition in ("ei", "pi") else 1 + gaps / (np.ptp(gaps) or 1)
    if not profile.in_play.all():
        ruled_out = 1.0 - profile.in_play
        ax.stairs(ruled_out, edges, fill=True, color=LIGHT, transform=place, zorder=0, label="ruled out")
    heights *= ACQUISITION_HEIGHT
    ax.stairs(heights, edges, fill=True, color=GREEN, alpha=0.6, transform=place, label="acquisition")
    add_legend_on_top(ax)
    return ax
