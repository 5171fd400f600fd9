"""How far the next trial may stray from the best one, given the stage and the progress of the search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._optimize.local_search import WHOLE_CUBE, Box
from skbayes._optimize.model.surrogate import Surrogate
from skbayes._optimize.trials import Trials

# In each cycle of this many trials, one may leave the trust region, and one may lie as close to earlier
# trials as it likes.
CYCLE = 5
TRUST_RADIUS = 0.33  # half the width of the box around the best trial, in the unit cube
# What the last trials learn can no longer be used, so they explore less.
FINAL_SHARE = 0.1  # of the budget
FINAL_STD_FACTOR = 0.4  # multiplies the surrogate's standard deviation
LIST_STD_FACTOR = 1.5  # Among described choices, there is little to refine and much to find.
# The next rules serve scores with plateaus, which the measured tasks hardly have.
PLATEAU_TIES = 3  # This many settings that tie for the best make a plateau.
PLATEAU_SHARE = 0.7  # After this share of the budget, it is too late to leave a plateau.
PATIENCE = 2  # the trials without a new best after which a search counts as stalled
MIN_STD_PER_TRIAL = 0.04  # Each further one raises the standard deviation that the next must have by this,
MAX_MIN_STD = 0.4  # up to this. Otherwise a stalled search would try much the same model again and again.


class Exploration(NamedTuple):
    """The box in which the next trial is sought, and two arguments of ``make_acquisition``."""

    trust_region: Box
    std_factor: float
    min_std: float


def leaves_plateau(trials: Trials, budget: float) -> bool:
    """Tell whether the next trial ignores the surrogate, since ties for the best make it overconfident."""
    scores, n_trials = trials.scores, len(trials.points)
    tied = trials.points[scores == np.nanmax(scores)]
    n_settings = len({point.tobytes() for point in tied})
    return n_settings >= PLATEAU_TIES and n_trials % 2 == 0 and n_trials < PLATEAU_SHARE * budget


def _trust_region(surrogate: Surrogate) -> Box:
    """Return a box around the best trial, as in TuRBO (Eriksson et al. 2019) but of a fixed size."""
    centre = surrogate.incumbents[0]
    radii = np.full(len(centre), TRUST_RADIUS)
    radii[surrogate.region.space.nominal] = 1
    return Box(np.maximum(centre - radii, 0), np.minimum(centre + radii, 1))


def _min_std(trials: Trials) -> float:
    scores = trials.finished().scores
    n_since_best = len(scores) - 1 - np.nanargmax(scores)
    return float(np.clip(MIN_STD_PER_TRIAL * (n_since_best - PATIENCE), 0, MAX_MIN_STD))


def choose_exploration(surrogate: Surrogate, trials: Trials, budget: float) -> Exploration:
    """Return the limits on the next trial, of ``budget`` in all."""
    n_trials = len(trials.points)
    is_final = n_trials >= (1 - FINAL_SHARE) * budget
    # Where scores have no known resolution, the last digits may be what the user is after.
    may_refine = n_trials % CYCLE == 1 or (is_final and not trials.resolution)
    return Exploration(
        _trust_region(surrogate) if n_trials % CYCLE else WHOLE_CUBE,
        FINAL_STD_FACTOR if is_final else LIST_STD_FACTOR if surrogate.region.space.described else 1,
        0 if may_refine else _min_std(trials),
    )
