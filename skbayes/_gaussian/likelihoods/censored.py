"""Durations of which some had not ended when they were recorded."""

from dataclasses import dataclass

import numpy as np

from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Censored(Warped):
    """Targets that may be right-censored: then they are only known to exceed their recorded value.

    In training, y has a second column that is 1 for those. Predictions are of the true targets.
    """

    def limits(self, y: Array) -> tuple[Array, Array]:
        if y.ndim == 1:
            return super().limits(y)
        low, high = super().limits(y[:, 0])
        beyond, is_censored = y[:, 0] + self.support.spacing / 2, y[:, 1] > 0
        return np.where(is_censored, beyond, low), np.where(is_censored, np.inf, high)

    def describe(self) -> str:
        return f"{super().describe()}; censored rows"
