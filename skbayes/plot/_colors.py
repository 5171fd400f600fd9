"""The colours and dash patterns of the plots."""

from typing import Any

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442")
BLUE, ORANGE, GREEN, RED = COLORS[:4]
DARK, GREY, LIGHT = "#333333", "#888888", "#DDDDDD"
DASHES = ("-", "--", "-.", ":")


def series_style(index: int) -> dict[str, Any]:
    """Return a colour and a dash pattern, so that colour is never the only cue."""
    return {"color": COLORS[index % len(COLORS)], "linestyle": DASHES[index % len(DASHES)]}
