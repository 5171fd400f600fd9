"""The record of a search. Racing, the surrogate, the checkpoint and ``cv_results_`` derive from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from skbayes._utils.typing import Array

MAX_N_ITER = 1_000_000  # Far above real use, so a larger n_iter is taken for a mistake.

# The result of one fit, as scikit-learn reports it: "test_scores" and "train_scores" (each a number, or a
# dict by metric), "fit_time", "score_time" and "fit_error" (a traceback or None). The search adds "bad_score"
# if error_score has replaced a score that was not finite, "killed" if the fit killed its process, and
# "timed_out" if it ran past fit_timeout. ``rounds.staged_fit``, ``ensemble`` and ``whole_fits`` describe
# what they add. A fitted "model" is taken out before the result is kept.
FoldResult: TypeAlias = dict[str, Any]


def has_failed(result: FoldResult) -> bool:
    return result["fit_error"] is not None or "bad_score" in result


def score_of(result: FoldResult, metric: str, key: str = "test_scores") -> Any:
    """Return a fit's score on a metric. A fit with a single score gives that for any metric."""
    return result[key][metric] if isinstance(result[key], dict) else result[key]


def first_score(result: FoldResult) -> float:
    scores = result["test_scores"]
    return next(iter(scores.values())) if isinstance(scores, dict) else scores


def seconds_of(result: FoldResult) -> float:
    return result["fit_time"] + result["score_time"]


class Job(NamedTuple):
    """One fit: a candidate on a fold. The numbers after the last fold stand for some rows, and for all."""

    candidate: int
    fold: int


def whole_job(candidate: int, n_folds: int) -> Job:
    return Job(candidate, n_folds + 1)


@dataclass
class Ledger:
    """What was decided, in order, and what came of it. The lists only grow.

    Decisions rest on the first ``n_seen`` jobs alone, whatever else has ended. That makes a
    search independent of the order in which its fits end.
    """

    seed: int
    points: list[Array] = field(default_factory=list)  # Each candidate's point in the space.
    jobs: list[Job] = field(default_factory=list)
    stopped: list[int] = field(default_factory=list)  # The candidates that racing has stopped.
    results: dict[Job, FoldResult] = field(default_factory=dict)
    n_seen: int = 0
    hyperparameters: Array | None = None  # The surrogate's last fit, from which its next one starts.
