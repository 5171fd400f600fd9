"""The report of ``BayesSearchCV.summary``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from skbayes._optimize.space.axes import is_number
from skbayes._search.libraries import final_step, is_library_class
from skbayes._search.lineup import MODEL
from skbayes._search.reporting.history import History
from skbayes._search.reporting.leaderboard import leaderboard
from skbayes._search.reporting.optimism import corrected_score, gain_over_own
from skbayes._search.sklearn_private import scorer_name
from skbayes._search.ties import row_std, tied_rows
from skbayes._utils.reports import Report, Table, format_cell

MAX_TIED_SHOWN = 8  # The report's table of tied candidates has at most this many rows.
# The report's words for each value of ``ended_by``.
ENDINGS = {
    "n_iter": "it had tried n_iter candidates",
    "space": "no setting was left to try",
    "tol": "no setting could plausibly gain more than tol",
    "max_time": "max_time had passed",
    "callback": "the callback stopped it",
    "interrupt": "it was interrupted",
    "exception": "an exception was raised",
}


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
    ended_by: str | None = None  # 0.1.0 did not record it
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None
    meets_constraints: bool = True
    metric: str = "score"
    leaderboard: Table | None = None

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if name in SearchSummary.__annotations__ else super().__getitem__(name)


def metric_name(search: Any, estimator: Any, key: str) -> str:
    """Return the name of the metric that ``cv_results_`` has under this key."""
    if key != "score":
        return key
    if isinstance(search.scoring, str):
        return search.scoring
    if name := scorer_name(search.scorer_["score"] if isinstance(search.scorer_, dict) else search.scorer_):
        return name
    model = final_step(estimator)[1]
    owner = next((cls for cls in type(model).__mro__ if "score" in vars(cls)), type(model))
    is_usual = is_library_class(owner) and (owner.__name__.endswith("Mixin") or "CatBoost" in owner.__name__)
    is_usual |= owner.__module__.partition(".")[0] == "skbayes"
    if is_usual and (is_classifier(model) or is_regressor(model)):
        return "accuracy" if is_classifier(model) else "r2"
    return f"{type(model).__name__}.score"


def _format_params(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={format_cell(value)}" for name, value in params.items())


def _format_settings(history: History, rows: list[int]) -> list[str]:
    """Return the parameters of some rows as text, without a pipeline's step if all belong to it."""
    paths = {name.rpartition("__")[0] for name in history.space.names[1:]}
    prefix = f"{paths.pop()}__" if len(paths) == 1 else ""
    settings = ({name.removeprefix(prefix): v for name, v in history.params[row].items()} for row in rows)
    return list(map(_format_params, settings))


def _outlook(summary: SearchSummary, history: History) -> str:
    """Say whether to search on, to widen a range, or to stop."""
    if history.is_exhaustive:
        outlook = "Every setting of the space was tried."
    elif summary.more_search_may_pay:
        outlook = (
            f"More search may pay: {summary.share_in_play:.1%} of the space is still in play, and an untried "
            f"setting could plausibly gain up to {summary.plausible_gain:.2g}."
        )
    elif summary.edges:
        outlook = "Inside these ranges, what an untried setting could gain is within the noise."
    else:
        outlook = "More search is unlikely to pay: what an untried setting could gain is within the noise."
    if summary.edges:
        outlook += f" The winner lies at the end of a range, so try widening {', '.join(summary.edges)}."
    return outlook


def _headline(summary: SearchSummary, history: History) -> str:
    metric, top = summary.metric, history.top_index
    if not summary.best_score < history.means[top]:
        return f"Best mean {metric}: {summary.best_score:.4g}."
    chooser = "refit" if history.goals.is_plain else "The objectives and constraints"
    return (
        f"{chooser} chose row {history.best_index}, with mean {metric} {summary.best_score:.4g}; "
        f"row {top} has the highest, {history.means[top]:.4g}."
    )


def _describe_gain(summary: SearchSummary, history: History) -> list[str]:
    if summary.gain is None or summary.gain_interval is None:
        return []
    if np.isnan(summary.gain):
        return ["The estimator's own settings failed, so there is no gain over them to report."]
    if history.best_index == history.own_index:
        return ["The estimator's own settings won: the search found nothing better."]
    low, high = summary.gain_interval
    text = (
        f"The gain over the estimator's own settings, which score {history.means[history.own_index]:.4g}, is "
    )
    if np.isnan(low):
        return [f"{text}{summary.gain:.3g}."]
    doubt = " It may be luck." if low <= 0 < summary.gain else ""
    return [f"{text}{summary.gain:.3g} (95% interval {low:.3g} to {high:.3g}).{doubt}"]


def _describe_constraints(summary: SearchSummary, history: History) -> list[str]:
    outcomes, values = history.outcomes, history.values[history.best_index]
    if not outcomes.limited:
        return []
    if not summary.meets_constraints:
        return [
            f"No candidate meets the constraints. Row {history.best_index} comes nearest, and stands in as "
            f"the winner: {outcomes.describe_misses(values)}."
        ]
    limited = {outcomes.names[column]: values[column] for column in outcomes.limited}
    return [f"The winner meets the constraints, with {_format_params(limited)}."]


def _front_table(history: History) -> Table:
    rows, names = history.front(), history.outcomes.names
    columns = {"row": rows, **dict(zip(names, history.values[rows].T, strict=True))}
    return Table("Pareto front", columns | {"setting": _format_settings(history, rows)})


def _describe_models(table: Table, history: History) -> list[str | Table]:
    best = dict(history.params[history.best_index])
    name, setting = best.pop(MODEL), _format_params({k.rpartition("__")[2]: v for k, v in best.items()})
    parts: list[str | Table] = [
        table,
        f"The best single model is {name}{f', with {setting}' if setting else ''}.",
    ]
    if left_out := {history.params[row][MODEL] for row in history.record["left_out_rows"]}:
        parts.append(
            f"For lack of time, {' and '.join(sorted(left_out))} was scored by leaving rows out of one fit. "
            "That is kinder than the folds are: raise max_time to compare it on equal terms."
        )
    return parts


def _report_parts(summary: SearchSummary, history: History) -> list[str | Table]:
    low, high = summary.corrected_interval
    best = history.params[history.best_index]
    correction = (
        "One split cannot show how much of that is luck; use cv with several."
        if np.isnan(summary.corrected_score)
        else f"Without the optimism of selection, expect {summary.corrected_score:.4g} "
        f"(95% interval {low:.4g} to {high:.4g})."
    )
    if (n_run := history.n_fits[history.best_index]) < history.n_splits:
        correction = f"Time ran out, so that is from {n_run} of the {history.n_splits} folds."
    names = list(dict.fromkeys([*summary.importance, *best]))
    hints = {"low": "at the low end: try lower", "high": "at the high end: try higher"}
    shown = summary.tied[:MAX_TIED_SHOWN]
    parameters: dict[str, list[Any]] = {
        "parameter": names,
        "best value": [
            best[name] if is_number(best.get(name)) else format_cell(best.get(name, "")) for name in names
        ],
        "importance": [round(summary.importance.get(name, 0.0), 2) for name in names],
        "hint": [hints.get(summary.edges.get(name, ""), "") for name in names],
    }
    tied = {
        "row": shown,
        "mean score": history.means[shown],
        "setting": _format_settings(history, shown),
    }
    parts: list[str | Table] = [f"{_headline(summary, history)} {correction}"]
    parts += _describe_gain(summary, history) + _describe_constraints(summary, history)
    if summary.leaderboard is not None:
        parts += _describe_models(summary.leaderboard, history)
    elif names:
        parts.append(
            Table(
                "Parameters",
                {title: cells for title, cells in parameters.items() if cells.count("") < len(cells)},
            )
        )
    if history.outcomes.n_objectives > 1:
        parts.append(_front_table(history))
    more = f", the first {len(shown)} shown" if len(summary.tied) > len(shown) else ""
    if summary.leaderboard is None:
        parts.append(Table(f"Statistically tied with the best: {len(summary.tied)}{more}", tied))
    if summary.failures:
        parts.append(
            Table("Failures", {"fits": list(summary.failures.values()), "cause": list(summary.failures)})
        )
    parts.append(
        f"{len(history.points)} candidates took {summary.n_fits} fits. {history.is_stopped.sum()} were "
        f"stopped early and {history.has_failed.sum()} failed, which saved {summary.n_fits_saved} fits."
    )
    if n_screened_out := history.record["n_screened_out"]:
        parts.append(f"{n_screened_out} more were dropped after one fit on a share of the rows.")
    if unscored := history.record["unscored_folds"]:
        parts.append(f"Folds that no candidate could score, and that do not count: {str(unscored)[1:-1]}.")
    if summary.ended_by:
        parts.append(f"The search ended because {ENDINGS[summary.ended_by]}.")
    return parts if summary.leaderboard else [*parts, _outlook(summary, history)]


def summarize(
    history: History, metric: str, edges: dict[str, str], members: list[dict[str, Any]]
) -> SearchSummary:
    """Work out the report's figures and its text."""
    if history.has_failed.all():
        raise ValueError(
            f"Every candidate failed, so there is nothing to summarise: {history.record['failures']}."
        )
    winner = history.scores[history.best_index]
    score, interval = corrected_score(history)
    gain = 0.0 if history.is_exhaustive else history.surface.plausible_gain()
    # A gain within the standard error of the winner's mean could not be told from luck.
    worthwhile = max(
        np.nan_to_num(row_std(winner) / np.sqrt(history.n_folds)),
        1e-3 * history.surface.surrogate.warp.knee,
    )
    meets_constraints = bool(history.meets_constraints[history.best_index])
    contenders = history.meets_constraints | (not meets_constraints)
    summary = SearchSummary(
        title="BayesSearchCV",
        parts=[],
        best_score=float(history.means[history.best_index]),
        corrected_score=score,
        corrected_interval=interval,
        tied=tied_rows(np.where(contenders[:, None], history.scores, np.nan)).tolist(),
        importance=history.surface.importance(),
        edges=edges,
        failures=dict(history.record["failures"]),
        n_fits=int(history.n_fits.sum()),
        n_fits_saved=int((history.n_splits - history.n_fits).sum()),
        share_in_play=history.share_in_play(),
        plausible_gain=gain,
        more_search_may_pay=bool(gain > worthwhile),
        ended_by=history.record["ended_by"],
        meets_constraints=meets_constraints,
        metric=metric,
    )
    if history.own_index is not None:
        summary.gain, summary.gain_interval = gain_over_own(history, summary.best_score - score)
    if history.models is not None:
        summary.leaderboard = leaderboard(history, members)
    summary.parts = _report_parts(summary, history)
    return summary
