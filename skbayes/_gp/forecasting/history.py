"""The rows of one series."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.forecasting.transform import transforms
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class History:
    """The rows of one series, and what may be assumed of it. They are sorted by time, then by X."""

    X: Array
    y: Array
    column: int  # of the times
    counts: Array
    noise_scale: Array
    spacing: float = 0.0  # An event must exceed this step between the values of y.
    baseline: Array | None = None  # what other series say of f. The course is the departure from that.
    prior_rows: int = 0  # what its prior is worth, if other series have taught that
    power: float = 0.5  # of the transform from which the fit starts
    has_events: bool = True
    has_steps: bool = True
    has_transform: bool = True

    @cached_property
    def starts(self) -> Array:
        """Where each distinct row starts."""
        return np.flatnonzero(np.append(True, (self.X[1:] != self.X[:-1]).any(axis=1)))

    @cached_property
    def groups(self) -> Array:
        """The distinct row of each row."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.y)))

    @property
    def times(self) -> Array:
        """Of the distinct rows."""
        return self.X[self.starts, self.column]

    def warp_of(self, y: Array) -> Warp:
        """Return the first transform that suits these targets."""
        warps = transforms(y) if self.has_transform else {1.0: Warp()}
        return warps[min(warps, key=lambda power: abs(power - self.power))]

    def values(self, warp: Warp) -> Array:
        """Return the targets on the scale of the course."""
        return warp(self.y) if self.baseline is None else warp(self.y) - self.baseline

    def in_time_order(self, values: Array) -> Data:
        """Return the distinct rows with these values of all rows."""
        return Data.merge(self.X[self.starts], self.starts, values, self.counts, self.noise_scale)

    def data(self, values: Array, aside: Array) -> Data:
        """Return the rows as the solvers take them, without those that are set aside."""
        if self.column == 0 and len(self.starts) == len(values):
            return self.in_time_order(values).take(~aside) if aside.any() else self.in_time_order(values)
        return merge_rows(self.X, values[:, None], self.counts * ~aside, self.noise_scale)[0][0]
