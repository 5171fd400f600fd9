"""Which candidates cannot be told from the best, and the simplest of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from skbayes._optimize.space.axes import is_number
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

SIGNIFICANCE = 0.05  # The level of the test that puts a candidate below the best.


def row_std(values: Array, ddof: int = 0) -> Array:
    """Return the standard deviation of each row. ``hypot`` forms no squares, which 1e200 would overflow."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return np.hypot.reduce(centred, axis=-1) / math.sqrt(values.shape[-1] - ddof)


def split_scores(cv_results: Mapping[str, Any], metric: str) -> Array:
    """Return the test scores, (candidates, folds), without the folds that no candidate could score."""
    keys = itertools.takewhile(
        cv_results.__contains__, (f"split{k}_test_{metric}" for k in itertools.count())
    )
    scores = np.column_stack([cv_results[key] for key in keys])
    is_scored = np.isfinite(scores).any(axis=0)
    return scores[:, is_scored] if is_scored.any() else scores


def tied_rows(scores: Array) -> Array:
    """Return the fully scored rows that a paired one-sided t-test does not put below the best, best first.

    Training sets overlap, so the variance of a mean is that of a fold times 1/k + 1/(k - 1), after
    Nadeau and Bengio (2003).
    """
    n_folds = scores.shape[1]
    rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
    rows = rows[np.argsort(-scores[rows].mean(axis=1), kind="stable")]
    gaps = scores[rows[:1]] - scores[rows]
    if n_folds == 1 or not len(rows):
        return rows[gaps[:, 0] <= 0]
    # An erratic candidate would tie merely through its large spread. So the spread is capped at that of
    # the difference between two independent candidates that vary as much as the best one.
    spreads = np.minimum(row_std(gaps, ddof=1), np.sqrt(2) * row_std(scores[rows[0]], ddof=1))
    margins = stats.t.isf(SIGNIFICANCE, n_folds - 1) * spreads * np.sqrt(1 / n_folds + 1 / (n_folds - 1))
    return rows[gaps.mean(axis=1) <= margins + 1e-12 * np.abs(scores[rows[0]]).max()]


@dataclass(frozen=True)
class SimplestTied:
    """A ``refit`` callable; see :func:`simplest_tied`."""

    complexity: str | Callable[[dict[str, Any]], Any]
    metric: str | None = None

    def __repr__(self) -> str:
        return f"simplest_tied({self.complexity!r}" + (f", metric={self.metric!r})" if self.metric else ")")

    def _measure(self, params: dict[str, Any]) -> Any:
        """Return a key that sorts settings from simple to complex."""
        value = self.complexity(params) if callable(self.complexity) else params.get(self.complexity)
        if not (callable(self.complexity) or value is None or is_number(value) or isinstance(value, bool)):
            raise ValueError(
                f"{self!r} cannot order the value {value!r}. Pass a function of the parameters instead."
            )
        return (True, math.inf) if value is None else (False, value)

    def _check_name(self, names: set[str]) -> None:
        if not callable(self.complexity) and self.complexity not in names:
            raise ValueError(f"{self!r} names no parameter of the search. Choose from {sorted(names)}.")

    def _check_metric(self, metrics: list[str]) -> None:
        if self.metric is not None and self.metric not in metrics:
            raise ValueError(f"{self!r} names no metric of the search. Choose from {metrics}.")

    def check(self, space: Space, scoring: Any) -> None:
        """Refuse now what would fail after the search."""
        self._check_name(set(space.names[1:]))
        if not callable(scoring):
            self._check_metric(["score"] if scoring is None or isinstance(scoring, str) else list(scoring))
        for name, axis in zip(space.names[1:], space.axes[1:], strict=True):
            if name == self.complexity:
                self._measure({name: axis.value(axis.from_unit(np.ones(1))[0])})
                for code in axis.all_codes() if axis.is_nominal else []:
                    self._measure({name: axis.value(code)})

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        metrics = [key.removeprefix("rank_test_") for key in cv_results if key.startswith("rank_test_")]
        params = list(cv_results["params"])
        self._check_metric(metrics)
        if "n_splits_evaluated" not in cv_results:  # An adaptive search may have skipped the name's branch.
            self._check_name(set().union(*params))
        rows = tied_rows(split_scores(cv_results, self.metric or metrics[0]))
        if not len(rows):
            raise ValueError(f"{self!r} found no candidate with a finite score on every fold.")
        return int(min(rows, key=lambda row: self._measure(params[row])))


def simplest_tied(
    complexity: str | Callable[[dict[str, Any]], Any], metric: str | None = None
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit`` that picks the simplest candidate among those tied with the best.

    A candidate is tied if it ran on every fold and a corrected paired t-test does not put it below the
    best at the 5% level. Of equally simple ones, the better wins. It works in ``GridSearchCV`` too.

    Parameters
    ----------
    complexity : str or callable
        A parameter's name, or a function of the dict of parameters. Lower is simpler; ``None``, as in
        ``max_depth=None``, and a parameter that the branch lacks count as the most complex.
    metric : str, default=None
        Which of several metrics decides, and steers the search; by default the first.

    Returns
    -------
    callable
        Takes ``cv_results_`` and returns a row.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skbayes import BayesSearchCV, simplest_tied
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> search = BayesSearchCV(tree, {"max_depth": [1, 2, 4, None]}, refit=simplest_tied("max_depth"))
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'max_depth': 2}
    """
    if not (isinstance(complexity, str) or callable(complexity)):
        raise TypeError(
            f"complexity must be a parameter's name or a function of the parameters; got {complexity!r}."
        )
    return SimplestTied(complexity, metric)
