"""The report of ``BayesSearchCV.summary``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._optimize._axes import ChoiceAxis, DistributionAxis, is_number
from skbayes._report import Report, Table, format_cell
from skbayes._search._history import History
from skbayes._search._optimism import corrected_score
from skbayes._search._ties import tied_rows

EDGE = 0.02  # the share of a continuous range that counts as its end
MAX_TIED_SHOWN = 8


@dataclass(repr=False)
class SearchSummary(Report):
    """The attributes are described in ``BayesSearchCV.summary``."""

    best_score: float
    corrected_score: float
    corrected_interval: tuple[float, float]
    tied: list[int]
    importance: dict[str, float]
    edges: dict[str, str]
    failures: dict[str, int]
    n_fits: int
    n_fits_saved: int
    share_in_play: float
    plausible_gain: float
    more_search_may_pay: bool

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if name in SearchSummary.__annotations__ else super().__getitem__(name)


def _edges(history: History) -> dict[str, str]:
    space, point = history.space, history.points[history.best_index]
    edges = {}
    for name, j in space.branches[int(point[0])].items():
        axis, value = space.axes[j], space.axes[j].value(point[j])
        count = axis.n_numbers if isinstance(axis, ChoiceAxis) else axis.size
        if count < 3 or not is_number(value):
            continue
        top = axis.n_numbers / axis.n_distinct - 1e-12 if isinstance(axis, ChoiceAxis) else 1
        margin = 0 if count < 1 / EDGE else EDGE * (2 if isinstance(axis, DistributionAxis) else 1)
        ends = sorted(map(axis.value, axis.from_unit(np.array([margin, top - margin]))))
        # None usually stands for "no limit", which leaves nothing above the largest number to try.
        is_open_above = isinstance(axis, ChoiceAxis) and any(choice is None for choice in axis.choices)
        if value <= ends[0]:
            edges[name] = "low"
        elif value >= ends[1] and not is_open_above:
            edges[name] = "high"
    return edges


def _setting(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={format_cell(value)}" for name, value in params.items())


def _outlook(summary: SearchSummary, history: History) -> str:
    if history.is_exhaustive:
        return "Every setting of the space was tried."
    verdict = "may pay" if summary.more_search_may_pay else "is unlikely to pay"
    return (
        f"More search {verdict}: {summary.share_in_play:.1%} of the space is still in play, and an untried "
        f"setting could plausibly gain up to {summary.plausible_gain:.2g}."
    )


def _parts(summary: SearchSummary, history: History) -> list[str | Table]:
    low, high = summary.corrected_interval
    best = history.params[history.best_index]
    honest = (
        "One split cannot show how much of that is luck; use cv with several."
        if np.isnan(summary.corrected_score)
        else f"Without the optimism of selection, expect {summary.corrected_score:.4g} "
        f"(95% interval {low:.4g} to {high:.4g})."
    )
    names = list(dict.fromkeys([*summary.importance, *best]))
    hints = {"low": "at the low end: try lower", "high": "at the high end: try higher"}
    shown = summary.tied[:MAX_TIED_SHOWN]
    parameters: dict[str, list[Any]] = {
        "parameter": names,
        "best value": [format_cell(best.get(name, "")) for name in names],
        "importance": [round(summary.importance.get(name, 0.0), 2) for name in names],
        "hint": [hints.get(summary.edges.get(name, ""), "") for name in names],
    }
    tied = {
        "row": shown,
        "mean score": history.means[shown],
        "setting": [_setting(history.params[i]) for i in shown],
    }
    parts: list[str | Table] = [f"Best mean {history.metric}: {summary.best_score:.4g}. {honest}"]
    if names:
        parts.append(
            Table(
                "Parameters",
                {title: cells for title, cells in parameters.items() if cells.count("") < len(cells)},
            )
        )
    more = f", the first {len(shown)} shown" if len(summary.tied) > len(shown) else ""
    parts.append(Table(f"Statistically tied with the best: {len(summary.tied)}{more}", tied))
    if summary.failures:
        parts.append(
            Table("Failures", {"fits": list(summary.failures.values()), "cause": list(summary.failures)})
        )
    parts.append(
        f"{len(history.points)} candidates took {summary.n_fits} fits. {history.is_stopped.sum()} were "
        f"stopped early and {history.has_failed.sum()} failed, which saved {summary.n_fits_saved} fits."
    )
    return [*parts, _outlook(summary, history)]


def summarize(history: History) -> SearchSummary:
    """Work out the report's figures and its text."""
    if history.has_failed.all():
        raise ValueError(
            f"Every candidate failed, so there is nothing to summarise: {history.record['failures']}."
        )
    winner = history.scores[history.best_index]
    score, interval = corrected_score(history)
    gain = 0.0 if history.is_exhaustive else history.landscape.plausible_gain()
    # A gain within the standard error of the winner's mean could not be told from luck.
    worthwhile = max(
        np.nan_to_num(winner.std() / np.sqrt(history.n_folds)), 1e-3 * history.landscape.surrogate.warp.knee
    )
    summary = SearchSummary(
        title="BayesSearchCV",
        parts=[],
        best_score=float(history.means[history.best_index]),
        corrected_score=score,
        corrected_interval=interval,
        tied=tied_rows(history.scores).tolist(),
        importance=history.landscape.importance(),
        edges=_edges(history),
        failures=dict(history.record["failures"]),
        n_fits=int(history.n_fits.sum()),
        n_fits_saved=int((history.n_folds - history.n_fits).sum()),
        share_in_play=history.share_in_play(),
        plausible_gain=gain,
        more_search_may_pay=bool(gain > worthwhile),
    )
    summary.parts = _parts(summary, history)
    return summary
