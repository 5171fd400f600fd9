"""From the rows of a frame to the narrow rows of its model."""

from typing import NamedTuple

import numpy as np

from skbayes._forecast.design import Design
from skbayes._forecast.frame import LongFrame
from skbayes._forecast.future import Rhythms
from skbayes._gp.forecasting.shared import Rows
from skbayes._utils.typing import Array

MAX_SKIPPED_ROWS = 5000  # So many rows after the history are stood in for, if X leaves them out.


class NewRows(NamedTuple):
    """Rows to predict."""

    frame: LongFrame
    narrow: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the narrow rows."""
        return self.narrow.shape


def training_rows(frame: LongFrame, design: Design) -> tuple[Rows, Array]:
    """Return the rows that have a target, and their places in the frame."""
    values, order = frame.gapped(), np.concatenate(list(frame.groups.values()))
    narrow = np.vstack([design.narrow(frame.times[rows], values[rows]) for rows in frame.groups.values()])
    has_target = ~np.isnan(frame.y[order])
    return Rows(narrow, frame.y[order], frame.items[order]).take(has_target), order[has_target]


def new_rows(history: LongFrame, design: Design, new: LongFrame) -> NewRows:
    """Return new rows, whose delays and gaps reach back into the history. They replace it at their times."""
    values, narrow = new.gapped(), np.empty((len(new.y), 2 + sum(each.width for each in design.covariates)))
    if not design.covariates:
        narrow[:, 0], narrow[:, 1] = new.times, 0
        return NewRows(new, narrow)
    known, has_delays = history.gapped(), any(each.delays for each in design.covariates)
    rhythms = Rhythms(history, design.holidays)
    for code, rows in new.groups.items():
        past, times = history.groups.get(code, rows[:0]), new.times[rows]
        earlier, skipped = history.times[past], np.empty(0)
        if (
            has_delays
            and len(np.unique(earlier)) > 1
            and (n_ahead := (times[-1] - earlier[-1]) / design.step) > 1
        ):
            skipped = rhythms[code](earlier[-1], int(min(n_ahead + 1, MAX_SKIPPED_ROWS)))
            skipped = skipped[
                (skipped < times[-1])
                & (
                    abs(times[np.searchsorted(times[:-1], skipped - design.step / 2)] - skipped)
                    > design.step / 2
                )
            ]
        past = past[~np.isin(earlier, times)]
        timeline = np.concatenate([times, history.times[past], skipped])
        table = np.vstack([values[rows], known[past], np.full((len(skipped), values.shape[1]), np.nan)])
        order = np.argsort(timeline, kind="stable")
        narrow[rows] = design.narrow(timeline[order], table[order])[order.argsort()[: len(rows)]]
    return NewRows(new, narrow)
