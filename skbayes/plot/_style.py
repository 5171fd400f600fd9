"""Colours, labels and layouts that the plots share."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from skbayes._report import format_cell
from skbayes._typing import Array

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442")
BLUE, ORANGE, GREEN, RED = COLORS[:4]
DARK, GREY, LIGHT = "#333333", "#888888", "#DDDDDD"
DASHES = ("-", "--", "-.", ":")


def get_axes(ax: Axes | None, n_rows: int | None = None) -> Axes:
    """Return the given axes, or new ones that are tall enough for ``n_rows`` labelled rows."""
    if ax is None:
        height = 4.2 if n_rows is None else 1.3 + 0.27 * max(n_rows, 4)
        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(name: Any, width: int = 40) -> str:
    """Return a user's name or value as one short line that matplotlib prints literally."""
    # A float is a name here, such as a price: rounding it as a measurement would merge 129.99 with 130.
    text = f"{name:.10g}" if isinstance(name, float) else format_cell(name)
    if len(text) > width:  # names such as a pipeline's differ at both ends
        text = f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # a legend skips labels that start with "_"


def percent(share: float) -> str:
    """Return a share as text."""
    return f"{100 * share:g}%"


def series_style(index: int) -> dict[str, Any]:
    """Return a colour and a dash pattern, so that colour is never the only cue."""
    return {"color": COLORS[index % len(COLORS)], "linestyle": DASHES[index % len(DASHES)]}


def add_legend(ax: Axes, title: str | None = None, beside: bool = False, reverse: bool = False) -> None:
    """Add a legend; one that lists the user's names goes beside the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": "best"}
    ax.legend(
        title=title, fontsize="small", title_fontsize="small", frameon=not beside, reverse=reverse, **place
    )


def add_legend_on_top(ax: Axes) -> None:
    """Make room for a legend above a plot that fills its axes."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.18 * (high - low))
    ax.legend(loc="upper center", ncols=3, fontsize="small", columnspacing=1)


def largest(sizes: Array, max_shown: int) -> Array:
    """Return the positions of the largest values, largest first."""
    check_scalar(max_shown, "max_shown", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:max_shown]


def name_rows(ax: Axes, names: Sequence[Any], shown: Array) -> None:
    """Label the rows 0, 1, ... from the top with the shown names, and say if others are left out."""
    ax.set_yticks(range(len(shown)), [label(names[i]) for i in shown])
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
