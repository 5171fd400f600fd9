"""Resuming ``minimize`` from its checkpoint, after checking that the values in it are this function's."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._search.ledger import Ledger
from skbayes._search.storing.checkpoint import Checkpoint, open_checkpoint
from skbayes._search.storing.fingerprint import digest, digest_of_classes
from skbayes._search.storing.repeats import is_reproduced
from skbayes._utils.typing import Array

ADVICE = (
    "Give another path, or delete the file to start afresh. "
    "If the stored values still hold, set verify_checkpoint=False to go on with them."
)
# Given a file and a space, each of these returns the space as an earlier release read it and its digest, if
# that release wrote the file. ``_compat`` adds them.
former_readings: list[Callable[[Path, Any], tuple[Any, str] | None]] = []


class StoredRun:
    """The checkpoint at ``location``. ``space`` is the space as that file reads it."""

    def __init__(self, location: str | os.PathLike[str], space: Any) -> None:
        self.path, self.space = Path(location).expanduser(), space
        if self.path.is_dir() or os.fspath(location).endswith(("/", os.sep)):
            raise ValueError(f"checkpoint={str(location)!r} is a folder. Give the path of a file.")
        self._space_digest: str | None = None
        for read in former_readings:
            if reading := read(self.path, space):
                self.space, self._space_digest = reading

    def resume(
        self, func: Any, optimizer: BayesianOptimizer, ledger: Ledger, stack: ExitStack, verify: bool
    ) -> Checkpoint:
        """Open the checkpoint for as long as ``stack`` lasts, and fill the ledger from it."""
        goals = optimizer._outcomes
        digests = {
            "space": self._space_digest or digest(optimizer._grid),
            "direction or constraints": digest(
                [goals.names, goals.signs, goals.lows, goals.highs, *goals.targets.items()]
            ),
        }
        checkpoint = stack.enter_context(open_checkpoint(self.path, optimizer._space))
        code = {"function": digest(func), "classes": digest_of_classes(func)}
        stored = checkpoint.load(lambda _: digests, ledger, **code)
        if any(stored.get(name, value) != value for name, value in code.items()):
            if verify and ledger.results:
                _check_mended(func, optimizer, ledger, checkpoint.label)
            checkpoint.amend(**code)
        return checkpoint


def _check_mended(func: Callable[..., Any], optimizer: BayesianOptimizer, ledger: Ledger, label: str) -> None:
    """Refuse a changed function, unless the run was broken off and its best and worst values still hold."""
    change = f"{label} was written by another func, or with other values of the variables that it reads"
    if len(ledger.results) == len(ledger.jobs):
        raise ValueError(f"{change}. {ADVICE}")
    outcomes, jobs = optimizer._outcomes, list(ledger.results)
    jobs = [job for job in jobs if optimizer._region.holds(ledger.points[job.candidate][None])]
    values = np.reshape(
        [outcomes.read(ledger.results[job]["value"]) for job in jobs], (-1, len(outcomes.names))
    )
    ranked = [row for row in np.argsort(-outcomes.scores(values)[:, 0]) if np.isfinite(values[row]).any()]
    best = outcomes.best_row(values) if ranked else None

    def evaluate(params: dict[str, Any]) -> Array:
        return outcomes.read(func(dict(params)))

    for row in dict.fromkeys((ranked[:1] if best is None else [best]) + ranked[-1:]):
        params = optimizer._space.params(ledger.points[jobs[row].candidate])
        if not is_reproduced(values[row], partial(evaluate, params)):
            value = ledger.results[jobs[row]]["value"]
            raise ValueError(f"{change}: it holds {value} for {params}, which func no longer gives. {ADVICE}")
