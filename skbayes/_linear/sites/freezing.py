"""Keep the held rows few: move the sites that can hardly change any more into summaries."""

from dataclasses import replace

import numpy as np

from skbayes._linear.memory import Batch, Memory
from skbayes._linear.rows import RowSummary
from skbayes._linear.sites.sweeps import Sweeps
from skbayes._utils.typing import Array

MAX_HELD_ROWS = 20_000  # Only rows before the latest so many are frozen.
SETTLED_SHARE = 0.05  # A site may be frozen once f has under this share of its typical variance at its row.
MAX_DRIFT = 5.0  # Rows whose mean error is more standard errors than this stay held,
MAX_DRIFTING_ROWS = 200_000  # unless there are so many.


def _settled(held: Batch, fits: list[Sweeps]) -> Array:
    """Return which rows to freeze."""
    is_settled = np.arange(len(held.Y)) < len(held.Y) - MAX_HELD_ROWS
    for fit, censored in zip(fits, held.censored.T, strict=True):
        usual = fit.noise * fit.typical
        is_settled &= fit.marginal.variance.reshape(len(held.Y), -1).max(axis=1) < SETTLED_SHARE * usual
        # Gaussian noise is learned from the summaries too, where each row would pass for an exact one.
        is_settled &= ~censored | getattr(fit.likelihood.inner, "has_tails", False)
    # Where the early rows differ from the later ones, as in a sorted file, f is still on the move.
    is_drifting = any(abs(fit.mean_error(is_settled)).max() > MAX_DRIFT for fit in fits)
    return is_settled & (not is_drifting or len(held.Y) >= MAX_DRIFTING_ROWS)


def freeze(memory: Memory, fits: list[Sweeps]) -> Memory:
    """Return the memory with the settled rows frozen. Thousands of levels have no summary that is small."""
    held, first = memory.weighted_rows(), fits[0]
    assert held is not None
    if len(held.Y) <= MAX_HELD_ROWS or first.terms.grouped or not (is_settled := _settled(held, fits)).any():
        return memory
    design, counts, frozen = first.design[is_settled], held.counts[is_settled], list[RowSummary]()
    for fit in fits:
        values = fit.sites.values.reshape(len(is_settled), -1)[is_settled]
        # A summary's noise scales only shift its evidence, so they can carry what these rows add to that.
        evidence = fit.log_evidence_terms[is_settled].sum() / len(fit.models)
        for y, weights in zip(values.T, fit.weights[is_settled].T, strict=True):
            summary = memory.frozen[len(frozen)] if memory.frozen else RowSummary()
            summary = summary.widened(design.shape[1], 1)
            summary = summary.extended(design, y[:, None], counts, weights**-0.5, fit.settings.is_precise)
            frozen.append(replace(summary, log_noise_scale=summary.log_noise_scale - evidence))
    return replace(memory, held=held.take(~is_settled), frozen=tuple(frozen))
