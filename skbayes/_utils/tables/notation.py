"""How a column's numbers or times are written as text."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[float, float] | None  # the least and the greatest value in fit, if they are known

MAX_STRAY = 10  # A new value is plausible up to this factor beyond the sizes that fit saw.
DATE_ORDERS = {"DMY": "day first", "MDY": "month first", "YMD": "year first"}


class Notation(NamedTuple):
    """What the cells so far have settled. A field is empty while none of them has shown it."""

    example: str = ""  # one of the cells
    decimal: str = ""  # the decimal mark; the other one of "." and "," separates thousands
    has_both_marks: bool = False  # whether some cells have the other decimal mark, and can only be read so
    unit: str = ""
    order: str = ""  # a key of DATE_ORDERS
    first_year: int = 0  # Years of two digits lie in the hundred years from this one.
    undecided: tuple[
        str, ...
    ] = ()  # the days so far, while any order reads them alike and ``order`` is a guess
    gaps: tuple[str, ...] = ()  # the texts that were taken for gaps

    def agrees_with(self, earlier: Notation) -> bool:
        """Return whether it only adds to what an earlier notation had settled."""
        pairs = (earlier.decimal, self.decimal), (earlier.order, self.order), (earlier.unit, self.unit)
        return all(then in ("", now) for then, now in pairs)

    def describe(self) -> str:
        """Return the reading in words."""
        facts = [
            {".": "decimal point", ",": "decimal comma"}.get(self.decimal),
            self.unit and f"in {self.unit}",
            DATE_ORDERS.get(self.order, "") + " (a guess that changes nothing)" * bool(self.undecided),
            self.first_year and f"years {self.first_year} to {self.first_year + 99}",
            self.gaps and f"gaps: {', '.join(map(repr, self.gaps[:5]))}{' and more' * (len(self.gaps) > 5)}",
        ]
        return "; ".join(str(fact) for fact in facts if fact)


class Unclear(ValueError):
    """Cells allow two readings, or contradict the column's. The message continues "Column 'a' of X"."""


class MixedUnits(Unclear):
    """The numbers of a column have different units."""
