"""What ``summary()`` methods return: notes and tables that show as text or as HTML."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from typing import Any

MAX_ROWS_SHOWN = 60  # a longer table is cut when it is printed


def format_cell(value: Any, digits: int = 4) -> str:
    """Return one line of text for a table cell."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return f"{number:.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())


def told_apart(names: Sequence[Any], texts: Sequence[str]) -> list[str]:
    """Return the names' texts, but the exact ``repr`` where different names would read the same."""
    exact = [repr(str(name) if isinstance(name, str) else name) for name in names]
    meanings = Counter(text for text, _ in set(zip(texts, exact, strict=True)))
    return [full if meanings[text] > 1 else text for text, full in zip(texts, exact, strict=True)]


def digits_for(lower: float, upper: float) -> int:
    """Return enough significant digits to show an interval's width."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    return round(min(max(math.log10(size / width) + 2, 4), 15)) if 0 < width < math.inf else 4


def _as_html(text: str) -> str:
    # A notebook reads text between two dollar signs as LaTeX, unless they are in different elements.
    return escape(text).replace("$", "<span>$</span>")


@dataclass
class Table:
    """Named columns of equal length. ``table[name]`` is a column."""

    title: str
    columns: Mapping[str, Any]
    printed: Sequence[int] | None = None  # the rows worth printing, if not all are
    has_interval: bool = True  # whether columns called "lower" and "upper" are the ends of one

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def to_frame(self) -> Any:
        """Return every row, at full precision, as a pandas DataFrame."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame() needs pandas: pip install pandas") from error
        return pd.DataFrame(dict(self.columns))

    def _row(self, i: int) -> list[str]:
        """Return a row as text. An estimate and its interval get enough digits to differ."""
        has_interval = self.has_interval and {"lower", "upper"} <= self.columns.keys()
        digits = digits_for(self["lower"][i], self["upper"][i]) if has_interval else 4
        return [
            format_cell(column[i], digits if name in ("mean", "lower", "upper") else 4)
            for name, column in self.columns.items()
        ]

    def _rows(self) -> list[list[str]]:
        n_rows = len(next(iter(self.columns.values())))
        shown = (range(n_rows) if self.printed is None else self.printed)[:MAX_ROWS_SHOWN]
        rows = [self._row(i) for i in shown]
        for j, column in enumerate(self.columns.values()):
            if all(isinstance(column[i], str) for i in shown):
                texts = told_apart([column[i] for i in shown], [row[j] for row in rows])
                for row, text in zip(rows, texts, strict=True):
                    row[j] = text
        if n_rows > len(shown):
            rows.append([f"({n_rows - len(shown)} more)"] + [""] * (len(self.columns) - 1))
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

    def to_frame(self) -> Any:
        """Return the main table, which is the first, as a pandas DataFrame."""
        tables = (part for part in self.parts if isinstance(part, Table))
        return next(tables, Table("", {})).to_frame()

    def __repr__(self) -> str:
        blocks = [repr(part) if isinstance(part, Table) else format_cell(part) for part in self.parts]
        return "\n\n".join([self.title, *blocks])

    def _repr_html_(self) -> str:
        blocks = [p._repr_html_() if isinstance(p, Table) else f"<p>{_as_html(p)}</p>" for p in self.parts]
        return f"<div><h4>{_as_html(self.title)}</h4>{''.join(blocks)}</div>"
