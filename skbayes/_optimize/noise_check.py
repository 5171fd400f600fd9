"""Whether results look noisy, while no repeat and no standard deviation has settled that."""

from __future__ import annotations

import numpy as np

from skbayes._optimize.model.fit import weigh_noise
from skbayes._optimize.outcome_models import read_outcomes
from skbayes._optimize.space.region import Region
from skbayes._optimize.trials import Trials

CYCLE = 4  # The check is made again after this many results,
SLOWING = 100  # and ever more seldom after each so many.
LEAST_RESULTS = 8  # Fewer cannot show noise.
SUSPECT_LOG_ODDS = 2.0  # Results look noisy if the log odds of that are above this.


class NoiseCheck:
    """Checks one outcome at a time, each in its turn. It keeps its last verdict, which a batch shares."""

    def __init__(self, region: Region) -> None:
        self.region, self._checked, self._verdict = region, b"", False

    def suspects(self, trials: Trials, is_exhausted: bool = False) -> bool:
        """Tell whether the results look noisy.

        In a short list a repeat costs much, so until it is exhausted only a wild best reading counts.
        """
        finished = trials.finished()
        turn = len(finished.points) // CYCLE
        turn -= turn % (1 + len(finished.points) // SLOWING) ** 2
        if not is_exhausted:
            if CYCLE * turn < LEAST_RESULTS:
                return False
            finished = finished.take(np.arange(CYCLE * turn))
        checked = finished.points.tobytes() + finished.values.tobytes() + bytes(is_exhausted)
        if checked != self._checked and (
            outcomes := list(read_outcomes(self.region.space, finished).values())
        ):
            readings = outcomes[turn % len(outcomes)]
            noisy, log_odds = weigh_noise(readings)
            counts = is_exhausted or self.region.few is None or readings.scores.argmax() in noisy.mistakes
            self._checked, self._verdict = checked, counts and log_odds > SUSPECT_LOG_ODDS
        return checked == self._checked and self._verdict
