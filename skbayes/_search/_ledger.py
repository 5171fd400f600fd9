"""The record of a search. Racing, the surrogate, the checkpoint and ``cv_results_`` derive from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from skbayes._typing import Array

# test_scores and train_scores (a number, or a dict of them), fit_time, score_time, fit_error,
# and bad_score where error_score has replaced a score that was not finite
FoldResult: TypeAlias = dict[str, Any]


def has_failed(result: FoldResult) -> bool:
    return result["fit_error"] is not None or "bad_score" in result


class Job(NamedTuple):
    """One fit: a candidate on a fold."""

    candidate: int
    fold: int


@dataclass
class Ledger:
    """What was decided, in order, and what came of it. The lists only grow.

    Decisions rest on the first ``n_seen`` jobs alone, whatever else has ended. That makes a
    search independent of the order in which its fits end.
    """

    seed: int
    points: list[Array] = field(default_factory=list)  # one per candidate
    jobs: list[Job] = field(default_factory=list)
    stopped: list[int] = field(default_factory=list)  # candidates that left the race
    results: dict[Job, FoldResult] = field(default_factory=dict)
    n_seen: int = 0
    hyperparameters: Array | None = None  # where the surrogate's next fit starts
