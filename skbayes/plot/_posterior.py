"""Plots of what a model believes along the user's columns."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils import check_consistent_length, check_scalar

from skbayes._utils.tables.frames import take_rows
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage
from skbayes.plot._colors import DARK, GREY, ORANGE, series_style
from skbayes.plot._labels import percent
from skbayes.plot._layout import add_legend_on_top, get_axes, side_step
from skbayes.plot._response import Response
from skbayes.plot._slice import GAP, Slice
from skbayes.plot._unwrap import one_output, transform, unwrap

MAX_POINTS = 2000  # the most data points in a scatter plot
MAP_POINTS = 60  # the points along each side of a map
GAP_OFFSET = 0.1  # Gaps stand this share of the axis beyond its end.
N_BINS, MIN_BIN_ROWS = 10, 20  # A classifier's labels are averaged in up to so many bins of so many rows.
FAR = 3  # A point that lies this many times the height of the bands beyond them is drawn at that distance.


def plot_posterior(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    column: Any = None,
    limits: Any = None,
    output: int = 0,
    coverage: float = 0.95,
    n_draws: int = 3,
    random_state: Seed = 0,
    ax: Any = None,
) -> Any:
    """Plot the posterior along one column, or as maps of its mean and its uncertainty over two.

    Along one column it shows the mean, its bands, a few draws and the data; for a classifier, the probability
    of each class, or of the second of two. A category gets an interval for each level, and the gaps in a
    column of numbers get one at the right.

    Other columns keep the values of a typical row. Each data point is then shown with the predicted effect of
    its own values in those columns taken out.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of this package, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows as the model takes them.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their targets. At most 2,000 are drawn; class labels are averaged in bins. Maps take only its name.
    column : int, str or pair of them, default=None
        The column on the horizontal axis, or the two columns of the maps. Needed if X has more than two.
    limits : (low, high), default=None
        The range to plot; by default that of the column. Maps take one such pair, or None, for each column.
    output : int, default=0
        Which of several outputs to plot, or which of three or more classes to map.
    coverage : float, default=0.95
        The probability that each band holds.
    n_draws : int, default=3
        The number of functions drawn from a regressor's posterior along numbers or dates.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the draws.
    ax : matplotlib Axes, or two for the maps, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes, or an array of two for the maps
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.plot import plot_posterior
    >>> X, y = [[0], [1], [2], [4], [5]], [0.1, 0.8, 0.9, -0.8, -1.0]
    >>> ax = plot_posterior(FeatureGPRegressor().fit(X, y), X, y, limits=(-2, 8))
    """
    check_scalar(n_draws, "n_draws", Integral, min_val=0)
    check_coverage(coverage)
    response = Response(model, output, y)
    if column is None and Slice(X, 0).X.shape[1] == 2:
        column = [0, 1]
    # The name of a column in pandas may itself be a tuple.
    if isinstance(column, list | tuple) and column not in list(getattr(X, "keys", tuple)()):
        if len(column) != 1:
            return _draw_maps(response, [Slice(X, one) for one in column], limits, coverage, ax)
        (column,) = column

    line = Slice(X, column)
    check_consistent_length(line.values, y)
    grid = line.grid(limits)
    rows = line.rows(grid)
    mean, bands = response.mean(rows), response.bands(rows, coverage)
    gap_row = line.gap_row() if line.is_gap.any() and response.takes_gaps(line.gap_row()) else None
    offset = (grid[-1] - grid[0]) * GAP_OFFSET
    gap_place = None if gap_row is None else grid[-1] + offset
    points = None if y is None else _adjusted_data(response, line, grid, gap_place)
    ax = get_axes(ax)
    _draw_belief(ax, grid, mean, bands, response.curve_names, spacing=1 if line.levels else None)
    if gap_place is not None:
        belief = response.mean(gap_row), response.bands(gap_row, coverage)
        _draw_belief(ax, np.array([gap_place]), *belief, None, spacing=offset)
        ax.axvline(grid[-1] + offset / 4, color=GREY, lw=0.8, ls=":")
        ax.annotate(GAP, (gap_place, 0.02), xycoords=ax.get_xaxis_transform(), ha="center", size="small")
        ax.plot(gap_place + offset / 3, mean[0, 0])  # leaves room for the word
    if n_draws and not line.levels and not response.classes:
        draws = response.draws(rows, n_draws, random_state)
        ax.plot(grid, draws, color=ORANGE, lw=0.8, zorder=2.5)[0].set_label("draws")
    if points is not None:
        (_draw_shares if response.classes else _draw_points)(ax, line, *points, bands)
    line.label_axis(ax.xaxis)
    ax.set_ylabel(response.name)
    add_legend_on_top(ax)
    if response.classes:
        ax.set_yticks([tick for tick in ax.get_yticks() if max(ax.get_ylim()[0], 0) <= tick <= 1 + 1e-9])
        ax.yaxis.set_major_formatter(lambda share, _: percent(share))
    return ax


def _draw_belief(
    ax: Axes, x: Array, mean: Array, bands: dict[str, Array], names: list[str] | None, spacing: Any
) -> None:
    """Draw means (n, curves) and bands (n, curves, 2), the widest first. Only ``names`` enter the legend.

    They are curves if ``spacing`` is None, and else bars at places that lie so far apart.
    """
    n_curves, is_curve = mean.shape[1], spacing is None
    width = min(9 / n_curves**0.5, 120 / mean.size)  # of a bar, in points
    for index in range(n_curves):
        style = series_style(index)
        at = x if is_curve else x + side_step(index, n_curves) * spacing
        for (name, band), alpha in zip(bands.items(), (0.12, 0.3)[-len(bands) :], strict=True):
            look = {"color": style["color"], "label": name if names and index == 0 else None}
            if is_curve:
                ax.fill_between(at, *band[:, index].T, alpha=alpha / n_curves**0.5, lw=0, **look)
            else:
                ax.vlines(at, *band[:, index].T, alpha=1.5 * alpha, lw=width, zorder=2.5, **look)
        style |= {"lw": 2} if is_curve else {"linestyle": "", "marker": "o", "ms": 5}
        ax.plot(at, mean[:, index], label=names[index] if names else None, zorder=3, **style)


def _adjusted_data(
    response: Response, line: Slice, grid: Array, gap_place: Any
) -> tuple[Array, Array, Array]:
    """Return the places of some rows, their targets moved to the slice, and which of them are gaps."""
    is_inside = (line.values >= grid[0]) & (line.values <= grid[-1])
    has_gaps = gap_place is not None
    shown = np.random.default_rng(0).permutation(np.flatnonzero(is_inside | line.is_gap & has_gaps))[
        :MAX_POINTS
    ]
    is_gap, targets = line.is_gap[shown], response.targets()[shown]
    if len(shown) and not line.is_only_column:
        # Partial residuals: each point keeps its distance from the prediction, but moves to the slice.
        on_slice = response.mean(line.rows(np.where(is_gap, grid[0], line.values[shown]).astype(grid.dtype)))
        if is_gap.any():
            on_slice[is_gap] = response.mean(line.gap_row())
        targets = targets - response.mean(take_rows(line.X, shown)) + on_slice
    return np.where(is_gap, gap_place if has_gaps else grid[0], line.values[shown]), targets, is_gap


def _draw_points(ax: Axes, line: Slice, x: Array, y: Array, is_gap: Array, bands: dict[str, Array]) -> None:
    if line.levels:
        x = x + np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
    # One mistyped target must not flatten the whole plot.
    widest, y = next(iter(bands.values())), y[:, 0]
    margin = FAR * np.ptp(widest) or np.inf
    ends = widest.min() - margin, widest.max() + margin
    is_far = (y < ends[0]) | (y > ends[1])
    size, name = 14 if len(x) <= 150 else 4, "data" if line.is_only_column else "data, adjusted"
    ax.scatter(x[~is_far], y[~is_far], s=size, color=DARK, alpha=0.7, lw=0, zorder=2, label=name)
    if is_far.any():
        ax.scatter(x[is_far], y[is_far].clip(*ax.get_ylim()), marker="x", color=DARK, label="off the scale")


def _draw_shares(ax: Axes, line: Slice, x: Array, y: Array, is_gap: Array, bands: dict[str, Array]) -> None:
    """Draw the share of each class in each level, or in bins of about equal size."""
    if line.levels:
        bins = x
    else:
        ranks = np.searchsorted(np.sort(x[~is_gap]), x) / max((~is_gap).sum(), 1)  # Equal values share a bin.
        bins = np.where(is_gap, -1, np.floor(ranks * np.clip(len(x) // MIN_BIN_ROWS, 1, N_BINS)))
    members = [np.flatnonzero(bins == one) for one in np.unique(bins)]
    places = [np.sort(x[rows])[len(rows) // 2] for rows in members]
    for index, column in enumerate(y.T):
        shares = np.clip([column[rows].mean() for rows in members], 0, 1)
        color = series_style(index)["color"] if y.shape[1] > 1 else DARK
        name = None if index else "data" if line.is_only_column else "data, adjusted"
        at = np.add(places, side_step(index, y.shape[1])) if line.levels else places
        ax.scatter(at, shares, s=20, marker="x", lw=1, color=color, zorder=3.5, label=name)


def _draw_maps(response: Response, lines: list[Slice], limits: Any, coverage: float, ax: Any) -> Array:
    if len(lines) != 2 or lines[0].index == lines[1].index:
        raise ValueError("column must be one column, or two different ones for maps.")
    if limits is not None and (
        len(limits) != 2 or any(one is not None and not np.ndim(one) for one in limits)
    ):
        raise ValueError(f"Maps need limits=((low, high), (low, high)); got {limits!r}.")
    if ax is not None and np.size(ax) != 2:
        raise ValueError(f"ax must hold two Axes, for the mean and its uncertainty; got {np.size(ax)}.")
    across, up = lines
    pairs = zip(lines, (None, None) if limits is None else limits, strict=True)
    x, y = (line.grid(ends, MAP_POINTS) for line, ends in pairs)
    rows = across.typical_rows(len(x) * len(y), up)
    maps = response.maps(up.rows(np.repeat(y, len(x)), across.rows(np.tile(x, len(y)), rows)), coverage)
    axes = np.ravel(plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1] if ax is None else ax)
    rng = np.random.default_rng(0)
    shown = rng.permutation(np.flatnonzero(~np.isnan(across.values) & ~np.isnan(up.values)))[:MAX_POINTS]
    places = [
        c.values[shown] + rng.uniform(-0.3, 0.3, len(shown)) if c.levels else c.values[shown] for c in lines
    ]
    for panel, (name, values), colors in zip(axes, maps.items(), ("viridis", "magma"), strict=True):
        mesh = panel.pcolormesh(x, y, values.reshape(len(y), len(x)), cmap=colors, rasterized=True)
        panel.figure.colorbar(mesh, ax=panel, label=name)
        panel.set(
            xlim=panel.get_xlim(), ylim=panel.get_ylim()
        )  # Rows beyond the limits must not widen the map.
        size = 12 if len(shown) <= 150 else 4
        panel.scatter(*places, s=size, color="white", edgecolors=DARK, lw=0.3, label="data")
        across.label_axis(panel.xaxis)
        up.label_axis(panel.yaxis)
    return axes


def plot_prior(
    model: Any,
    X: Any,
    *,
    column: int | str | None = None,
    limits: tuple[Any, Any] | None = None,
    output: int = 0,
    n_draws: int = 5,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot functions drawn from the prior, along one column.

    Parameters
    ----------
    model : estimator
        A regressor of this package, or a fitted pipeline or search that ends in one. Before ``fit`` the
        prior is the one that was given, and afterwards the one that was learned.
    X : array-like of shape (n_samples, n_features)
        Rows as the model takes them. Other columns keep the values of a typical row.
    column : int or str, default=None
        The column on the horizontal axis. Needed if X has several.
    limits : (low, high), default=None
        The range to plot; by default that of the column.
    output : int, default=0
        Which of several outputs to plot.
    n_draws : int, default=5
        The number of functions.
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
    >>> from sklearn.gaussian_process.kernels import Matern
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.plot import plot_prior
    >>> ax = plot_prior(FeatureGPRegressor(Matern(nu=0.5)), [[0], [10]])
    """
    check_scalar(n_draws, "n_draws", Integral, min_val=1)
    (regressor, transformers), line = unwrap(model), Slice(X, column)
    grid = line.grid(limits)
    draws = regressor.sample_prior(transform(transformers, line.rows(grid)), n_draws, random_state)
    draws, ax = one_output(draws, output, 2), get_axes(ax)
    for index, draw in enumerate(draws.T):
        ax.plot(grid, draw, color=series_style(index)["color"], lw=1.2, marker="o" if line.levels else "")
    line.label_axis(ax.xaxis)
    ax.set_ylabel("draws from the prior")
    return ax
