"""The joint Gaussian over all arms' weights, the weights that they share, and the effects of the moments.

Given the shared unknowns, the arms are independent. So the arms are eliminated one by one (a Schur
complement), and the cost grows only in proportion to their number.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._bandit.rewards.glm.prior import Hierarchy
from skbayes._bandit.rewards.glm.record import Sums
from skbayes._gaussian.factorize import cholesky, inverse_root
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

JITTER = 1e-11  # Diagonals grow by this share, which keeps them above the rounding errors of large sums.


class JointPosterior(NamedTuple):
    # The first p columns of an arm's root are an error of its own. The others are those of ``shared.root``.
    arms: GaussianWeights
    shared: GaussianWeights  # the entries of B, and then the standard normal variables behind the effects
    effects: Array

    @classmethod
    def solve(
        cls, sums: Sums, noises: Array, prior: Hierarchy, variances: Array, basis: Array
    ) -> JointPosterior:
        """Combine the sites, whose precisions are divided by each arm's noise, with the prior."""
        (n_arms, p), design = prior.means.shape, prior.arm_design
        n_features, divisors = design.shape[1], noises[:, None, None]
        n_weights, own_precisions = n_features * p, 1 / variances[:n_arms]
        size, by_moment = n_weights + basis.shape[1], sums.by_moment / divisors

        # Each arm alone, with the shared unknowns at 0.
        blocks, roots = sums.grams[:, :-1, :-1] / divisors, np.empty((n_arms, p, p + size))
        diagonals = blocks.reshape(n_arms, -1)[:, :: p + 1]
        diagonals += JITTER * diagonals + own_precisions
        if p == 1:
            roots[:, :, :1] = blocks**-0.5
        else:
            for root, block in zip(roots, blocks, strict=True):
                root[:, :p] = inverse_root(cholesky(block, overwrite=True))
        own, whiteners = roots[:, :, :p], roots[:, :, :p].swapaxes(1, 2)
        shifts = sums.grams[:, :-1, -1] / divisors[:, 0] + own_precisions * prior.means
        shifts, couplings = whiteners @ shifts[:, :, None], whiteners @ (by_moment[:, :-1] @ basis)
        alone, covariances = (own @ shifts)[:, :, 0], np.matmul(own, whiteners, out=blocks)

        # How each arm's weights respond to the shared unknowns.
        ties, responses = own_precisions * prior.is_tied, np.empty((n_arms, p, size))
        responses[:, :, n_weights:] = own @ -couplings
        for row in range(n_features):
            tied = (ties * design[:, row, None])[:, None]
            np.multiply(covariances, tied, out=responses[:, :, row * p : (row + 1) * p])

        # The precision and the shift of the shared unknowns, with the arms eliminated.
        tied, couplings = design.T * ties.T[:, None], couplings.reshape(n_arms * p, -1)  # (p, 1 + m, K)
        upper = -(tied @ responses.swapaxes(0, 1))
        upper[np.arange(p)[:, None], :, np.arange(n_weights).reshape(-1, p).T] += tied @ design
        precision, by_level = np.empty((size, size)), basis.T * by_moment[:, 0].sum(axis=0) @ basis
        precision[:n_weights] = upper.swapaxes(0, 1).reshape(n_weights, size)
        precision[n_weights:, :n_weights] = precision[:n_weights, n_weights:].T
        precision[n_weights:, n_weights:] = by_level - couplings.T @ couplings
        weight_priors = (1 / variances[n_arms:] + JITTER * design.T**2 @ ties).ravel()
        precision.reshape(-1)[:: size + 1] += np.append(weight_priors, 1 + JITTER * by_level.diagonal())
        weight_shift = design.T @ (ties * (alone - prior.means))
        effect_shift = by_moment[:, -1].sum(axis=0) @ basis - shifts.ravel() @ couplings
        shared = GaussianWeights.from_precision(precision, np.append(weight_shift, effect_shift))

        np.matmul(responses, shared.root, out=roots[:, :, p:])
        arms = GaussianWeights(alone + responses @ shared.mean, roots)
        return cls(arms, shared, basis @ shared.mean[n_weights:])

    def moments(self, prior: Hierarchy) -> tuple[Array, Array]:
        """Return the squared means and the variances of the arms' own parts and of B, as in the prior."""
        design, p = prior.arm_design, prior.means.shape[1]
        n_weights = design.shape[1] * p
        mean, root = self.shared.mean[:n_weights].reshape(-1, p), self.shared.root[:n_weights]
        means = self.arms.mean - prior.means - prior.is_tied * (design @ mean)
        # With t the tied part of a weight w: var(w - t) = var(w) - 2 cov(w, t) + var(t).
        by_column = root.reshape(len(mean), p, -1).swapaxes(0, 1)  # (p, 1 + m, size)
        inner = by_column @ by_column.swapaxes(1, 2)
        cross = self.arms.root[:, :, p:].swapaxes(0, 1) @ by_column.swapaxes(1, 2)
        tied = ((design @ inner - 2 * cross) * design).sum(axis=2).T
        variances = self.arms.weight_variance().T + prior.is_tied * tied
        return np.concatenate([means, mean]) ** 2, np.concatenate([variances, inner.diagonal(0, 1, 2).T])
