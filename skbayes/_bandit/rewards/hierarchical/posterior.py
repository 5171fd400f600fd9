"""The joint Gaussian over all arms' weights, the weights that they share, and the effects of the periods.

Given the shared unknowns, the arms are independent. So the arms are eliminated one by one (a Schur
complement), and the cost grows only in proportion to their number.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skbayes._bandit.marginals import DependentMarginals, LocationScaleMarginals
from skbayes._bandit.rewards.hierarchical.prior import Hierarchy
from skbayes._bandit.rewards.hierarchical.record import Sites
from skbayes._gaussian.factorize import compress_root
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

JITTER = 1e-12  # Diagonals grow by this share, which keeps them above the rounding errors of large sums.


class PeriodPrior(NamedTuple):
    """Independent effects with a wide variance, whose average with the weights ``shares`` is ``mean``."""

    variance: float
    shares: Array
    mean: float


@dataclass(frozen=True)
class JointPosterior:
    """With ``shared = shared.mean + shared.root @ e``, arm k has the weights ``own_k + loadings_k @ e``."""

    own: GaussianWeights  # a batch of K, with the arms' posterior means and their independent errors
    loadings: Array  # (K, p, M + T)
    shared: GaussianWeights  # the M entries of B, and then the effects of the T periods

    @classmethod
    def solve(
        cls, sites: Sites, noises: Array, prior: Hierarchy, variances: Array, periods: PeriodPrior
    ) -> JointPosterior:
        """Combine the sites, whose precisions are divided by each arm's noise, with the prior."""
        n_arms, p, n_shared = prior.basis.shape
        grams, by_period = sites.grams / noises[:, None, None], sites.by_period / noises[:, None, None]
        own_precisions = 1 / variances[:-n_shared].reshape(n_arms, p)
        weighted_basis = prior.basis * own_precisions[:, :, None]
        flat_basis = weighted_basis.reshape(-1, n_shared)

        # The precision and the shift of the shared unknowns, before the arms are eliminated.
        period_precisions = by_period[:, 0].sum(axis=0)
        period_diagonal = (1 + JITTER) * period_precisions + 1 / periods.variance
        precision = np.diag(np.concatenate([1 / variances[-n_shared:], period_diagonal]))
        precision[:n_shared, :n_shared] += prior.basis.reshape(-1, n_shared).T @ flat_basis
        stiffness = period_precisions.sum() + 1e6 / periods.variance  # holds the average effect in place
        precision[n_shared:, n_shared:] += stiffness * np.outer(periods.shares, periods.shares)
        period_shifts = by_period[:, -1].sum(axis=0) + stiffness * periods.mean * periods.shares
        shift = np.concatenate([-prior.means.ravel() @ flat_basis, period_shifts])

        blocks = grams[:, :-1, :-1] * (1 + JITTER * np.eye(p)) + own_precisions[:, :, None] * np.eye(p)
        whiteners = blocks**-0.5 if p == 1 else np.linalg.inv(np.linalg.cholesky(blocks))
        cross = whiteners @ np.concatenate([-weighted_basis, by_period[:, :-1]], axis=2)
        shifts = np.einsum("kij,kj->ki", whiteners, grams[:, :-1, -1] + own_precisions * prior.means)
        flat = cross.reshape(n_arms * p, -1)
        shared = GaussianWeights.from_precision(precision - flat.T @ flat, shift - shifts.ravel() @ flat)

        roots = whiteners.swapaxes(1, 2)
        means = np.einsum("kij,kj->ki", roots, shifts - (flat @ shared.mean).reshape(n_arms, p))
        return cls(GaussianWeights(means, roots), -roots @ (flat @ shared.root).reshape(cross.shape), shared)

    def period_effects(self, prior: Hierarchy) -> Array:
        return self.shared.mean[prior.basis.shape[2] :]

    def variance_statistics(self, prior: Hierarchy, prior_variances: Array) -> tuple[Array, Array]:
        """Return the squared means of the arms' own parts and of B, and how well each is measured, 0 to 1."""
        n_shared = prior.basis.shape[2]
        basis = prior.basis.reshape(-1, n_shared)
        mean, root = self.shared.mean[:n_shared], self.shared.root[:n_shared]
        own_means = (self.own.mean - prior.means).ravel() - basis @ mean
        own_loadings = self.loadings.reshape(len(basis), -1) - basis @ root
        own_variances = self.own.weight_variance().T.ravel() + (own_loadings**2).sum(axis=1)
        variances = np.concatenate([own_variances, (root**2).sum(axis=1)])
        return np.concatenate([own_means, mean]) ** 2, np.maximum(1 - variances / prior_variances, 0)

    def restated(self, change: Array, n_arms: int) -> tuple[GaussianWeights, Array]:
        """Return ``own``, and the first arms' loadings, for x where this posterior is for ``change @ x``."""
        loadings = change.T @ self.loadings[:n_arms]
        narrow = compress_root(loadings.reshape(-1, loadings.shape[2]))
        own = GaussianWeights(self.own.mean @ change, change.T @ self.own.root)
        return own, narrow.reshape(*loadings.shape[:2], -1)


@dataclass(frozen=True)
class CorrelatedMarginals(DependentMarginals):
    """Gaussian arms, with an error of their own and one that they share."""

    own: LocationScaleMarginals
    design: Array  # (n, p)
    loadings: Array  # (K, p, G): arm k's shared error is ``design @ loadings[k] @ N(0, I)``

    @property
    def shape(self) -> tuple[int, ...]:
        return self.own.shape

    @property
    def n_normals(self) -> int:
        return self.loadings.shape[2] + len(self.loadings)

    @property
    def is_contextual(self) -> bool:
        return self.design.shape[1] > 1

    def at(self, normals: Array) -> Array:
        n_shared = self.loadings.shape[2]
        draws = normals[..., :n_shared] @ np.tensordot(self.design, self.loadings, (1, 1)).swapaxes(1, 2)
        draws += normals[..., n_shared:] * self.own.scale[:, None]
        draws += self.own.location[:, None]
        return draws

    def take(self, rows: slice | Array) -> CorrelatedMarginals:
        return replace(self, own=self.own.take(rows), design=self.design[rows])

    def each_alone(self) -> LocationScaleMarginals:
        """Return the same marginals without their dependence."""
        return replace(
            self.own, scale=np.sqrt(self.own.scale**2 + shared_variance(self.loadings, self.design))
        )

    def quantile(self, levels: Array) -> Array:
        return self.each_alone().quantile(levels)

    def reward(self, latent: Array) -> Array:
        return self.own.reward(latent)

    def mean_reward(self) -> Array:
        return self.each_alone().mean_reward()


def shared_variance(loadings: Array, design: Array) -> Array:
    """Return the variance that the shared error gives each arm at each row, (n, K)."""
    return GaussianWeights(np.zeros(loadings.shape[:2]), loadings).variance(design)
