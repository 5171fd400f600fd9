"""The further noise of rows with a gap, which lack whatever the missing value would have told."""

import numpy as np

from skbayes._gp.fitting.calibration import squared_errors
from skbayes._gp.gaps import over_gaps
from skbayes._gp.left_out import without_rows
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
    if encoder is None or not encoder.marks_gap.any() or not output.likelihood.has_noise:
        return None
    data, X = output.rows.merged[0], output.rows.merged[0].X
    gaps = X * encoder.marks_gap
    wanted = evenly_spaced(np.flatnonzero(gaps.any(axis=1)), MAX_ROWS_WITH_GAPS)
    excess, weights = np.zeros((2, X.shape[1]))
    if len(wanted):
        rows, gaps = data.without_copies().take(wanted), gaps[wanted]
        cavity = without_rows(output.posterior, data, wanted).take(wanted)
        belief = output.corrected(rows.X, output.with_learners(rows.X, cavity))
        surprise = squared_errors(rows, belief.mean) - belief.variance - belief.noise
        excess, weights = (rows.counts * surprise / gaps.sum(axis=1)) @ gaps, rows.counts @ gaps

    typical = X[np.linspace(0, len(X) - 1, TYPICAL_ROWS).astype(int)] * ~encoder.marks_gap
    effects = np.zeros(X.shape[1])
    for marker in np.flatnonzero(encoder.marks_gap):
        column = encoder.positions(encoder.sources[marker])[0]
        present = X[X[:, marker] == 0]
        if len(present):
            blanked = np.where(np.arange(X.shape[1]) == column, np.nan, typical)
            effects[marker] = over_gaps(output.complete, present).imputed_means(blanked).var(axis=0).mean()
    return (np.maximum(excess, 0) + PRIOR_ROWS * effects) / (weights + PRIOR_ROWS)
