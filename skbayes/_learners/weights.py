"""Stacking (Wolpert 1992): weigh several models by the scores that they give rows which they have not seen.

Labels are judged by the log loss. Amounts are judged by the absolute error around its median, which is close to
the CRPS after calibration. Under squared errors, a few wild targets would choose the model for all rows.
"""

import numpy as np
from scipy.optimize import minimize, nnls

from skbayes._learners.targets import Responses
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

MAX_NUMBERS = 100_000  # the most rows times scores from which weights are learned
PRIOR_STD = 0.25  # of each weight around an even share, and of their sum around 1
N_REWEIGHTINGS = 6  # of the least squares that lead to the least absolute errors
LEAST_WEIGHT = 0.03  # A smaller one is not worth its time in every prediction.
SUPPORT = (1.0, 4.0)  # Between these gains in log score, the other models come in beside the first.
WORTHWHILE_SAVING = {"amounts": 0.02, "labels": 0.05}  # as a share of the loss


def _errors(scores: Array, responses: Responses) -> Array:
    errors = scores[:, 0] - responses.values[:, 0]
    return (errors - np.median(errors)) * np.sqrt(responses.weights)


def _loss(scores: Array, responses: Responses) -> float:
    return (
        float(abs(_errors(scores, responses)).mean())
        if responses.log_shares is None
        else responses.loss(scores)
    )


def _for_amounts(scores: Array, responses: Responses, even: Array) -> Array:
    errors, weights = np.column_stack([_errors(each, responses) for each in np.moveaxis(scores, 2, 0)]), even
    for _ in range(N_REWEIGHTINGS):
        sizes = abs(errors @ weights)
        if not (scale := sizes.mean()):
            break
        # These rows have the log likelihood of Laplace's law, rounded at its peak. The last holds the sum at 1.
        rows = errors / scale / np.hypot(sizes / scale, 0.3)[:, None] ** 0.5
        design = np.vstack([rows, np.eye(len(even)) / PRIOR_STD, np.full(len(even), 1e3 * len(rows) ** 0.5)])
        weights = nnls(design, np.concatenate([np.zeros(len(rows)), even / PRIOR_STD, design[-1, :1]]))[0]
    return weights / weights.sum()


def _for_labels(scores: Array, responses: Responses, even: Array) -> Array:
    def loss(weights: Array) -> tuple[float, Array]:
        pooled, offsets = scores @ weights, np.append(weights - even, weights.sum() - 1) / PRIOR_STD
        slope = responses.slopes(pooled[:, None])[0][:, 0] * responses.weights[:, None]
        gradient = (offsets[:-1] + offsets[-1]) / PRIOR_STD - np.tensordot(slope, scores, 2)
        return responses.weights @ responses.losses(pooled) + offsets @ offsets / 2, gradient

    return minimize(loss, even, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(even)).x


def stacking_weights(scores: Array, responses: Responses) -> Array:
    """Return a weight of at least 0 for each model; ``scores`` is (n, n_scores, models).

    Those of amounts add up to 1. Those of labels also set how sharp the probabilities are.
    """
    rows = evenly_spaced(np.arange(len(scores)), MAX_NUMBERS // scores.shape[1])
    fit = _for_amounts if responses.log_shares is None else _for_labels
    return fit(scores[rows], responses.take(rows), np.full(scores.shape[2], 1 / scores.shape[2]))


def _stacked_loss(scores: Array, responses: Responses) -> float:
    return _loss(scores @ stacking_weights(scores, responses), responses)


def supported_weights(scores: Array, responses: Responses) -> Array:
    """Return ``stacking_weights``, which fade to the first model alone where the others gain too little."""
    weights, alone = stacking_weights(scores, responses), np.eye(scores.shape[2])[0]
    # What a mere change of sharpness gains is no merit of the others.
    before, after = _stacked_loss(scores[..., :1], responses), _loss(scores @ weights, responses)
    if responses.log_shares is None:
        gain = len(scores) * np.log(max(before, 1e-300) / max(after, 1e-300))
    else:
        gain = responses.weights.sum() * (before - after)
    faded = alone + np.interp(gain, SUPPORT, (0, 1)) * (weights - alone)
    kept = faded * (faded >= LEAST_WEIGHT)
    return kept * faded.sum() / kept.sum() if kept[1:].any() else alone


def is_worth_more(rough: Array, others: Array, responses: Responses) -> bool:
    """Return whether some rough models save enough of the others' loss to be worth a thorough fit."""
    saving = WORTHWHILE_SAVING["amounts" if responses.log_shares is None else "labels"]
    return _stacked_loss(np.dstack([rough, others]), responses) < (1 - saving) * _stacked_loss(
        others, responses
    )
