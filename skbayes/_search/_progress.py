"""Tells the progress bar and the user's callback about each finished candidate."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from skbayes._optimize._space import Space
from skbayes._search._planner import Planner


class Progress:
    """Call it with a finished candidate; it returns True if the callback wants to stop."""

    def __init__(
        self, planner: Planner, space: Space, total: int, show_bar: bool, callback: Callable[..., Any] | None
    ) -> None:
        self.planner, self.space, self.callback = planner, space, callback
        self.start = time.monotonic()
        self.n_finished = 0
        self.best_score, self.best_params = np.nan, None
        for candidate in sorted(set(range(len(planner.ledger.points))) - planner.open):
            self._count(candidate)
        self.bar = None
        if show_bar:
            from tqdm.auto import tqdm  # late, because in a notebook it loads the widgets

            self.bar = tqdm(total=total, initial=self.n_finished, desc="BayesSearchCV", unit="candidate")

    def _count(self, candidate: int) -> dict[str, Any]:
        standings = self.planner.standings
        ran, score = standings.ran[candidate], standings.estimate(candidate)
        params = self.space.params(self.planner.ledger.points[candidate])
        status = "failed" if np.isnan(score) else "complete" if ran.all() else "stopped"
        self.n_finished += 1
        if status == "complete" and not score <= self.best_score:
            self.best_score, self.best_params = score, dict(params)  # type: ignore[assignment]
        return {
            "params": params,
            "score": score,
            "status": status,
            "n_splits_evaluated": int(ran.sum()),
            "n_finished": self.n_finished,
            "best_score": self.best_score,
            "best_params": self.best_params,
            "seconds": time.monotonic() - self.start,
        }

    def __call__(self, candidate: int) -> bool:
        if self.bar is None and self.callback is None:
            return False
        news = self._count(candidate)
        if self.bar is not None:
            self.bar.set_postfix_str(f"best score {self.best_score:.4g}", refresh=False)
            self.bar.update()
        return self.callback is not None and bool(self.callback(news))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
