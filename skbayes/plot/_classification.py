"""The reliability diagram, which ``plot_calibration`` draws for a classifier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.utils import check_consistent_length, column_or_1d

from skbayes._utils.typing import Array
from skbayes.plot._colors import GREY, series_style
from skbayes.plot._labels import labels, percent
from skbayes.plot._layout import MAX_LEGEND_INSIDE, add_legend, get_axes

# The bins are tenths, and ever narrower towards 0, where nearly all rows of a rare class lie.
EDGES = np.array([0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
RARE = 0.1  # If some class has a lower mean probability, the axes are in square roots.
ROOT_TICKS = np.array([0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 1])  # as shares of the axis' end
MIN_BIN_ROWS = 20  # a bin with fewer rows joins the next


def _binned(chances: Array, happened: Array, edges: Array) -> tuple[Array, Array, Array]:
    """Return each bin's number of rows, mean probability, and number of rows in which the event happened."""
    order = np.argsort(chances, kind="stable")
    starts = [0]
    for start in np.searchsorted(chances[order], edges):
        if min(start - starts[-1], len(order) - start) >= MIN_BIN_ROWS:
            starts.append(int(start))
    sizes = np.diff(starts, append=len(order))
    return sizes, np.add.reduceat(chances[order], starts) / sizes, np.add.reduceat(happened[order], starts)


def known_labels(y: Any, classes: list[Any]) -> Array:
    """Return y as a vector, and refuse a label that is none of the classes."""
    y = column_or_1d(np.asarray(y, dtype=object))
    if unknown := set(y) - set(classes):
        raise ValueError(f"y holds labels such as {unknown.pop()!r}, but the classes are {classes[:20]}.")
    return y


def draw_reliability(classifier: Any, X: Any, y: Any, ax: Axes | None) -> Axes:
    """Draw how often each class occurs against its predicted probability; of two classes, the second."""
    chances, classes = classifier.predict_proba(X), classifier.classes_.tolist()
    y = known_labels(y, classes)
    check_consistent_length(chances, y)
    ax, class_array = get_axes(ax), np.fromiter(classes, dtype=object)
    ax.plot([0, 1], [0, 1], color=GREY, lw=1)
    shown = list(enumerate(labels(classes, 30)))[len(classes) == 2 :]
    is_rare = chances.mean(axis=0)[len(classes) == 2 :].min() < RARE
    edges = EDGES if is_rare else EDGES[EDGES >= 0.1]
    top = 0.0
    for index, (column, name) in enumerate(shown):
        # The class stays in an array, since NumPy would unpack one that is a tuple.
        sizes, predicted, hits = _binned(chances[:, column], y == class_array[[column]], edges)
        style = series_style(index)
        # Jeffreys's interval for the share in each bin.
        low, high = stats.beta.interval(0.95, hits + 0.5, sizes - hits + 0.5)
        top = max(top, predicted.max(), high.max())
        ax.vlines(predicted, low, high, color=style["color"], alpha=0.4)
        ax.plot(predicted, hits / sizes, marker="o", ms=4, clip_on=False, label=name, **style)
    end = min(limit for limit in (0.01, 0.05, 0.1, 0.5, 1) if limit >= top) if is_rare else 1
    if is_rare:
        roots = (lambda p: np.sign(p) * np.sqrt(abs(p))), (lambda root: root * abs(root))
        ax.set_xscale("function", functions=roots)
        ax.set_yscale("function", functions=roots)
        ax.set(xticks=end * ROOT_TICKS, yticks=end * ROOT_TICKS)
    ax.set(xlabel="predicted probability", ylabel="rows of that class", xlim=(0, end), ylim=(0, end))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: percent(share))
    add_legend(ax, beside=len(shown) > MAX_LEGEND_INSIDE)
    return ax
