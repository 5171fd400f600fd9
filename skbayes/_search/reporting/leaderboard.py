"""How each model of a list has done."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from skbayes._search.planning.racing import estimate_means, impute_scores
from skbayes._search.reporting.history import History
from skbayes._search.ties import row_std
from skbayes._utils.reports import Table
from skbayes._utils.typing import Array


def _half_widths(history: History, doubts: Array) -> Array:
    """Return those of each row's 95% t-interval, which allows for overlap and for folds that did not run."""
    n_folds = history.n_folds
    if n_folds < 2:
        return np.full(len(history.means), np.nan)
    errors = row_std(impute_scores(history.scores), ddof=1) * np.sqrt(
        1 / n_folds + history.record["test_per_train"]
    )
    return stats.t.isf(0.025, n_folds - 1) * np.hypot(errors, doubts)


def leaderboard(history: History, members: list[dict[str, Any]]) -> Table:
    """Return a row for each model, best first. One that failed, or had no turn, has no score."""
    seconds, models, doubts = (
        history.record["models"],
        np.array(history.models),
        estimate_means(history.scores)[1],
    )
    widths, rows = _half_widths(history, doubts), []
    for name, spent in seconds.items():
        scored = np.flatnonzero((models == name) & ~history.has_failed)
        # Of many candidates with one fold each, the highest is mostly lucky, so doubt counts against it.
        best = max(scored, key=(history.means - 2 * doubts).__getitem__, default=None)
        score, width = (np.nan, np.nan) if best is None else (history.means[best], widths[best])
        weight = sum(member["weight"] for member in members if models[member["index"]] == name)
        rows.append(
            {
                "model": name,
                "score": float(score),
                "lower": float(score - width),
                "upper": float(score + width),
                "folds": 0 if best is None else int(history.n_fits[best]),
                "candidates": int((models == name).sum()),
                "time share": round(spent / (sum(seconds.values()) or 1), 3),
            }
            | ({"weight": float(weight)} if members else {})
        )
    rows.sort(key=lambda row: np.nan_to_num(-row["score"], nan=np.inf))
    return Table("Leaderboard", {key: [row[key] for row in rows] for key in rows[0]})
