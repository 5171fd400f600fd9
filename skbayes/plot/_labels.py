"""Users' names and values as short, literal labels."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix
from typing import Any

from matplotlib.axes import Axes

from skbayes._utils.reports import format_cell, told_apart

LETTER_WIDTH = 0.62  # as a share of the size of the font


def label(name: Any, width: int = 40) -> str:
    """Return a user's name or value as one short line that matplotlib prints literally."""
    return labels([name], width)[0]


def labels(names: Sequence[Any], width: int = 40) -> list[str]:
    """Return a label for each name. They exceed ``width`` only if that is needed to tell them apart."""
    # A float is a name here, such as a price: rounding it as a measurement would merge 129.99 with 130.
    texts = told_apart(names, [f"{n:.10g}" if isinstance(n, float) else format_cell(n) for n in names])
    short = [_shortened(text, width, texts) for text in texts]
    if len(set(short)) < len(set(texts)):
        return labels(names, 2 * width)
    # Matplotlib leaves a label that starts with "_" out of the legend, and reads "$" as the start of maths.
    return [" " * text.startswith("_") + text.replace("$", r"\$") for text in short]


def _shortened(text: str, width: int, others: list[str]) -> str:
    """Cut the middle out of a text, because the names in a pipeline mostly differ at their ends.

    If another text has the same ends, also keep the characters around the place where the two first differ.
    """
    if len(text) <= width:
        return text
    head, tail = text[: width // 3], text[width // 3 + 1 - width :]
    alike = [other for other in others if other != text and other.startswith(head) and other.endswith(tail)]
    if not alike:
        return f"{head}…{tail}"
    differences = [len(commonprefix([text, other])) for other in alike]  # noqa: RUF071
    places, margin = {0, len(text), *differences}, width // 5
    runs = groupby(range(len(text)), lambda i: any(abs(i - place) <= margin for place in places))
    return "".join("".join(text[i] for i in run) if is_kept else "…" for is_kept, run in runs)


def upright_label(name: Any, ax: Axes) -> str:
    """Return a label in up to about three lines, each no longer than the axes are high."""
    points = 72 * ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    width = max(int(points / (LETTER_WIDTH * ax.yaxis.label.get_fontproperties().get_size_in_points())), 6)
    lines = textwrap.wrap(label(name, 3 * width).replace(r"\$", "$"), width)
    return "\n".join(lines).replace("$", r"\$")


def percent(share: float) -> str:
    """Return a share as text."""
    return f"{100 * share:g}%"
