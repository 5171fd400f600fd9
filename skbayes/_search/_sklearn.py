"""Every private name of scikit-learn that the package uses, and what differs between its versions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import _fit_context as fit_context
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score as fit_and_score
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as report_fit_failures
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_method_params as check_method_params

__all__ = [
    "BaseSearchCV",
    "FitTasks",
    "Interval",
    "StrOptions",
    "check_method_params",
    "fit_and_score",
    "fit_context",
    "insert_error_scores",
    "named_scorers",
    "report_fit_failures",
]


def named_scorers(scorer: Any) -> Any:
    """Return a dict of scorers for several metrics, or else the one scorer."""
    return getattr(scorer, "_scorers", scorer)


class FitTasks:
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
            # Made ahead, since the tree must not change while another thread pickles it.
            self._fits = [self._task.subcontext("candidate-split-evaluation", i) for i in range(max_fits)]

    def fit_arguments(self, index: int) -> dict[str, Any]:
        """Return what ``fit_and_score`` needs to report one fit."""
        return {"caller": self._search, "callback_ctx": self._fits[index]} if self._root else {}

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
