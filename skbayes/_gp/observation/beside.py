"""Fit pooled effects and trees beside the default kernel, and weigh all by their left-out rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.left_out import JUDGED_BLOCKS, in_blocks
from skbayes._gp.observation.task import Fit
from skbayes._gp.stack import Stack, row_keys
from skbayes._learners.targets import Responses
from skbayes._learners.trial import Rivals, Trial
from skbayes._learners.weights import supported_weights
from skbayes._utils.typing import Array

UNSURE_SHARE = 0.3  # The learners cut the kernel's usual variance to this share of the squared error.
MISTAKE_WEIGHT = 1e-3  # of a row that is taken for a mistake, whose target is then the kernel's guess


class Beside(NamedTuple):
    """The trial of the learners on one fit's sites."""

    source: Fit
    trial: Trial
    centre: float
    scale: float

    @classmethod
    def of(cls, source: Fit, mistakes: Array | bool = False) -> Beside | None:
        """Start the learners, without the mistakes. Return None if the fit is to have none."""
        settings, examples, sites = source.latent.model.settings, source.examples, source.sites
        if not settings.has_learners or settings.encoder is None:
            return None
        values = np.where(mistakes, source.cavity.mean, sites.values)
        sites = examples.sites(values, sites.precisions * np.where(mistakes, MISTAKE_WEIGHT, 1))
        data = examples.data(sites).without_copies()
        responses, centre, scale = Responses.of_amounts(data.y, data.precision)
        if not responses.values.any():
            return None
        settings.progress("pooling effects and growing trees")
        return cls(source, Trial.start(data.X, settings.encoder, responses), centre, scale)

    def scores(self, means: Array) -> Array:
        """Return values of f as the scores of one more learner."""
        return ((means - self.centre) / self.scale)[:, None, None]

    def rivals(self, fit: Fit, source: Fit, rows: Array, *means: Array) -> Rivals:
        """Return the kernel's left-out means at some of the examples, with the source's sites as targets."""
        weights = (fit.examples.weights * source.sites.precisions * ~fit.aside)[rows]
        responses = Responses(self.scores(source.sites.values[rows])[:, 0], weights / weights.mean())
        return Rivals(fit.sites.rows[rows], np.dstack(list(map(self.scores, means))), responses)


def kernel_deserves_more(beside: Beside | None) -> bool:
    """Return whether the rough kernel, or exact fits to local blocks, find much that the learners miss."""
    if beside is None:
        return True
    fit, in_block = beside.source, np.ones((3, len(beside.source.latent.data)))
    near, moments = in_blocks(fit.latent.posterior.prior, fit.latent.data, JUDGED_BLOCKS)
    in_block[:, near] = moments
    rows = np.flatnonzero(np.isin(fit.sites.rows, near))
    # Only an exact fit learns a row's own level from its repeats.
    means = fit.without_rows.mean[fit.sites.rows[rows]], fit.sites.cavity(Latent(*in_block)).mean[rows]
    return beside.trial.leaves_much_to(beside.rivals(fit, fit, rows, *means))


def stacked(fit: Fit, source: Fit, beside: Beside | None) -> Fit:
    """Return the fit with the learners of the source's sites, if they earn a weight.

    An earlier trial goes on, if the sites have kept their values.
    """
    if beside is None or not np.array_equal(beside.source.sites.values, source.sites.values):
        beside = Beside.of(source, fit.aside)
    if beside is None:
        return fit
    rows, belief = (
        fit.judged(exactly=True) if fit.is_blockwise else (np.arange(len(fit.examples)), fit.cavity)
    )
    distinct, of_kernel, responses = rivals = beside.rivals(fit, source, rows, belief.mean)
    learners, left_out = beside.trial.finish(beside.trial.promising(rivals))
    if not (shares := supported_weights(np.dstack([of_kernel, left_out[distinct]]), responses))[1:].any():
        return fit
    learners, is_kept = learners.keeping(shares[1:])
    keys, shares = row_keys(fit.latent.data.X), shares[np.append(True, is_kept)]
    order, left_out = np.argsort(keys), left_out[:, 0, is_kept].astype(np.float32)
    of_rows = keys[order], left_out[order], beside.trial.doubts[order].astype(np.float32)
    usual = float(np.median(belief.variance)) or np.finfo(float).tiny
    misfit = beside.scale**2 * responses.loss(
        np.column_stack([of_kernel[:, 0], left_out[distinct]]) @ shares[:, None]
    )
    explained = (1 - shares[0]) * max(1 - UNSURE_SHARE * misfit / usual, 0)
    stack = Stack(learners, beside.centre, beside.scale, shares, learners.levels, usual, explained, *of_rows)
    return replace(fit, stack=stack)
