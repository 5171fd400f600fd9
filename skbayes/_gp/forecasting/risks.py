"""What the events of a series' past say about its future."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._gp.forecasting.events import Events, survival
from skbayes._utils.typing import Array

N_MISTAKES = 1  # The largest outlier is taken for a mistake, which will not happen again,
MAX_REAL_SIZE = 20.0  # and so is any of more than about this many times the level.
QUIET_ROWS = 200.0  # The rate of steps is that of the series together with so many rows that have none.
LEAST_CHANCE = 2e-3  # A less likely future is left out.


class Risks(NamedTuple):
    """The jump that may yet pass, and the steps and outliers that may come."""

    end: float  # the latest time
    step: float  # the usual distance between times
    n_open: int  # for how many times the latest step has lasted; 0 if there is none
    open_size: float  # its size, in levels
    step_rate: float  # for each row
    step_variance: float
    spikes: Array  # (3, k) the chance, the mean and the variance of each kind of outlier

    @staticmethod
    def of(events: Events, times: Array, excess: Array, level: float, sizes: Array) -> Risks:
        """Return the risks, given each sorted row's time and the ``excess`` of its target over the fit.

        ``sizes`` are those of the events in the units of y, and not on the scale of the fit.
        """
        distinct, steps = np.unique(times), events.take(events.is_step)
        step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
        ages = len(distinct) - np.searchsorted(distinct, times[steps.starts])
        relative = sizes[events.is_step] / level
        n_open, size = (int(ages.min()), relative[ages.argmin()]) if len(ages) else (0, 0.0)
        # A recent step counts as far as it is likely to be one.
        real = survival(np.inf, relative) / survival(ages, relative) * (ages > 1)
        variance = real @ np.minimum(steps.sizes**2, level**2) / (real.sum() or 1)
        rate, spikes = real.sum() / (len(distinct) + QUIET_ROWS), _spikes(events, excess, level)
        return Risks(float(distinct[-1]), step, n_open, float(size), float(rate), float(variance), spikes)

    def rows_ahead(self, times: Array) -> Array:
        """Return how far each time lies beyond the latest."""
        return np.maximum(times - self.end, 0) / self.step

    def still_open(self, rows_ahead: Array | float) -> Array:
        """Return the chance that the latest step still holds."""
        return survival(self.n_open + rows_ahead, self.open_size) / survival(self.n_open, self.open_size)

    def new_step(self, rows_ahead: Array) -> Array:
        """Return the chance that there has been a further step."""
        return -np.expm1(-self.step_rate * rows_ahead)


def _spikes(events: Events, excess: Array, level: float) -> Array:
    """Summarise the rows that were set aside, in up to two groups on each side."""
    passing = events.take(~events.is_step)
    usual = np.argsort(abs(passing.sizes) * (passing.ends - passing.starts), kind="stable")[:-N_MISTAKES]
    passing = passing.take(usual)
    sizes = excess * passing.aside(len(excess)) + passing.take(~passing.is_aside).total(len(excess))
    sizes = np.sort(sizes[passing.total(len(excess), np.ones(len(usual))) > 0.5])
    kinds = []
    for side in sizes[sizes < 0], sizes[sizes > 0]:
        for group in np.array_split(side, 1 + (len(side) > 5)):
            weights = 1 / (1 + (group / (MAX_REAL_SIZE * level)) ** 4)
            if (chance := weights.sum() / len(excess)) > LEAST_CHANCE:
                mean = np.average(group, weights=weights)
                kinds.append([chance, mean, np.average((group - mean) ** 2, weights=weights)])
    return np.reshape(kinds, (-1, 3)).T
