"""The classes that a stream has shown or promised.

They are numbered in the order of arrival, so that a new class changes no earlier row's number.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skbayes._utils.tables.frames import declared_levels, objects, ordered_codes
from skbayes._utils.tables.labels import as_known, label_vector, read_labels
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class SeenClasses:
    """Each array has an entry for each class."""

    labels: Array = field(default_factory=lambda: np.empty(0, object))
    totals: Array = field(default_factory=lambda: np.empty(0))  # the sum of its rows' weights
    places: Array = field(default_factory=lambda: np.empty(0))  # in a declared order, or NaN
    is_promised: Array = field(default_factory=lambda: np.empty(0, bool))

    @property
    def order(self) -> Array:
        """The numbers of the classes that count, as their labels sort."""
        order = read_labels(self.labels, lists_classes=True)[1].argsort()
        return order[((self.totals > 0) | self.is_promised)[order]]

    @property
    def ranks(self) -> Array | None:
        """The place of each of those, if three or more have a declared order."""
        places = self.places[self.order]
        return np.argsort(np.argsort(places)) if len(places) > 2 and not np.isnan(places).any() else None

    def promised(self, classes: Any) -> SeenClasses:
        """Return the classes, which are now known to be these."""
        classes = np.asarray(classes) if declared_levels(classes) is None else classes
        seen, numbers = self._joined(classes, *read_labels(classes, lists_classes=True), "classes")
        return replace(seen, is_promised=seen.is_promised | np.isin(np.arange(len(seen.labels)), numbers))

    def counted(self, y: Any, labels: Array, codes: Array, counts: Array) -> tuple[SeenClasses, Array]:
        """Return the classes after more rows, which ``read_labels`` has read, and each row's number."""
        seen, numbers = self._joined(y, labels, codes, "y")
        return replace(seen, totals=seen.totals + np.bincount(numbers, counts, len(seen.labels))), numbers

    def _joined(self, y: Any, labels: Array, codes: Array, name: str) -> tuple[SeenClasses, Array]:
        known = self.labels.tolist()
        meant = as_known(labels.tolist(), known)
        new = [label for label in dict.fromkeys(meant) if label not in known]
        if new and self.is_promised.any():
            raise ValueError(f"{name} holds {new[0]!r}, but the classes were given as {known[:20]}.")
        every = labels if not known else label_vector(objects(known + new)) if new else self.labels
        numbers, grow = np.array([(known + new).index(label) for label in meant]), (0, len(new))
        places = np.pad(self.places, grow, constant_values=np.nan)
        if (declared := ordered_codes(y)) is not None:
            places[numbers] = np.bincount(codes, declared) / np.bincount(codes)
            if len(np.unique(places, equal_nan=False)) < len(places):
                raise ValueError(
                    f"{name} has other categories than earlier rows; give every batch all of them."
                )
        seen = SeenClasses(every, np.pad(self.totals, grow), places, np.pad(self.is_promised, grow))
        return seen, numbers[codes]
