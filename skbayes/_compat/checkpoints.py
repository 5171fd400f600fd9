"""How the checkpoints of earlier releases are read."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from skbayes._compat import fingerprint as format_1
from skbayes._optimize.space.nesting import flatten
from skbayes._optimize.space.notation import is_pair
from skbayes._search.definition import SearchDefinition
from skbayes._search.rounds.staged_fit import N_LOSSES
from skbayes._search.storing import checkpoint, evaluations, resume
from skbayes._search.storing.fingerprint import digest


def _digests_of_format_1(run: SearchDefinition) -> dict[str, str]:
    """The estimator and the choices were not cloned, and an unseeded splitter was known by its sizes."""
    parts = resume.digested_parts(run) | {"estimator": run.search.estimator, "space": resume.branches(run)}
    if resume.is_unseeded(run.splitter):
        parts["folds"] = type(run.splitter), [len(train) + len(test) for train, test in resume.fold_rows(run)]
    return {name: format_1.digest(part) for name, part in parts.items()}


def _add_seen_jobs(entries: checkpoint.Entries) -> None:
    """Release 0.1.0 always saw results in the planned order, and wrote no "seen"."""
    jobs: list[Any] = []
    n_seen = 0
    for step in (entry for kind, entry in entries if kind == "step"):
        n_seen += len(step.setdefault("seen", jobs[n_seen : step["n_seen"]]))
        jobs += step["jobs"]


def _fill_losses(entries: checkpoint.Entries) -> None:
    """The curves of 0.2.0 have fewer losses at each stage, so the first stands in for the others."""
    for result in (entry["result"] for kind, entry in entries if kind == "result"):
        if "losses" in (curve := result.get("curve", {})):
            curve["losses"] = [losses[:1] * (N_LOSSES - len(losses)) + losses for losses in curve["losses"]]


def _read_pairs_as_choices(path: Path, space: Any) -> tuple[Any, str] | None:
    """In 0.2.0 a tuple of two numbers was two choices, and the digest was taken of the tuple."""
    grid, header = flatten(space), checkpoint.peek(path)
    names = [name for branch in grid for name, values in branch.items() if is_pair(values)]
    if not (names and header and header[1].get("space") == digest(grid)):
        return None
    warnings.warn(
        f"checkpoint={str(path)!r} has the tuple of {names[0]!r} as two choices, and goes on so. "
        "To search the interval between them, give another path.",
        stacklevel=4,
    )
    return [{name: list(v) if is_pair(v) else v for name, v in b.items()} for b in grid], header[1]["space"]


resume.formats[1] = resume.Format(_digests_of_format_1, has_free_rounds=False)
checkpoint.upgrades += [_add_seen_jobs, _fill_losses]
evaluations.former_readings.append(_read_pairs_as_choices)
