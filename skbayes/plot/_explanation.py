"""The plot of what each column adds to one prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit, logit
from sklearn.base import is_classifier

from skbayes._utils.reports import format_cell
from skbayes._utils.tables.frames import Records, as_array, as_table, is_table, table_columns
from skbayes._utils.tables.labels import as_known
from skbayes.plot._colors import BLUE, GREY, ORANGE
from skbayes.plot._labels import label as as_label
from skbayes.plot._layout import get_axes, largest, name_rows
from skbayes.plot._unwrap import input_names, one_output, transform, unwrap


def plot_explanation(
    model: Any,
    row: Any,
    *,
    output: int = 0,
    label: Any = None,
    feature_names: Any = None,
    max_shown: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot how far each column moves one row's prediction from the average, as ``explain`` has it.

    Parameters
    ----------
    model : estimator
        A fitted Gaussian process regressor or classifier, or a pipeline or search that ends in one.
    row : array-like of shape (1, n_features)
        A table of one row, such as ``X[:1]``.
    output : int, default=0
        Which of a regressor's outputs to plot.
    label : class label, default=None
        Which class to plot; by default the predicted one.
    feature_names : array-like of str, default=None
        By default the names that the model saw, or that its pipeline gives.
    max_shown : int, default=15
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
    >>> from skbayes.plot import plot_explanation
    >>> X, y = make_friedman1(random_state=0)
    >>> ax = plot_explanation(FeatureGPRegressor().fit(X, y), X[:1])
    """
    estimator, transformers = unwrap(model, "explain")
    row = transform(transformers, row)
    if (n_rows := len(estimator.predict(row))) != 1:
        raise ValueError(f"row must be a table of one row, such as X[:1]; it has {n_rows}.")
    if is_classifier(estimator):
        classes, chances = estimator.classes_.tolist(), estimator.predict_proba(row)[0]
        if label is not None and (label := as_known([label], classes)[0]) not in classes:
            raise ValueError(f"label must be one of the classes {classes[:20]}; got {label!r}.")
        index = int(chances.argmax()) if label is None else classes.index(label)
        parts, meaning = (
            estimator.explain(row)[0, index],
            f"change in the log odds of {as_label(classes[index])}",
        )
        typical = expit(logit(chances[index].clip(1e-300, 1 - 1e-16)) - parts.sum())
        title = f"Probability {chances[index]:.1%}, against {typical:.1%} for a typical row"
    else:
        parts, meaning = one_output(estimator.explain(row), output, 2)[0], "change in the prediction"
        value = float(one_output(estimator.predict(row), output, 1)[0])
        title = (
            f"Prediction {format_cell(value, 4)}, against {format_cell(value - parts.sum(), 4)} on average"
        )
    names = input_names([*transformers, estimator], len(parts), feature_names)
    names = [f"{name} = {format_cell(cell, 4)}" for name, cell in zip(names, _cells(row, names), strict=True)]
    shown = largest(abs(parts), max_shown)
    ax = get_axes(ax, len(shown))
    bars = ax.barh(range(len(shown)), parts[shown], color=np.where(parts[shown] < 0, ORANGE, BLUE))
    ax.bar_label(
        bars,
        ["+" * (part > 0) + format_cell(part, 3) for part in parts[shown].tolist()],
        padding=3,
        fontsize="small",
    )
    ax.axvline(0, color=GREY, lw=1)
    name_rows(ax, names, shown)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set_xlabel(meaning)
    ax.set_title(title, loc="right", fontsize="medium")
    return ax


def _cells(row: Any, names: list[Any]) -> list[Any]:
    if isinstance(row := as_table(row), Records):
        row = row.aligned(names) if row.columns.keys() <= set(names) else row
    columns = table_columns(row) if is_table(row) else np.reshape(row, (-1, 1))
    return [as_array(column)[0] for column in columns]
