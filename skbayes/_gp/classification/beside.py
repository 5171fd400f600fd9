"""Fit pooled effects and trees beside a classifier's kernel, and weigh all by their left-out labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.classification.evidence import condition_exactly
from skbayes._gp.classification.fitted import FittedClasses, kernel_scores
from skbayes._gp.classification.labels import LabelledRows
from skbayes._gp.classification.learn import START_TOLERANCE, without_copies
from skbayes._gp.classification.pool import Pool
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.left_out import BLOCK_ROWS, JUDGED_BLOCKS
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.choose import MAX_SMALL_ROWS
from skbayes._gp.solvers.low_rank import LowRankPosterior
from skbayes._learners.targets import Responses
from skbayes._learners.trial import Rivals, Trial
from skbayes._learners.weights import LEAST_WEIGHT
from skbayes._utils.blocks import map_blocks
from skbayes._utils.typing import Array

MIN_BLOCKS = 4  # With many classes fewer blocks are judged, but at least so many.


class KernelFit(NamedTuple):
    """The kernel's latent functions under one likelihood."""

    fitted: FittedClasses
    labelled: LabelledRows
    score: float  # of the left-out labels, if the classes have an order
    is_rough: bool


def _without_labels(labelled: LabelledRows, counts: Array, distinct: Array) -> Latent:
    """Return the belief at each label of each row without one such label, or all if they are copies."""
    rows, labels = np.nonzero(counts)
    own = np.where(distinct < counts, counts, np.minimum(counts, 1))[rows, labels]
    return labelled.leave_out(rows, labels, own)


def _local_scores(kernel: KernelFit, counts: Array, distinct: Array) -> tuple[Array, Array]:
    """Return the labels in some blocks of near rows, and the scores of each given the rest of its block."""
    labelled, prior = kernel.labelled, replace(kernel.fitted.posteriors[0].prior, mean=0.0)
    n_blocks = max(JUDGED_BLOCKS // len(kernel.fitted.posteriors), MIN_BLOCKS)
    blocks = local_partition(prior.kernel, labelled.X, BLOCK_ROWS, n_blocks, np.random.default_rng(0))

    def scores(rows: Array) -> Array:
        guess = labelled.without_row.take(rows)
        block = LabelledRows.start(labelled.X[rows], counts[rows], labelled.likelihood, guess)
        condition_exactly(prior, block, START_TOLERANCE)
        return kernel_scores(block.likelihood, _without_labels(block, counts[rows], distinct[rows]))

    labels = [np.flatnonzero(np.isin(labelled.sites.rows, rows)) for rows in blocks]
    return np.concatenate(labels), np.concatenate(list(map_blocks(scores, blocks)))


def with_learners(
    settings: Settings, kernel: KernelFit, in_full: Callable[[], KernelFit], counts: Array, places: Array
) -> FittedClasses:
    """Return the kernel pooled with the learners. If a rough one deserves it, ``in_full`` fits it again.

    ``counts`` says how often each distinct row has each label, and ``places`` places the original rows.
    """
    assert settings.encoder is not None
    shares, distinct, uses_variance = (
        kernel.fitted.likelihood.shares,
        without_copies(counts),
        len(counts) <= MAX_SMALL_ROWS,
    )
    rows, labels = np.nonzero(counts)
    single = Responses(np.eye(len(shares))[labels], distinct[rows, labels], np.log(shares))

    def as_rivals(kernel: KernelFit) -> Rivals:
        # Inducing points learn no row's own level from its repeats.
        if isinstance(kernel.fitted.posteriors[0], LowRankPosterior):
            belief = kernel.labelled.without_row.take(rows)
        else:
            belief = _without_labels(kernel.labelled, counts, distinct)
        belief = belief._replace(variance=belief.variance * uses_variance)
        return Rivals(rows, kernel_scores(kernel.fitted.likelihood, belief)[..., None], single)

    settings.progress("pooling effects and growing trees")
    trial, rivals = (
        Trial.start(kernel.fitted.X, settings.encoder, Responses.of_counts(distinct, shares)),
        as_rivals(kernel),
    )
    # No solver of so many labels is local, so more points can only help a kernel that has some use already.
    if kernel.is_rough and trial.weights(rivals)[0] >= LEAST_WEIGHT:
        near, local = _local_scores(kernel, counts, distinct)
        if trial.leaves_much_to(rivals.take(near)._replace(scores=np.dstack([rivals.scores[near], local]))):
            rivals = as_rivals(kernel := in_full())
    learners, left_out = trial.finish(trial.promising(rivals))
    pool, of_learners = Pool.fit(learners, np.dstack([rivals.scores, left_out[rows]]), single, uses_variance)
    left_out_learners = None if pool is None else of_learners[np.searchsorted(rows, places)]
    return replace(kernel.fitted, pool=pool, left_out_learners=left_out_learners)
