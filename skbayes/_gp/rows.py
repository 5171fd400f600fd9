"""The rows that ``fit`` saw, in the user's order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.sites import Sites
from skbayes._gp.data import Data, merge_rows
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The targets and weights in the user's order, and how they map to the merged rows."""

    Y: Array  # (n, k)
    counts: Array
    noise_scale: Array
    groups: Array  # each row's place in ``merged``; -1 where its count is 0
    merged: list[Data]  # one per output
    censored: Array | None = None  # (n, k) where a true target is only known to exceed its Y

    @staticmethod
    def of(
        X: Array, Y: Array, counts: Array, noise_scale: Array, censored: Array | None = None
    ) -> TrainingRows:
        """Return the rows, with equal inputs merged."""
        merged, groups = merge_rows(X, Y, counts, noise_scale)
        censored = censored.copy() if censored is not None and censored.any() else None
        return TrainingRows(Y, counts.copy(), noise_scale.copy(), groups, merged, censored)

    @property
    def X(self) -> Array:
        """The encoded input of each row. Rows of count 0 get any input."""
        return self.merged[0].X.take(self.groups, axis=0)

    def of_output(self, k: int) -> TrainingRows:
        """Return the rows with one column of targets."""
        censored = None if self.censored is None else self.censored[:, k : k + 1]
        return replace(self, Y=self.Y[:, k : k + 1], merged=[self.merged[k]], censored=censored)

    def targets(self, k: int) -> Array:
        """Return one output's targets for a likelihood: with a second column if some are censored."""
        if self.censored is None or not self.censored[:, k].any():
            return self.Y[:, k]
        return np.column_stack([self.Y[:, k], self.censored[:, k]])

    def cavity(self, without_merged: Latent) -> Latent:
        """Return the belief at each row of non-zero count without it, from that at the merged rows."""
        y, groups, counts, scales = (
            values[self.groups >= 0] for values in (self.Y[:, 0], self.groups, self.counts, self.noise_scale)
        )
        return Sites(y, groups, counts, counts, y, scales**-2.0).cavity(without_merged)
