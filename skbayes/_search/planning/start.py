"""Where a search starts: the user's settings, the estimator's own, an earlier search's, and a portfolio."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from skbayes._optimize.trials import Trials
from skbayes._search.candidates import Candidates, nearest_point
from skbayes._search.goals import steering_metric
from skbayes._search.libraries import final_step
from skbayes._search.lineup import MODEL, Lineup, choose_model, is_list
from skbayes._search.sklearn_private import BaseSearchCV
from skbayes._utils.typing import Array

N_RETRIED = 4  # This many of an earlier search's best candidates are scored again.
MAX_EARLIER = 100  # This many of its others inform the surrogate.


def as_list(initial_params: Any) -> list[Any]:
    is_single = isinstance(initial_params, Mapping | BaseSearchCV)
    return [initial_params] if is_single else list(initial_params or [])


def _measure(search: Any) -> str:
    """Return text that two searches share if they follow the same metric."""
    return repr((search.scoring, search.refit if isinstance(search.refit, str) else None))


class Start:
    """``points`` are tried first, in order. They begin with those that the user has ``given``.

    ``earlier_scores`` are those that an earlier search gave to ``earlier_points``, by the same metric.
    """

    def __init__(self, search: Any, candidates: Candidates, portfolio: list[dict[str, Any]]) -> None:
        self.candidates, self.is_auto = (
            candidates,
            isinstance(search.param_grid, str) and not candidates.lineup,
        )
        self._estimator = search.estimator
        self.earlier_points, self.earlier_scores = np.empty((0, len(candidates.searched.axes))), np.empty(0)
        entries = as_list(search.initial_params)
        settings = [entry for entry in entries if not isinstance(entry, BaseSearchCV)]
        if search.n_iter is not None and len(settings) > search.n_iter:
            raise ValueError(f"initial_params has {len(settings)} settings; raise n_iter to as many.")
        points = list(map(self._given_point, settings))
        for setting, point in zip(settings, points, strict=True):
            if not candidates.is_allowed(point):
                raise ValueError(f"initial_params has {setting}, which allowed refuses. Leave it out.")
        self.given = list(points)
        adds_own = self.is_auto and candidates.is_allowed(candidates.own_point)
        self.has_own = adds_own or any(len(setting) == 0 for setting in settings)
        if adds_own:
            points.append(candidates.own_point)
        suggestions = []
        for earlier in entries:
            if isinstance(earlier, BaseSearchCV):
                suggestions += self._learn_from(earlier, search)
        suggestions += [candidates.nearest(candidates.searched, params) for params in portfolio]
        suggestions = list(filter(candidates.is_allowed, suggestions))
        # Half of a short search is left to the surrogate.
        points += suggestions[
            : None if search.n_iter is None or candidates.lineup else (search.n_iter + 1) // 2
        ]
        self.points = list({point.tobytes(): point for point in points}.values())

    def is_own(self, point: Array) -> bool:
        """Tell whether a point is the estimator as it is, against which the gain is to be measured."""
        return self.has_own and point.tobytes() == self.candidates.own_point.tobytes()

    def with_earlier(self, trials: Trials, n_iter: int) -> Trials:
        """Return the trials after those of the earlier search, which are shifted to today's level.

        The settings that both searches scored show that shift, and how far the old scores can be trusted.
        """
        old = {
            point.tobytes(): score
            for point, score in zip(self.earlier_points, self.earlier_scores, strict=True)
        }
        pairs = zip(trials.points, trials.scores, strict=True)
        shifts = np.array([score - old.pop(p.tobytes()) for p, score in pairs if p.tobytes() in old])
        shifts = shifts[np.isfinite(shifts)]
        # The proposer passes over every point that it is shown, which a small space cannot afford.
        if not old or not len(shifts) or self.candidates.searched.size < 10 * (len(old) + n_iter):
            return trials
        # An old score is never the best one, since it is only hearsay.
        error = np.hypot(shifts.std(), 2 * trials.resolution)
        scores = np.minimum(np.array(list(old.values())) + shifts.mean(), np.nanmax(trials.scores) - error)
        return Trials(
            np.vstack([*map(np.frombuffer, old), trials.points]),
            np.r_[scores, trials.scores],
            np.r_[np.full(len(old), error), trials.errors[:, 0]],
            np.r_[np.zeros(len(old), dtype=bool), trials.pending],
            None if trials.seconds is None else np.r_[np.full(len(old), np.nan), trials.seconds],
            trials.resolution,
        )

    def _given_point(self, params: Any) -> Array:
        candidates = self.candidates
        if candidates.lineup is not None:
            written, name = candidates.written, candidates.lineup.name_in(params, "initial_params")
            defaults = written.params(candidates.nearest(written, params))
            rounds = (pair for b, pair in candidates.rounds.items() if candidates.model_names[b] == name)
            defaults |= {key: stages[-1] for key, stages in rounds}
            return candidates.from_written(written.point(params, "initial_params", defaults))
        # An earlier best_params_ may spell out the own settings, which can lie outside the default space.
        if isinstance(params, Mapping) and (not params or (self.is_auto and candidates.are_own(params))):
            return candidates.own_point
        # The user did not write the default space, so an own value that lies outside it is no mistake.
        written, defaults = candidates.written, dict(candidates.own_params)
        if self.is_auto:
            defaults = written.params(nearest_point(written, defaults))
        for name, stages in candidates.rounds.values():
            defaults[name] = stages[-1]
        return candidates.from_written(written.point(params, "initial_params", defaults))

    def _learn_from(self, earlier: Any, search: Any) -> list[Array]:
        """Return the points nearest to an earlier search's best candidates, and note its other scores."""
        if not hasattr(earlier, "cv_results_"):
            raise ValueError("The search in initial_params is not fitted. Fit it first, or leave it out.")
        results, space = earlier.cv_results_, self.candidates.searched
        metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
        scores = np.array(results[f"mean_test_{steering_metric(metrics, earlier.refit)}"], dtype=float)
        rows = np.argsort(-scores, kind="stable")[: min(np.isfinite(scores).sum(), MAX_EARLIER)]
        if hasattr(earlier, "best_index_"):  # It may have been chosen by other rules than the top score.
            rows = np.r_[earlier.best_index_, rows[rows != earlier.best_index_]]
        sources = Lineup.of(earlier.estimator) if is_list(earlier.estimator) else earlier.estimator
        points, exact, kept = [], [], []
        for row in rows:
            source, tried = choose_model(sources, results["params"][row])
            if (
                counterpart := self._counterpart(source, isinstance(sources, Lineup), results["params"][row])
            ) is None:
                continue
            # Pipelines come and go, so a parameter is also known by its last name.
            chosen, written = counterpart
            own_names = {name.rpartition("__")[2]: name for name in written}
            renamed = {own_names.get(n.rpartition("__")[2]): v for n, v in tried.items() if n not in written}
            params = source.get_params() | renamed | tried | chosen
            points.append(self.candidates.nearest(space, params))
            branch = space.branches[int(points[-1][0])]
            names = branch.keys() & (tried.keys() | renamed.keys() | chosen.keys())
            exact.append(
                bool(names) and all(space.axes[branch[n]].code(params[n]) is not None for n in names)
            )
            kept.append(row)
        rows, written = np.array(kept, dtype=int), list(dict.fromkeys(self.candidates.written.names[1:]))
        last_names = {name.rpartition("__")[2] for params in results["params"] for name in params}
        is_unrelated = written and last_names.isdisjoint(name.rpartition("__")[2] for name in written)
        if (is_unrelated and self.candidates.lineup is None) or (not kept and np.isfinite(scores).any()):
            raise ValueError(
                f"The search in initial_params tuned none of this search's parameters, {written}, "
                "so there is nothing to learn from it. Leave it out."
            )
        if _measure(earlier) == _measure(search):
            self.earlier_points, self.earlier_scores = np.array(points)[exact], scores[rows][exact]
        return list({point.tobytes(): point for point in points}.values())[:N_RETRIED]

    def _counterpart(
        self, source: Any, is_listed: bool, tried: Mapping[str, Any]
    ) -> tuple[dict[str, str], list[str]] | None:
        """Return the choice of our model for an earlier search's, and its parameters. Lists go by class."""
        candidates, kind = self.candidates, type(final_step(source)[1])
        if candidates.lineup is None:
            is_same = not is_listed or type(final_step(self._estimator)[1]) is kind
            return ({}, candidates.written.names[1:]) if is_same else None
        alike = [name for name, m in candidates.lineup.models.items() if type(final_step(m)[1]) is kind]
        if not alike:
            return None
        name = tried[MODEL] if is_listed and tried[MODEL] in alike else alike[0]
        branches = zip(candidates.model_names, candidates.written.branches, strict=True)
        return {MODEL: name}, [key for model, branch in branches if model == name for key in branch]
