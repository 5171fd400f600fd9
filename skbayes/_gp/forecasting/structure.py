"""The terms that all series of a panel have, and the features on which they act."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data
from skbayes._gp.forecasting.reading import without_steps
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.elementary import Linear
from skbayes._gp.model.model import Model, targets_of
from skbayes._gp.model.terms import NamedTerm, TermsComponent, balanced_sum, summands
from skbayes._gp.series.leaves import season_name
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.functional import Component
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


class FeatureMap(Protocol):
    """Turns narrow rows, which begin with the time, into wide ones that begin with the narrow ones."""

    def __call__(self, rows: Array) -> Array:
        """Return the wide rows."""

    def unknowns(self, rows: Array) -> dict[str, tuple[Array, float]]:
        """Return, for each column that has gaps, the share of its effect's spread that each row leaves open.

        The length of time in which that part forgets its past comes with it.
        """


@dataclass(frozen=True, eq=False)
class Structure:
    """A sum of a trend, seasons and further terms."""

    kernel: Any  # on the times, in scikit-learn's classes: the trend, and then each season
    periods: list[Any]  # of those
    clock: ColumnEncoder  # of the column of times
    terms: Sequence[NamedTerm]
    basis: FeatureMap

    @property
    def names(self) -> list[str]:
        """Of the trend and the seasons."""
        return ["trend", *map(season_name, self.periods)]

    @property
    def components(self) -> list[str]:
        """The names of all components."""
        return list(dict.fromkeys([*self.names, *(term.name for term in self.terms)]))

    def with_terms(self, terms: Sequence[NamedTerm]) -> Structure:
        """Return the structure with more terms."""
        return replace(self, terms=[*self.terms, *terms])

    def model(self, data: Data, warp: Warp, level: float, earlier: Model | None) -> Model:
        """Return the model of these targets; a ``Builder``."""
        if earlier is not None:
            return earlier.for_targets(data, None, None, warp, level)
        settings = Settings(
            self.kernel, True, False, None, "kalman", None, 1, np.random.default_rng(0), lambda status: None
        )
        component = TermsComponent.build(
            self.kernel, self.clock, self.terms, data, targets_of(data, None, warp, level)
        )
        return Model.of(settings, component, data)

    def split(self, kernel: Kernel, only_times: bool = False) -> dict[str, Kernel]:
        """Return the sum of a fitted kernel's terms in each component."""
        kernel, steps = without_steps(kernel)
        first, *further = summands(kernel)
        assert isinstance(first, Selected)
        timed: list[Kernel] = [Selected(part, first.columns) for part in summands(first.kernel)]
        trend = timed[: len(timed) - len(self.names) + 1]
        named = {self.names[0]: trend + ([steps] if steps else [])}
        named |= {name: [part] for name, part in zip(self.names[1:], timed[len(trend) :], strict=True)}
        for term, part in zip(self.terms, further, strict=True):
            if not (only_times and isinstance(term.kernel.kernel, Linear)):
                named.setdefault(term.name, []).append(part)
        return {name: balanced_sum(parts) for name, parts in named.items()}

    def parts(self, posterior: Posterior, X: Array, only_times: bool = False) -> dict[str, Array]:
        """Return each component's mean and standard deviation, (2, n). The trend has the constant."""
        parts = {}
        for name, term in self.split(posterior.prior.kernel, only_times).items():
            mean, variance = posterior.apply(Component(term, X))
            parts[name] = np.array([mean + posterior.prior.mean * (name == self.names[0]), np.sqrt(variance)])
        return parts

    def weights(self, posterior: Any) -> Array:
        """Return the posterior mean of each feature's weight, in the column of its component."""
        names, kernel = self.components, without_steps(posterior.prior.kernel)[0]
        weights = np.zeros((posterior.X.shape[1], len(names)))
        for term, part in zip(self.terms, summands(kernel)[1:], strict=True):
            if isinstance(term.kernel.kernel, Linear):
                columns, variance = term.kernel.columns, part.terms()[0][0]
                weights[columns, names.index(term.name)] += (
                    variance * posterior.system.solution @ posterior.X[:, columns]
                )
        return weights
