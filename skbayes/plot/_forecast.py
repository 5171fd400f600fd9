"""The plot of a forecast beside its history."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._forecast.frame import cells_of
from skbayes._forecast.inputs import read_gapped_targets
from skbayes._utils.tables.calendar import DAY
from skbayes._utils.tables.levels import find_labels, label_of
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage
from skbayes.plot._colors import BLUE, DARK, GREY, ORANGE, RED
from skbayes.plot._labels import label, percent
from skbayes.plot._layout import get_axes
from skbayes.plot._unwrap import transform, unwrap

SHOWN_HORIZONS, LEAST_HISTORY = 5, 100  # By default the history spans so many horizons, or else so many rows.
DEFAULT_HORIZON = 28  # rows, and at most a third of the history


def rows_of_item(frame: Any, item: Any) -> tuple[int, Array]:
    """Return the code and the sorted rows of an item of a ``LongFrame``; by default of the first."""
    if item is None:
        return int(frame.items[0]), frame.groups[int(frame.items[0])]
    if frame.series is None:
        raise ValueError(f"item={item!r} needs a forecaster with series.")
    (code,) = find_labels([label_of(item)], levels := frame.encoder.columns[frame.series].levels)
    if code is None or code not in frame.groups:
        raise ValueError(f"item={item!r} is not among those of both fit and X; fit saw {list(levels[:20])}.")
    return code, frame.groups[code]


def plot_forecast(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    item: Any = None,
    history: int | None = None,
    coverage: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot a series' history, the rows that were set aside, and its forecast with a band.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~skbayes.BayesianForecaster`, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features), default=None
        The rows to forecast. By default they are the next 28, or fewer after a short history.
    y : array-like of shape (n_samples,), default=None
        What happened at those rows, if it is known.
    item : label, default=None
        Which of several items to plot; by default that of the first row of X.
    history : int, default=None
        How many of the latest rows are shown; by default five times those of the forecast, at least 100.
    coverage : float, default=0.95
        The probability that the band holds.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import BayesianForecaster
    >>> from skbayes.plot import plot_forecast
    >>> t = np.arange(60.0)[:, None]
    >>> y = t[:, 0] + 5 * np.sin(t[:, 0]) + np.random.default_rng(0).normal(size=60)
    >>> ax = plot_forecast(BayesianForecaster().fit(t, y))
    """
    upper, (forecaster, transformers) = check_coverage(coverage), unwrap(model, "future")
    check_is_fitted(forecaster)
    if history is not None:
        check_scalar(history, "history", Integral, min_val=1)
    if X is None and y is not None:
        raise ValueError("y needs X, the rows at which it was seen.")
    fitted, aside = forecaster._demand.rows, forecaster._demand.aside
    horizon = int(np.clip(len(np.unique(fitted.X[:, 0])) // 3, 1, DEFAULT_HORIZON))
    new = forecaster._check_rows(forecaster.future(horizon) if X is None else transform(transformers, X))
    frame, (code, rows) = new.frame, rows_of_item(new.frame, item)
    if y is not None:
        check_consistent_length(new.narrow, y := read_gapped_targets(y))
    ((_, outlook),) = forecaster._demand.outlooks(new.narrow[rows], frame.items[rows])
    column, past = frame.encoder.columns[frame.time], np.flatnonzero(fitted.items == code)
    past = past[-(history or max(SHOWN_HORIZONS * len(rows), LEAST_HISTORY)) :]

    def placed(times: Array) -> Array:
        return times / DAY if column.kind == "duration" else cells_of(column, times)

    ax, then, now = get_axes(ax), placed(fitted.X[past, 0]), placed(frame.times[rows])
    ends, is_aside = outlook.quantiles(np.array([1 - upper, upper])), aside[past]
    ax.plot(then[~is_aside], fitted.y[past][~is_aside], color=DARK, lw=1, label="history")
    ax.plot(now, outlook.mean(), color=BLUE, marker="." if len(rows) == 1 else None, label="forecast")
    ax.fill_between(
        now, *ends.T, color=BLUE, alpha=0.25, lw=2 * (len(rows) == 1), label=f"{percent(coverage)} interval"
    )
    if y is not None:
        ax.plot(now, y[rows], ".", color=ORANGE, label="observed")
    if len(past):
        ax.axvline(then[-1], color=GREY, lw=1, linestyle=":")
    if (
        is_aside.any()
    ):  # A typo may lie far out, where it would flatten the rest. It is then drawn at the edge.
        low, high = ax.get_ylim()
        shown = fitted.y[past][is_aside].clip(low - (high - low) / 4, high + (high - low) / 4)
        ax.plot(then[is_aside], shown, "x", color=RED, label="set aside")
        for time, value, place in zip(then[is_aside], fitted.y[past][is_aside], shown, strict=True):
            if value != place:
                ax.annotate(
                    f"{value:.4g}", (time, place), (5, 0), textcoords="offset points", color=RED, va="center"
                )
    if column.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.set_xlabel(label(column.name, 70) + " (days)" * (column.kind == "duration"))
    if frame.series is not None:
        ax.set_title(
            label(frame.encoder.columns[frame.series].levels[code], 70) if code >= 0 else "a new item"
        )
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=5, frameon=False, fontsize="small")
    return ax
