"""The forest plot of a linear model's coefficients."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._linear.coefficients import Estimates
from skbayes._linear.summary import FEW_LEVELS, Tables
from skbayes._utils.validation import check_coverage
from skbayes.plot._colors import BLUE, GREY, ORANGE
from skbayes.plot._labels import labels, percent
from skbayes.plot._layout import get_axes, largest, name_rows
from skbayes.plot._unwrap import input_names, unwrap

MAX_LOG_RATIO = 50.0  # A logarithmic axis cannot show much more.


class Row(NamedTuple):
    """One estimate with its interval."""

    name: str
    mean: float
    lower: float
    upper: float
    clarity: float  # the mean, in half widths of the interval
    turn: int = 0  # its place among the rows of its column
    lead: float = 0.0  # the clarity of its category's clearest level, by which those rows stay together
    is_spread: bool = False


def _rows(
    names: list[Any], estimates: Estimates, output: int, coverage: float, scale: Any = 1.0
) -> list[Row]:
    """Return the rows of some estimates, the clearest first."""
    mean, (lower, upper) = estimates.mean[:, output], estimates.interval(coverage)[..., output]
    clarity = abs(mean) / np.where(upper > mean, upper - mean, np.inf)
    values = np.array([mean, lower, upper]) * np.where(scale > 0, scale, 1)
    return [Row(names[i], *values[:, i], clarity[i]) for i in np.argsort(-clarity, kind="stable")]  # type: ignore[call-arg]


def _all_rows(tables: Tables, output: int, standardize: bool) -> Iterator[Row]:
    """Yield the rows of each number, each category and each mark of gaps."""
    coefficients, encoder, coverage = tables.coefficients, tables.encoder, tables.coverage
    terms, names, upper = coefficients.fit.terms, encoder.names, check_coverage(coverage)
    categories = {j: levels for j, levels in terms.levels.items() if len(levels) > 1}
    singles = np.union1d(terms.shown, list(terms.marks.values())).astype(int)
    singles = np.setdiff1d(singles, np.concatenate([[], *categories.values()]))
    scale = np.where(encoder.is_indicator, 1, terms.std)[singles] if standardize else 1.0
    yield from _rows(
        [names[term] for term in singles], coefficients.terms.take(singles), output, coverage, scale
    )
    for j, levels in categories.items():
        if len(levels) == 2:
            (other,), reference, difference = tables.contrasts(j)
            term = next(term for term in levels if encoder.slots[term].level == other)
            yield from _rows([f"{names[term]} vs {reference}"], difference, output, coverage)
            continue
        rows = _rows([names[term] for term in levels], coefficients.terms.take(levels), output, coverage)
        spread = coefficients.spread(j, np.array([0.5, 1 - upper, upper]))[:, output]
        lead, (median, low, high) = rows[0].clarity, spread
        if np.isfinite(spread).all():
            yield Row(f"{encoder.columns[j].name}, spread", median, low, high, lead, 0, lead, is_spread=True)
        yield from (row._replace(turn=1 + turn, lead=lead) for turn, row in enumerate(rows))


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

    A hollow marker means that the interval holds zero. Odds and rates are drawn as ratios, on a logarithmic
    axis. Of two levels, the second is drawn against the first. Of more, each is drawn against their mean, up
    to ten for a category, and a diamond shows the standard deviation between them.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~skbayes.BayesianLinearRegressor` or :class:`~skbayes.BayesianLinearClassifier`, or a
        pipeline or search that ends in one.
    coverage : float, default=0.95
        The probability that each interval holds.
    standardize : bool, default=False
        Multiply each coefficient by its column's standard deviation, so that they can be compared. Those of
        levels and gaps stay as they are.
    output : int, default=0
        Which of several outputs to plot, or which of the classes after the first, against that.
    feature_names : array-like of str, default=None
        By default the names that the model saw or the pipeline gives.
    max_shown : int, default=30
        The most rows to show. No column gets a second one before every column has one.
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
    estimator, transformers = unwrap(model, "coef_interval")
    check_is_fitted(estimator)
    tables = estimator._tables(
        coverage, input_names([*transformers, estimator], estimator.n_features_in_, feature_names)
    )
    check_scalar(output, "output", Integral, min_val=0, max_val=len(tables.coefficients.dof) - 1)
    rows = list(_all_rows(tables, output, standardize))
    turns, clarities, leads = np.array([(row.turn, row.clarity, row.lead) for row in rows]).T
    chosen = largest(np.arctan(clarities) - 2 * turns, max_shown)
    chosen = np.sort(chosen[turns[chosen] <= FEW_LEVELS])
    shown = chosen[np.argsort(-np.maximum(clarities, leads)[chosen], kind="stable")]

    mean, lower, upper = np.array([rows[i][1:4] for i in shown]).T
    is_spread, is_unbounded = np.array([rows[i].is_spread for i in shown]), np.isinf(upper)
    colors = np.where(is_spread, ORANGE, BLUE)
    faces = np.where((lower > 0) | (upper < 0), colors, "white")
    ends = np.array([mean, *np.where(is_unbounded, mean, [lower, upper])])
    ends, places = (
        np.exp(ends.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)) if tables.ratio else ends,
        np.arange(len(shown)),
    )

    ax = get_axes(ax, len(shown))
    ax.axvline(1 if tables.ratio else 0, color=GREY, lw=1)
    ax.hlines(places, ends[1], ends[2], color=colors)
    ax.hlines(places[is_unbounded], 0, 1, color=BLUE, linestyles=":", transform=ax.get_yaxis_transform())
    for marker, own in ("D", is_spread), ("o", ~is_spread):
        ax.scatter(
            ends[0, own], places[own], marker=marker, facecolors=faces[own], edgecolors=colors[own], zorder=3
        )
    if tables.ratio:
        _ratio_axis(ax, np.log10(ends.max() / ends.min()))
    name_rows(ax, [row.name for row in rows], shown)
    ax.set_xlabel(f"{_meaning(estimator, tables, output, standardize)}, with {percent(coverage)} interval")
    return ax


def _ratio_axis(ax: Axes, decades: float) -> None:
    ax.set_xscale("log")
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1 else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _meaning(estimator: Any, tables: Tables, output: int, standardize: bool) -> str:
    what = tables.ratio or ("effect" if standardize else "coefficient")
    if "class" in tables.functions:
        first, other = labels(estimator.classes_[[0, output + 1]].tolist(), 20)
        what += f" of {other} against {first}"
    if standardize:
        what += " of one standard deviation" + " or of a level" * bool(tables.encoder.is_indicator.any())
    return what
