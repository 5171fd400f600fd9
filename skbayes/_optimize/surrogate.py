"""Surrogates: cheap models of one outcome, each a Gaussian process on its warped scores.

``fit_ranking`` serves a search for the best of exact scores, and gives up accuracy at the poor ones.
The module ``measurement`` fits the other kind, which is meant to be right everywhere.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.kernel import Hyperprior, hyperprior
from skbayes._optimize.model.warp import Bend, Warp
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import Trials
from skbayes._utils.typing import Array

MAX_POINTS = 600  # the most trials that the posterior is conditioned on
MAX_FITTED_POINTS = 200  # the most trials that the hyperparameters are learned from
PRIOR_QUANTILE = 0.25  # The prior mean is this quantile of the scores: far from all trials, expect little.
CONFIDENCE_WIDTH = 2.0  # the standard deviations between the mean and a bound that rules settings out
COLD_STEPS, WARM_STEPS = 50, 12  # the steps of a fit that starts from the prior, and from an earlier fit
N_INCUMBENTS = 5  # the number of best trials around which the next one is sought

WarpT = TypeVar("WarpT", Warp, Bend)


def subsample(scores: Array, size: int) -> Array:
    """Return at most ``size`` rows: half are the best, and half are spread evenly over time."""
    if len(scores) <= size:
        return np.arange(len(scores))
    order = np.argsort(-scores, kind="stable")
    best, others = order[: size // 2], np.sort(order[size // 2 :])
    return np.concatenate([best, others[np.linspace(0, len(others) - 1, size - len(best)).astype(int)]])


def is_inside(units: Array, margin: float = 1e-9) -> Array:
    """Tell which rows lie within the bounds of the space, or at most ``margin`` ranges beyond."""
    return np.asarray((np.abs(units - 0.5) <= 0.5 + margin).all(axis=1))


@dataclass(eq=False)
class Surrogate(Generic[WarpT]):
    """A fitted model of one outcome. It takes snapped units and gives warped scores."""

    warp: WarpT
    fitted: GaussianProcess  # given the readings alone
    hyperparameters: Array  # from which a later fit can start
    unread: Array  # the units of trials that have no reading, such as pending ones

    def __post_init__(self) -> None:
        self.space = self.fitted.space
        units = self.space.snap(self.fitted.units)  # A run beyond the bounds counts at the nearest edge.
        mean, std = self.fitted.predict(units)
        self.incumbents = units[np.argsort(-mean, kind="stable")[:N_INCUMBENTS]]
        self.best, self.best_lower_bound = mean.max(), (mean - CONFIDENCE_WIDTH * std).max()

    @cached_property
    def process(self) -> GaussianProcess:
        """The posterior if unread trials score as predicted, at most the best, so the next goes elsewhere.

        This is the kriging believer of Ginsbourger, Le Riche and Carraro (2010).
        """
        unread = self.unread[-MAX_POINTS:]
        if not len(unread):
            return self.fitted
        return self.fitted.with_rows(unread, np.minimum(self.fitted.mean(unread), self.best))

    def upper_bound(self, units: Array) -> Array:
        mean, std = self.process.predict(units)
        return mean + CONFIDENCE_WIDTH * std

    def is_in_play(self, units: Array) -> Array:
        """Tell whether points may still be the best: their upper bound reaches the best lower bound."""
        return self.upper_bound(units) >= self.best_lower_bound


def first_guess(prior: Hyperprior, start: Array | None, refit: bool) -> tuple[Array, int]:
    """Return where a fit starts, and its number of steps."""
    # A stored vector of another length comes from another model, so the fit starts afresh.
    if start is None or start.shape != prior.mean.shape or not start.any():
        return prior.mean, COLD_STEPS
    return start, WARM_STEPS if refit else 0


def fit_ranking(
    space: Space,
    trials: Trials,
    start: Array | None = None,
    flatten_poor: bool = False,
    refit: bool = True,
    max_points: int = MAX_POINTS,
) -> Surrogate[Warp]:
    """Model the first objective, which needs one finite score. A failure counts as a very poor score.

    The fit of the hyperparameters begins at ``start``; without ``refit`` they stay there.
    """
    finished = trials.finished()
    warp = Warp(finished.scores, flatten_poor, trials.resolution)
    units, warped = space.to_units(finished.points), warp.forward(finished.scores)
    noise = warp.forward_errors(finished.errors[:, 0], finished.scores) ** 2
    prior, prior_mean = hyperprior(space), float(np.quantile(warped, PRIOR_QUANTILE))
    start, n_steps = first_guess(prior, start, refit)

    def process(size: int, hyperparameters: Array) -> GaussianProcess:
        rows = subsample(warped, size)
        data = units[rows], space.inputs(units[rows]), warped[rows], noise[rows]
        return GaussianProcess(space, *data, hyperparameters, prior_mean)

    if n_steps:
        sample = process(MAX_FITTED_POINTS, start)
        start = prior.most_probable(lambda h: replace(sample, hyperparameters=h).loss()[:2], start, n_steps)
    return Surrogate(warp, process(max_points, start), start, space.to_units(trials.points[trials.pending]))
