"""Find rows by a key."""

import numpy as np

from skbayes._utils.typing import Array


def rows_by_code(codes: Array, order: Array | None = None) -> dict[int, Array]:
    """Return the rows of each code, from the lowest on. A given ``order`` of rows must sort the codes."""
    order = np.argsort(codes, kind="stable") if order is None else order
    distinct, starts = np.unique(codes[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def nearest_places(known: Array, values: Array) -> Array:
    """Return the place of the nearest of the sorted ``known`` numbers, for each value."""
    return np.searchsorted((known[1:] + known[:-1]) / 2, values)
