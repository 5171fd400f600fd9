"""Grow scikit-learn's boosted and randomised trees on the rows outside one fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from skbayes._learners.targets import Responses, scores_of
from skbayes._learners.trees import Nodes, Trees
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

N_BINS, SAMPLE_ROWS = 255, 20_000
BOOSTING = {
    "max_depth": 6,
    "max_leaf_nodes": 20,
    "min_samples_leaf": 4,
    "max_features": 0.6,
    "l2_regularization": 1.0,
}
LEARNING_RATE = 0.1
ROUNDS = (20, 40, 70, 110, 170, 250)  # Boosting goes on through these, while the left-out fold gains.
MAX_TREES = 1000  # in one fold. With many classes there are fewer rounds, and they take longer steps.
LEAST_GAIN = 0.002  # the share of the loss that further rounds must save
N_TREES = 24  # of the forest in one fold
FOREST = {"max_features": 0.6, "min_samples_leaf": 2}
MAX_FOREST_ROWS, MAX_FOREST_NUMBERS = 20_000, 200_000  # A tree grows on a sample of so many rows, or scores.
SMOOTHING = 0.02  # the weight of the classes' overall shares in a forest's votes


class Fold(NamedTuple):
    """The rows on which trees grow, or are judged."""

    X: Array
    responses: Responses


def _binned(X: Array) -> tuple[Array, Array]:
    """Return each value's bin, and the upper edges (d, N_BINS). Trees on bins ignore the columns' units."""
    bins, edges = np.empty(X.shape, order="F"), np.full((X.shape[1], N_BINS), np.inf)
    for j, ordered in enumerate(np.sort(evenly_spaced(X, SAMPLE_ROWS).T)):
        distinct = np.unique(ordered)
        below = np.arange(len(distinct) - 1)
        if len(distinct) > N_BINS:
            quantiles = ordered[np.arange(1, N_BINS) * len(ordered) // N_BINS]
            below = np.unique(np.searchsorted(distinct, quantiles).clip(max=len(distinct) - 2))
        # Values on a grid often lie halfway between two others, where rounding would pick their side.
        edges[j, : len(below)] = distinct[below] + 0.4999 * np.diff(distinct)[below]
        bins[:, j] = np.searchsorted(edges[j], X[:, j])
    return bins, edges


def _unbinned(tree: Nodes, edges: Array) -> Nodes:
    columns = tree.columns.clip(min=0)
    return tree._replace(
        columns=columns, thresholds=edges[columns, tree.thresholds.clip(0, N_BINS - 1).astype(int)]
    )


def _sample_weight(weights: Array) -> Array | None:
    return None if np.ptp(weights) == 0 else weights / weights.mean()


def boost(training: Fold, judged: Fold, seed: int, n_rounds: int | None = None) -> list[Nodes]:
    """Return boosted trees, one for each score in each round. By default ``judged`` ends the rounds."""
    (bins, edges), responses = _binned(training.X), training.responses
    m = responses.n_scores
    most = min(MAX_TREES // m, ROUNDS[-1])
    rate = LEARNING_RATE * min(ROUNDS[-1] / most, 3) ** 0.5
    options = BOOSTING | {
        "learning_rate": rate,
        "early_stopping": False,
        "warm_start": True,
        "random_state": seed,
    }
    if responses.log_shares is None:
        model, y, weights = (
            HistGradientBoostingRegressor(**options),
            responses.values[:, 0],
            responses.weights,
        )
    else:
        counts = responses.values * responses.weights[:, None]
        counts[0] += 0.1 * ~counts.any(axis=0)  # Every fold must know every class.
        (rows, y), model = np.nonzero(counts), HistGradientBoostingClassifier(**options)
        bins, weights = bins[rows], counts[rows, y]

    trees: list[Nodes] = []
    scores, losses = np.zeros((len(judged.X), m)), [np.inf]
    for stop in [n_rounds] if n_rounds else np.unique(np.minimum(ROUNDS, most)).tolist():
        model.set_params(max_iter=stop).fit(bins, y, _sample_weight(weights))
        new = [_unbinned(tree, edges) for tree in _boosted_nodes(model, responses)[len(trees) :]]
        trees += new
        if not n_rounds:
            scores += Trees.of(new).totals(judged.X, m)
            losses.append(judged.responses.loss(scores))
            if losses[-1] > (1 - LEAST_GAIN) * losses[-2]:
                break
    return trees


def _boosted_nodes(model: Any, responses: Responses) -> list[Nodes]:
    """Return a model's trees. Those of the first round include its start, as a score."""
    start, shares = model._baseline_prediction.ravel(), responses.log_shares
    start = start - (0 if shares is None else np.diff(shares) if len(shares) == 2 else shares)
    trees = [predictor.nodes for predictors in model._predictors for predictor in predictors]
    constants = np.pad(start, (0, len(trees) - len(start)))
    return [
        Nodes(t["feature_idx"], t["num_threshold"], t["left"], t["right"], t["value"][:, None] + constant)
        for t, constant in zip(trees, constants, strict=True)
    ]


def randomize(training: Fold, seed: int) -> list[Nodes]:
    """Return extremely randomised trees (Geurts et al. 2006), whose leaves hold the mean of the responses."""
    (bins, edges), responses, rng = _binned(training.X), training.responses, np.random.default_rng(seed)
    values = responses.values[:, -1] if responses.n_scores == 1 else responses.values
    size = min(MAX_FOREST_ROWS, MAX_FOREST_NUMBERS // responses.n_scores)
    trees = []
    for group in np.array_split(np.arange(N_TREES), min(-(-len(bins) // size), N_TREES)):
        rows = np.sort(rng.permutation(len(bins))[:size])
        forest = ExtraTreesRegressor(len(group), **FOREST, random_state=int(rng.integers(2**31)))
        forest.fit(bins[rows], values[rows], _sample_weight(responses.weights[rows]))
        trees += [each.tree_ for each in forest]
    nodes = (Nodes(t.feature, t.threshold, t.children_left, t.children_right, t.value[..., 0]) for t in trees)
    return [_unbinned(tree, edges) for tree in nodes]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trees of one or more folds, whose scores it averages."""

    trees: Trees
    n_folds: int
    n_scores: int
    is_boosted: bool
    log_shares: Array | None

    def of_fold(self, fold: int) -> Ensemble:
        """Return the trees of one fold."""
        size = self.trees.n_trees // self.n_folds
        return replace(self, trees=replace(self.trees, n_trees=size, first_root=fold * size), n_folds=1)

    def scores(self, X: Array) -> Array:
        """Return the scores, (n, n_scores)."""
        if self.is_boosted:
            return self.trees.totals(X, self.n_scores) / self.n_folds
        means = self.trees.totals(X) / self.trees.n_trees
        if self.log_shares is None:
            return means
        votes = means * (-1, 1) + (1, 0) if self.n_scores == 1 else means
        evenly = 0.9 * np.exp(self.log_shares) + 0.1 / len(self.log_shares)
        return scores_of(np.log(votes + SMOOTHING * evenly), self.log_shares)
