"""Where the next trial may go and how bold it must be, by the stage and the progress of the search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._optimize._climb import WHOLE_CUBE, Box
from skbayes._optimize._surrogate import Evidence, Surrogate

CYCLE = 5  # of so many trials, one may go anywhere and one may refine without limit
RADIUS = 0.33  # of the box around the leader, along an axis of middling length scale
N_MOVING = 3  # parameters that a trial near the leader changes, so that a gain is credited to its cause
N_OPENING = 12  # trials that may change all parameters
ENDGAME_SHARE = 0.1  # of the budget; what those trials learn could no longer be used
ENDGAME_DARING = 0.4
PLATEAU_TIES = 3
PLATEAU_SHARE = 0.7  # of the budget; later there is no time to climb another hill
PROGRESS = 0.1  # in warped scores: a smaller gain leaves a search stalled
NOVELTY_RATE = 0.04  # the standard deviation that is demanded, for each trial of a stall
MAX_NOVELTY = 0.4


class Tactics(NamedTuple):
    """The box to search, and the arguments of ``make_acquisition``."""

    box: Box
    daring: float
    least_std: float


def leaves_plateau(evidence: Evidence, budget: float) -> bool:
    """Tell whether the next trial ignores the surrogate, which ties at the top make far too sure."""
    scores, n_trials = evidence.scores, len(evidence.points)
    tied = evidence.points[scores == np.nanmax(scores)]
    n_settings = len({point.tobytes() for point in tied})
    return n_settings >= PLATEAU_TIES and n_trials % 2 == 0 and n_trials < PLATEAU_SHARE * budget


def _box_around_leader(surrogate: Surrogate, n_moving: int | None, rng: np.random.Generator) -> Box:
    space, lengths, centre = surrogate.space, surrogate.kernel.lengths, surrogate.leaders[0]
    radii = np.ones(len(space.axes))
    if len(lengths):
        radii[space.ordered] = RADIUS * lengths / np.exp(np.log(lengths).mean())
        radii[space.nominal] = 1
    if n_moving is not None:
        movable = np.flatnonzero(space.free & space.active_axes(centre[None])[0])
        radii[rng.permutation(movable)[n_moving:]] = 0
    return Box(np.maximum(centre - radii, 0), np.minimum(centre + radii, 1))


def _novelty(surrogate: Surrogate, evidence: Evidence) -> float:
    """Return how unknown a trial must be. On a plateau, the search would try one model again and again."""
    warped = surrogate.warp.forward(evidence.finished().scores)
    n_stalled = len(warped) - 1 - np.argmax(warped >= warped.max() - PROGRESS)
    return float(np.clip(NOVELTY_RATE * (n_stalled - 2), 0, MAX_NOVELTY))


def choose_tactics(
    surrogate: Surrogate, evidence: Evidence, budget: float, rng: np.random.Generator
) -> Tactics:
    """Return the tactics of the next trial, of ``budget`` in all."""
    n_trials = len(evidence.points)
    is_endgame = n_trials >= (1 - ENDGAME_SHARE) * budget
    # Where scores have no known resolution, the last digits may be what the user is after.
    may_refine = n_trials % CYCLE == 1 or (is_endgame and not evidence.resolution)
    n_moving = N_MOVING if n_trials >= N_OPENING else None
    return Tactics(
        _box_around_leader(surrogate, n_moving, rng) if n_trials % CYCLE else WHOLE_CUBE,
        ENDGAME_DARING if is_endgame else 1,
        0 if may_refine else _novelty(surrogate, evidence),
    )
