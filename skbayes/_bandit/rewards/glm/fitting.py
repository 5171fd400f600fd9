"""The fit: the sites, the variances of the prior and the noises take their steps in one loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from skbayes._bandit.marginals import IDENTITY
from skbayes._bandit.rewards.base import TINY
from skbayes._bandit.rewards.glm.likelihoods import RewardLikelihood
from skbayes._bandit.rewards.glm.noise import next_noises
from skbayes._bandit.rewards.glm.posterior import JointPosterior
from skbayes._bandit.rewards.glm.prior import OWN_SLOPES, PERIOD_VARIANCE, WANDER, Hierarchy, next_wander
from skbayes._bandit.rewards.glm.record import Record, Sums
from skbayes._bandit.rewards.glm.rows import Rows
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.sites import Sites, propagate
from skbayes._utils.typing import Array

LARGEST_STEP = 1.5  # One sweep moves a row's site by at most this much, on the latent scale.
MAX_SOLVES = 60


class VariationalSites(Sites):
    """Sites that are fitted to the posterior itself. A cavity would need rows that are no longer kept."""

    @classmethod
    def at(cls, belief: Latent, rows: Rows, likelihood: RewardLikelihood) -> VariationalSites:
        values, variances = likelihood.pseudo_observations(rows.rewards, belief)
        return cls(rows.rewards, np.arange(len(values)), rows.weights, rows.weights, values, 1 / variances)

    def cavity(self, without_row: Latent, parts: Sites | None = None) -> Latent:
        return without_row

    def divergence(self, other: Sites, cavity: Latent) -> float:
        """Return a bound on the nats by which the other sites would move the posterior."""
        old, new = (each.precisions * (each.values - cavity.mean) for each in (self, other))
        by_mean = (new - old) ** 2 / np.maximum(self.precisions, other.precisions)
        by_variance = other.precisions * cavity.variance * np.log(other.precisions / self.precisions) ** 2
        return float(self.counts @ (by_mean + by_variance / 2)) / 2


def with_sites(settled: Sums, rows: Rows, sites: Sites, latent: Array, likelihood: RewardLikelihood) -> Sums:
    """Return the settled sums plus the rows' sites, which were made at ``latent``."""
    sums, precisions = Sums(settled.grams.copy(), settled.by_moment.copy()), rows.weights * sites.precisions
    rows.add_products(*sums, sites.values, precisions)
    if likelihood.expected_noise is not None and not rows.blocks:  # The plays within a row scatter too.
        scatter = precisions * (np.sqrt(rows.variances) / likelihood.link.slope(latent)) ** 2
        sums.grams[:, -1, -1] += np.bincount(rows.arms, scatter, len(sums.grams))
    return sums


@dataclass
class Fit:
    """One fit in progress. After ``run`` it has the ``sums`` of all sites, and their ``posterior``."""

    likelihood: RewardLikelihood
    record: Record
    rows: Rows
    prior: Hierarchy
    unit: float  # the variance of which all prior variances are multiples
    kurtosis: float
    has_periods: bool
    per_column: bool
    factors: Array
    noises: Array
    change: float = np.inf  # how far the last step moved the logs of the variances
    n_solves: int = 0

    def run(self, start: Latent, nats: float, tolerance: float) -> None:
        """Go on until the sites move by less than ``nats``, and the variances by less than ``tolerance``."""
        self.latent, sites = start.mean, VariationalSites.at(start, self.rows, self.likelihood)
        if is_fixed := self.likelihood.link is IDENTITY or not len(start.mean):
            self.sums = with_sites(self.record.settled, self.rows, sites, self.latent, self.likelihood)
        while self.change > tolerance and (left := MAX_SOLVES - self.n_solves):
            if is_fixed:
                self._solve()
            else:
                sweep = propagate(
                    sites, self.likelihood, self._condition, tolerance=nats, max_sweeps=left, tune=self._damp
                )
                sites = cast(VariationalSites, sweep.sites)

    def _condition(self, sites: Sites) -> Latent:
        self.sums = with_sites(self.record.settled, self.rows, sites, self.latent, self.likelihood)
        self._solve()
        means, variances = self.rows.beliefs(self.posterior.arms)
        return Latent(means + self.posterior.effects[self.rows.moments], variances, 1.0)

    def _damp(self, likelihood: RewardLikelihood, belief: Latent) -> tuple[RewardLikelihood, Latent]:
        # Late steps are halved, since a run that takes so long is probably oscillating.
        step = (belief.mean - self.latent).clip(-LARGEST_STEP, LARGEST_STEP)
        self.latent = self.latent + (step if self.n_solves < 15 else step / 2)
        return likelihood, Latent(self.latent, belief.variance, 1.0)

    def _solve(self) -> None:
        """Condition on the sums, and then take one step in the variances."""
        prior, factors, noises = self.prior, self.factors, self.noises
        variances = prior.expected_variances * factors[prior.groups]
        drift = self.unit * (PERIOD_VARIANCE if self.has_periods else factors[WANDER])
        basis = self.sums.level_basis(self.record.plays, noises, drift, wanders=not self.has_periods)
        self.posterior = posterior = JointPosterior.solve(self.sums, noises, prior, variances, basis)

        squares, remaining = posterior.moments(prior)
        measured = np.maximum(1 - remaining / variances, 0)
        self.factors = prior.next_factors(squares, measured, self.per_column)
        self.factors = np.minimum(self.factors, self.likelihood.max_factor)
        steps = slice(len(posterior.shared.mean) - basis.shape[1], None)
        step_root = posterior.shared.root[steps]
        if not self.has_periods and len(step_root):
            self.factors[WANDER] = next_wander(posterior.shared.mean[steps], step_root, factors[WANDER])
        moves = abs(np.log(self.factors / factors))
        moves[WANDER] /= 4  # A comparison of arms hardly depends on it.
        self.change = max(moves[:OWN_SLOPES].max(), moves[OWN_SLOPES:].sum() / len(prior.means.T))
        if self.likelihood.expected_noise is not None:
            n_shared = measured[len(noises) :].sum() + len(step_root) - np.vdot(step_root, step_root)
            counts = self.record.power_sums[:, 0]
            spent = measured[: len(noises)].sum(axis=1) + n_shared * counts / max(counts.sum(), TINY)
            errors = self.sums.squared_errors(posterior.arms.mean, posterior.effects)
            expected = self.likelihood.expected_noise * self.unit
            dof = np.maximum(counts - spent, 0)
            shrunk = next_noises(errors, dof, self.kurtosis, expected, self.likelihood.least_dof)
            self.noises = np.maximum(shrunk, self.likelihood.least_noise)
            self.change = max(self.change, abs(np.log(self.noises / noises)).max())
        self.n_solves += 1
