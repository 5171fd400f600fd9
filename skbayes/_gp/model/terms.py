"""A trend and seasons on the first column, plus further terms, each with a size of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel, Scaled, Sum
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.elementary import Linear
from skbayes._gp.model.component import Component, Targets, bounds_of
from skbayes._gp.model.given import GivenComponent
from skbayes._gp.series.adapt import NOISE_PER_STEP_VARIANCE, signal_change
from skbayes._gp.series.harmonics import without_effects
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

LOG_VARIANCE_STD = 2.5  # of the prior of each further term
LEAST_GAIN = (
    0.3  # The evidence of so many variances has long, flat ridges, whose far ends forecast no better.
)
LOG_SHAPE_STD = 1.0  # of that of its other parameters


class NamedTerm(NamedTuple):
    """A further term."""

    name: str  # of the component to which it belongs
    kernel: Selected  # with a variance near 1 where it acts
    size: float  # the median of its standard deviation, in usual changes from one row to the next


def effect(name: str, columns: Array, size: float) -> NamedTerm:
    """Return the term of some features, whose weights share a variance."""
    return NamedTerm(name, Selected(Linear(), columns), size)


def _on_time(data: Data, terms: Sequence[NamedTerm]) -> Data:
    """Return the rows with their times alone, and their targets without a quick fit of the features."""
    columns = [
        column for term in terms if isinstance(term.kernel.kernel, Linear) for column in term.kernel.columns
    ]
    return replace(data, X=data.X[:, :1], y=without_effects(data.X[:, 0], data.y, data.X[:, columns]))


@dataclass(frozen=True, eq=False, kw_only=True)
class TermsComponent(Component):
    """Its kernel is the sum of that on the times, and of the sum of the terms."""

    timing: GivenComponent
    terms: Sequence[NamedTerm]

    @classmethod
    def build(
        cls, kernel: Any, encoder: ColumnEncoder, terms: Sequence[NamedTerm], data: Data, targets: Targets
    ) -> TermsComponent:
        """Return the component of a kernel with a ``Trend``, which sees only the column of times."""
        return cls._of(
            GivenComponent.build(kernel, _on_time(data, terms), targets, encoder, True), terms, targets
        )

    @classmethod
    def _of(cls, timing: GivenComponent, terms: Sequence[NamedTerm], targets: Targets) -> TermsComponent:
        assert timing.noise_unit is not None
        change = signal_change(np.sqrt(timing.noise_unit / NOISE_PER_STEP_VARIANCE), targets.level)
        scaled = [Scaled(NOISE_PER_STEP_VARIANCE * (term.size * change) ** 2, term.kernel) for term in terms]
        roles = np.array(
            [role for term in terms for role in ["amplitude"] + ["other"] * len(term.kernel.theta)], str
        )
        precision = np.diag(np.where(roles == "amplitude", LOG_VARIANCE_STD, LOG_SHAPE_STD) ** -2.0)
        first: Kernel = Selected(timing.typical, np.array([0]))
        typical = Sum(first, balanced_sum(scaled)) if scaled else first
        return cls(
            typical=typical,
            roles=np.append(timing.roles, roles),
            bounds=np.vstack([timing.bounds, bounds_of(typical.theta[len(timing.roles) :], roles)]),
            precision=block_diag(timing.precision, precision),
            noise_unit=timing.noise_unit,
            least_gain=LEAST_GAIN,
            timing=timing,
            terms=terms,
        )

    def for_targets(self, data: Data, targets: Targets) -> Component:
        timing = self.timing.for_targets(_on_time(data, self.terms), targets)
        assert isinstance(timing, GivenComponent)
        return self._of(timing, self.terms, targets)

    def to_sklearn(self, fitted: Kernel) -> Any:
        return self.timing.to_sklearn(fitted)


def balanced_sum(terms: Sequence[Kernel]) -> Kernel:
    """Return a sum that nests no deeper than it must, however many terms it has."""
    half = len(terms) // 2
    return Sum(balanced_sum(terms[:half]), balanced_sum(terms[half:])) if half else terms[0]


def summands(kernel: Kernel) -> list[Kernel]:
    """Undo ``balanced_sum``."""
    return summands(kernel.left) + summands(kernel.right) if isinstance(kernel, Sum) else [kernel]
