"""Fit pooled effects and trees beside the default kernel, and weigh them all by the rows that they left out."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skbayes._gp.left_out import JUDGED_BLOCKS, in_blocks
from skbayes._gp.observation.task import Fit
from skbayes._gp.stack import Stack, row_keys
from skbayes._learners.learners import Learners, fit_learners
from skbayes._learners.targets import Responses
from skbayes._learners.weights import is_worth_more, supported_weights
from skbayes._utils.typing import Array


class Learned(NamedTuple):
    """The learners of one fit's sites."""

    source: Fit
    learners: Learners
    centre: float
    scale: float
    responses: Responses
    left_out: Array  # (distinct rows, 1, learners)

    def scores(self, means: Array) -> Array:
        """Return values of f as the scores of one more learner."""
        return ((means - self.centre) / self.scale)[:, None, None]


def learn_beside(source: Fit, mistakes: Array | None = None) -> Learned | None:
    """Return the learners of a fit's sites, without the mistakes; None if it is to have none."""
    settings, examples, sites = source.latent.model.settings, source.examples, source.sites
    if not settings.has_learners or settings.encoder is None:
        return None
    if mistakes is not None:
        values, precisions = np.where(
            mistakes, [source.cavity.mean, 1e-3 * sites.precisions], [sites.values, sites.precisions]
        )
        sites = examples.sites(values, precisions)
    data = examples.data(sites).without_copies()
    responses, centre, scale = Responses.of_amounts(data.y, data.precision)
    if not responses.values.any():
        return None
    rival = ((source.without_rows.mean - centre) / scale)[:, None, None]
    learners, left_out = fit_learners(data.X, settings.encoder, responses, rival, settings.progress)
    return Learned(source, learners, centre, scale, responses, left_out)


def kernel_deserves_more(learned: Learned | None) -> bool:
    """Return whether the rough kernel, or exact fits to blocks of near rows, explain much that the learners miss."""
    if learned is None:
        return True
    latent = learned.source.latent
    rows, (local, _, _) = in_blocks(latent.posterior.prior, latent.data, JUDGED_BLOCKS)
    kernels = np.dstack([learned.scores(learned.source.without_rows.mean[rows]), learned.scores(local)])
    return is_worth_more(kernels, learned.left_out[rows], learned.responses.take(rows))


def stacked(fit: Fit, source: Fit, learned: Learned | None) -> Fit:
    """Return the fit with the learners of the source's sites, if they earn a weight.

    What was ``learned`` earlier is used again, if the sites have kept their values.
    """
    if learned is None or not np.array_equal(learned.source.sites.values, source.sites.values):
        learned = learn_beside(source, fit.aside)
    if learned is None:
        return fit
    rows, belief = (
        fit.judged(exactly=True) if fit.is_blockwise else (np.arange(len(fit.examples)), fit.cavity)
    )
    weights = (fit.examples.weights * source.sites.precisions * ~fit.aside)[rows]
    responses = Responses(learned.scores(source.sites.values[rows])[:, 0], weights / weights.mean())
    scores = np.dstack([learned.scores(belief.mean), learned.left_out[fit.sites.rows[rows]]])
    if not (shares := supported_weights(scores, responses))[1:].any():
        return fit
    learners, is_kept = learned.learners.keeping(shares[1:])
    keys = row_keys(fit.latent.data.X)
    order = np.argsort(keys)
    left_out = learned.left_out[order, 0][:, is_kept].astype(np.float32)
    shares = shares[np.append(True, is_kept)]
    return replace(fit, stack=Stack(learners, learned.centre, learned.scale, shares, keys[order], left_out))
