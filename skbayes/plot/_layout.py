"""The figures, legends and ranked rows that the plots share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from skbayes._utils.typing import Array
from skbayes.plot._colors import BLUE
from skbayes.plot._labels import labels, percent

NARROW_INCHES = 4.8  # Narrower axes get a smaller legend.
MAX_LEGEND_INSIDE = 4  # With more curves than this, the legend goes beside the axes.


def get_axes(ax: Axes | None, n_rows: int | None = None) -> Axes:
    """Return the given axes, or new ones that are tall enough for ``n_rows`` labelled rows."""
    if ax is None:
        height = 4.2 if n_rows is None else 1.3 + 0.27 * max(n_rows, 4)
        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: Axes, title: str | None = None, beside: bool = False, reverse: bool = False) -> None:
    """Add a legend. Put a long one ``beside`` the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": "best"}
    ax.legend(
        title=title, fontsize="small", title_fontsize="small", frameon=not beside, reverse=reverse, **place
    )


def add_legend_on_top(ax: Axes) -> None:
    """Make room for a legend above a plot that fills its axes."""
    is_narrow = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi < NARROW_INCHES
    n_columns, size = (2, "x-small") if is_narrow else (3, "small")
    n_rows, (low, high) = -(-len(ax.get_legend_handles_labels()[1]) // n_columns), ax.get_ylim()
    ax.set_ylim(low, high + 0.09 * max(n_rows, 2) * (high - low))
    ax.legend(loc="upper center", ncols=n_columns, fontsize=size, columnspacing=1).set_in_layout(False)


def side_step(index: int, n_curves: int) -> float:
    """Return how far a curve stands from the middle of a level, so that the curves stand side by side."""
    return 0.6 * ((index + 0.5) / n_curves - 0.5)


def largest(sizes: Array, max_shown: int) -> Array:
    """Return the positions of the largest values, largest first."""
    check_scalar(max_shown, "max_shown", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:max_shown]


def name_rows(ax: Axes, names: Sequence[Any], shown: Array) -> None:
    """Label the rows 0, 1, ... from the top with the shown names, and say if others are left out."""
    ax.set_yticks(range(len(shown)), labels([names[i] for i in shown]))
    ax.set_ylim(len(shown) - 0.4, -0.7)
    if len(shown) < len(names):
        ax.set_ylabel(f"top {len(shown)} of {len(names):,}")


def share_bars(names: Sequence[Any], shares: Array, meaning: str, max_shown: int, ax: Axes | None) -> Axes:
    """Draw shares of a whole as sorted bars."""
    shown = largest(shares, max_shown)
    ax = get_axes(ax, len(shown))
    bars = ax.barh(range(len(shown)), shares[shown], color=BLUE)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares[shown]], padding=3, fontsize="small")
    name_rows(ax, names, shown)
    ax.set(xlabel=meaning, xlim=(0, 1.15 * (shares.max(initial=0) or 1)))
    ax.xaxis.set_major_formatter(lambda share, _: percent(share))
    return ax
