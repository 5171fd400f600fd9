"""The rows that ``fit`` saw, and how to leave one of them out after they were merged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skbayes._gp._data import Data
from skbayes._gp._solver import Posterior
from skbayes._typing import Array


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """In the user's order."""

    Y: Array  # (n, k)
    counts: Array
    noise_scale: Array
    groups: Array  # each row's place in ``merged``; -1 where its count is 0
    merged: list[Data]  # one per output

    def leave_one_out(self, posterior: Posterior, output: int) -> tuple[Array, Array, Array]:
        """Return the mean, the variance and the noise at each row of non-zero count, without that row."""
        data, kept = self.merged[output], self.groups >= 0
        groups, own = self.groups[kept], (self.counts / self.noise_scale**2)[kept]
        mean, variance, noise = (values[groups] for values in posterior.leave_one_out_with_noise(data))
        # That left out every row at the same input; bring the others back in.
        others = np.maximum(data.precision[groups] - own, 0)
        pull = others * (data.y[groups] - mean) + own * (data.y[groups] - self.Y[kept, output])
        gain = variance / (noise + others * variance)
        return mean + gain * pull, gain * noise, noise
