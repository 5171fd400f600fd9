"""Enter new runs among those that the optimiser holds: pending ones, and results that are told again."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from skbayes._optimize.experiment.results import Run
from skbayes._optimize.rounding import rounding_errors
from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

NEAR = 0.1  # A run settles a pending setting within this share of each range.
MANY_STEPS = 50  # On an axis with fewer steps, the next one is another setting.


def _key(numbers: Iterable[float]) -> tuple[str, ...]:
    """Return what numbers share if they are equal but for the last digits, which a file may have changed."""
    return tuple(f"{number:.10g}" for number in numbers)


def _stay_pending(space: Space, pending: list[Array], points: list[Array]) -> Array:
    """Tell which pending points are left when each of these takes the place of an equal or a near one."""
    is_left = np.ones(len(pending), dtype=bool)
    if not pending or not points:
        return is_left
    left, unmatched = defaultdict(list), {}
    for index, point in enumerate(pending):
        left[space.key(point)].append(index)
    for point in points:
        if (key := space.key(point)) not in left:
            unmatched[key] = point  # The replicates of a run settle one proposal.
        elif left[key]:
            is_left[left[key].pop(0)] = False
    units = space.to_units(np.array(pending))
    margins = [NEAR * (axis.size >= MANY_STEPS and not axis.is_nominal) for axis in space.axes]
    for point in unmatched.values():
        distances = np.abs(units - space.to_units(point[None]))
        if (is_near := is_left & (distances <= margins).all(axis=1)).any():
            is_left[np.where(is_near, distances.sum(axis=1), np.inf).argmin()] = False
    return is_left


def settle(
    space: Space, runs: list[Run], added: list[Run], proposals: list[Array]
) -> tuple[list[Run], list[Array]]:
    """Return the runs with those that were added, and the proposals, less what these have settled."""
    # A book that lists a pending row beside a new one means both.
    waiting = [n for n, run in enumerate(runs) if run.result is None and added and run.book != added[0].book]
    stays = _stay_pending(space, proposals + [runs[n].point for n in waiting], [run.point for run in added])
    settled = set(compress(waiting, ~stays[len(proposals) :]))
    return [run for n, run in enumerate(runs) if n not in settled] + added, list(compress(proposals, stays))


def _agrees(old: Run, new: Run) -> bool:
    """Tell whether a run is a pending one, or has the same readings wherever both have some."""
    both = ~np.isnan(old.values) & ~np.isnan(new.values)
    return old.result is None or (bool(both.any()) and _key(old.values[both]) == _key(new.values[both]))


def _adds_outcomes(old: Run, new: Run) -> bool:
    was_known, is_known = ~np.isnan(old.values), ~np.isnan(new.values)
    return _agrees(old, new) and bool((is_known >= was_known).all() and (is_known > was_known).any())


def _updated(old: Run, new: Run, book: int) -> Run:
    return new._replace(errors=np.where(new.errors > 0, new.errors, old.errors), book=book)


def enter_runs(runs: list[Run], new: list[Run]) -> tuple[list[Run], list[Run]]:
    """Return the earlier runs, and those to add. A result that adds outcomes to an earlier one replaces it.

    Counted twice, its readings would pass for repeats without noise.
    """
    runs, added, partial = list(runs), [], defaultdict(list)
    for number, old in enumerate(runs if new and len(new[0].values) > 1 else []):
        if old.result is not None and np.isnan(old.values).any():
            partial[_key(old.point)].append(number)
    for run in new:
        earlier = next((n for n in partial[_key(run.point)] if _adds_outcomes(runs[n], run)), None)
        if earlier is None:
            added.append(run)
        else:
            runs[earlier] = _updated(runs[earlier], run, book=0)
    return runs, added


class Pairing:
    """Which of the runs so far each row of a frame could stand for. Each maps a run's number to a row's."""

    def __init__(self, space: Space, runs: list[Run], rows: list[Run]) -> None:
        self.runs, self.rows = runs, rows
        self.equal: dict[int, int] = {}  # They may differ in the outcomes that they have so far.
        self.rounded: dict[int, int] = {}
        self.edited: dict[int, int] = {}  # They share the setting or the result.
        self._pair_equal()
        if len(self.equal) < min(len(runs), len(rows)):
            self._pair_changed(space)

    def _pair_equal(self) -> None:
        unpaired, left = defaultdict(list), dict(enumerate(self.rows))
        for number, run in enumerate(self.runs):
            unpaired[_key(run.point)].append(number)
        for fits in (lambda old, new: _key(old.values) == _key(new.values), _agrees):
            for row, new in list(left.items()):
                numbers = unpaired[_key(new.point)]
                if (match := next((n for n in numbers if fits(self.runs[n], new)), None)) is not None:
                    self.equal[match] = row
                    numbers.remove(match)
                    del left[row]

    def _pair_changed(self, space: Space) -> None:
        old, new = (
            np.array([np.r_[run.point, run.values] for run in runs]) for runs in (self.runs, self.rows)
        )
        errors, n_axes = np.transpose(list(map(rounding_errors, new.T))), len(space.axes)
        errors[:, :n_axes] *= [not axis.is_discrete for axis in space.axes]
        is_left, rows = np.ones(len(old), dtype=bool), sorted(set(range(len(new))) - set(self.equal.values()))
        is_left[list(self.equal)] = False
        is_unread = np.isnan(old[:, n_axes:])
        for pairs in (self.rounded, self.edited):
            for row in list(rows):
                is_same = np.isclose(old, new[row], rtol=1e-9, atol=0, equal_nan=True)
                with np.errstate(invalid="ignore"):  # Readings may be infinite.
                    is_same |= np.abs(old - new[row]) < errors[row] + 1e-9 * np.abs(new[row])
                same_setting = is_same[:, :n_axes].all(axis=1)
                if pairs is self.rounded:
                    fits = same_setting & (is_same[:, n_axes:] | is_unread).all(axis=1)
                else:
                    fits = same_setting | (
                        is_same[:, n_axes:].all(axis=1) & np.isfinite(new[row, n_axes:]).any()
                    )
                if (fits := fits & is_left).any():
                    number = int((fits.astype(int) + (fits & same_setting)).argmax())
                    pairs[number], is_left[number] = row, False
                    rows.remove(row)

    def retold_books(self) -> set[int]:
        """Return the books of which most rows are in the frame, and warn of those that may be.

        A frame that shares less with a book is a sheet of its own, which may repeat that book's settings.
        """
        sizes = Counter(run.book for run in self.runs)
        back, edited = (
            Counter(self.runs[n].book for n in pairs) for pairs in (self.equal | self.rounded, self.edited)
        )
        n_fresh = len(self.rows) - len(self.equal | self.rounded | self.edited)
        retold = {
            b for b, n in back.items() if 2 * n + (edited[b] or not n_fresh) > sizes[b] and 2 * n >= sizes[b]
        }
        is_finished = {self.runs[n].book for n in self.equal if self.runs[n].result is not None}
        if any(edited[book] or (book and not n_fresh) for book in is_finished - retold):
            warnings.warn(
                "The frame has some rows of an earlier one, but most were edited or are missing. So it was "
                "taken for a sheet of its own, and all earlier runs are kept. If it replaces them, tell it "
                "to a new optimiser.",
                stacklevel=4,
            )
        return retold


def enter_book(space: Space, runs: list[Run], rows: list[Run], index: Any) -> tuple[list[Run], list[Run]]:
    """Return the earlier runs, and those to add. The rows of a book replace what it said before.

    Runs that were not told in a book, whose number is 0, can be corrected by one, but not deleted. Nor does
    an excerpt that brings new rows, such as a book's tail, delete those before its first. The pandas
    ``index`` of an excerpt starts past 0, and any other frame may be an excerpt too.
    """
    pairing, book = Pairing(space, runs, rows), 1 + max((run.book for run in runs), default=0)
    retold, pairs = pairing.retold_books(), pairing.equal | pairing.rounded | pairing.edited
    is_excerpt = index is not None and all(is_number(label) and label > 0 for label in index)
    n_safe = min(pairs, default=0) if len(pairs) < len(rows) else 0
    if not is_excerpt and any(run.book and run.book in retold for run in runs[:n_safe]):
        warnings.warn(
            "The frame lacks the first rows of an earlier one and has new rows, so it may be that book's "
            "tail. Those runs are kept. If they were deleted, tell the book to a new optimiser.",
            stacklevel=3,
        )
    kept, added = [], dict(enumerate(rows))
    for number, run in enumerate(runs):
        if run.book in retold and number in pairs:
            row = added.pop(pairs[number])
            is_late = not run.book and _adds_outcomes(row, run) and row.result is not None  # told apart since
            kept.append(run if is_late else _updated(run, row, book))
        elif number in pairing.equal:
            row = added.pop(pairs[number])
            kept.append(run if _adds_outcomes(row, run) else _updated(run, row, run.book))
        elif not (run.book and run.book in retold and number >= n_safe):
            kept.append(run)
    return kept, [row._replace(book=book) for row in added.values()]
