"""Axes whose values come from a list."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from skbayes._optimize.space.axes import Axis, identity, is_number
from skbayes._optimize.space.descriptors import Descriptors
from skbayes._optimize.space.dimensions import is_finite
from skbayes._utils.typing import Array

ROUNDING = 1e-14  # the relative error that arithmetic leaves in a grid, as in 0.1 + 0.2
RETIRED_SPACING = 2.0**-20  # Retired choices lie beyond the end of the axis, this far apart.
N_NEAREST = 200  # A step from a described choice leads to one of this many that are most like it.


class ChoiceAxis(Axis):
    """A list of anything. Its numbers are spaced evenly in sorted order; the others follow them.

    Each distinct choice has a *slot*, an equal share of [0, 1]. ``_slots`` maps codes to slots, and
    ``_order`` maps each slot to the code of its first choice. ``retired`` holds the values of told runs that
    the list lacks. Their codes and slots follow the others', and they are never proposed.
    """

    def __init__(self, choices: Sequence[Any] | Array) -> None:
        self.choices = choices
        self.retired: list[Any] = []
        self.size = len(choices)
        if isinstance(choices, np.ndarray) and choices.dtype.kind in "iuf":
            firsts = np.unique(choices, return_index=True, return_inverse=True)
            self._order, self._slots = firsts[1:]
            self.n_numbers = int(np.sum(firsts[0] == firsts[0]))
        else:
            seen: dict[Hashable, int] = {}
            first = [seen.setdefault(identity(choice), i) for i, choice in enumerate(choices)]
            numeric = sorted((i for i in seen.values() if is_number(choices[i])), key=choices.__getitem__)
            self._order = np.array(numeric + [i for i in seen.values() if not is_number(choices[i])])
            slots = np.empty(len(choices), dtype=int)
            slots[self._order] = np.arange(len(self._order))
            self._slots = slots[first]
            self.n_numbers = len(numeric)
        self._merge_close_floats()
        self.n_distinct = len(self._order)
        self.is_ordered = self.n_numbers > 1
        if self.n_numbers > 2:  # Numbers such as 0.1, 1, 10 are shown on a log scale.
            low, middle, high = (
                choices[self._order[i]] for i in (0, self.n_numbers // 2, self.n_numbers - 1)
            )
            self.is_log = bool(low > 0 and high < math.inf and 30 * float(low) <= high and middle < high / 4)

    def _merge_close_floats(self) -> None:
        """Give floats that are equal up to rounding one slot."""
        numeric = (self.choices[i] for i in self._order[: self.n_numbers])
        halves = np.array([number / 2 if isinstance(number, float) else np.nan for number in numeric])
        is_repeat = np.zeros(len(self._order), dtype=bool)
        is_repeat[1 : max(len(halves), 1)] = np.isclose(halves[1:], halves[:-1], rtol=ROUNDING, atol=0)
        self._order, self._slots = self._order[~is_repeat], (np.cumsum(~is_repeat) - 1)[self._slots]
        self.n_numbers -= int(is_repeat.sum())

    @property
    def is_nominal(self) -> bool:  # type: ignore[override]
        return bool(self._labels.any()) and len(self._labels) > 1

    def retire(self, value: Any) -> None:
        self.retired.append(value)
        for name in ("_positions", "_labels"):
            vars(self).pop(name, None)

    @cached_property
    def _sorted_numbers(self) -> Array:
        return np.array([self.choices[i] for i in self._order[: self.n_numbers]], dtype=float)

    @cached_property
    def _positions(self) -> Array:
        """Each slot's place on the ordered column. A retired number lies between its neighbours."""
        places = (np.arange(self.n_numbers) + 0.5) / self.n_numbers
        retired = [np.interp(v, self._sorted_numbers, places) if is_number(v) else 0.5 for v in self.retired]
        return np.r_[places, np.full(self.n_distinct - self.n_numbers, 0.5), retired][:, None]

    @cached_property
    def _labels(self) -> Array:
        """Each slot's label, which is 0 for the numbers that the ordered column tells apart."""
        labels = np.maximum(np.arange(self.n_distinct + len(self.retired)) - self.n_numbers + 1, 0)
        labels[self.n_distinct :] *= np.array(
            [not (self.is_ordered and is_number(v)) for v in self.retired], int
        )
        return labels

    def _slot(self, units: Array) -> Array:
        slots = np.minimum(units * self.n_distinct, self.n_distinct - 1)
        if self.retired:
            slots = slots + np.maximum(units - 1, 0) / RETIRED_SPACING
        return slots.astype(int)

    def from_unit(self, units: Array) -> Array:
        return self._order[self._slot(np.minimum(units, 1))].astype(float)

    def to_unit(self, codes: Array) -> Array:
        listed = np.minimum(codes, len(self.choices) - 1)
        units = (self._slots[listed.astype(int)] + 0.5) / self.n_distinct
        return np.where(codes > listed, 1 + (codes - listed) * RETIRED_SPACING, units)

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {identity(choice): i for i, choice in enumerate(self.choices)}

    def code(self, value: Any) -> float | None:
        index = self._indices.get(identity(value))
        if index is None and is_number(value) and is_finite(value) and self.n_numbers:
            # A frame or a file turns 1 into 1.0, and arithmetic leaves 0.30000000000000004 in a grid.
            nearest = self._order[np.abs(self._sorted_numbers / 2 - value / 2).argmin()]
            index = nearest if math.isclose(self.choices[nearest], value, rel_tol=1e-12) else None
        return None if index is None else float(self._order[self._slots[index]])

    def outside_code(self, value: Any) -> float | None:
        """Return the code of a retired choice, and retire it if it is new."""
        known = list(map(identity, self.retired))
        if identity(value) not in known:
            self.retire(value)
        return float(len(self.choices) + [*known, identity(value)].index(identity(value)))

    def value(self, code: float) -> Any:
        beyond = int(code) - len(self.choices)
        return self.choices[int(code)] if beyond < 0 else self.retired[beyond]

    def all_codes(self) -> Array:
        return np.arange(len(self.choices))

    def position(self, units: Array) -> Array:
        return self._positions[self._slot(units)]

    def label(self, units: Array) -> Array:
        return self._labels[self._slot(units)]

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        """The distinct amounts in rising order, and their codes."""
        amounts, firsts = np.unique(self.amounts(self._order), return_index=True)
        return amounts, self._order[firsts].astype(float)

    def amounts(self, codes: Array) -> Array:
        """True and False count as 1 and 0, and what is no number as NaN."""
        distinct, places = np.unique(codes, return_inverse=True)
        values = map(self.value, distinct)
        return np.array([v if isinstance(v, Real | np.bool_) else np.nan for v in values], float)[places]

    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        rungs, codes = self._ladder
        places = np.searchsorted(rungs[1:] / 2 + rungs[:-1] / 2, amounts) + shift
        return codes[np.clip(places, 0, len(codes) - 1)]


class DescribedAxis(ChoiceAxis):
    """A list of choices with descriptors, which are its ordered columns.

    It is nominal too, since choices differ in more than their descriptors say.
    """

    def __init__(self, choices: Sequence[Any] | Array, descriptors: Descriptors) -> None:
        super().__init__(choices)
        self.descriptors, self.is_ordered = descriptors, True
        self.n_positions, self.n_dimensions = descriptors.places.shape[1], descriptors.n_dimensions
        self._nearest: dict[int, Array] = {}

    @cached_property
    def _positions(self) -> Array:
        return np.vstack([self.descriptors.of_choices[self._order], *map(self.descriptors.of, self.retired)])

    @cached_property
    def _labels(self) -> Array:
        return np.arange(self.n_distinct + len(self.retired))

    def _most_alike(self, slot: int) -> Array:
        if slot not in self._nearest:
            places = self._positions[: self.n_distinct]
            distances = np.einsum("ij,ij->i", places, places) - 2 * places @ places[slot]
            nearest = np.argpartition(distances, min(N_NEAREST, len(distances) - 1))[:N_NEAREST]
            self._nearest[slot] = nearest[np.argsort(distances[nearest])]
        return self._nearest[slot]

    def neighbours(self, units: Array, rng: np.random.Generator) -> Array:
        """Return the units of similar choices, of which the most similar are the likeliest."""
        ranks = (min(N_NEAREST, self.n_distinct) ** rng.random(len(units))).astype(int) % self.n_distinct
        slots, places = np.unique(self._slot(units), return_inverse=True)
        return (np.array(list(map(self._most_alike, slots)))[places, ranks] + 0.5) / self.n_distinct
