"""Choosing the winner of a finished search."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from skbayes._search.results import ResultTable
from skbayes._search.run import Run
from skbayes._utils.typing import Array


def choose_winner(run: Run, can_finish: bool) -> tuple[ResultTable, dict[str, Any], int | None]:
    """Return the results and the winner's row. The winner has run on every fold, if time allowed any to.

    A callable ``refit`` may pick a stopped candidate. With ``can_finish``, that one is completed and
    ``refit`` is asked again. Without, ``refit`` is shown the complete candidates alone.
    """
    while True:
        table = run.table()
        results = run.cv_results(table)
        if not wants_winner(run, table) or not _has_scores(run, table):
            return table, results, None
        is_sound = table.is_complete & table.is_sound
        if run.ended_by == "max_time" and not is_sound.any() and len(rows := np.flatnonzero(table.is_sound)):
            return table, results, int(rows[run.goals.choose(table.outcome_values()[rows])])
        if not table.is_complete.any():
            return table, results, None
        if not run.goals.is_plain:
            return table, results, _best_for_goals(run, table)
        index = run.search._select_best_index(run.search.refit, table.metric, results)
        if _wins_by_failing(run, table, index) and is_sound.any():
            return table, results, _best_among(run, table, is_sound)
        if table.is_complete[index]:
            return table, results, index
        if not can_finish:
            return table, results, _best_among(run, table, table.is_complete)
        run.complete([table.candidates[index]])


def wants_winner(run: Run, table: ResultTable) -> bool:
    """Tell whether there is a rule to choose by. With several metrics, ``refit`` must give it."""
    return not table.is_multimetric or run.has_added_metrics or bool(run.search.refit)


def _has_scores(run: Run, table: ResultTable) -> bool:
    """Tell whether any candidate has a score to win by. In a whole grid, ``error_score`` counts as one."""
    if not run.is_whole_grid:
        return bool(table.is_sound.any())
    metrics = table.metrics if callable(run.search.refit) else [table.metric]
    return any(table.has_finite_mean(metric).any() for metric in metrics)


def _wins_by_failing(run: Run, table: ResultTable, row: int) -> bool:
    """Tell whether a failed row leads, as it can if ``error_score`` is 0 and the true scores are negative.

    A whole grid keeps such a winner, as GridSearchCV does, unless its refit would hang or kill the process.
    """
    has_crashed = any("timed_out" in fit or "killed" in fit for fit in table.results[row].values())
    return table.has_failed[row] and not callable(run.search.refit) and (has_crashed or not run.is_whole_grid)


def _best_among(run: Run, table: ResultTable, is_eligible: Array) -> int:
    """Return the row that ``refit`` chooses if it is shown only some."""
    eligible = run.table(np.compress(is_eligible, table.candidates).tolist())
    index = run.search._select_best_index(run.search.refit, table.metric, run.cv_results(eligible))
    return int(np.flatnonzero(is_eligible)[index])


def _best_for_goals(run: Run, table: ResultTable) -> int:
    complete = np.flatnonzero(table.is_complete)
    values = table.outcome_values()
    is_eligible = table.is_complete & ~table.has_failed & run.goals.outcomes.is_feasible(values)
    if isinstance(run.search.refit, bool | np.bool_) or not is_eligible.any():
        return int(complete[run.goals.choose(values[complete])])
    return _best_among(run, table, is_eligible)


def warn_if_incomplete(table: ResultTable, winner: int | None) -> None:
    """Warn if the winner has not run on every fold."""
    if winner is not None and not table.is_complete[winner]:
        warnings.warn(
            "max_time ran out before any candidate had run on every fold. The winner and its score rest on "
            f"{table.ran[winner].sum()} of {table.ran.shape[1]} folds. Raise max_time, or use fewer folds.",
            UserWarning,
            stacklevel=4,
        )


def warn_if_infeasible(table: ResultTable, results: dict[str, Any]) -> None:
    """Warn if no complete candidate meets the constraints, and name the nearest."""
    outcomes, rows = (
        table.goals.outcomes,
        np.flatnonzero(table.is_complete if table.is_complete.any() else table.is_sound),
    )
    if outcomes.limited and len(rows) and not results["meets_constraints"][rows].any():
        values = table.outcome_values()
        row = rows[outcomes.nearest_row(values[rows])]
        warnings.warn(
            f"No candidate meets the constraints. The nearest is row {row}, {results['params'][row]}, where "
            f"{outcomes.describe_misses(values[row])}; it stands in as the winner. Loosen the constraints, "
            "widen the space, or search longer.",
            UserWarning,
            stacklevel=4,
        )
