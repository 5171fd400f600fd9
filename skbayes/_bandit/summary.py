"""The tables that ``ThompsonBandit.summary`` and ``ThompsonBandit.lift`` return."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skbayes._bandit.inputs.values import count_rows
from skbayes._bandit.marginals import Marginals
from skbayes._bandit.quadrature import expected_loss, probability_best
from skbayes._bandit.rewards.base import RewardModel
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.reports import Table
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

N_DRAWS = 2000  # An interval for the average over several contexts comes from this many draws.
LIFT_VALUES = (
    100_000  # At one context, a lift comes from this many draws of all arms together, if that is more.
)
UNKNOWN_SCALE = "The rewards have not varied yet, so their scale is unknown."


class _ArmTable(Table):
    """Shows arms in full: a price of 129.99 is a name, and must not be rounded like a result."""

    def _rows(self) -> list[list[str]]:
        return Table(self.title, {**self.columns, "arm": self["arm"].astype(str)})._rows()


def summarize(
    model: RewardModel,
    contexts: Any,
    has_context: bool | None,
    arms: Array,
    pulls: Array,
    coverage: float,
) -> list[str | Table]:
    """Describe each arm at the average context or, if contexts are given, on average over them."""
    upper = check_coverage(coverage)
    marginals, levels = model.marginals(contexts), np.array([1 - upper, upper])
    n_rows = marginals.shape[0]
    if n_rows == 1:
        interval = marginals.reward(marginals.quantile(levels))[0]
    else:
        interval = np.quantile(_draw_average(model, contexts, len(arms), N_DRAWS), levels, axis=1)
    mean, loss = marginals.mean_reward().mean(axis=0), expected_loss(marginals)
    if not model.is_informed:
        interval, loss = np.outer([-1, 1], np.full(len(arms), np.inf)), np.full_like(loss, np.inf)
        mean = np.where(pulls.any(), mean, np.nan)
        verdict = UNKNOWN_SCALE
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
        "P(best)": probability_best(marginals).mean(axis=0).round(4),
        "expected loss": loss.mean(axis=0),
    }
    if model.is_informed and is_too_close(model, marginals):
        verdict += " There are too few orders yet to stop on so narrow a lead."
    return [_ArmTable("", columns), f"{verdict} Intervals hold {100 * coverage:g}%."]


def is_too_close(model: RewardModel, marginals: Marginals) -> bool:
    """Tell whether the model asks for a clearer leader before a test may stop."""
    certainty = model.core.stopping_certainty()
    return certainty > 0 and bool(probability_best(marginals).max(axis=1).mean() < certainty)


def tabulate_lift(
    model: RewardModel, contexts: Any, has_context: bool | None, arms: Array, control: int, coverage: float
) -> list[str | Table]:
    """Describe ``(arm - control) / |control|``, at the average context or for the means over contexts."""
    upper, others = check_coverage(coverage), np.arange(len(arms)) != control
    n_rows = 1 if contexts is None else count_rows(contexts)
    draws = _draw_average(model, contexts, len(arms), max(LIFT_VALUES // (len(arms) * n_rows), N_DRAWS))
    gains = draws[others] - draws[control]
    low, median, high = np.quantile(
        gains / np.maximum(abs(draws[control]), 1e-200), [1 - upper, 0.5, upper], axis=1
    )
    better = (gains > 0).mean(axis=1)
    if len(arms) == 2 and n_rows == 1:  # This is then the summary's P(best), so it must read the same.
        better = probability_best(model.marginals(contexts))[0, others]

    note = f"A lift of 0.1 is 10% more reward. Intervals hold {100 * coverage:g}%."
    if has_context:
        note = f"{'At the average context' if contexts is None else f'Over {n_rows} context(s)'}. {note}"
    control_interval = np.quantile(draws[control], [1 - upper, upper])
    if not model.is_informed:
        median, note = np.full(len(median), np.nan), UNKNOWN_SCALE
    elif control_interval[0] < 0 < control_interval[1]:
        note = (
            "The control's reward may be zero, so a relative gain has no bounds. Compare the means instead."
        )
    if not model.is_informed or control_interval[0] < 0 < control_interval[1]:
        low, high = np.full(len(low), -np.inf), np.full(len(high), np.inf)
    columns = {"arm": arms[others], "lift": median, "lower": low, "upper": high, "P(better)": better.round(4)}
    return [_ArmTable("", columns), note]


def _draw_average(model: RewardModel, contexts: Any, n_arms: int, n_draws: int) -> Array:
    """Draw each arm's mean reward over the contexts; one seed gives every block the same functions."""
    if contexts is None:
        return model.draw_jointly(None, n_draws, np.random.default_rng(0))[0]
    total, n_rows = np.zeros((n_arms, n_draws)), count_rows(contexts)
    for rows in row_blocks(n_rows, total.size, 4 * BLAS_SIZED, min_rows=16):
        draws = model.draw_jointly(_safe_indexing(contexts, rows), n_draws, np.random.default_rng(0))
        total += draws.mean(axis=0) * (rows.stop - rows.start)
    return total / n_rows
