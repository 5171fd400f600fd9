"""Stacking (Wolpert 1992): weigh several models by the scores that they give rows which they have not seen."""

import numpy as np
from scipy.optimize import minimize, nnls

from skbayes._learners.targets import Responses
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

MAX_NUMBERS = 100_000  # the most rows times scores from which weights are learned
PRIOR_STD = 0.25  # of each weight around an even share, and of their sum around 1
LEAST_WEIGHT = 0.03  # A smaller one is not worth its time in every prediction.
WORTHWHILE_SAVING = 0.05  # a share of the squared error, or of the log loss
SUPPORT = (1.0, 4.0)  # Between these gains in log score, the other models come in beside the first.


def stacking_weights(scores: Array, responses: Responses) -> Array:
    """Return a weight of at least 0 for each model; ``scores`` is (n, n_scores, models).

    Those of amounts add up to 1. Those of labels also set how sharp the probabilities are.
    """
    rows = evenly_spaced(np.arange(len(scores)), MAX_NUMBERS // scores.shape[1])
    scores, responses, n_models = scores[rows], responses.take(rows), scores.shape[2]
    even = np.full(n_models, 1 / n_models)
    if responses.log_shares is None:
        errors = (scores[:, 0] - responses.values) * np.sqrt(responses.weights)[:, None]
        errors /= np.sqrt(np.square(errors).mean(axis=0).min()) or 1.0
        # The last equation holds the sum at 1.
        design = np.vstack(
            [errors, np.eye(n_models) / PRIOR_STD, np.full(n_models, 1e3 * len(errors) ** 0.5)]
        )
        weights = nnls(design, np.concatenate([np.zeros(len(errors)), even / PRIOR_STD, design[-1, :1]]))[0]
        return weights / weights.sum()

    def loss(weights: Array) -> tuple[float, Array]:
        pooled, offsets = scores @ weights, np.append(weights - even, weights.sum() - 1) / PRIOR_STD
        slope = responses.slopes(pooled[:, None])[0][:, 0] * responses.weights[:, None]
        gradient = (offsets[:-1] + offsets[-1]) / PRIOR_STD - np.tensordot(slope, scores, 2)
        return responses.weights @ responses.losses(pooled) + offsets @ offsets / 2, gradient

    return minimize(loss, even, jac=True, method="L-BFGS-B", bounds=[(0, None)] * n_models).x


def supported_weights(scores: Array, responses: Responses) -> Array:
    """Return ``stacking_weights``, which fade to the first model alone where the others gain too little."""
    weights, alone = stacking_weights(scores, responses), np.eye(scores.shape[2])[0]
    before, after = responses.loss(scores @ alone), responses.loss(scores @ weights)
    if responses.log_shares is None:
        gain = len(scores) / 2 * np.log(max(before, 1e-300) / max(after, 1e-300))
    else:  # What a mere change of sharpness gains is no merit of the others.
        before = min(before, responses.loss(scores[..., :1] @ stacking_weights(scores[..., :1], responses)))
        gain = responses.weights.sum() * (before - after)
    faded = alone + np.interp(gain, SUPPORT, (0, 1)) * (weights - alone)
    kept = faded * (faded >= LEAST_WEIGHT)
    return kept * faded.sum() / kept.sum() if kept[1:].any() else alone


def is_worth_more(rough: Array, others: Array, responses: Responses) -> bool:
    """Return whether some rough models save enough of the others' loss to be worth a thorough fit."""
    both = np.dstack([rough, others])
    joined, alone = (responses.loss(each @ stacking_weights(each, responses)) for each in (both, others))
    return joined < (1 - WORTHWHILE_SAVING) * alone
