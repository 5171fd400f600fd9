"""Choosing and fitting the members of a finished search's ensemble."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skbayes._search.blend import has_quantiles, has_std
from skbayes._search.ensemble import MAX_POOL, blended_rows, select_weights
from skbayes._search.folds import run_fold
from skbayes._search.ledger import Job, whole_job
from skbayes._search.predictions import PredictionScorer
from skbayes._search.results import ResultTable
from skbayes._search.run import Run
from skbayes._search.sklearn_private import check_method_params, take_rows
from skbayes._utils.typing import Array


def _ranked_rows(table: ResultTable) -> list[int]:
    return np.argsort(-table.outcome_values()[:, 0], kind="stable").tolist()


def choose_members(run: Run, table: ResultTable, winner: int) -> dict[int, float]:
    """Return the weights of the rows that make up the ensemble, heaviest first."""
    folds = np.flatnonzero(~table.broken_folds & ~table.unscored_folds(table.metric)).tolist()

    def methods(row: int) -> set[Any]:
        return {table.results[row].get(fold, {}).get("method") for fold in folds}

    if None in methods(winner):
        return {int(winner): 1.0}
    (method,), workload, goals = methods(winner), run.workload, run.goals
    eligible = [row for row in _ranked_rows(table) if not table.has_failed[row] and methods(row) == {method}]
    # A candidate that is unlike the leaders may add more than a better one does.
    smooth = run.blend
    assert smooth is not None
    adding = [row for row in eligible if table.candidates[row] in smooth.weights]
    pool = list(dict.fromkeys([int(winner), *eligible[:MAX_POOL], *adding]))
    predictions = np.array(
        [np.concatenate([table.results[row][k]["predictions"] for k in folds]) for row in pool]
    )

    # The folds are scored as one, which is quicker, and suits folds of any size.
    rows = np.concatenate([run.splits[fold].test[blended_rows(len(run.splits[fold].test))] for fold in folds])
    # Accuracy moves in steps, by which a choice among blends would fit mostly noise.
    is_smoothed = method == "predict_proba" and run.search.scoring is None and goals.is_plain
    scorer = PredictionScorer(
        workload.arguments["scorer"],
        take_rows(workload.y, rows),
        np.unique(workload.y) if is_classifier(workload.estimator) else None,
        method,
        check_method_params(workload.X, params=workload.arguments["score_params"], indices=rows),
        error_score="raise",
    )

    def score(blend: Array) -> float:
        if is_smoothed:
            return -smooth.loss(blend, folds)
        values = np.array([goals.read_scores(scorer(blend))])
        return values[0, 0] if goals.outcomes.is_feasible(values)[0] else -np.inf

    # The selection starts from the best by its own measure, unless the user's function chose the winner.
    first = 0 if callable(run.search.refit) else int(np.argmax(list(map(score, predictions))))
    order = [first, *(position for position in range(len(pool)) if position != first)]
    return {pool[order[row]]: weight for row, weight in select_weights(predictions[order], score).items()}


def fitted_whole(run: Run, candidate: int) -> Any:
    """Return a candidate's model of all rows, and fit it if the search has not."""
    if (job := whole_job(candidate, len(run.splits))) not in run.models:
        params = run.params(candidate)
        run.workload.of(params).fit_whole(model := run.workload.configured(params))
        run.models[job] = model
    return run.models[job]


def _fold_models(run: Run, candidate: int) -> dict[int | None, Any]:
    """Return a booster's model of each fold, or none if one refit is to serve instead."""
    jobs = [Job(candidate, fold) for fold in range(len(run.splits))]
    is_kept, params = all(job in run.models for job in jobs), run.params(candidate)
    if not run.has_fold_models(candidate):
        return {}
    if is_kept:
        rounds = params[run.candidates.rounds[int(run.ledger.points[candidate][0])][0]]
        return {job.fold: run.models[job].cut_to(rounds) for job in jobs}
    if run.time_budget is not None:
        return {}
    # A search that goes on from a checkpoint must end as one that was never broken off.
    results = [run_fold(run.workload, split, params, keep_model=True) for split in run.splits]
    return {fold: r["model"] for fold, r in enumerate(results)} if all("model" in r for r in results) else {}


def fit_members(run: Run, table: ResultTable, winner: int) -> list[dict[str, Any]]:
    """Return ``ensemble_``. The winner is refitted anyway, so its refit and its folds share its weight."""
    members = []
    for row, weight in choose_members(run, table, winner).items():
        candidate = table.candidates[row]
        by_fold = _fold_models(run, candidate)
        whole = {None: fitted_whole(run, candidate)} if row == winner or not by_fold else {}
        groups = [group for group in (whole, by_fold) if group]
        facts = {"index": row, "params": run.params(candidate)}
        members += [
            {"weight": weight / len(groups) / len(group), **facts, "estimator": model, "fold": fold}
            for group in groups
            for fold, model in group.items()
        ]
    return sorted(members, key=lambda member: -member["weight"])


def learn_spread(run: Run, table: ResultTable, members: list[dict[str, Any]]) -> tuple[Any, float]:
    """Return the ``stand_in`` and the ``narrowing`` of the members' ``Blend``."""
    weights, sources, stand_in = Counter[int](), Counter[int](), None
    for member in members:
        for total in [weights] + [sources] * has_std(member["estimator"]):
            total[table.candidates[member["index"]]] += member["weight"]
    if run.blend is None or run.blend.has_classes or sources == weights:
        return None, 1.0
    if not sources and run.lineup is not None:
        ranked = (table.candidates[row] for row in _ranked_rows(table) if table.is_sound[row])
        best = next((c for c in ranked if has_quantiles(run.workload.configured(run.params(c)))), None)
        if best is not None:
            sources[best], stand_in = 1, fitted_whole(run, best)
    return stand_in, run.blend.error_ratio(weights, sources) if sources else 1.0
