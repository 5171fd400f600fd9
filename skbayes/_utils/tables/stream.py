"""How the reading of a column grows with a stream, and changes where the first rows were misleading."""

from __future__ import annotations

from skbayes._utils.tables import schema
from skbayes._utils.tables.columns import Labels, Numbers, factorize, read_column
from skbayes._utils.tables.frames import objects
from skbayes._utils.tables.identifiers import MIN_IDENTIFIER_ROWS, is_distinct
from skbayes._utils.tables.schema import Column, cells_of, read_values, settle, with_levels
from skbayes._utils.tables.text import is_placeholder


def extend(
    known: Column,
    new: Numbers | Labels,
    max_levels: int,
    one_hot: bool,
    may_restate: bool,
    words: bool = False,
) -> Column:
    """Return the column after more rows.

    Any caller sees it change between ignored, a category and numbers. Only one that ``may_restate`` its
    earlier rows sees numbers turn into other numbers, as when day and month change places. A column that
    turns into a category keeps all its levels, unless with ``one_hot`` each costs a column.
    """
    column = _reconsidered(known, new, words)
    if not may_restate and not column.reads_like(known) and "category" not in (known.kind, column.kind):
        column = known._replace(cells=())
    if not column.reads_like(known) or column.is_ignored:
        if None in known.levels and column.kind == "category" and not column.is_ignored:
            column = column._replace(levels=tuple(dict.fromkeys((*column.levels, None))))
        if column.kind != "category":
            return column
        levels = column.levels[:max_levels] if one_hot else column.levels
        return column._replace(levels=levels, fill=0.0 if may_restate else known.fill)
    if column.kind != "category":
        return column._replace(notation=column.parse(new)[1]) if isinstance(new, Labels) else column
    if not known.cells or _holds_times(new):
        read_values(known, new)  # This refuses numbers in place of text, which are no new levels.
    return column._replace(levels=with_levels(column, new)[: max(max_levels, len(column.levels))])


def _holds_times(new: Numbers | Labels) -> bool:
    return isinstance(new, Numbers) and new.kind in ("date", "duration")


def _reconsidered(known: Column, new: Numbers | Labels, words: bool) -> Column:
    """Return the column as its remembered rows and the new ones together show it."""
    if not known.cells or _holds_times(new):
        is_blank = known.cells and all(cell is None or is_placeholder(cell) for cell in set(known.cells))
        if not (known.is_empty or is_blank):
            return known._replace(cells=()) if known.cells else known
        column = settle(known.name, new, words=words)[0]  # The earlier rows are gaps, whatever these are.
        if column.is_empty:
            return known._replace(cells=())
        return column if column.is_ignored else column._replace(cells=())

    cells = known.cells + cells_of(new)
    distinct, n_present = set(cells) - {None}, len(cells) - cells.count(None)
    if is_distinct(len(distinct), n_present):
        is_unchanged = known.is_ignored and not known.is_empty and n_present >= MIN_IDENTIFIER_ROWS
    else:  # Further repeats of a few values tell nothing new.
        is_unchanged = (
            len(cells) > 10 * MIN_IDENTIFIER_ROWS and not known.is_ignored and distinct <= set(known.cells)
        )
    if is_unchanged:
        return known._replace(cells=cells if len(cells) <= schema.MAX_OPEN_ROWS else ())
    if known.is_declared or (isinstance(new, Labels) and new.is_declared and known.kind == "category"):
        joined: Numbers | Labels = factorize(list(cells))._replace(
            is_declared=True, order=new.order if isinstance(new, Labels) else ()
        )
    else:
        joined = read_column(objects(cells), known.name)
    column = settle(known.name, joined, words=words)[0]
    column = column._replace(zone=known.zone) if column.kind == "date" else column
    # Where the reading holds, the earlier rows keep their codes and their fill.
    keeps = column.reads_like(known) and not column.is_ignored
    return known._replace(notation=column.notation, cells=column.cells) if keeps else column


def recalled(earlier: Column, n_rows: int) -> Labels:
    """Return the last rows that a state of a column has read. Those that it does not remember were gaps."""
    return factorize([None] * (n_rows - len(earlier.cells)) + list(earlier.cells))
