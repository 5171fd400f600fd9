"""What ``BayesianOptimizer.summary`` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from skbayes._optimize.experiment.recommendation import LEAST_PROBABILITY, Recommendation
from skbayes._optimize.experiment.results import result_headers
from skbayes._optimize.experiment.settings import parameter_names
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.space.space import Space
from skbayes._optimize.surface import ResponseSurface
from skbayes._optimize.trials import Trials
from skbayes._utils.reports import Report, Table
from skbayes._utils.typing import Array


@dataclass(repr=False)
class OptimizerSummary(Report):
    """The recommendation, what to expect of it, what matters, and all runs."""

    tables: dict[str, Table] = field(default_factory=dict)

    def to_frame(self, table: str = "history") -> Any:
        """Return the table "history", "outcomes" or "parameters" as a pandas DataFrame."""
        if table not in self.tables:
            raise ValueError(f"table must be one of {list(self.tables)}; got {table!r}.")
        return self.tables[table].to_frame()


def _history(space: Space, trials: Trials, eligible: Array) -> Table:
    """Return all runs as a lab book that ``tell`` can read, in which a failure is the worst infinity."""
    outcomes, values = trials.outcomes, trials.values
    settings = list(map(space.params, trials.points))
    columns: dict[str, Any] = {name: [s.get(name) for s in settings] for name in parameter_names(space)}
    values = np.where(np.isinf(values), -outcomes.signs * np.inf, values)
    is_missed = (values < outcomes.lows) | (values > outcomes.highs)
    is_best = np.isin(np.arange(len(values)), outcomes.front(eligible))
    states = {"pending": trials.pending, "failed": trials.failed, "infeasible": is_missed.any(axis=1)}
    states["best" if outcomes.n_objectives == 1 else "on the front"] = is_best
    status = np.select(list(states.values()), list(states), "done").tolist()
    headers = result_headers(list(columns), [*outcomes.names, "status"])
    columns |= zip(headers, [*values.T, status], strict=True)
    return Table("History", columns, has_interval=False)


def _outcomes(models: OutcomeModels, recommendation: Recommendation, coverage: float) -> Table:
    units, width = models.space.to_units(recommendation.point[None]), special.ndtri((1 + coverage) / 2)
    lower, upper = np.sort([models.bounds(units, side * width)[0] for side in (-1, 1)], axis=0)
    columns = {
        "outcome": models.outcomes.names,
        "mean": models.medians(units)[0],
        "lower": lower,
        "upper": upper,
    }
    title = (
        f"True outcomes there, with {100 * coverage:g}% intervals, and the standard deviation of a reading"
    )
    return Table(title, columns | {"noise": models.noise()})


def _parameters(models: OutcomeModels, recommendation: Recommendation) -> Table:
    space, outcomes = models.space, models.outcomes
    names, params = parameter_names(space), space.params(recommendation.point)
    columns: dict[str, Any] = {"parameter": names, "recommended": [params.get(name) for name in names]}
    for column, outcome in enumerate(outcomes.names):
        if column in models.surrogates:
            shares = ResponseSurface(models.region, models.trials, "ucb", models, column).importance()
            label = f"importance for {outcome}" if column else "importance"
            columns[label] = [shares.get(name, 0.0) for name in names]
    return Table(
        f"Recommended setting, and each parameter's share in the variation of {outcomes.names[0]}", columns
    )


def summarize(
    space: Space,
    trials: Trials,
    eligible: Array,
    fitted: tuple[OutcomeModels, Recommendation] | None,
    coverage: float,
) -> OptimizerSummary:
    """Return the summary of all trials. ``eligible`` has the results, with NaN where they cannot be best."""
    n_pending = trials.pending.sum()
    notes = [f"{len(trials.points) - n_pending} results, {trials.failed.sum()} failed; {n_pending} pending."]
    tables = {}
    if fitted is None:
        notes.append("There is no recommendation before every outcome has a reading.")
    else:
        models, recommendation = fitted
        tables["parameters"] = _parameters(models, recommendation)
        tables["outcomes"] = _outcomes(models, recommendation, coverage)
        for row, column in np.argwhere(models.is_mistake).tolist():
            notes.append(
                f"The reading {trials.outcomes.names[column]}={models.trials.values[row, column]:g} at "
                f"{space.params(models.trials.points[row])} looks like a mistake, and is left out. "
                "Check it, or repeat the run."
            )
        if trials.outcomes.n_objectives > 1:
            notes.append(
                "The recommendation is a compromise between the objectives; pareto_front_ has others."
            )
        if trials.outcomes.limited or recommendation.probability < LEAST_PROBABILITY:
            notes.append(
                f"It works and meets the constraints with probability {recommendation.probability:.2f}."
            )
    tables["history"] = _history(space, trials, eligible)
    return OptimizerSummary("BayesianOptimizer", [*notes, *tables.values()], tables)
