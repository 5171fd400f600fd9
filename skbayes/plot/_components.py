"""The plot of a Gaussian process's components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from scipy.special import ndtri

from skbayes._forecast.estimator import BayesianForecaster
from skbayes._gp.components import Term
from skbayes._gp.kernels.elementary import Zero
from skbayes._gp.kernels.structural import Seasonal, as_length
from skbayes._gp.series.leaves import season_name
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import is_table, take_rows
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage
from skbayes.plot._colors import BLUE
from skbayes.plot._forecast import rows_of_item
from skbayes.plot._labels import label, labels, upright_label
from skbayes.plot._slice import Slice
from skbayes.plot._unwrap import one_output, transform, unwrap

MAX_CYCLES, SHOWN_CYCLES = 40, 4  # Of a season with more cycles than the first, only the last few are shown.
MAX_LEVELS = 30  # the most levels of a category that are shown


def plot_components(
    model: Any,
    X: Any,
    *,
    output: int = 0,
    coverage: float = 0.95,
    ax: Sequence[Axes] | None = None,
    item: Any = None,
) -> Array:
    """Plot each term of the kernel's sum, such as the trend and the season, in a panel of its own.

    A term is drawn along its column, as ``predict_components`` gives it. If it has several
    columns, each row is a point along the first. Of a season that repeats more than 40 times in X, the last
    4 periods are shown.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~skbayes.BayesianForecaster` or :class:`~skbayes.FeatureGPRegressor`, or a pipeline
        or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        The rows to show, as the model takes them. Add future dates to see the forecast.
    output : int, default=0
        Which of several outputs to plot.
    coverage : float, default=0.95
        The probability that each band holds.
    ax : sequence of matplotlib Axes, default=None
        Where to draw, one for each term; by default a new figure.
    item : label, default=None
        Which of a forecaster's items to plot; by default that of the first row of X.

    Returns
    -------
    ndarray of matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.kernels import Seasonal, Trend
    >>> from skbayes.plot import plot_components
    >>> t = np.arange(60.0)[:, None]
    >>> y = t[:48, 0] + 5 * np.sin(t[:48, 0]) + np.random.default_rng(0).normal(size=48)
    >>> axes = plot_components(FeatureGPRegressor(Trend() + Seasonal()).fit(t[:48], y), t)
    """
    score = ndtri(check_coverage(coverage))
    regressor, transformers = unwrap(model, "predict_components")
    X = transform(transformers, X)
    if isinstance(regressor, BayesianForecaster):
        X = regressor._as_table(X)
        frame = regressor._fitted_rows(X).frame
        X = take_rows(X if is_table(X) else np.asarray(X), rows_of_item(frame, item)[1])
    elif item is not None:
        raise ValueError(f"item={item!r} needs a forecaster with series.")
    means, stds = regressor.predict_components(X, return_std=True)
    moments = {
        name: (one_output(means[name], output, 1), one_output(stds[name], output, 1)) for name in means
    }
    terms, encoder = _terms(regressor, output)
    if ax is None:
        height = 0.6 + 2 * len(terms)
        axes = plt.subplots(len(terms), figsize=(7, height), layout="constrained", squeeze=False)[1].ravel()
        for panel in axes:
            panel.spines[["top", "right"]].set_visible(False)
    else:
        axes = np.ravel(np.array(ax))
    if len(axes) != len(terms):
        raise ValueError(f"ax must hold one Axes for each of the components {list(terms)}; got {len(axes)}.")
    for panel, (name, term) in zip(axes, terms.items(), strict=True):
        mean, std = moments[name]
        # With ``features``, a term's columns are not those of X.
        column = term.columns[0] if term.columns and encoder is not None else 0
        if encoder is not None and encoder.columns[column].kind in ("category", "boolean"):
            _draw_levels(panel, encoder.columns[column], encoder.read(X)[:, column], mean, score * std)
        else:
            line = Slice(X, column)
            is_curve = line.is_only_column or (encoder is not None and len(term.columns) <= 1)
            _draw_along(panel, line, term, mean, score * std, is_curve)
        panel.set_ylabel(upright_label(name, panel))
    return axes


def _terms(regressor: Any, output: int) -> tuple[dict[str, Term], Any]:
    """Return each component's kernel and columns, and the encoder of those."""
    if not isinstance(regressor, BayesianForecaster):
        return regressor._terms()[output], regressor._encoder
    structure, time = regressor._demand.sizes.structure, regressor._frame.time
    terms = dict.fromkeys(structure.components, Term(None, Zero(), [time]))
    terms |= {season_name(period): Term(Seasonal(period), Zero(), [time]) for period in structure.periods}
    terms |= {each.name: Term(None, Zero(), [each.source, time]) for each in regressor._design.covariates}
    return terms, regressor._frame.encoder


def _draw_along(ax: Axes, line: Slice, term: Term, mean: Array, half_width: Array, is_curve: bool) -> None:
    numbers = np.asarray(times_as_seconds(line.values), dtype=float)
    shown = np.flatnonzero(np.isfinite(numbers))
    shown = shown[numbers[shown].argsort()]
    if isinstance(term.source, Seasonal) and term.source.period is not None:
        cycles_ago = (numbers[shown[-1]] - numbers[shown]) / as_length(term.source.period, "period")
        shown = shown[cycles_ago <= SHOWN_CYCLES] if cycles_ago[0] > MAX_CYCLES else shown
    x, mean, half_width = line.values[shown], mean[shown], half_width[shown]
    if is_curve:
        ax.fill_between(x, mean - half_width, mean + half_width, color=BLUE, alpha=0.25, lw=0)
        ax.plot(x, mean, color=BLUE)
    else:
        ax.vlines(x, mean - half_width, mean + half_width, color=BLUE, alpha=0.15)
        ax.plot(x, mean, ".", color=BLUE, ms=3)
    line.label_axis(ax.xaxis)


def _draw_levels(ax: Axes, column: Any, codes: Array, mean: Array, half_width: Array) -> None:
    """Draw each row above its level, for the commonest levels."""
    names = column.levels if column.kind == "category" else (False, True)
    levels, counts = np.unique(codes[codes >= 0].astype(int), return_counts=True)
    levels = np.sort(levels[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
    shown = np.isin(codes, levels)
    x, y, error = np.unique(np.array([np.searchsorted(levels, codes), mean, half_width])[:, shown], axis=1)
    ax.errorbar(x, y, error, fmt="o", color=BLUE, ms=4)
    ax.set_xticks(range(len(levels)), labels([names[level] for level in levels], 20))
    ax.set_xlabel(label(column.name, 70))
