"""Every private name of scikit-learn that the package uses, and what differs between its versions."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import _fit_context as fit_context
from sklearn.metrics import get_scorer
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer, _Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score as fit_and_score
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _score as score_model
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as report_fit_failures
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import _safe_split as split_rows
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _num_samples as n_rows

__all__ = [
    "BaseSearchCV",
    "FitCallbacks",
    "Interval",
    "MultimetricScorer",
    "StrOptions",
    "called_methods",
    "check_method_params",
    "fit_and_score",
    "fit_context",
    "insert_error_scores",
    "is_inside_cross_validation",
    "n_rows",
    "named_scorers",
    "plain_metric",
    "reads_only",
    "report_fit_failures",
    "requesting_scorer",
    "score_model",
    "scorer_name",
    "split_rows",
    "take_rows",
]


def named_scorers(scorer: Any) -> Any:
    """Return a dict of scorers for several metrics, or else the one scorer."""
    return getattr(scorer, "_scorers", scorer)


def reads_only(scorer: Any, methods: set[str]) -> bool:
    """Tell whether a scorer is known to need no more of a model than the output of these methods."""
    if isinstance(scorer, MultimetricScorer):
        return all(reads_only(single, methods) for single in scorer._scorers.values())
    if type(scorer) is _Scorer:
        return not methods.isdisjoint(_response_methods(scorer))
    return isinstance(scorer, _PassthroughScorer)


def called_methods(scorer: Any, model: Any) -> set[str | None]:
    """Return the methods of a library's model that a scorer calls. None stands for one that is not known."""
    if isinstance(scorer, MultimetricScorer):
        return {method for single in scorer._scorers.values() for method in called_methods(single, model)}
    if type(scorer) is _Scorer:
        return {next((method for method in _response_methods(scorer) if hasattr(model, method)), None)}
    return {"predict" if isinstance(scorer, _PassthroughScorer) else None}


def _response_methods(scorer: _Scorer) -> list[str]:
    wanted = scorer._response_method
    return [wanted] if isinstance(wanted, str) else list(wanted)


def plain_metric(scorer: Any, method: str) -> tuple[Any, int]:
    """Return the metric and the sign of a scorer that passes it this method's output alone, or None and 1."""
    is_plain = type(scorer) is _Scorer and not scorer._kwargs and _response_methods(scorer) == [method]
    return (scorer._score_func, scorer._sign) if is_plain else (None, 1)


def scorer_name(scorer: Any) -> str | None:
    """Return the name of a scorer's function, or None for the estimator's own ``score``."""
    if isinstance(scorer, _PassthroughScorer):
        return None
    function = getattr(scorer, "_score_func", scorer)
    function = getattr(function, "func", function)  # It may be a partial function.
    sign = "neg_" if getattr(scorer, "_sign", 1) < 0 else ""
    return sign + getattr(function, "__name__", type(function).__name__).replace("<lambda>", "score")


def requesting_scorer(name: str, weights: str | bool | None) -> Any:
    """Return a scorer that asks metadata routing for the weights of this name. None sets no request."""
    scorer = get_scorer(name)
    if weights is None:
        return scorer
    takes_weights = "sample_weight" in inspect.signature(scorer._score_func).parameters
    return scorer.set_score_request(sample_weight=takes_weights and weights)


def is_inside_cross_validation() -> bool:
    """Tell whether scikit-learn is fitting one fold of a cross-validation further up the call stack.

    It passes an estimator no sign of that, so the stack is the only place to look.
    """
    code = inspect.unwrap(fit_and_score).__code__
    return any(frame.f_code is code for frame, _ in traceback.walk_stack(None))


class FitCallbacks:
    """Reports the tasks of one ``fit`` to the callbacks of ``set_callbacks``, new in scikit-learn 1.9."""

    def __init__(self, search: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._search = search
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._details = {"estimator": search, "X": X, "y": y, "metadata": metadata}
        self._fits: list[Any] = []
        self._root: Any = None
        if hasattr(search, "_skl_callbacks") or hasattr(search, "_parent_callback_ctx"):
            self._root = search._init_callback_context(max_subtasks=1 + (search.refit is not False))
            self._root.call_on_fit_task_begin(**self._details)

    def begin_search(self, max_fits: int) -> None:
        if self._root:
            self._task = self._root.subcontext("search", max_subtasks=max_fits, sequential_subtasks=False)
            self._task.call_on_fit_task_begin(estimator=self._search)
            # These are all made now, because another thread may be pickling their parent later on.
            self._fits = [self._task.subcontext("candidate-split-evaluation", i) for i in range(max_fits)]

    def fit_arguments(self, index: int) -> dict[str, Any]:
        """Return what ``fit_and_score`` needs to report one fit."""
        return {"caller": self._search, "callback_ctx": self._fits[index]} if index < len(self._fits) else {}

    def end_search(self) -> None:
        if self._root:
            self._task.call_on_fit_task_end(estimator=self._search)

    @contextmanager
    def refit(self, estimator: Any) -> Iterator[None]:
        if not self._root:
            yield
            return
        task = self._root.subcontext("refit-with-best-params")
        with task.propagate_callback_context(estimator):
            task.call_on_fit_task_begin(**self._details)
            yield
        task.call_on_fit_task_end(**self._details)

    def end(self) -> None:
        if self._root:
            self._root.call_on_fit_task_end(**self._details)
