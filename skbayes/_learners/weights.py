"""Stacking (Wolpert 1992): weigh several models by the scores that they give rows which they have not seen.

Labels are judged by the log loss. Amounts are judged by a smooth form of Huber's loss around the median
error, which is close to the CRPS after calibration. Under squared errors, a few wild targets would choose the
model for all rows.
"""

import numpy as np
from scipy.optimize import minimize, nnls

from skbayes._learners.targets import Responses
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

MAX_NUMBERS = 100_000  # the most rows times scores from which weights are learned
PRIOR_STD = 0.25  # of each weight around an even share, and of their sum around 1
BEND = 0.3  # Up to about so many usual errors the loss of an amount is quadratic, and beyond it is straight.
N_REWEIGHTINGS = 6  # of the least squares that minimise it
LEAST_WEIGHT = 0.03  # A smaller one is not worth its time in every prediction.
SUPPORT = (1.0, 4.0)  # Between these gains in log score, the other models come in beside the first.
WORTHWHILE_SAVING = {"amounts": 0.035, "labels": 0.05}  # as a share of the loss


def _errors(scores: Array, responses: Responses) -> Array:
    errors = scores[:, 0] - responses.values[:, 0]
    return (errors - np.median(errors)) * np.sqrt(responses.weights)


def _usual_error(scores: Array, responses: Responses) -> float:
    """Return the mean absolute error of the best of the models."""
    return float(min(abs(_errors(each, responses)).mean() for each in np.moveaxis(scores, 2, 0))) or 1.0


def _for_amounts(scores: Array, responses: Responses, even: Array) -> Array:
    errors = np.column_stack([_errors(each, responses) for each in np.moveaxis(scores, 2, 0)])
    errors, weights = errors / _usual_error(scores, responses), even
    for _ in range(N_REWEIGHTINGS):
        rows = errors / np.hypot(errors @ weights, BEND)[:, None] ** 0.5
        # The last equation holds the sum at 1.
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


def _losses(scores: Array, responses: Responses, fewer: slice) -> tuple[Array, float, float]:
    """Return the weights, and the mean loss in nats of the stacks of some of the models and of all."""
    weights, some = stacking_weights(scores, responses), scores[..., fewer]
    stacks = some @ stacking_weights(some, responses), scores @ weights
    if responses.log_shares is not None:
        return weights, responses.loss(stacks[0]), responses.loss(stacks[1])
    unit = _usual_error(scores, responses)
    before, after = (float(np.hypot(_errors(each, responses) / unit, BEND).mean()) for each in stacks)
    return weights, before, after


def supported_weights(scores: Array, responses: Responses) -> Array:
    """Return ``stacking_weights``, which fade to the first model alone where the others gain too little."""
    (weights, before, after), alone = _losses(scores, responses, slice(1)), np.eye(scores.shape[2])[0]
    faded = alone + np.interp(responses.weights.sum() * (before - after), SUPPORT, (0, 1)) * (weights - alone)
    kept = faded * (faded >= LEAST_WEIGHT)
    return kept * faded.sum() / kept.sum() if kept[1:].any() else alone


def worth_of_more(rough: Array, others: Array, responses: Responses) -> float:
    """Return what some rough models save of the others' loss, where 1 is just worth a thorough fit."""
    _, before, after = _losses(np.dstack([rough, others]), responses, slice(rough.shape[2], None))
    return (1 - after / before) / WORTHWHILE_SAVING["amounts" if responses.log_shares is None else "labels"]
