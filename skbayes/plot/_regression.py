"""Plots of the regressors."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import stats
from sklearn.utils import _safe_indexing, check_consistent_length, check_scalar

from skbayes._typing import Array, Seed
from skbayes.plot._slice import Slice
from skbayes.plot._style import (
    BLUE,
    DARK,
    GREY,
    LIGHT,
    ORANGE,
    add_legend,
    add_legend_on_top,
    get_axes,
    label,
    largest,
    name_rows,
    percent,
    series_style,
    share_bars,
)
from skbayes.plot._unwrap import column_names, one_output, output_names, transform, unwrap

MAX_POINTS = 2000
MAX_LEGEND_INSIDE = 4


def plot_posterior(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    column: int | str | None = None,
    limits: tuple[Any, Any] | None = None,
    output: int = 0,
    coverage: float = 0.95,
    n_draws: int = 3,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the posterior along one column: its mean, its bands, a few draws and the data.

    Other columns keep the values of the row nearest their medians. Each data point is then shown with the
    predicted effect of its own values in those columns taken out.

    Parameters
    ----------
    model : estimator
        A fitted regressor of this package, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows as the model takes them.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their targets. At most 2,000 are drawn.
    column : int or str, default=None
        The column on the horizontal axis. Needed if X has several.
    limits : (low, high), default=None
        The range to plot; by default that of the column.
    output : int, default=0
        Which of several outputs to plot.
    coverage : float, default=0.95
        The probability that each band holds.
    n_draws : int, default=3
        The number of functions drawn from the posterior.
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
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.plot import plot_posterior
    >>> X, y = [[0], [1], [2], [4], [5]], [0.1, 0.8, 0.9, -0.8, -1.0]
    >>> ax = plot_posterior(FeatureGPRegressor().fit(X, y), X, y, limits=(-2, 8))
    """
    check_scalar(n_draws, "n_draws", Integral, min_val=0)
    (regressor, before), line = unwrap(model), Slice(X, column)
    check_consistent_length(line.values, y)

    def predict(rows: Any) -> Array:
        return one_output(regressor.predict(transform(before, rows)), output, 1)

    grid = line.grid(limits)
    mean, rows = predict(line.rows(grid)), transform(before, line.rows(grid))
    bands = [
        one_output(regressor.predict_interval(rows, coverage, noisy), output, 2) for noisy in (True, False)
    ]
    ax = get_axes(ax)
    for band, alpha, what in zip(bands, (0.12, 0.3), ("a new observation", "the function"), strict=True):
        ax.fill_between(grid, *band.T, color=BLUE, alpha=alpha, lw=0, label=f"{percent(coverage)} for {what}")
    if n_draws:
        draws = one_output(regressor.sample_y(rows, n_draws, random_state), output, 2)
        ax.plot(grid, draws, color=ORANGE, lw=0.8, zorder=2.5)[0].set_label("draws")
    ax.plot(grid, mean, color=BLUE, lw=2, label="mean", zorder=3)
    if y is not None:
        shown = np.flatnonzero((line.values >= grid[0]) & (line.values <= grid[-1]))
        shown = np.random.default_rng(0).permutation(shown)[:MAX_POINTS]
        x, targets = line.values[shown], one_output(np.asarray(y, dtype=float), output, 1)[shown]
        if len(shown) and not line.is_whole:
            targets = targets - predict(_safe_indexing(line.X, shown)) + predict(line.rows(x))
        size, what = 14 if len(x) <= 150 else 4, "data" if line.is_whole else "data, adjusted"
        ax.scatter(x, targets, s=size, color=DARK, alpha=0.7, lw=0, zorder=2, label=what)
    line.mark(ax.xaxis)
    ax.set_ylabel("y" if y is None else label(output_names(y)[output]))
    add_legend_on_top(ax)
    return ax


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
        Rows as the model takes them. Other columns keep the values of the row nearest their medians.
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
    (regressor, before), line = unwrap(model), Slice(X, column)
    grid = line.grid(limits)
    draws = regressor.sample_prior(transform(before, line.rows(grid)), n_draws, random_state)
    draws, ax = one_output(draws, output, 2), get_axes(ax)
    for index, draw in enumerate(draws.T):
        ax.plot(grid, draw, color=series_style(index)["color"], lw=1.2)
    line.mark(ax.xaxis)
    ax.set_ylabel("draws from the prior")
    return ax


def plot_calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often the central intervals hold their targets, against how often they should.

    A curve below the diagonal means overconfidence. The grey band shows how far a calibrated model strays
    by chance at each level, 95 times in 100.

    Parameters
    ----------
    model : estimator
        A fitted regressor of this package, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows that the model was not fitted on.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their targets. Each output gets a curve.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes import BayesianLinearRegressor
    >>> from skbayes.plot import plot_calibration
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = plot_calibration(BayesianLinearRegressor().fit(X[:300], y[:300]), X[300:], y[300:])
    """
    regressor, before = unwrap(model)
    mean, spread = regressor._marginals(regressor._fitted_rows(transform(before, X)), include_noise=True)
    errors = abs(regressor._check_targets(y, mean.shape) - mean) / np.sqrt(spread)
    needed = 2 * stats.t.cdf(errors, regressor._degrees_of_freedom()) - 1  # the least coverage that holds it
    levels, ax = np.linspace(0, 1, 101), get_axes(ax)
    low, high = np.array(stats.binom.interval(0.95, len(mean), levels)) / len(mean)
    ax.fill_between(levels, low, high, color=LIGHT, lw=0, label="calibrated, up to chance")
    ax.plot([0, 1], [0, 1], color=GREY, lw=1)
    for index, (name, column) in enumerate(zip(output_names(y), np.sort(needed, axis=0).T, strict=True)):
        held = np.searchsorted(column, levels, side="right") / len(column)
        ax.plot(levels, held, **series_style(index), label=label(name, 30))
    ax.text(0.97, 0.03, "overconfident", ha="right", color=GREY, transform=ax.transAxes)
    ax.set(xlabel="coverage of the interval", ylabel="targets inside it", xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, beside=mean.shape[1] > MAX_LEGEND_INSIDE)
    return ax


def plot_coefficients(
    model: Any,
    *,
    coverage: float = 0.95,
    standardize: bool = False,
    output: int = 0,
    feature_names: Any = None,
    max_shown: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Plot the coefficients with their intervals, the most clearly non-zero first.

    A hollow marker means that the interval holds zero.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~skbayes.BayesianLinearRegressor`, or a pipeline or search that ends in one.
    coverage : float, default=0.95
        The probability that each interval holds.
    standardize : bool, default=False
        Multiply each coefficient by its column's standard deviation, so that they can be compared.
    output : int, default=0
        Which of several outputs to plot.
    feature_names : array-like of str, default=None
        By default the names that the model saw or the pipeline gives.
    max_shown : int, default=30
        The most coefficients to show.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes import BayesianLinearRegressor
    >>> from skbayes.plot import plot_coefficients
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> plot_coefficients(BayesianLinearRegressor().fit(X, y)).get_yticklabels()[0].get_text()
    'bmi'
    """
    regressor, before = unwrap(model, "coef_interval")
    ends = one_output(regressor.coef_interval(coverage), output, 2, axis=0)
    mean = one_output(regressor.coef_, output, 1, axis=0)
    reach = ends[:, 1] - mean
    shown = largest(abs(mean) / np.where(reach > 0, reach, np.inf), max_shown)
    names = column_names([*before, regressor], len(mean), feature_names)
    scale = regressor._x_std[shown] if standardize else 1.0
    is_open, rows = np.isinf(reach[shown]), np.arange(len(shown))
    mean, reach = scale * mean[shown], scale * np.where(is_open, 0, reach[shown])

    ax = get_axes(ax, len(shown))
    ax.axvline(0, color=GREY, lw=1)
    ax.hlines(rows, mean - reach, mean + reach, color=BLUE)
    ax.hlines(rows[is_open], 0, 1, color=BLUE, linestyles=":", transform=ax.get_yaxis_transform())
    faces = np.where((abs(mean) > reach) & ~is_open, BLUE, "white")
    ax.scatter(mean, rows, facecolors=faces, edgecolors=BLUE, zorder=3)
    name_rows(ax, names, shown)
    what = "effect of one standard deviation" if standardize else "coefficient"
    ax.set_xlabel(f"{what}, with {percent(coverage)} interval")
    return ax


def plot_relevance(
    model: Any, *, output: int = 0, feature_names: Any = None, max_shown: int = 30, ax: Axes | None = None
) -> Axes:
    """Plot each column's share in the variation of a Gaussian process's predictions.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~skbayes.FeatureGPRegressor`, or a pipeline or search that ends in one.
    output : int, default=0
        Which of several outputs to plot.
    feature_names : array-like of str, default=None
        By default the names that the model saw, or that its pipeline or ``features`` give.
    max_shown : int, default=30
        The most columns to show.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.plot import plot_relevance
    >>> ax = plot_relevance(FeatureGPRegressor().fit(*make_friedman1(random_state=0)))
    """
    regressor, before = unwrap(model, "relevance_")
    shares = one_output(regressor.relevance_, output, 1, axis=0)
    steps = [regressor] if regressor.features_ is None else [regressor.features_, None]
    names = column_names(before + steps, len(shares), feature_names)
    return share_bars(names, shares, "share in the variation of the prediction", max_shown, ax)
