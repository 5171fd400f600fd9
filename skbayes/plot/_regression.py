"""Plots of a fitted model as a whole: its calibration and its relevant columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import stats
from sklearn.base import is_classifier

from skbayes.plot._classification import draw_reliability
from skbayes.plot._colors import GREY, LIGHT, series_style
from skbayes.plot._labels import labels
from skbayes.plot._layout import MAX_LEGEND_INSIDE, add_legend, get_axes, share_bars
from skbayes.plot._unwrap import input_names, one_output, output_names, transform, unwrap


def plot_calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often the central intervals hold their targets, against how often they should.

    A curve below the diagonal means overconfidence. The grey band shows how far a calibrated model strays
    by chance at each level, 95 times in 100.

    For a classifier, it plots how often each class occurs against its predicted probability, with a 95%
    interval for each point. Of two classes, only the second is drawn. If a class is rare, the bins narrow
    towards 0 and the axes are in square roots, so that the low range shows.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of this package, or a pipeline or search that ends in one.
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
    regressor, transformers = unwrap(model, "predict_interval", "predict_proba_interval")
    if is_classifier(regressor):
        return draw_reliability(regressor, transform(transformers, X), y, ax)
    rows = regressor._fitted_rows(transform(transformers, X))
    levels, ax = np.linspace(0, 1, 101), get_axes(ax)
    ends = regressor._quantiles(rows, (1 + np.append(-levels[1:-1], levels[1:-1])) / 2, include_noise=True)
    targets = regressor._check_targets(y, ends.shape[:2])[..., None]
    lower, upper = np.split(ends, 2, axis=-1)
    inside = ((lower <= targets) & (targets <= upper)).mean(axis=0)  # (outputs, levels between 0 and 1)
    low, high = np.array(stats.binom.interval(0.95, len(ends), levels)) / len(ends)
    ax.fill_between(levels, low, high, color=LIGHT, lw=0, label="calibrated, up to chance")
    ax.plot([0, 1], [0, 1], color=GREY, lw=1)
    names = labels(output_names(y), 30)
    for index, (name, held) in enumerate(zip(names, inside, strict=True)):
        ax.plot(levels, [0, *held, 1], **series_style(index), label=name)
    ax.text(0.97, 0.03, "overconfident", ha="right", color=GREY, transform=ax.transAxes)
    ax.set(xlabel="coverage of the interval", ylabel="targets inside it", xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, beside=len(inside) > MAX_LEGEND_INSIDE)
    return ax


def plot_relevance(
    model: Any, *, output: int = 0, feature_names: Any = None, max_shown: int = 30, ax: Axes | None = None
) -> Axes:
    """Plot each column's share in the variation of a Gaussian process's predictions.

    Parameters
    ----------
    model : estimator
        A fitted Gaussian process regressor or classifier, or a pipeline or search that ends in one.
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
    regressor, transformers = unwrap(model, "relevance_")
    shares = one_output(regressor.relevance_, output, 1, axis=0)
    steps = [regressor] if regressor.features_ is None else [regressor.features_, None]
    names = input_names(transformers + steps, len(shares), feature_names)
    return share_bars(names, shares, "share in the variation of the prediction", max_shown, ax)
