"""What ``summary()`` methods return: notes and tables that show as text or as HTML."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from typing import Any

MAX_ROWS_SHOWN = 60


def format_cell(value: Any, digits: int = 4) -> str:
    """Return one line of text for a table cell."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return f"{number:.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())


def digits_for(lower: float, upper: float) -> int:
    """Return enough significant digits to show an interval's width."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    return round(min(max(math.log10(size / width) + 2, 4), 15)) if 0 < width < math.inf else 4


def _as_html(text: str) -> str:
    # A notebook typesets whatever stands between two dollar signs of one element.
    return escape(text).replace("$", "<span>$</span>")


@dataclass
class Table:
    """Named columns of equal length. ``pandas.DataFrame(table.columns)`` makes a frame of them."""

    title: str
    columns: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def _row(self, i: int) -> list[str]:
        digits = digits_for(self["lower"][i], self["upper"][i]) if "lower" in self.columns else 4
        return [
            format_cell(column[i], digits if name in ("mean", "lower", "upper") else 4)
            for name, column in self.columns.items()
        ]

    def _rows(self) -> list[list[str]]:
        n_rows = len(next(iter(self.columns.values())))
        shown = range(min(n_rows, MAX_ROWS_SHOWN))
        rows = [self._row(i) for i in shown]
        if n_rows > MAX_ROWS_SHOWN:
            rows.append([f"({n_rows - MAX_ROWS_SHOWN} more)"] + [""] * (len(self.columns) - 1))
        return rows

    def _text_columns(self) -> list[bool]:
        return [not all(isinstance(v, Real) for v in c[:MAX_ROWS_SHOWN]) for c in self.columns.values()]

    def __repr__(self) -> str:
        rows = [[format_cell(name) for name in self.columns], *self._rows()]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        aligners = [str.ljust if is_text else str.rjust for is_text in self._text_columns()]
        lines = [
            "  ".join(align(cell, width) for cell, width, align in zip(row, widths, aligners, strict=True))
            for row in rows
        ]
        return "\n".join(line.rstrip() for line in [self.title, *lines] if line)

    def _repr_html_(self) -> str:
        sides = ["left" if is_text else "right" for is_text in self._text_columns()]

        def row(tag: str, cells: Sequence[str]) -> str:
            pairs = zip(cells, sides, strict=True)
            marked = (
                f'<{tag} style="padding:2px 10px;text-align:{s}">{_as_html(c)}</{tag}>' for c, s in pairs
            )
            return f"<tr>{''.join(marked)}</tr>"

        title = f"<p><b>{_as_html(self.title)}</b></p>" if self.title else ""
        head = row("th", [format_cell(name) for name in self.columns])
        body = "".join(row("td", cells) for cells in self._rows())
        return f"{title}<table><thead>{head}</thead><tbody>{body}</tbody></table>"


@dataclass
class Report:
    """A title, then paragraphs and tables in order. ``report[name]`` is the first column of that name."""

    title: str
    parts: Sequence[str | Table]

    def __getitem__(self, name: str) -> Any:
        for part in self.parts:
            if isinstance(part, Table) and name in part.columns:
                return part[name]
        raise KeyError(name)

    def __repr__(self) -> str:
        blocks = [repr(part) if isinstance(part, Table) else format_cell(part) for part in self.parts]
        return "\n\n".join([self.title, *blocks])

    def _repr_html_(self) -> str:
        blocks = [p._repr_html_() if isinstance(p, Table) else f"<p>{_as_html(p)}</p>" for p in self.parts]
        return f"<div><h4>{_as_html(self.title)}</h4>{''.join(blocks)}</div>"
