"""Resuming a search from its checkpoint, after checking that the file belongs to this search."""

from __future__ import annotations

import copy
import functools
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from skbayes._search.folds import Split, run_fold
from skbayes._search.ledger import FoldResult, has_failed, seconds_of
from skbayes._search.rounds.staged_fit import N_LOSSES
from skbayes._search.sklearn_private import is_inside_cross_validation, named_scorers
from skbayes._search.storing import fingerprint, fingerprint_1
from skbayes._search.storing.checkpoint import FORMAT, Checkpoint, differences, open_checkpoint, peek
from skbayes._search.storing.repeats import MAX_CHECK_SECONDS, is_reproduced

if TYPE_CHECKING:
    from skbayes._search.run import Run


def resume(run: Run, stack: ExitStack) -> Checkpoint:
    """Open the checkpoint for as long as ``stack`` lasts, and fill the ledger from it."""
    _keep_kind_of_rounds(run)
    digests = functools.cache(functools.partial(_digests, run))
    path = _find_file(run.search.checkpoint, digests)
    if run.candidates.rounds and (header := peek(path)) and header[0] == 1:
        run.set_candidates(has_free_rounds=False)  # In format 1, each candidate has rounds of its own.
    checkpoint = stack.enter_context(open_checkpoint(path, run.candidates.stored))
    try:
        # An unseeded splitter gives other folds in each run, so the file keeps those of the first.
        stored = checkpoint.load(
            digests, run.ledger, folds=_fold_rows(run) if _is_unseeded(run.splitter) else None
        )
        if stored.get("folds"):
            run.splits = [Split(*map(np.array, fold)) for fold in stored["folds"]]
        _order_metrics(run)
        _fill_losses(run)
        if run.search.verify_checkpoint:
            _verify(run, checkpoint.label)
    except BaseException:
        run.ledger.results.clear()  # Scores that are in doubt must not reach cv_results_.
        raise
    return checkpoint


def _order_metrics(run: Run) -> None:
    """Put the stored metrics in today's order, since the first one may steer the search."""
    names = named_scorers(run.workload.arguments["scorer"])
    if not isinstance(names, dict):
        return
    for result in run.ledger.results.values():
        for scores in [result["test_scores"], *result.get("curve", {}).get("test_scores", [])]:
            if isinstance(scores, dict):
                scores.update({name: scores.pop(name) for name in names})


def _fill_losses(run: Run) -> None:
    """Let the first loss of a stored curve stand in for those that the file lacks."""
    for curve in (result["curve"] for result in run.ledger.results.values() if "curve" in result):
        curve["losses"] = [losses[:1] * (N_LOSSES - len(losses)) + losses for losses in curve["losses"]]


def _keep_kind_of_rounds(run: Run) -> None:
    """Go on as the search began, if that had its rounds the other way, as under another ``n_iter``."""
    are_free = bool(run.candidates.rounds)
    has_range = any(isinstance(values, range) for values in run.space.written)
    if not (are_free or (run.allows_free_rounds and has_range)):
        return
    location = Path(run.search.checkpoint).expanduser()
    headers = list(map(peek, location.glob("*.sqlite") if location.is_dir() else [location]))
    if any(headers) and (FORMAT, _digests(run, FORMAT)) not in headers:
        with suppress(ValueError):  # initial_params may leave out the rounds only where they are free.
            run.set_candidates(not are_free)
            if (FORMAT, _digests(run, FORMAT)) in headers:
                return
        run.set_candidates(are_free)


def _fold_rows(run: Run) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.asarray(split.given[0]), np.asarray(split.given[1])) for split in run.splits]


def _is_unseeded(splitter: Any) -> bool:
    """Tell whether a splitter gives other folds each time."""
    seed = getattr(splitter, "random_state", 0)
    return bool(getattr(splitter, "shuffle", True)) and not isinstance(seed, int | np.integer)


def _digests(run: Run, version: int) -> dict[str, str]:
    """Return the digests that a file of this format keeps of the search."""
    search, workload, arguments = run.search, run.workload, run.workload.arguments
    scorer = named_scorers(arguments["scorer"]) if callable(search.scoring) else search.scoring
    space = [{name: run.space.written[j] for name, j in branch.items()} for branch in run.space.branches]
    folds: Any = _fold_rows(run)
    estimator = search.estimator
    if version == 1 and _is_unseeded(run.splitter):
        folds = type(run.splitter), [len(train) + len(test) for train, test in folds]
    elif _is_unseeded(run.splitter):
        folds = type(run.splitter), len(folds), vars(run.splitter) | {"random_state": None}
    if version > 1:
        # Each fit gets clones of the estimator and of the choices, so the digest is taken of clones.
        estimator = workload.estimator, workload.config["transform_output"]
        space = [{k: clone(v, safe=False) if isinstance(v, list) else v for k, v in b.items()} for b in space]
    scoring = sorted(scorer) if isinstance(scorer, list | tuple) else scorer
    # Free rounds, the metrics of constraints and an ensemble each add to what a stored result must hold.
    if version > 1 and run.candidates.rounds:
        space.append({"free rounds": list(run.candidates.rounds.items())})
    if arguments["scorer"] is not run.scorer or (run.goals.metrics and search.scoring is None):
        scoring = scoring, run.goals.metrics
    if run.goals.has_objectives and search.scoring is None:  # The objectives then stand in for the scoring.
        scoring = scoring, "objectives"
    if search.ensemble:
        scoring = scoring, "predictions"
    parts = {
        "data": (workload.X, workload.y, workload.split_params),
        "fit parameters": (dict(arguments["fit_params"]), dict(arguments["score_params"])),
        "folds": folds,
        "estimator": estimator,
        "space": space,
        "scoring": scoring,
        "error_score": "nan" if search.error_score == "raise" else str(float(search.error_score)),
        "return_train_score": bool(search.return_train_score),
    }
    digest = fingerprint_1.digest if version == 1 else fingerprint.digest
    return {name: digest(part) for name, part in parts.items()}


def _find_file(location: str | os.PathLike[str], digests: Callable[[int], dict[str, str]]) -> Path:
    """Return the file at ``location``; in a folder, this search's own, with a warning if it is new there."""
    folder = Path(location).expanduser()
    if os.fspath(location).endswith(("/", os.sep)):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir():
        return folder

    def own_file(version: int) -> Path:
        return folder / f"{fingerprint_1.digest(digests(version))[:16]}.sqlite"

    path = own_file(FORMAT)
    if path.exists() or not (others := sorted(folder.glob("*.sqlite"))):
        return path
    if own_file(1).exists():
        return own_file(1)
    headers = {other.name: header for other in others if (header := peek(other)) and header[0] <= FORMAT}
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


def _verify(run: Run, name: str) -> None:
    """Run the cheapest stored fit again, and refuse the file unless chance explains the difference."""
    seconds = {
        job: seconds_of(result)
        for job, result in run.ledger.results.items()
        if not has_failed(result) and np.isfinite(_all_scores(result)).any()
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
