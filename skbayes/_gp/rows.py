"""The rows that ``fit`` saw, and how to leave one of them out after they were merged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.solvers.base import Posterior
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The targets and weights in the user's order, and how they map to the merged rows."""

    Y: Array  # (n, k)
    counts: Array
    noise_scale: Array
    groups: Array  # each row's place in ``merged``; -1 where its count is 0
    merged: list[Data]  # one per output

    def leave_one_out(self, posterior: Posterior, output: int) -> tuple[Array, Array, Array]:
        """Return the mean, the variance and the noise at each row of non-zero count, without that row."""
        return self.with_equal_inputs(posterior.leave_one_out_with_noise(self.merged[output]), output)

    def with_equal_inputs(self, moments: Iterable[Array], output: int) -> tuple[Array, Array, Array]:
        """Turn the leave-one-out moments of the merged rows into those of the rows of non-zero count."""
        data, kept = self.merged[output], self.groups >= 0
        groups, own = self.groups[kept], (self.counts / self.noise_scale**2)[kept]
        mean, variance, noise = (values[groups] for values in moments)
        # That left out every row with the same input. A normal update brings the other ones back in.
        others = np.maximum(data.precision[groups] - own, 0)
        weighted_residual = others * (data.y[groups] - mean) + own * (data.y[groups] - self.Y[kept, output])
        gain = variance / (noise + others * variance)
        return mean + gain * weighted_residual, gain * noise, noise
