"""The weights of candidate models, from how well each predicts the targets that it has not seen."""

import numpy as np
from scipy.special import softmax

from skbayes._gp.observation.task import Fit
from skbayes._utils.typing import Array

WINDOW = 0.1  # A candidate with this share of the best one's probability, or less, gets no weight.
LEVELS = (np.arange(10) + 0.5) / 10  # the quantiles that stand for a distribution
LOSS_WEIGHTS = np.array([0.06, 0.24])  # of a row's squared error, which is the noisier, and of its CRPS
SECOND_PENALTY = 2.0  # the log prior odds against the second fit
LEAST_WEIGHT = 0.2  # A weight fades to 0 as it falls to this, which saves the second prediction.


def weigh(scores: Array | list[float]) -> Array:
    """Return weights that add up to 1, given each candidate's leave-one-out log score plus its log prior.

    They are the pseudo-Bayes factors of Geisser and Eddy (1979) within Occam's window (Madigan and Raftery
    1994). A weight falls to 0 without a jump, and data that show nothing get the plain model alone.
    """
    weights = np.maximum(np.exp(scores - np.max(scores)) - WINDOW, 0)
    return weights / weights.sum()


def weight_of_second(first: Fit, second: Fit) -> float:
    """Return the second fit's weight in a stack, by the squared error and the CRPS (Yao et al. 2018).

    A log score rewards what suits the typical row, whereas the mean rests on the few largest targets. With
    the losses a and b, and the distance d between the fits, each loss is ``(1 - w) a + w b - w (1 - w) d``.
    """
    rows = first.judged()[0]
    rows = rows[~(first.aside | second.aside)[rows]]
    y, weights = first.examples.y[rows], first.examples.weights[rows]
    both = [fit.likelihood.predictive(fit.belief.take(rows)) for fit in (first, second)]
    means, (p, q) = [each.mean() for each in both], (each.quantiles(LEVELS) for each in both)

    def energy(a: Array, b: Array) -> float:
        across, *within = (
            abs(u[:, :, None] - v[:, None]).mean(axis=(1, 2)) for u, v in ((a, b), (a, a), (b, b))
        )
        return float(weights @ (across - sum(within) / 2))

    squares = [weights @ each**2 for each in (means[0] - y, means[1] - y, means[0] - means[1])]
    terms = np.array([squares, [energy(p, y[:, None]), energy(q, y[:, None]), energy(p, q)]])
    a, b, d = (
        LOSS_WEIGHTS / np.maximum(terms[:, :2].min(axis=1), 1e-300) @ terms
    )  # relative to the better fit
    # The mean under a Gibbs posterior (Bissiri et al. 2016) mixes the fits where the rows cannot choose.
    w = np.linspace(0, 1, 201)
    chances = softmax(-weights.sum() * ((1 - w) * a + w * b - w * (1 - w) * d) - SECOND_PENALTY * w)
    return float(np.interp(chances @ w, (LEAST_WEIGHT, 1 - LEAST_WEIGHT), (0, 1)))
