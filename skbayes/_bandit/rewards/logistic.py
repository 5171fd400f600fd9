"""Rewards between 0 and 1 with context: a Bayesian logistic model for each arm.

This is assumed-density filtering with a variational Gaussian step (Opper, 1998; Opper and Archambeau, 2009).
Each batch's log likelihood is replaced by a quadratic in the weights, called its site, with the slope and
curvature that it has on average under the posterior. The sites add up, so no row is kept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import digamma, expit, zeta

from skbayes._bandit.inputs.rewards import UNIFORM_PRIOR
from skbayes._bandit.marginals import LOGIT, LocationScaleMarginals
from skbayes._bandit.rewards.base import Feedback, ModelSpec, RewardModel, insert_zeros, reorder_arms
from skbayes._bandit.rewards.hierarchical.model import HierarchicalModel
from skbayes._bandit.rewards.scale import CONSTANT_VARIANCE, ContextScale
from skbayes._bandit.rewards.weights import location_and_scale, solve_arms, with_prior
from skbayes._gaussian.likelihoods.base import PseudoObservations
from skbayes._gaussian.likelihoods.softmax import moderation
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

EXPECTED_SIGNAL = 4.0  # The context is expected to explain this much variance of the log odds.
LARGEST_SIGNAL = 1e3  # This bounds that variance, which keeps slopes finite when the rewards are separable.
SIGNAL_STRENGTH = 4.0  # That expectation counts as much as this many well-measured slopes.
COLUMN_STRENGTH = 2.0  # The expectation that all columns matter equally counts as this many.
DIVERGENCE_TOL = 1.0  # Newton's method stops when a step moves the batch's predictions by fewer nats.
PENALTY_TOL = 0.1  # The penalties have converged when their logs move by less than this on average.
LARGEST_STEP = 2.0  # A Newton step changes the log odds by at most this root mean square.
MAX_STEPS = 50  # This limits both the Newton steps and the updates of the penalties.
ONE_GROUP_SIZE = 10**6  # Up to this many multiplications, one product for all arms beats a loop over them.

Natural: TypeAlias = tuple[Array, Array]  # the precisions and the shifts of some arms


@dataclass(frozen=True)
class LogisticModel(RewardModel):
    scale: ContextScale
    levels: Array  # (2, K): the prior mean and precision of the log odds at the average context
    precisions: Array  # (K, 1 + d, 1 + d), of the likelihood alone
    shifts: Array  # (K, 1 + d): precision times mean, also of the likelihood alone
    penalties: Array  # (d,): the prior precision of each standardised slope, shared by the arms
    weights: GaussianWeights

    @classmethod
    def start(cls, spec: ModelSpec, scale: ContextScale) -> LogisticModel:
        n_arms, d = len(spec.priors), len(scale.origin)
        precisions, shifts = np.zeros((n_arms, d + 1, d + 1)), np.zeros((n_arms, d + 1))
        penalties = np.full(d, d / EXPECTED_SIGNAL)
        unsolved = GaussianWeights(shifts, precisions)  # only its shapes are right
        return cls(scale, _intercept_priors(spec.priors), precisions, shifts, penalties, unsolved)._solved()

    def _solved(self) -> LogisticModel:
        slope_precisions = self.penalties * self.scale.variances()
        natural = with_prior(self.precisions, self.shifts, self.scale, slope_precisions, *self.levels)
        return replace(self, weights=solve_arms(*natural))

    def updated(self, feedback: Feedback, decay: float) -> LogisticModel:
        scale = self.scale.anchored(feedback.contexts)
        design = scale.design(feedback.contexts)
        scale = scale.updated(design, feedback.weights)
        precisions, shifts = self.precisions * decay, self.shifts * decay
        groups = _groups(feedback, design, len(shifts))
        weights, penalties, variances = self.weights, self.penalties, scale.variances()
        # The weights and the penalties depend on each other, so they are updated in turn.
        for _ in range(MAX_STEPS):
            past = with_prior(precisions, shifts, scale, penalties * variances, *self.levels)
            weights, sites = _fit_groups(past, weights, groups)
            previous = penalties
            penalties = _next_penalties(weights.mean, weights.root, penalties, variances, scale.per_column)
            if abs(np.log(penalties / previous)).sum() < PENALTY_TOL * len(penalties):
                break
        precisions += sites[0]
        return LogisticModel(scale, self.levels, precisions, shifts + sites[1], penalties, weights)

    def discounted(self, decay: float) -> LogisticModel:
        return replace(self, precisions=self.precisions * decay, shifts=self.shifts * decay)._solved()

    def rearranged(self, sources: Array, spec: ModelSpec) -> LogisticModel:
        precisions, shifts = reorder_arms(self.precisions, sources), reorder_arms(self.shifts, sources)
        levels = _intercept_priors(spec.priors)
        return replace(self, levels=levels, precisions=precisions, shifts=shifts)._solved()

    def widened(self, n_new: int) -> LogisticModel:
        end = self.shifts.shape[1]
        return replace(
            self,
            scale=self.scale.widened(n_new),
            precisions=insert_zeros(self.precisions, end, n_new, 1, 2),
            shifts=insert_zeros(self.shifts, end, n_new, 1),
            penalties=np.pad(self.penalties, (0, n_new), "median"),
        )._solved()

    def marginals(self, contexts: Any, exploration: float | None = 1.0) -> LocationScaleMarginals:
        location, scale = location_and_scale(self.weights, self.scale.design(contexts), exploration)
        return LocationScaleMarginals(location, scale, link=LOGIT)

    def draw_jointly(self, contexts: Any, n_samples: int, rng: np.random.Generator) -> Array:
        return expit(self.weights.draw(self.scale.design(contexts), n_samples, rng))


class HierarchicalRates(HierarchicalModel):
    """The logistic model for arms that share periods or features, with or without context."""

    link = LOGIT
    expected_noise = None

    @staticmethod
    def _linearize(rewards: Array, latent: Array) -> PseudoObservations:
        variances = 1 / LOGIT.slope(latent)
        return PseudoObservations(latent + (rewards - expit(latent)) * variances, variances)

    @staticmethod
    def _latent_priors(priors: Array) -> Array:
        means, precisions = _intercept_priors(priors)
        is_default = (priors == UNIFORM_PRIOR).all(axis=1, keepdims=True)
        return np.where(is_default, np.nan, np.column_stack([means, 1 / precisions]))

    @staticmethod
    def _typical_reward(mean: float, count: float) -> float:
        return min((mean * count + 0.5) / (count + 1), 1 - 1e-12)


def _intercept_priors(priors: Array) -> Array:
    """Return the mean and precision of the log odds of a Beta variable."""
    return np.array([digamma(priors[:, 0]) - digamma(priors[:, 1]), 1 / zeta(2, priors).sum(axis=1)])


class _Group(NamedTuple):
    """Some arms, and the rows that they are fitted on. A row has weight only for its own arm."""

    arms: Any  # k positions
    design: Array  # (n, 1 + d)
    rewards: Array  # (n,)
    weights: Array  # (k, n)


def _groups(feedback: Feedback, design: Array, n_arms: int) -> list[_Group]:
    """Make all arms one group if the batch is small, which saves calls. Otherwise each arm is one."""
    if feedback.rewards is not None and n_arms * design.size * design.shape[1] <= ONE_GROUP_SIZE:
        weights = (feedback.arms == np.arange(n_arms)[:, None]) * feedback.weights
        return [_Group(slice(None), design, feedback.rewards, weights)]
    groups = [
        _Group([arm], design[rows], rewards, weights[None])
        for arm, rows, rewards, weights in feedback.by_arm(n_arms)
    ]
    if len(idle := np.setdiff1d(range(n_arms), [group.arms[0] for group in groups])):
        groups.append(_Group(idle, design[:0], np.empty(0), np.empty((len(idle), 0))))
    return groups


def _fit_groups(
    past: Natural, start: GaussianWeights, groups: list[_Group]
) -> tuple[GaussianWeights, Natural]:
    """Return the posterior and the batch's sites. ``past`` holds the prior and all earlier batches."""
    if len(groups) == 1:
        return _fit_sites(past, start, start.mean @ groups[0].design.T, groups[0])
    fitted = GaussianWeights(np.empty_like(start.mean), np.empty_like(start.root))
    sites = np.empty_like(past[0]), np.empty_like(past[1])
    for group in groups:
        _refit(fitted, sites, past, start, start.mean[group.arms] @ group.design.T, group)
    return fitted, sites


def _refit(
    fitted: GaussianWeights,
    sites: Natural,
    past: Natural,
    start: GaussianWeights,
    log_odds: Array,
    group: _Group,
    attempt: int = 0,
) -> None:
    """Fit only the group's arms, and write their part of ``fitted`` and of ``sites``."""
    arms = group.arms
    own_past, own_start = (past[0][arms], past[1][arms]), GaussianWeights(start.mean[arms], start.root[arms])
    own, (sites[0][arms], sites[1][arms]) = _fit_sites(own_past, own_start, log_odds, group, attempt)
    fitted.mean[arms], fitted.root[arms] = own.mean, own.root


def _fit_sites(
    past: Natural, start: GaussianWeights, log_odds: Array, group: _Group, attempt: int = 0
) -> tuple[GaussianWeights, Natural]:
    """Take a Newton step from ``log_odds``, (k, n), and further ones for the arms that it moves far."""
    _, design, rewards, weights = group
    kappa = moderation(start.variance(design).T)
    chance = expit(kappa * log_odds)
    curvature = weights * kappa * chance * (1 - chance)
    pull = weights * (rewards - chance) + curvature * log_odds
    sites = (design.T * curvature[:, None]) @ design, pull @ design
    fitted = solve_arms(past[0] + sites[0], past[1] + sites[1])
    target = fitted.mean @ design.T
    step = kappa * (target - log_odds)
    divergences = (weights * step * (expit(kappa * target) - chance)).sum(axis=1)
    (far,) = (divergences >= DIVERGENCE_TOL).nonzero()
    if len(far) and attempt + 1 < MAX_STEPS:
        lengths = np.sqrt((weights * step**2)[far].sum(axis=1) / weights[far].sum(axis=1))
        # Late steps are halved, since a run that takes so long is probably oscillating.
        shares = np.minimum(LARGEST_STEP / lengths, 1.0 if attempt < 15 else 0.5)[:, None]
        log_odds = log_odds[far] + shares * (target - log_odds)[far]
        _refit(fitted, sites, past, fitted, log_odds, _Group(far, design, rewards, weights[far]), attempt + 1)
    return fitted, sites


def _next_penalties(
    means: Array, roots: Array, penalties: Array, variances: Array, per_column: bool
) -> Array:
    """Take one fixed-point step that raises the evidence of all arms together (MacKay, 1992).

    A penalty is the number of slopes that the data measure well, divided by the sum of their squares.
    """
    varies = variances < CONSTANT_VARIANCE
    n_columns = int(np.count_nonzero(varies)) or 1
    measured = np.maximum(len(means) - penalties * variances * np.einsum("kij,kij->i", roots, roots)[1:], 0)
    squares = variances * np.einsum("ki,ki->i", means, means)[1:]
    common = (measured.sum() + SIGNAL_STRENGTH) / (
        squares.sum() + SIGNAL_STRENGTH * EXPECTED_SIGNAL / n_columns
    )
    common = max(common, n_columns / LARGEST_SIGNAL)
    if not per_column:
        return np.full(len(penalties), common)
    return np.maximum((measured + COLUMN_STRENGTH) / (squares + COLUMN_STRENGTH / common), 1 / LARGEST_SIGNAL)
