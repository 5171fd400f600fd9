"""Signs that a verdict is not to be trusted: drift that the model cannot see, or the wrong likelihood."""

from __future__ import annotations

import numpy as np
from scipy import stats

from skbayes._bandit.diagnostics.timeline import LEAST_SPAN, Timeline
from skbayes._bandit.inputs.rewards import AMOUNTS, REVENUES, RewardKind
from skbayes._bandit.rewards.base import RewardModel

DRIFT_LEVEL = 0.001  # Drift must be significant at this level, which is low because users check daily.
LEAST_BIAS = 0.5  # It must also move a comparison of two arms by this many standard errors.
POOLED_VARIANCE_ROWS = 200  # In an arm's variance, the pooled one counts as this many plays.

DRIFT = (
    "The rewards have drifted while the traffic shifted between the arms, so their comparison is biased. "
    "Call fit again with period=, such as the date of each row, and pass period= to partial_fit from then on."
)
ONE_PERIOD = (
    "All rows have the same period, but the rewards have drifted within it while the traffic shifted. Call "
    "fit again with a label for each row, such as period=report['date']; a column's name is only one label."
)
ZEROS = (
    "Most rewards are zero, which likelihood='gaussian' fits badly: it may stop early, on the wrong arm. "
    "Use likelihood='revenue' for amounts, 'poisson' for counts, or 'bernoulli' for rewards of 0 and 1."
)
NO_OVERLAP = (
    "No period holds more than one arm, so the arms cannot be compared. "
    "Pass a period that lasts longer, such as the date in place of the time."
)


def cautions(
    timeline: Timeline, model: RewardModel, kind: RewardKind, has_periods: bool, has_context: bool | None
) -> list[str]:
    """Return what the user should know before acting on a comparison of the arms."""
    timeline, found = timeline.flushed(), []
    if has_periods and timeline.plays >= LEAST_SPAN and not model.core.compares_arms:
        found.append(NO_OVERLAP)
    has_drifted = model.core.n_periods < 2 and _is_biased_by_drift(timeline, kind)
    if has_drifted and not (has_context and _may_be_learning(timeline, model, kind)):
        found.append(ONE_PERIOD if has_periods else DRIFT)
    if kind is AMOUNTS and timeline.is_mostly_zeros:
        found.append(ZEROS)
    return found


def _is_biased_by_drift(timeline: Timeline, kind: RewardKind) -> bool:
    """Fit ``arm + span`` to the mean rewards, and tell whether leaving out the spans misleads."""
    plays = timeline.spans[:, 0]
    spans = timeline.spans[plays.sum(axis=1) >= 1][:, :, plays.sum(axis=0) >= 1]
    if min(len(spans), spans.shape[2]) < 2:
        return False
    plays, sums, squares = spans.swapaxes(0, 1)
    counts = np.maximum(plays.sum(axis=0), 1e-300)
    means = sums.sum(axis=0) / counts
    own = np.maximum(
        squares.sum(axis=0) - counts * means**2, counts * kind.least_variance(means + timeline.origin)
    )
    if not own.sum() > 1e-11 * squares.sum():  # Each arm's rewards are all equal.
        return False
    variances = (own + POOLED_VARIANCE_ROWS * own.sum() / counts.sum()) / (counts + POOLED_VARIANCE_ROWS)

    # These are the normal equations for the effects of the spans, with the arms eliminated.
    precisions = plays / variances
    scores = ((sums - plays * means) / variances).sum(axis=1)
    information = np.diag(precisions.sum(axis=1)) - precisions @ (plays / counts).T
    information += np.diag(1e-6 * precisions.sum(axis=1) + 1e-300)
    effects = np.linalg.solve(information, scores)
    # One test looks for any pattern, and one for a steady trend, which it finds sooner.
    shares = plays.sum(axis=1) / counts.sum()
    time = shares.cumsum() - shares / 2 - 0.5
    statistics = scores @ effects, (time @ scores) ** 2 / (time @ information @ time)
    if stats.chi2.sf(statistics, [len(spans) - 1, 1]).min() > DRIFT_LEVEL:
        return False

    biases, most_played = effects @ plays / counts, counts.argmax()
    errors = np.sqrt(variances / counts + variances[most_played] / counts[most_played])
    # A fixed split also leaves a little bias, by chance. It is part of the standard errors already.
    by_chance = np.sqrt(shares @ (effects - shares @ effects) ** 2 * (1 / counts + 1 / counts[most_played]))
    return bool((abs(biases - biases[most_played]) > np.maximum(LEAST_BIAS * errors, 4 * by_chance)).any())


def _may_be_learning(timeline: Timeline, model: RewardModel, kind: RewardKind) -> bool:
    """Tell whether a better match of arms to contexts could have moved the pooled reward as far as it has."""
    means = model.recent_means()
    if means is None:
        return True
    gain = np.mean(means.max(axis=1) - means.mean(axis=1))
    plays, sums, _ = timeline.spans.sum(axis=2).T
    if kind is REVENUES:  # The timeline holds square roots, so the gain is carried over as a ratio.
        gain *= (timeline.origin + sums.sum() / plays.sum()) / means.mean()
    deviations = sums / np.maximum(plays, 1e-300) - sums.sum() / plays.sum()
    return bool(np.sqrt(plays @ deviations**2 / plays.sum()) < gain)
