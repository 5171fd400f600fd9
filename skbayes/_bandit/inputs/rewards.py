"""The rewards that each likelihood takes, and the priors on their means."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skbayes._bandit.inputs.values import check_numbers
from skbayes._utils.tables.labels import keyed_by_known
from skbayes._utils.typing import Array

HEAVY_ROW = 10  # A row of so many plays comes from a report.
PRICE_ENDINGS = {"", "25", "49", "5", "75", "9", "95"}  # after the decimal point


class RewardKind(NamedTuple):
    """What the rewards of a likelihood may be."""

    low: float
    high: float
    advice: str  # what to do about a reward outside that range
    takes_averages: bool  # whether a reward with a weight may be the mean of that many plays
    least_variance: Callable[[Array], Array] = np.zeros_like  # that of one play, given its mean


RATES = RewardKind(
    0,
    1,
    "Use likelihood='revenue' or 'gaussian' for amounts, and 'poisson' for counts; for successes out of "
    "several trials, pass the rate as reward and the trials as sample_weight.",
    takes_averages=True,
    least_variance=lambda mean: mean * (1 - mean),
)
COUNTS = RewardKind(0, math.inf, "Use likelihood='gaussian' for amounts.", True, least_variance=np.abs)
AMOUNTS = RewardKind(-math.inf, math.inf, "", takes_averages=False)
REVENUES = RewardKind(
    0, math.inf, "Subtract a refund from its order, or use likelihood='gaussian'.", takes_averages=False
)


def check_rewards(reward: Any, n_rows: int, kind: RewardKind, name: str = "reward") -> Array:
    rewards, low, high = check_numbers(reward, name, n_rows)
    if low < kind.low or high > kind.high:
        culprit = low if low < kind.low else high
        raise ValueError(f"{name} holds {culprit:g}, outside [{kind.low}, {kind.high}]. {kind.advice}")
    return rewards


def refuse_averages(arms: Array, rewards: Array, counts: Array) -> None:
    """Refuse amounts whose weights may stand for an average, and not for so many equal amounts.

    A heavy row is taken as exact if it ends in 99. So it is if its arm's amounts differ widely, as those of
    single plays do, and if another arm has it too or, beside zeros, it ends like a price.
    """
    is_heavy = (counts >= HEAVY_ROW) & (rewards != 0)
    if not is_heavy.any():
        return
    plays, sums, squares = (np.bincount(arms, counts * rewards**power)[arms] for power in range(3))
    differ_widely = (squares * plays > 1.02 * sums**2)[is_heavy]
    amounts, codes, n_rows = np.unique(rewards, return_inverse=True, return_counts=True)
    n_arms = np.bincount(np.unique(codes + len(amounts) * arms) % len(amounts))
    has_zeros, amounts, codes = amounts[0] == 0, rewards[is_heavy], codes[is_heavy]
    is_shared = ((n_arms > 1) & (has_zeros | (n_arms == n_rows)))[codes]
    texts = [f"{amount:.6g}" for amount in amounts.tolist()]  # Six digits leave out the error of a float32.
    is_price = has_zeros & np.array([text.partition(".")[2] in PRICE_ENDINGS for text in texts])
    is_exact = np.char.endswith(texts, "99") | (differ_widely & (is_price | is_shared))
    if counts[is_heavy] @ ~is_exact > 0.4 * counts @ (rewards != 0):
        raise ValueError(
            f"reward holds amounts such as {amounts[~is_exact][0]:g} with a large sample_weight, which "
            "look like averages. An average hides the noise, so the intervals would be far too narrow. Pass "
            "one row for each amount, and for each arm a row of 0 whose weight counts all who paid nothing. "
            "If so many plays did earn exactly that, repeat the row in place of the weight."
        )


def check_priors(prior: Any, arms: list[Any], kind: RewardKind) -> Array:
    """Return a pair for each of ``arms``, (K, 2): alpha and beta for rates, and else a mean and a std.

    An arm without a prior gets NaN.
    """
    pairs = np.full((len(arms), 2), np.nan)
    if prior is None:
        return pairs
    given, values = list(range(len(arms))), prior
    if isinstance(prior, Mapping):
        prior = keyed_by_known(prior, arms)
        places = {arm: place for place, arm in enumerate(arms)}
        if unknown := [arm for arm in prior if arm not in places]:
            raise ValueError(f"prior names the unknown arm {unknown[0]!r}; the arms are {arms[:10]!r}.")
        given, values = [places[arm] for arm in prior], list(prior.values()) or np.empty((0, 2))
    form = "a positive pair (alpha, beta)"
    if kind is not RATES:
        positive = "both" if kind.low == 0 else "the std"
        form = f"a pair (mean, std) in the units of the reward, with {positive} positive"
    message = f"prior must be {form}, or a dict from arms to such pairs; got {prior!r}."
    try:
        values = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    shapes = [(len(given), 2)] if isinstance(prior, Mapping) else [(len(given), 2), (2,)]
    smallest, largest = (0, math.inf) if kind is RATES else (1e-70, 1e60)
    if values.shape not in shapes or not ((values > [kind.low, smallest]) & (abs(values) < largest)).all():
        raise ValueError(message)
    pairs[given] = values
    if kind is RATES:
        _warn_of_mean_and_std(pairs)
    return pairs


def _warn_of_mean_and_std(pairs: Array) -> None:
    """Warn of a Beta prior that is worth less than one play, and reads well as a mean and its std."""
    for mean, std in pairs[(pairs[:, 1] < pairs[:, 0]) & (pairs.sum(axis=1) < 0.9)][:1]:
        plays = mean * (1 - mean) / std**2 - 1
        warnings.warn(
            "Under likelihood='bernoulli', prior counts successes and failures. If you mean a rate of "
            f"{mean:g} +- {std:g}, pass ({mean * plays:.4g}, {(1 - mean) * plays:.4g}).",
            UserWarning,
            stacklevel=2,
        )


def is_one_pair(prior: Any) -> bool:
    return not isinstance(prior, Mapping) and np.ndim(prior) == 1
