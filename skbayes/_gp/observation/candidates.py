"""The weights of candidate models, from their leave-one-out scores."""

import numpy as np

from skbayes._utils.typing import Array

WINDOW = 0.1  # A candidate with this share of the best one's probability, or less, gets no weight.


def weigh(scores: Array | list[float]) -> Array:
    """Return weights that add up to 1, given each candidate's log score plus its log prior.

    They are the pseudo-Bayes factors of Geisser and Eddy (1979) within Occam's window (Madigan and Raftery
    1994). A weight falls to 0 without a jump, so one more row cannot flip the result, and yet data that show
    nothing get the plain model alone.
    """
    weights = np.maximum(np.exp(scores - np.max(scores)) - WINDOW, 0)
    return weights / weights.sum()
