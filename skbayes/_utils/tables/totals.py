"""A spreadsheet's row of totals, which would outweigh all the rows of data together."""

from collections.abc import Sequence

import numpy as np

from skbayes._utils.tables.columns import Labels, Numbers
from skbayes._utils.tables.schema import Column
from skbayes._utils.typing import Array

WORDS = ("total", "totals", "grand total", "sum")
TOTAL_LABELS = {
    form + end for w in WORDS for form in (w, w.upper(), w.title(), w.capitalize()) for end in ("", ":")
}
ROUNDING = 0.01  # The share by which a total may fall short of the sum of its rounded parts.


def refuse_totals(columns: Sequence[Column], raw: Sequence[Numbers | Labels], values: Array) -> None:
    """Refuse the one row that calls itself a total, if most of its numbers are at least the others' sum.

    They exceed it where the table has been split.
    """
    is_number = [column.kind == "number" for column in columns]
    for column, new in zip(columns, raw, strict=True):
        for label in TOTAL_LABELS.intersection(new.labels) if isinstance(new, Labels) else ():
            rows = np.flatnonzero(np.array([each == label for each in new[1]])[new[0]])
            own, others = values[rows[0], is_number], np.delete(values[:, is_number], rows, axis=0)
            is_sum = abs(own) >= (1 - ROUNDING) * abs(np.nansum(others, axis=0))
            is_sum &= abs(own) > np.fmax.reduce(abs(others), axis=0, initial=0)
            if len(rows) == 1 and is_sum.any() and 2 * is_sum.sum() >= np.isfinite(own).sum():
                raise ValueError(
                    f"Row {rows[0]} of X is a row of totals: it has {label!r} in column {column.name!r}, and "
                    "numbers as large as all others together. Drop it from X and y."
                )
