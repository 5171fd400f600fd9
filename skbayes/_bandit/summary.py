"""What a test has shown so far. All of it describes each arm's mean reward over the same visitors."""

from typing import Any

import numpy as np

from skbayes._bandit.inputs.values import count_rows
from skbayes._bandit.marginals import draw_rewards
from skbayes._bandit.quadrature import expected_loss, probability_best
from skbayes._bandit.rewards.base import Overall
from skbayes._bandit.state import BanditState
from skbayes._bandit.winner import find_winner
from skbayes._utils.reports import Report, Table
from skbayes._utils.validation import check_coverage

LEAST_DRAWS, LIFT_VALUES = 2000, 100_000  # A lift comes from so many draws, or from so many values in all.
LOPSIDED = 0.8  # Once an arm has this share of the plays, comparisons sharpen only slowly.
UNKNOWN_SCALE = "The rewards have not varied yet, so their scale is unknown."


class _ArmTable(Table):
    """Shows arms in full: a price of 129.99 is a name, and must not be rounded like a result."""

    def _rows(self) -> list[list[str]]:
        return Table(self.title, {**self.columns, "arm": self["arm"].astype(str)})._rows()


def summarize(state: BanditState, contexts: Any, coverage: float, error_rate: float) -> Report:
    upper, winner = check_coverage(coverage), find_winner(state, contexts, error_rate)
    overall, arms, pulls = state.model.overall(contexts), state.classes, state.pulls.copy()
    marginals = overall.marginals
    interval = marginals.reward(marginals.quantile(np.array([1 - upper, upper])))[0]
    mean, loss = marginals.mean_reward()[0], expected_loss(marginals)[0]
    verdict = "No winner yet" if winner is None else f"Winner: {winner}"
    verdict += f", at an error rate of {100 * error_rate:g}%."
    if winner is None and state.has_selected and pulls.max() > LOPSIDED * pulls.sum():
        verdict += " One arm gets most of the traffic; with a higher min_share, a verdict comes sooner."
    note = f"Best so far: {arms[mean.argmax()]}. Its expected loss is {loss.min():.3g}."
    if not overall.is_informed:
        interval, loss = np.outer([-1, 1], np.full(len(arms), np.inf)), np.full_like(loss, np.inf)
        mean, note = np.where(pulls.any(), mean, np.nan), UNKNOWN_SCALE
    elif _is_too_close(overall):
        note += " There are too few orders yet to stop on so narrow a lead."
    columns = {
        "arm": arms.copy(),
        "pulls": pulls.round().astype(np.int64) if np.allclose(pulls, pulls.round(), rtol=1e-12) else pulls,
        "mean": mean,
        "lower": interval[0],
        "upper": interval[1],
        "P(best)": probability_best(marginals)[0].round(4),
        "expected loss": loss,
    }
    encoder = state.reader and state.reader.encoder
    parts: list[Any] = [verdict, _ArmTable("", columns), f"{note} Intervals hold {100 * coverage:g}%."]
    title = f"Thompson bandit, {state.spec.likelihood} rewards{_scope(state, contexts)}"
    return Report(title, [*parts, *(encoder.readings() if encoder else [])])


def may_stop(overall: Overall, threshold: float) -> bool:
    is_clear = overall.is_informed and not _is_too_close(overall)
    return is_clear and bool(expected_loss(overall.marginals).min() < threshold)


def _is_too_close(overall: Overall) -> bool:
    """Tell whether the model asks for a clearer leader before a test may stop."""
    return overall.certainty > 0 and bool(probability_best(overall.marginals).max() < overall.certainty)


def tabulate_lift(state: BanditState, contexts: Any, control: int, coverage: float) -> Report:
    """Describe ``(arm - control) / |control|``."""
    upper, arms = check_coverage(coverage), state.classes
    marginals, is_informed, _ = state.model.overall(contexts)
    draws = draw_rewards(marginals, max(LIFT_VALUES // len(arms), LEAST_DRAWS), np.random.default_rng(0))
    others = np.arange(len(arms)) != control
    gains = draws[others] - draws[control]
    lifts = gains / np.maximum(abs(draws[control]), 1e-200)
    low, median, high = np.quantile(lifts, [1 - upper, 0.5, upper], axis=1)
    # With two arms this is the summary's P(best), so it must read the same.
    better = probability_best(marginals)[0, others] if len(arms) == 2 else (gains > 0).mean(axis=1)

    note = f"A lift of 0.1 is 10% more reward. Intervals hold {100 * coverage:g}%."
    control_interval = np.quantile(draws[control], [1 - upper, upper])
    if not is_informed:
        median, note = np.full(len(median), np.nan), UNKNOWN_SCALE
    elif control_interval[0] < 0 < control_interval[1]:
        note = "The control's reward may be zero, so a relative gain has no bounds. Compare the means."
    if not is_informed or control_interval[0] < 0 < control_interval[1]:
        low, high = np.full(len(low), -np.inf), np.full(len(high), np.inf)
    columns = {"arm": arms[others], "lift": median, "lower": low, "upper": high, "P(better)": better.round(4)}
    return Report(f"Lift over {arms[control]}{_scope(state, contexts)}", [_ArmTable("", columns), note])


def _scope(state: BanditState, contexts: Any) -> str:
    scope = ", compared within periods" if state.spec.has_periods else ""
    if state.reader is not None:
        scope += ", over " + ("the visitors so far" if contexts is None else f"{count_rows(contexts)} rows")
    return scope
