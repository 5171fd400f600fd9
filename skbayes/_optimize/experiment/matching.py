"""Match new runs with those that the optimiser holds: pending ones, and results that are told again."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

ROUNDING = 0.01  # A result settles a pending setting within this share of each range, as people round them.


def _key(numbers: Iterable[float]) -> tuple[str, ...]:
    """Return what numbers share if they are equal but for the last digits, which a file may have changed."""
    return tuple(f"{number:.10g}" for number in numbers)


def still_pending(space: Space, pending: list[Array], points: list[Array]) -> list[Array]:
    """Return the pending points that are left when each of these takes the place of one."""
    if not pending or not points:
        return pending
    left, unmatched = defaultdict(list), []
    for index, point in enumerate(pending):
        left[space.key(point)].append(index)
    is_left = np.ones(len(pending), dtype=bool)
    for point in points:
        if equals := left[space.key(point)]:
            is_left[equals.pop(0)] = False
        else:
            unmatched.append(point)
    units = space.to_units(np.array(pending))
    margins = [0 if axis.is_discrete else ROUNDING for axis in space.axes]
    for point in unmatched:
        distances = np.abs(units - space.to_units(point[None]))
        if (is_near := is_left & (distances <= margins).all(axis=1)).any():
            is_left[np.where(is_near, distances.sum(axis=1), np.inf).argmin()] = False
    return [point for point, stays in zip(pending, is_left, strict=True) if stays]


def earlier_entries(
    space: Space, history: list[tuple[Array, Array]], runs: list[tuple[Array, Array]], is_lab_book: bool
) -> dict[int, int]:
    """Map the numbers of runs to the entries of the history that stand for them. Both hold (point, values).

    A run takes the place of an entry to which it adds outcomes. A run of a lab book also takes that of an
    equal entry. Counted twice, those readings would pass for repeats without noise.
    """
    unmatched = defaultdict(list)
    for entry, (point, values) in enumerate(history):
        if is_lab_book or np.isnan(values).any():
            unmatched[_key(point)].append(entry)
    matches: dict[int, int] = {}
    for adds_outcomes in [False, True] if is_lab_book else [True]:
        for run, (point, values) in enumerate(runs):
            for entry in [] if run in matches else unmatched[_key(point)]:
                old = history[entry][1]
                is_known = ~np.isnan(old)
                is_fuller = not np.isnan(values[~is_known]).all()
                if is_fuller == adds_outcomes and _key(values[is_known]) == _key(old[is_known]):
                    matches[run] = entry
                    unmatched[_key(point)].remove(entry)
                    break
    if is_lab_book:
        missing = [history[entry] for entries in unmatched.values() for entry in entries]
        new = [run for number, run in enumerate(runs) if number not in matches]
        edited = _first_edited(missing, new) if matches else None
        if edited is not None or (edited := _first_rounded(missing, new)) is not None:
            warnings.warn(
                f"The run at {space.params(edited)} seems to have been edited or rounded since it was told. "
                "Both versions are kept. If they are one run, tell the frame to a new optimiser.",
                stacklevel=3,
            )
    return matches


def _first_edited(missing: list[tuple[Array, Array]], new: list[tuple[Array, Array]]) -> Array | None:
    """Return the point of a run that a book has lost, if it gained one with that setting or that result."""
    parts = {_key(part) for run in new for part in run}
    for point, values in missing:
        if _key(point) in parts or (np.isfinite(values).any() and _key(values) in parts):
            return point
    return None


def _first_rounded(missing: list[tuple[Array, Array]], new: list[tuple[Array, Array]]) -> Array | None:
    """Return the point of a run that a book has lost, if most such runs came back with fewer digits.

    A single one could be a repeat on a new sheet, whose reading happens to be round.
    """
    old, came_back = np.array([np.concatenate(run) for run in missing]), np.zeros(len(missing), bool)
    for numbers in map(np.concatenate, new if missing else []):
        is_finite = np.isfinite(numbers)
        finite = numbers[is_finite]
        last_digits = [10.0 ** int(Decimal(repr(number)).as_tuple().exponent) for number in finite.tolist()]
        is_same = (np.abs(old[:, is_finite] / 2 - finite / 2) <= np.divide(last_digits, 4)).all(axis=1)
        came_back |= is_same & (np.isinf(old) == np.isinf(numbers)).all(axis=1)
    return missing[came_back.argmax()][0] if came_back.sum() > len(missing) / 2 else None
