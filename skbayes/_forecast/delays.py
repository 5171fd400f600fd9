"""Find the delays with which the other columns act."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from skbayes._forecast.columns import FEW_COLUMNS, Covariate, Curve, Delay
from skbayes._gp.kernels.season import season_waves
from skbayes._gp.kernels.structural import uneven_calendar
from skbayes._gp.series.harmonics import Series, parabolas
from skbayes._utils.typing import Array

MEAN_ROWS = (1.5, 4, 12, 36)
MAX_LAG = 28  # rows, and at most a tenth of them
MAX_DELAYS = 4  # of all columns together
DELAY_ODDS = -2.0  # the log prior odds that a column has one further delay
MAX_ROWS, MIN_ROWS = 4000, 30  # the latest rows that are used, and the fewest of an item


def with_delays(
    covariates: list[Covariate], items: list[tuple[Array, Array, Array]], step: float, periods: list[float]
) -> list[Covariate]:
    """Add the delays that Schwarz's criterion supports. Each item has its sorted times, columns and targets.

    The errors are a random walk plus noise, and each item has its own trend and seasons. Such errors hide
    a slow response, so a smooth column gets its moving means without proof, and the fit shrinks idle ones.
    """
    items = [item for item in items if len(np.unique(item[0][~np.isnan(item[2])])) >= MIN_ROWS]
    items = items[: max(MAX_ROWS // max((len(item[0]) for item in items), default=1), 1)]
    numbers = [j for j, each in enumerate(covariates) if isinstance(each.basis, Curve)]
    if not items or not numbers:
        return covariates
    longest = max(len(item[0]) for item in items) / 10
    means = [Delay(rows, True) for rows in MEAN_ROWS if rows < longest]
    lags = [Delay(rows, False) for rows in range(1, int(min(MAX_LAG, longest)) + 1)]
    candidates = [(j, delay) for j in numbers for delay in means + lags]
    costs = (
        np.array([np.log(2 * len(means if delay.is_mean else lags)) for _, delay in candidates]) - DELAY_ODDS
    )

    def whitened(times: Array, values: Array, y: Array) -> Array:
        """Return the present features, two for each candidate, and the targets, all without the seasons."""
        filled = [each.filled(times, values[:, each.source]) for each in covariates]
        present = [each.basis(own[:, 0]) * own[:, 1:] for each, own in zip(covariates, filled, strict=True)]
        expected = list(map(Covariate.expected, covariates, filled))
        rows = np.flatnonzero(~np.isnan(y))
        rows = rows[np.unique(times[rows], return_index=True)[1]][-MAX_ROWS:]
        delayed = parabolas(
            np.column_stack([delay(times, expected[j], step)[rows] for j, delay in candidates])
        )
        t, known = times[rows], np.hstack(present)[rows]
        series = Series.of(t, y[rows], np.ones(len(t)))
        counts = [min(series.visible_harmonics(period), 12, len(t) // 20) for period in periods]
        waves = [season_waves(t, p, uneven_calendar(p), n) for p, n in zip(periods, counts, strict=True)]
        seasons = np.column_stack([(t - t[0]) / series.span, *waves])
        design = np.hstack([seasons, known])
        quick = np.linalg.lstsq(np.diff(design, axis=0), np.diff(series.values), rcond=1e-6)[0]
        whitener = series.best_whitener(design @ quick)
        columns, basis = whitener(np.column_stack([known, delayed, series.values])), orth(whitener(seasons))
        columns -= basis @ (basis.T @ columns)
        columns[:, -1] /= np.sqrt(np.mean(columns[:, -1] ** 2)) or 1
        return columns

    columns, n = np.vstack([whitened(*item) for item in items]), len(candidates)
    gram, found = columns.T @ columns, []
    first = len(gram) - 1 - 2 * n
    pairs, swept = first + np.column_stack([np.arange(n), n + np.arange(n)]), np.arange(first)
    for place, (j, delay) in enumerate(candidates):
        if delay.is_mean and covariates[j].is_smooth(step) and len(covariates) <= FEW_COLUMNS:
            found.append((j, delay))
            swept = np.append(swept, pairs[place])
    for _ in range(MAX_DELAYS):
        gram -= gram[:, swept] @ np.linalg.solve(
            gram[np.ix_(swept, swept)] + 1e-6 * np.eye(len(swept)), gram[swept]
        )
        products = gram[pairs, -1]
        solved = np.linalg.solve(
            gram[pairs[:, :, None], pairs[:, None]] + 1e-3 * np.eye(2), products[..., None]
        )
        shares = (products * solved[..., 0]).sum(axis=1) / max(gram[-1, -1], 1e-6 * len(columns))
        scores = (
            -(len(columns) - first) / 2 * np.log1p(-shares.clip(0, 1 - 1e-9)) - np.log(len(columns)) - costs
        )
        if scores[best := int(scores.argmax())] <= 0:
            break
        found.append(candidates[best])
        swept = pairs[best]

    def curve(each: Covariate, delay: Delay) -> Curve:
        own = (
            delay(times, each.expected(each.filled(times, values[:, each.source])), step)
            for times, values, _ in items
        )
        return Curve.of(np.concatenate(list(own)))

    return [
        replace(each, delays=tuple((delay, curve(each, delay)) for k, delay in found if k == j))
        for j, each in enumerate(covariates)
    ]
