"""What a search aims for: its metric, and its ``objectives`` and ``constraints``."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skbayes._optimize.outcomes import Outcomes
from skbayes._search.ledger import FoldResult
from skbayes._search.sklearn_private import MultimetricScorer, named_scorers, reads_only, requesting_scorer
from skbayes._search.ties import SimplestTied
from skbayes._utils.typing import Array

TIMES = ("fit_time", "score_time")
STEERING = "objective"  # Without ``objectives``, the objective has this name, and is the steering metric.
RESPONSE_METHODS = {"predict", "predict_proba", "decision_function"}


def steering_metric(metrics: list[str], refit: Any) -> str:
    """Return the metric that the search optimises: the one that ``refit`` names, or else the first."""
    name = refit.metric if isinstance(refit, SimplestTied) else refit
    return name if isinstance(name, str) and name in metrics else metrics[0]


def result_metric(result: FoldResult, refit: Any) -> str:
    """Return the steering metric among those of one fit."""
    scores = result["test_scores"]
    return steering_metric(list(scores), refit) if isinstance(scores, dict) else "score"


def make_outcomes(objectives: Any, constraints: Any) -> Outcomes:
    """Return the outcomes of a search. Times are minimised, and metrics maximised."""
    names = [STEERING] if objectives is None else list(objectives)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(
            f"objectives must list different names, as in ['accuracy', 'score_time']; got {objectives!r}."
        )
    return Outcomes({name: "minimize" if name in TIMES else "maximize" for name in names}, constraints)


def _refuse_name(name: str, known: list[str], advice: str) -> ValueError:
    nearest = get_close_matches(name, known, 1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ValueError(f"{name!r} in constraints or objectives is neither a metric nor a time.{hint} {advice}")


class Goals:
    """Reads the outcomes of fits, and picks among rows of them. See ``Outcomes`` for the columns."""

    def __init__(self, objectives: Any, constraints: Any, refit: Any) -> None:
        self.outcomes, self.refit = make_outcomes(objectives, constraints), refit
        self.names = self.outcomes.names
        self.metrics = [name for name in self.names if name not in (*TIMES, STEERING)]
        self.has_objectives = objectives is not None
        # Whether the steering metric alone decides, as in GridSearchCV.
        self.is_plain = self.outcomes.is_plain and not self.has_objectives
        self.has_times = not set(TIMES).isdisjoint(self.names)
        # Whether the rounds of a booster or the members of a blend could be traded against something else.
        self.has_trade_off = self.outcomes.n_objectives > 1 or self.has_times

    def extend(self, scorer: Any, error_score: Any, weights: str | bool | None) -> Any:
        """Return a scorer that also gives those of scikit-learn's metrics that only the goals name.

        ``weights`` is their request for sample weights, as ``requesting_scorer`` takes it.
        """
        scorers = named_scorers(scorer)
        if not isinstance(scorers, dict):
            if not reads_only(scorer, RESPONSE_METHODS):
                return scorer  # A user's function may return a dict, whose names show only when it runs.
            scorers = {"score": scorer}
        missing = [name for name in self.metrics if name not in scorers]
        for name in set(missing) - set(get_scorer_names()):
            known = [*scorers, *TIMES, *get_scorer_names()]
            raise _refuse_name(name, known, f"Use a key of scoring, a scorer's name, or one of {TIMES}.")
        if not missing:
            return scorer
        scorers = scorers | {name: requesting_scorer(name, weights) for name in missing}
        return MultimetricScorer(scorers=scorers, raise_exc=error_score == "raise")

    def check_scores(self, scores: Any) -> None:
        """Refuse the scores of a user's function if they lack a metric that the goals name."""
        known = list(scores) if isinstance(scores, Mapping) else ["score"]
        for name in set(self.metrics) - set(known):
            raise _refuse_name(name, [*known, *TIMES], f"scoring gives {known}; add it there, in a dict.")

    def read_scores(self, scores: Any, times: Mapping[str, float] | None = None) -> list[float]:
        """Return the outcomes of one fit. A single score stands for every metric."""
        if isinstance(scores, dict):
            named = {STEERING: scores[steering_metric(list(scores), self.refit)], **scores}
        else:
            named = dict.fromkeys(self.names, scores)
        return [times[name] if times and name in TIMES else named[name] for name in self.names]

    def read(self, result: FoldResult) -> list[float]:
        return self.read_scores(result["test_scores"], result)

    def choose(self, values: Array) -> int:
        """Return the best row that meets the constraints, or else the one that comes nearest."""
        # Of rows that tie in the first objective, some may trail in the others.
        if self.outcomes.n_objectives > 1 and len(front := self.outcomes.front(values)):
            return int(front[self.outcomes.best_row(values[front])])
        best = self.outcomes.best_row(values)
        return self.outcomes.nearest_row(values) if best is None else best

    def read_table(self, cv_results: Mapping[str, Any], metric: str) -> Array:
        """Return the mean outcomes of the rows of ``cv_results_``, given the steering metric."""
        return np.column_stack([cv_results[column_name(name, metric)] for name in self.names]).astype(float)


def column_name(outcome: str, metric: str) -> str:
    """Return the key of an outcome's mean in ``cv_results_``."""
    return (
        f"mean_{outcome}" if outcome in TIMES else f"mean_test_{metric if outcome == STEERING else outcome}"
    )
