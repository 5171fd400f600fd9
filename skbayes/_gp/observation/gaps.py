"""The further noise of rows with a gap, which lack whatever the missing value would have told."""

from __future__ import annotations

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.gaps import over_gaps
from skbayes._gp.observation.examples import moments_without
from skbayes._gp.observation.output import Output
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

PRIOR_ROWS = 5.0  # The variance that a column's own effect suggests weighs as much as so many rows with gaps.
TYPICAL_ROWS, MAX_ROWS_WITH_GAPS = 16, 1000  # the rows on which that effect, and the errors, are measured


def gap_noise(output: Output, encoder: ColumnEncoder | None) -> Array | None:
    """Return what each column of X adds to a row's noise variance when it marks a gap; None if none can.

    That is how far the leave-one-out errors of the rows with that gap exceed their predicted variance, shrunk
    towards the variance of the prediction over the values that the column takes.
    """
    if encoder is None or not encoder.marks_gap.any():
        return None
    rows, X = output.rows, output.rows.merged[0].X
    kept = np.flatnonzero(rows.counts)
    gaps = X[rows.groups[kept]] * encoder.marks_gap
    wanted = np.flatnonzero(gaps.any(axis=1))
    wanted = evenly_spaced(wanted, MAX_ROWS_WITH_GAPS)
    excess, weights = np.zeros((2, X.shape[1]))
    if len(wanted):
        original, gaps = kept[wanted], gaps[wanted]
        belief = Latent(*moments_without(output.posterior, rows, wanted))
        belief = output.corrected(X[rows.groups[original]], belief)
        surprise = (rows.Y[original, 0] - belief.mean) ** 2 - belief.variance - belief.noise
        excess = (rows.counts[original] * surprise / gaps.sum(axis=1)) @ gaps
        weights = rows.counts[original] @ gaps

    typical = X[np.linspace(0, len(X) - 1, TYPICAL_ROWS).astype(int)] * ~encoder.marks_gap
    effects = np.zeros(X.shape[1])
    for marker in np.flatnonzero(encoder.marks_gap):
        column = encoder.positions(encoder.sources[marker])[0]
        present = X[X[:, marker] == 0]
        if len(present):
            blanked = np.where(np.arange(X.shape[1]) == column, np.nan, typical)
            effects[marker] = over_gaps(output.posterior, present).imputed_means(blanked).var(axis=0).mean()
    return (np.maximum(excess, 0) + PRIOR_ROWS * effects) / (weights + PRIOR_ROWS)
