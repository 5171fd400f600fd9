"""The table of arms."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skbayes._bandit._belief import expected_loss, probability_best
from skbayes._bandit._model import RewardModel
from skbayes._linear._blocks import blocks
from skbayes._regressor import check_coverage
from skbayes._report import Report, Table
from skbayes._typing import Array

N_DRAWS = 2000


class _ArmTable(Table):
    """Shows arms in full: a price of 129.99 is a name, and must not be rounded like a result."""

    def _rows(self) -> list[list[str]]:
        return Table(self.title, {**self.columns, "arm": self["arm"].astype(str)})._rows()


def summarize(
    title: str,
    model: RewardModel,
    contexts: Any,
    has_context: bool,
    arms: Array,
    pulls: Array,
    coverage: float,
) -> Report:
    """Describe each arm at the average context or, if contexts are given, on average over them."""
    upper = check_coverage(coverage)
    belief, levels = model.belief(contexts), np.array([1 - upper, upper])
    n_rows = belief.shape[0]
    if n_rows == 1:
        interval = belief.reward(belief.quantile(levels))[0]
    else:
        interval = np.quantile(_draw_average(model, contexts, n_rows, len(arms)), levels, axis=1)
    mean, loss = belief.mean_reward().mean(axis=0), expected_loss(belief)
    if not model.is_informed:
        interval, loss = np.outer([-1, 1], np.full(len(arms), np.inf)), np.full_like(loss, np.inf)
        mean = np.where(pulls.any(), mean, np.nan)
        verdict = "The rewards have not varied yet, so their scale is unknown."
    elif n_rows == 1:
        where = " at the average context" if has_context and contexts is None else ""
        verdict = f"Best so far{where}: {arms[mean.argmax()]}. Its expected loss is {loss.min():.3g}."
    else:
        least = loss.min(axis=1).mean()
        verdict = f"Means over {n_rows} contexts. The best arm for each has an expected loss of {least:.3g}."
    columns = {
        "arm": arms.copy(),
        "pulls": pulls.round().astype(np.int64) if np.allclose(pulls, pulls.round(), rtol=1e-12) else pulls,
        "mean": mean,
        "lower": interval[0],
        "upper": interval[1],
        "P(best)": probability_best(belief).mean(axis=0).round(4),
        "expected loss": loss.mean(axis=0),
    }
    return Report(title, [_ArmTable("", columns), f"{verdict} Intervals hold {100 * coverage:g}%."])


def _draw_average(model: RewardModel, contexts: Any, n_rows: int, n_arms: int) -> Array:
    """Draw each arm's mean reward over the contexts; one seed gives every block the same functions."""
    total = np.zeros((n_arms, N_DRAWS))
    for rows in blocks(n_rows, total.size):
        total += model.draw_jointly(_safe_indexing(contexts, rows), N_DRAWS, np.random.default_rng(0)).sum(
            axis=0
        )
    return total / n_rows
