"""From what the model remembers to its posterior. The estimators validate, then call this."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._linear.doubt import weak_variance
from skbayes._linear.fit import Fit, Outputs
from skbayes._linear.magnitudes import check_columns, check_targets
from skbayes._linear.memory import Memory
from skbayes._linear.priors.choose import MAX_SHORTER_SIDE, grouped_columns
from skbayes._linear.problem import TooFewRows
from skbayes._linear.rows import RowSummary
from skbayes._linear.sites.held import fit_held
from skbayes._linear.solution import Settings, pose, solve, with_groups
from skbayes._linear.terms import (
    Terms,
    count_levels,
    encode,
    find_gaps,
)
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.schema import MAX_OPEN_ROWS
from skbayes._utils.typing import Array


def _check_size(settings: Settings, encoder: ColumnEncoder | None, memory: Memory, n_terms: int) -> None:
    grouped = grouped_columns(settings.prior, encoder)
    n_dense = n_terms - (count_levels(encoder, grouped) if encoder else 0)
    if n_dense > MAX_SHORTER_SIDE and (grouped or memory.n_rows > MAX_SHORTER_SIDE):
        raise ValueError(
            f"X passes the limit of {MAX_SHORTER_SIDE} in both rows and columns; reduce the columns."
        )
    if n_dense > MAX_SHORTER_SIDE and settings.prior == "flat":
        raise ValueError(f"prior='flat' takes up to {MAX_SHORTER_SIDE} columns; use prior='ridge'.")
    width = n_dense + memory.n_outputs if memory.n_rows > n_dense else n_dense
    check_memory(width * memory.n_outputs, "Fit fewer columns of y at a time.")


def update(
    settings: Settings, encoder: ColumnEncoder | None, memory: Memory, outputs: Outputs, may_borrow: bool
) -> tuple[Memory, Fit | TooFewRows]:
    """Return the memory with as few held rows as will do, and the fit or the reason why there is none yet."""
    held = memory.held
    assert held is not None
    n_terms = held.values.shape[1] if encoder is None else len(encoder.slots)
    _check_size(settings, encoder, memory, n_terms)

    is_plain: Any = ~held.censored.any(axis=1) & (
        outputs.is_gaussian and not grouped_columns(settings.prior, encoder)
    )
    if encoder is not None and encoder.gap_markers:
        is_plain &= ~find_gaps(encoder, held.values).any(axis=1)
    summarized, latest = memory.keeping(~is_plain), (np.zeros((1, n_terms)), 0 * held.Y[:1])
    if is_plain.any():
        plain = held if is_plain.all() else held.take(is_plain)
        latest = encode(encoder, plain.values), plain.Y
        summarized = summarized.summarizing(latest[0], plain, settings.is_precise, may_borrow)

    fit: Fit | TooFewRows
    try:
        if summarized.held is not None and summarized.held.counts.any():
            fit, summarized = fit_held(settings, encoder, summarized, outputs)
        else:
            summary = summarized.summary.widened(n_terms, memory.n_outputs)
            fit = _fit_summary(settings, encoder, summary, outputs.noise, *latest)
    except TooFewRows as error:
        fit = error
    # While a column's reading is open, or it has had no value yet, its rows may have to be read again.
    columns = encoder.columns if encoder else ()
    is_open = any(column.cells or (column.is_empty and memory.n_rows <= MAX_OPEN_ROWS) for column in columns)
    return memory.keeping(np.ones(len(is_plain), bool)) if is_open else summarized, fit


def _fit_summary(
    settings: Settings,
    encoder: ColumnEncoder | None,
    summary: RowSummary,
    noise: Array | None,
    X: Any,
    Y: Array,
) -> Fit:
    """Fit rows with Gaussian noise, in closed form. X and Y are the latest ones."""
    if summary.store is None:
        raise TooFewRows("Every row so far has a sample_weight of zero.")
    problem = pose(settings, summary, X.shape[1])
    y_std = np.sqrt((problem.targets**2).sum(axis=0) / problem.weight)
    check_targets(Y, problem.y_mean, y_std)
    if problem.count > 1:
        check_columns(X, problem.x_mean, problem.x_std, y_std, settings.scales_columns)
    terms = Terms.of(encoder, summary.store.mean[: X.shape[1]], problem.x_std)
    settings = settings.for_terms(terms, y_std.max() ** 2)
    solution = solve(settings.prior, with_groups(problem, terms), noise)
    weak = weak_variance(settings, terms, problem.count, solution.noise * problem.count / problem.weight)
    return Fit(settings, terms, replace(solution, weak_variance=weak), summary=summary)
