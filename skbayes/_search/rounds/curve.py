"""A booster's learning curve on one fold, and when to stop it.

A *stage* is a number of rounds at which the curve is read. Stages grow geometrically, since the curve
changes with the logarithm of the rounds.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skbayes._utils.typing import Array

PATIENCE = 2.3  # A fit goes on to this many times its best number of rounds,
EXTRA_ROUNDS = 40  # plus this many.
LATER_PATIENCE = 1.6  # The mean curve of several folds is smoother, so it needs less patience.
NEGLIGIBLE = 1e-3  # A relative gain below this is no reason to go on.
RIVAL_MARGIN = 0.03  # A fit stops if it is set to end with losses that exceed a rival's by this share,
FAIR_SHARE = 1 / 3  # once it has run this share of the rival's rounds. Before that its end is hard to tell.


class Rival(NamedTuple):
    """The best curve so far on a fold: its lowest losses, and the rounds at which it scored best."""

    losses: Array
    rounds: int


class RoundsBudget(NamedTuple):
    """What one fit may spend."""

    name: str  # the parameter that sets the rounds
    stages: Sequence[int]
    metric: str | None = None  # the one of several metrics that decides; by default the first
    earlier_losses: Sequence[Array] = ()  # ``Curve.losses`` of the candidate's other folds, where known
    max_seconds: float = math.inf
    rival: Rival | None = None


def _best_stage(losses: Array) -> int:
    """Return the stage to which the columns of losses carry a fit, each going on from the one before."""
    best = 0
    for column in np.transpose(losses):
        lowest = np.fmin.reduce(column[best:])
        best += int((column[best:] <= lowest + NEGLIGIBLE * np.abs(lowest)).argmax())
    return best


class Curve:
    """Takes the predictions of each stage in turn, and tells when the fit should stop.

    ``evaluate`` gives a stage's losses, of which lower is better, the steadiest first. They are read on the
    mean of this fold and the earlier ones. Each carries the fit to its own best stage, and the next is read
    from there on: what a loss did before, such as a first rise, does not count. The curve has turned when
    the last has not improved for a while.
    """

    def __init__(self, budget: RoundsBudget, evaluate: Callable[..., Sequence[float]]) -> None:
        # The folds are compared at the stages that all of them have reached, so no other stage is of use.
        n_stages = min([len(budget.stages), *map(len, budget.earlier_losses)])
        self.stages, self._evaluate = budget.stages[:n_stages], evaluate
        self._earlier = [np.asarray(losses)[:n_stages] for losses in budget.earlier_losses]
        self._deadline, self._rival = time.monotonic() + budget.max_seconds, budget.rival
        self.losses: list[Sequence[float]] = []
        self.horizon = self._horizon(sum(self._earlier)) if self._earlier else self._stage_from(EXTRA_ROUNDS)

    @property
    def is_first_fold(self) -> bool:
        return not self._earlier

    @property
    def next_stage(self) -> int:
        return self.stages[len(self.losses)]

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def is_done(self) -> bool:
        return bool(self.losses) and (self.stages[len(self.losses) - 1] >= self.horizon or self.is_late)

    @property
    def is_falling(self) -> bool:
        """Whether the losses before the last, which may be too rough to tell, are still going down."""
        return _best_stage(np.array(self.losses)[:, :-1]) == len(self.losses) - 1

    def record(self, *predictions: Array | None) -> None:
        """Take the predictions at ``next_stage``, and move the horizon: the stage at which to stop."""
        self.losses.append(self._evaluate(*predictions))
        n_read = len(self.losses)
        if self.is_first_fold or self.stages[n_read - 1] >= self.horizon:
            self.horizon = self._horizon(np.array(self.losses) + sum(e[:n_read] for e in self._earlier))
        if self._is_outrun():
            self.horizon = self.stages[n_read - 1]

    def _is_outrun(self) -> bool:
        """Tell whether the curve levels off above the rival's, if each doubling gains less by one ratio."""
        rounds, rival = self.stages[len(self.losses) - 1], self._rival
        if rival is None or rounds < max(4 * self.stages[0], FAIR_SHARE * rival.rounds):
            return False
        logs, lowest = np.log(self.stages[: len(self.losses)]), np.fmin.accumulate(self.losses).T
        places = np.log([rounds / 4, rounds / 2, rounds])
        first, second, now = np.transpose([np.interp(places, logs, losses) for losses in lowest])
        earlier_gain, gain = first - second, second - now
        if not (gain < earlier_gain).all():
            return False
        # The gains to come form a geometric series (Aitken). One more such gain is allowed for in any case.
        limit = now - gain * np.maximum(gain / (earlier_gain - gain), 1)
        return bool((limit > rival.losses + RIVAL_MARGIN * np.abs(rival.losses)).all())

    def _horizon(self, losses: Any) -> int:
        """Return the stage at which to stop, given losses of shape (stages, kinds of loss)."""
        patience = PATIENCE if self.is_first_fold else LATER_PATIENCE
        return self._stage_from(patience * self.stages[_best_stage(losses)] + EXTRA_ROUNDS)

    def _stage_from(self, rounds: float) -> int:
        return next((stage for stage in self.stages if stage >= rounds), self.stages[-1])
