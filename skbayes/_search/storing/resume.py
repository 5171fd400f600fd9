"""Resuming a search from its checkpoint, after checking that the file belongs to this search."""

from __future__ import annotations

import copy
import functools
import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skbayes._search.definition import SearchDefinition
from skbayes._search.folds import Split, run_fold
from skbayes._search.ledger import FoldResult, has_failed, seconds_of
from skbayes._search.sklearn_private import is_inside_cross_validation, named_scorers
from skbayes._search.storing import fingerprint
from skbayes._search.storing.checkpoint import FORMAT, Checkpoint, differences, open_checkpoint, peek
from skbayes._search.storing.repeats import MAX_CHECK_SECONDS, is_reproduced


class Format(NamedTuple):
    """What differs between the formats of a search's checkpoint."""

    digests: Callable[[SearchDefinition], dict[str, str]]
    has_free_rounds: bool = True  # Without them, each candidate has rounds of its own.


def _digests(run: SearchDefinition) -> dict[str, str]:
    return {name: fingerprint.digest(part) for name, part in digested_parts(run).items()}


formats = {FORMAT: Format(_digests)}  # ``_compat`` adds the earlier ones.


def resume(run: SearchDefinition, stack: ExitStack) -> Checkpoint:
    """Open the checkpoint for as long as ``stack`` lasts, and fill the ledger from it."""
    _keep_kind_of_rounds(run)
    digests = functools.cache(lambda version: formats[version].digests(run))
    path = _find_file(run.search.checkpoint, digests)
    header = peek(path) if run.candidates.rounds else None
    if header and header[0] in formats and not formats[header[0]].has_free_rounds:
        run.set_candidates(has_free_rounds=False)
    checkpoint = stack.enter_context(open_checkpoint(path, run.candidates.stored))
    try:
        # An unseeded splitter gives other folds in each run, so the file keeps those of the first.
        stored = checkpoint.load(
            digests, run.ledger, folds=fold_rows(run) if is_unseeded(run.splitter) else None
        )
        if stored.get("folds"):
            run.splits = [Split(*map(np.array, fold)) for fold in stored["folds"]]
        _order_metrics(run)
        if run.search.verify_checkpoint:
            _verify(run, checkpoint.label)
    except BaseException:
        run.ledger.results.clear()  # Scores that are in doubt must not reach cv_results_.
        raise
    return checkpoint


def _order_metrics(run: SearchDefinition) -> None:
    """Put the stored metrics in today's order, since the first one may steer the search."""
    names = named_scorers(run.workload.arguments["scorer"])
    if not isinstance(names, dict):
        return
    for result in run.ledger.results.values():
        for scores in [result["test_scores"], *result.get("curve", {}).get("test_scores", [])]:
            if isinstance(scores, dict):
                scores.update({name: scores.pop(name) for name in names})


def _keep_kind_of_rounds(run: SearchDefinition) -> None:
    """Go on as the search began, if that had its rounds the other way, as under another ``n_iter``."""
    are_free = bool(run.candidates.rounds)
    has_range = any(isinstance(values, range) for values in run.space.written)
    if not (are_free or (run.allows_free_rounds and has_range)):
        return
    location = Path(run.search.checkpoint).expanduser()
    headers = list(map(peek, location.glob("*.sqlite") if location.is_dir() else [location]))
    if any(headers) and (FORMAT, _digests(run)) not in headers:
        with suppress(ValueError):  # initial_params may leave out the rounds only where they are free.
            run.set_candidates(not are_free)
            if (FORMAT, _digests(run)) in headers:
                return
        run.set_candidates(are_free)


def fold_rows(run: SearchDefinition) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.asarray(split.given[0]), np.asarray(split.given[1])) for split in run.splits]


def is_unseeded(splitter: Any) -> bool:
    """Tell whether a splitter gives other folds each time."""
    seed = getattr(splitter, "random_state", 0)
    return bool(getattr(splitter, "shuffle", True)) and not isinstance(seed, int | np.integer)


def branches(run: SearchDefinition) -> list[dict[str, Any]]:
    """Return the branches of the space as they are written."""
    return [{name: run.space.written[j] for name, j in branch.items()} for branch in run.space.branches]


def digested_parts(run: SearchDefinition) -> dict[str, Any]:
    """Return the things by whose digests a file knows its search."""
    search, workload, arguments = run.search, run.workload, run.workload.arguments
    scorer = named_scorers(arguments["scorer"]) if callable(search.scoring) else search.scoring
    folds: Any = fold_rows(run)
    if is_unseeded(run.splitter):
        folds = type(run.splitter), len(folds), vars(run.splitter) | {"random_state": None}
    # Each fit gets clones of the estimator and of the choices, so the digest is taken of clones.
    estimator = workload.estimator, workload.config["transform_output"]
    space = [
        {name: clone(v, safe=False) if isinstance(v, list) else v for name, v in branch.items()}
        for branch in branches(run)
    ]
    scoring = sorted(scorer) if isinstance(scorer, list | tuple) else scorer
    # Free rounds, the metrics of constraints and an ensemble each add to what a stored result must hold.
    if run.candidates.rounds:
        space.append({"free rounds": list(run.candidates.rounds.items())})
    if search.allowed:  # A stored candidate that is no longer allowed must not win.
        space.append({"allowed": search.allowed})
    if arguments["scorer"] is not run.scorer or (run.goals.metrics and search.scoring is None):
        scoring = scoring, run.goals.metrics
    if run.goals.has_objectives and search.scoring is None:  # The objectives then stand in for the scoring.
        scoring = scoring, "objectives"
    if search.ensemble:
        scoring = scoring, "predictions"
    return {
        "data": (workload.X, workload.y, workload.split_params),
        "fit parameters": (dict(arguments["fit_params"]), dict(arguments["score_params"])),
        "folds": folds,
        "estimator": estimator,
        "space": space,
        "scoring": scoring,
        "error_score": "nan" if search.error_score == "raise" else str(float(search.error_score)),
        "return_train_score": bool(search.return_train_score),
    }


def _file_name(digests: dict[str, str]) -> str:
    """Return the name of a search's file in a folder. It must not change, or the file is no longer found."""
    pairs = "".join(f"({name!a},{digest!a},)" for name, digest in sorted(digests.items()))
    text = f"('dict',[{pairs}))"
    return f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.sqlite"


def _find_file(location: str | os.PathLike[str], digests: Callable[[int], dict[str, str]]) -> Path:
    """Return the file at ``location``; in a folder, this search's own, with a warning if it is new there."""
    folder = Path(location).expanduser()
    if os.fspath(location).endswith(("/", os.sep)):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir():
        return folder
    path = folder / _file_name(digests(FORMAT))
    if path.exists() or not (others := sorted(folder.glob("*.sqlite"))):
        return path
    for version in formats:
        if (former := folder / _file_name(digests(version))).exists():
            return former
    headers = {other.name: header for other in others if (header := peek(other)) and header[0] in formats}
    found = {name: differences(stored, digests(version)) for name, (version, stored) in headers.items()}
    # In nested cross-validation each outer fold has other data, so that difference deserves no warning.
    if is_inside_cross_validation():
        found = {name: parts for name, parts in found.items() if "data" not in parts}
    nearest = min(found, key=lambda name: len(found[name]), default=None)
    if nearest and found[nearest]:
        warnings.warn(
            f"This search starts afresh in checkpoint={str(folder)!r}: the nearest one there, {nearest}, "
            f"differs in its {' and its '.join(found[nearest])}.",
            stacklevel=2,
        )
    return path


def _all_scores(result: FoldResult) -> np.ndarray:
    scores = result["test_scores"]
    return np.array(
        [scores[name] for name in sorted(scores)] if isinstance(scores, dict) else [scores], float
    )


def _verify(run: SearchDefinition, name: str) -> None:
    """Run the cheapest stored fit again, and refuse the file unless chance explains the difference."""
    seconds = {
        job: seconds_of(result)
        for job, result in run.ledger.results.items()
        if not has_failed(result) and "is_left_out" not in result and np.isfinite(_all_scores(result)).any()
    }
    if not seconds:
        return
    job = min(seconds, key=seconds.__getitem__)
    if seconds[job] > MAX_CHECK_SECONDS:
        warnings.warn(
            f"{name} is resumed without running a stored fit again as a check, since the cheapest took over "
            "a minute. If you have edited the estimator's code, delete the file.",
            stacklevel=2,
        )
        return
    stored, split = _all_scores(run.ledger.results[job]), run.split_of(job)
    rounds = run.ledger.results[job].get("params", {})
    params = run.candidates.params(run.ledger.points[job.candidate]) | rounds
    workload = copy.copy(run.workload)
    workload.arguments = workload.arguments | {"verbose": 0, "error_score": np.nan}
    result: FoldResult = {}
    random_state = np.random.get_state()  # noqa: NPY002

    def repeat() -> np.ndarray | None:
        result.update(run_fold(workload, split, parameters=params))
        return _all_scores(result) if result["fit_error"] is None else None

    def slack() -> np.ndarray:
        # A score such as accuracy moves in steps of one test row. So the repeats of a fit that drew random
        # numbers can agree by chance, and their spread would then be too small.
        has_drawn = fingerprint.digest(np.random.get_state()) != fingerprint.digest(random_state)  # noqa: NPY002
        return 1e-12 + has_drawn * 2.5 * np.abs(stored) / len(split.test)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(np.random.set_state, random_state)  # The check must not affect later fits.
        if is_reproduced(stored, repeat, slack):
            return
    now = "fails" if result["fit_error"] else f"scores {result['test_scores']}"
    raise ValueError(
        f"{name} holds the score {run.ledger.results[job]['test_scores']} for {params} on fold {job.fold}, "
        f"but that fit now {now}. The likely cause is an edit to the code of the estimator or the scorer, a "
        "change in a file or variable that they read, or another version of a library. Delete the file or "
        "give another path to start afresh, or set verify_checkpoint=False to resume all the same."
    )
