"""Pooled effects: a linear model on the sparse design, in which each group of effects learns its variance."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._gaussian.effects import solve_jointly
from skbayes._learners.targets import N_FOLDS, Responses
from skbayes._utils.typing import Array

ROWS_PER_EFFECT, LEARNING_ROWS = 20, (8000, 40_000)  # size the sample from which the variances are learned
N_UPDATES, N_DRAWS = 7, 3  # of the variances, and of the effects in each update
PRIOR_EFFECTS = 0.5  # A group's variance is shrunk as if it had so many more effects, of a small usual size.
CONSTANT_VARIANCE = 100.0
TOLERANCE = 2e-3  # of conjugate gradients
MAX_MOVE = 3.0  # of the log odds of nearly all rows in one of Newton's steps


class _Regression:
    """Newton's method for several fits at once, each with its own weights of the rows."""

    def __init__(self, design: Any, responses: Responses) -> None:
        self.design, self.responses = design, responses
        self.squares = sparse.csr_array((design.data**2, design.indices, design.indptr), design.shape).T

    def scores(self, effects: Array) -> Array:
        return (self.design @ effects.reshape(len(effects), -1)).reshape(-1, *effects.shape[1:])

    def solve(
        self, weights: Array, penalties: Array, columns: Array, start: Array, steps: int
    ) -> tuple[Array, Array]:
        """Return the solution of the normal equations for each column of weights, and their diagonals."""
        design, transposed, diagonal = self.design, self.design.T, self.squares @ weights + penalties

        def times(effects: Array) -> Array:
            return transposed @ (weights * (design @ effects)) + penalties * effects

        return solve_jointly(times, diagonal, columns, start, TOLERANCE, steps), diagonal

    def step(self, effects: Array, weights: Array, penalties: Array, steps: int) -> Array:
        """Return the effects (p, fits, n_scores) after a step; ``weights`` is (n, fits)."""
        scores, flat = self.scores(effects), effects.reshape(len(effects), -1)
        slope, curvature = (each * weights[..., None] for each in self.responses.slopes(scores))
        shift = self.design.T @ (curvature * scores + slope).reshape(len(scores), -1)
        move = (
            self.solve(curvature.reshape(len(scores), -1), penalties, shift, flat, steps)[0] - flat
        ).reshape(effects.shape)
        if self.responses.log_shares is None:
            return effects + move
        # With a score for each class, both sides of a contest make the whole correction.
        reach = np.quantile(abs(self.scores(move))[:5000], 0.98, axis=0).max(axis=1, keepdims=True)
        return effects + move * np.minimum(1 if effects.shape[2] == 1 else 0.7, MAX_MOVE / (reach + 1e-9))


def learn_penalties(design: Any, sizes: Array, responses: Responses) -> tuple[Array, float]:
    """Return each effect's prior precision times the noise, (p, 1), and the noise (MacKay 1992)."""
    rng = np.random.default_rng(0)
    if len(responses) > (size := np.clip(ROWS_PER_EFFECT * design.shape[1], *LEARNING_ROWS)):
        rows = np.sort(rng.permutation(len(responses))[:size])
        design, responses = design[rows], responses.take(rows)
    regression, groups = _Regression(design, responses), np.repeat(np.arange(len(sizes)), sizes)
    (n, p), m, has_noise = design.shape, responses.n_scores, responses.log_shares is None
    usual, noise = (0.1, 0.5) if has_noise else (0.5, 1.0)
    variances, effects = np.full(len(sizes), 5 * usual / len(sizes)), np.zeros((p, 1, m))
    of_rows, of_effects = (rng.choice([-1.0, 1.0], (size, N_DRAWS)) for size in (n, p))
    draws, weights = np.zeros((p, N_DRAWS)), responses.weights[:, None]
    for update in range(N_UPDATES + 1):
        variances[-1] = CONSTANT_VARIANCE
        penalties = noise / variances[groups, None]
        if update == N_UPDATES:
            break
        effects = regression.step(effects, weights, penalties, 20)
        scores = regression.scores(effects)
        # An effect's variance is that given all others, plus that of its mean over draws of the others.
        curvature = weights * responses.slopes(scores)[1].mean(axis=2)
        kicks = design.T @ (np.sqrt(curvature) * of_rows) + np.sqrt(penalties) * of_effects
        draws, diagonal = regression.solve(curvature, penalties, kicks, draws, 15)
        alone = 1 - (penalties / diagonal)[:, 0]
        jointly = alone - (penalties * np.square(draws - kicks / diagonal)).mean(axis=1)
        determined = m * np.maximum(np.bincount(groups, jointly), 0.3 * np.bincount(groups, alone))
        squares = np.bincount(groups, np.square(effects).sum(axis=(1, 2)))
        variances = (squares + PRIOR_EFFECTS * usual / len(sizes)) / (determined + PRIOR_EFFECTS)
        if has_noise:
            misfit = responses.weights @ responses.losses(scores[:, 0])
            noise = max(misfit / max(n - determined.sum(), 0.05 * n), 1e-4)
    return penalties, noise


def cross_fit(design: Any, penalties: Array, responses: Responses) -> tuple[Array, Array]:
    """Return the effects given all rows, (p, scores), and without two folds, (p, folds, folds, scores).

    A tree that is judged on fold k sees fold j through the effects without both, which leak no target.
    """
    pairs = np.array(list(combinations_with_replacement(range(N_FOLDS), 2)))
    is_used = (responses.folds[:, None, None] != pairs).all(axis=2)
    weights = responses.weights[:, None] * np.column_stack([is_used, np.ones(len(is_used))])
    regression = _Regression(design, responses)
    effects = np.zeros((design.shape[1], len(pairs) + 1, responses.n_scores))
    for steps in [60] if responses.log_shares is None else [4, 6, 8, 10, 12]:
        effects = regression.step(effects, weights, penalties, steps)
    places = np.empty((N_FOLDS, N_FOLDS), int)
    places[*pairs.T] = places[*pairs.T[::-1]] = np.arange(len(pairs))
    return effects[:, -1].copy(), effects[:, places]
