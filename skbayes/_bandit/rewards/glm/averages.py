"""Each arm's mean reward over many contexts, as a Gaussian on the scale of the link (the delta method)."""

from dataclasses import replace

import numpy as np

from skbayes._bandit.marginals import CorrelatedMarginals, GaussianMarginals
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array


def linearized(
    marginals: CorrelatedMarginals, shares: Array, moves: GaussianWeights, loadings: Array, unit: float | None
) -> CorrelatedMarginals:
    """Return the link of the mean rewards, after ``moves`` of the weights with their errors.

    A test gives its ``unit``. Errors then count at the arms' common slope, as in a score test; at its own, an
    arm that was unlucky in a segment would also seem well measured there.
    """
    link = marginals.own.link
    means = replace(marginals.each_alone(), offset=0.0).mean_reward()
    latent = link.of_mean((shares * means).sum(axis=0))
    gradients, slopes = (shares * link.slope(link.of_mean(means))).T @ marginals.design, link.slope(latent)
    location = latent + (gradients * moves.mean).sum(axis=1) / slopes
    if unit is not None:
        location, gradients, slopes = location / unit, gradients.sum(axis=0)[None], unit * slopes.sum()[None]
    gradients = (gradients / slopes[:, None])[:, None]  # (K or 1, 1, p)
    own = GaussianMarginals(location[None], np.linalg.norm(gradients @ moves.root, axis=2).T, link=link)
    return CorrelatedMarginals(own, np.ones((1, 1)), gradients @ loadings)


def averaged(
    marginals: CorrelatedMarginals, shares: Array, own: GaussianWeights, loadings: Array
) -> CorrelatedMarginals:
    """Return the posterior of the mean rewards, whose own mean is that of the rows."""
    if len(shares) == 1:
        return marginals
    result = linearized(marginals, shares, GaussianWeights(0 * own.mean, own.root), loadings, None)
    alone = result.each_alone()
    link, wanted = alone.link, alone.location
    for _ in range(20):  # A curved link moves the mean away from the centre, which is put back.
        gap = wanted - link.of_mean(alone.mean_reward())
        alone = replace(alone, location=alone.location + gap)
        if not (abs(gap) > 1e-6 * alone.scale).any():
            break
    return replace(result, own=replace(result.own, location=alone.location, offset=marginals.own.offset))
