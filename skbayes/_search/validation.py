"""Checks, made before the first fit, that a space fits its estimator and that the folds can be scored."""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.multiclass import type_of_target

from skbayes._optimize.space.notation import is_pair
from skbayes._optimize.space.space import Space
from skbayes._search.folds import Split, Workload
from skbayes._search.libraries import final_step
from skbayes._search.lineup import models_of
from skbayes._search.predictions import PredictionScorer
from skbayes._search.sklearn_private import check_method_params, reads_only, scorer_name, take_rows


def _trial_settings(space: Space) -> Iterator[dict[str, Any]]:
    """Yield parameters of each branch, once for each choice of a step that has parameters of its own."""
    for branch in space.branches:
        params = {
            name: space.axes[j].value(space.axes[j].from_unit(np.zeros(1))[0]) for name, j in branch.items()
        }
        yield params
        for name, j in branch.items():
            if space.axes[j].is_nominal and any(other.startswith(f"{name}__") for other in branch):
                yield from (params | {name: space.axes[j].value(code)} for code in space.axes[j].all_codes())


def _raise_for_unknown_name(estimator: Any, params: dict[str, Any]) -> None:
    """Raise an error for the first unknown name. Outer steps are set first, since they decide the names."""
    for name in sorted(params, key=lambda name: name.count("__")):
        known = estimator.get_params()
        if name not in known:
            lower_case = {other.lower(): other for other in known}
            nearest = [other for key, other in lower_case.items() if key.endswith(f"__{name.lower()}")]
            nearest += [lower_case[key] for key in get_close_matches(name.lower(), lower_case, 1, cutoff=0)]
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            owner = known.get(name.rpartition("__")[0], estimator)
            raise ValueError(f"Invalid parameter {name!r} in param_grid: {owner!r} has none such.{hint}")
        estimator.set_params(**{name: clone(params[name], safe=False)})


def _warn_of_pairs(space: Space) -> None:
    """Warn of a tuple of two floats, which the optimiser and other tuners read as an interval."""
    for name, values in zip(space.names, space.written, strict=True):
        if is_pair(values) and not all(isinstance(value, int | np.integer) for value in values):
            warnings.warn(
                f"The values of {name!r} are a tuple, which means two choices. For an interval write "
                f"Real({min(values)}, {max(values)}); for two choices, write a list.",
                stacklevel=3,
            )


def check_names(estimator: Any, space: Space) -> None:
    """Refuse a parameter that the estimator does not take, and name the nearest that it does."""
    _warn_of_pairs(space)
    for params in _trial_settings(space):
        # Only set_params can tell: some estimators take names that get_params does not list.
        try:
            clone(estimator).set_params(**clone(params, safe=False))
        except (ValueError, AttributeError, TypeError):
            _raise_for_unknown_name(clone(estimator), params)
            raise


def _uneven_classes(workload: Workload, splits: list[Split]) -> str:
    """Name the rarest class if each fold trains on other classes than it tests, or else return nothing."""
    if not is_classifier(workload.estimator):
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            if type_of_target(workload.y) not in ("binary", "multiclass"):
                return ""
        classes, codes, counts = np.unique(np.ravel(workload.y), return_inverse=True, return_counts=True)
    except (TypeError, ValueError):  # The estimator may take such targets, or will say what is wrong.
        return ""
    if any(np.array_equal(np.unique(codes[split.train]), np.unique(codes[split.test])) for split in splits):
        return ""
    return (
        "No fold has the same classes in its training rows and its test rows: the rarest class, "
        f"{classes.tolist()[counts.argmin()]!r}, has {counts.min()} of the {len(codes)} rows of y. Drop "
        "or merge rare classes, use a cv that spreads them, or use a scoring such as 'accuracy'."
    )


def check_classes(workload: Workload, splits: list[Split], refit: Any) -> None:
    """Refuse classes that leave no fold a score, which made-up predictions show without a fit."""
    scorer = workload.arguments["scorer"]
    is_known = scorer_name(scorer) and reads_only(scorer, {"predict", "predict_proba"})
    if not is_known or not (reason := _uneven_classes(workload, splits)):
        return
    rng = np.random.default_rng(0)
    for split in splits:
        classes, y_test = np.unique(take_rows(workload.y, split.train)), take_rows(workload.y, split.test)
        params = check_method_params(
            workload.X, params=workload.arguments["score_params"], indices=split.test
        )
        score = PredictionScorer(scorer, y_test, classes, "predict_proba", params, np.nan)
        scores: Any = np.nan
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            scores = score(rng.dirichlet(np.ones(len(classes)), len(split.test)))
        if isinstance(scores, dict):  # Unless refit names a metric, any of them may be the one that matters.
            scores = [scores[refit]] if isinstance(refit, str) and refit in scores else list(scores.values())
        if np.isfinite(scores).any():
            return
    raise ValueError(f"scoring cannot score any fold. {reason}")


def report_no_score(
    workload: Workload, splits: list[Split], failures: Mapping[str, int], is_whole_grid: bool
) -> None:
    """Say that no candidate has a score to win by. A whole grid ends without an error, as in GridSearchCV."""
    reason = _uneven_classes(workload, splits)
    message = f"No candidate has a finite score, so there is no winner. Fits by failure: {failures}. "
    message += reason or "Check scoring and cv; error_score='raise' shows what fails."
    if reason or not is_whole_grid:
        raise ValueError(message)
    warnings.warn(message, UserWarning, stacklevel=4)


def advice_on_text(estimator: Any, X: Any) -> str:
    """Return what to do about a table's text columns, if it has any and the models do not read them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or all(map(_reads_tables, models_of(estimator))):
        return ""
    names = [name for name, kind in frame.schema.items() if not (kind.is_numeric() or kind == nw.Boolean)]
    if not names:
        return ""
    return (
        f"X has text, categories or dates in the columns {reprlib.repr(names)}. If the model takes numbers "
        "only, put a TableEncoder before it, as in make_pipeline(TableEncoder(), model)."
    )


def _reads_tables(model: Any) -> bool:
    pipelines = final_step(model)[2]
    first = pipelines[0].steps[0][1] if pipelines else model
    return type(first).__module__.partition(".")[0] == "skbayes"
