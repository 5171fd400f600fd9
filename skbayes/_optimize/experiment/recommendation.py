"""The setting to use: the one whose predicted outcomes are best, of those that probably meet the limits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._optimize.improvement import reference_point
from skbayes._optimize.local_search import Polish, local_search
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.space.region import Region
from skbayes._utils.typing import Array

LEAST_PROBABILITY = 0.9  # A setting that is this likely to succeed and to meet the limits probably does.
N_STARTS = 8  # the number of trials around which the recommendation is sought
POLISH = Polish(n_starts=2, n_steps=8)  # Random steps alone fall short of the top of a mixture.


class Recommendation(NamedTuple):
    """A point, and the probability that a run there succeeds and that its true outcomes meet the limits."""

    point: Array
    probability: float


def recommend(models: OutcomeModels, region: Region) -> Recommendation:
    """Return the best probably feasible point, or if there is none, the one most likely to be feasible.

    With several objectives, the best point is the one that alone dominates the largest volume.
    """
    space, outcomes = models.space, models.outcomes
    tried = region.stand_ins(models.units)
    predicted = models.medians(tried)
    front = outcomes.front(predicted)
    scores = outcomes.scores(predicted)[front if len(front) else slice(None), : outcomes.n_objectives]
    reference = reference_point(models, scores, scores.min(axis=0))

    def log_probability(units: Array) -> Array:
        return models.log_feasibility(units) + models.log_success(units)

    def merit(units: Array) -> Array:
        """Return a number above 0 for a probably feasible point, and otherwise its log probability."""
        if outcomes.n_objectives == 1 and outcomes.targets:
            quality = -np.log(1e-300 - models.expected_scores(units)[:, 0] / models.surrogates[0].warp.unit)
        elif outcomes.n_objectives == 1:
            quality = models.surrogates[0].process.mean(units)
        else:
            sides = models.expected_scores(units)[:, : outcomes.n_objectives] - reference
            sides /= scores.max(axis=0) - reference
            quality = np.where((sides > 0).all(axis=1), sides.prod(axis=1), sides.min(axis=1))
        log_probabilities = log_probability(units)
        return np.where(
            log_probabilities >= np.log(LEAST_PROBABILITY), np.logaddexp(0, quality), log_probabilities
        )

    starts = tried[np.argsort(-merit(tried), kind="stable")]
    found = region.points(
        local_search(region, merit, starts[:N_STARTS], np.random.default_rng(0), polish=POLISH)[0][:1]
    )
    # The trials come first, so that one of them wins a tie. Each keeps its own digits if it is in the space.
    is_snapped = np.isclose(space.snap(models.units), models.units, rtol=0, atol=1e-12).all(axis=1)
    candidates = models.trials.points[is_snapped]
    points = np.vstack([candidates[region.holds(candidates)], found])
    if not len(points):
        raise ValueError("allowed refused every setting that was examined, so none can be recommended.")
    units = space.to_units(points)
    best = int(np.argmax(merit(units)))
    return Recommendation(points[best], float(np.exp(log_probability(units[[best]])[0])))
