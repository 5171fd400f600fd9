"""Fill in what a user's kernel leaves open about a column of times, and give it priors that suit the series.

The priors are log-normal. A short series cannot tell a drifting level from a drifting slope or from noise,
and the most likely values then forecast badly (Corani, Benavoli and Zaffalon 2021).
"""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data
from skbayes._gp.kernels.parameters import UNSET_BOUNDS, Parameter
from skbayes._gp.kernels.structural import USUAL_HARMONICS, IntegratedWiener, Seasonal, Trend, as_length
from skbayes._gp.series.harmonics import Series, without_effects
from skbayes._gp.series.leaves import Leaf, check_column, check_unit, leaves_of
from skbayes._gp.series.seasons import HARMONIC_COST, MAX_HARMONICS, assign_periods


class LogNormal(NamedTuple):
    """A prior. Its median is in a unit that ``_size_trend`` or ``_size_season`` takes from the series."""

    median: float
    log_std: float  # of the log of the variance, for a size


# These were tuned mostly on the M1, M3 and Tourism series.
PRIORS = {
    "level": LogNormal(2.0, 1.0),
    "slope": LogNormal(1.9, 0.7),
    "level_drift": LogNormal(0.8, 1.8),
    "slope_drift": LogNormal(0.085, 2.0),
    "deviation": LogNormal(0.5, 1.3),
    "memory": LogNormal(12.0, 0.8),
    "amplitude": LogNormal(0.75, 2.5),
    "smoothness": LogNormal(1.0, 0.6),
}
SEASON_MEMORY = 100.0  # in periods; it replaces the median of a trend's memory, which is in rows
SLOPE_PER_GROWTH, SLOPE_DRIFT_PER_GROWTH = 0.3, 0.4  # what clear growth adds to those two medians
NOISE_PER_STEP_VARIANCE = 2.5  # Under a Trend, the noise is scaled to this in place of the variance of y.
CHANCE_SCORE = 3.0  # A random walk's mean growth seldom exceeds this many standard errors.
STEP_SLACK = 0.03  # A step of 31 days is called a month, and one of 92 a quarter.
MAX_LOG_CHANGE = 0.1  # Under a logarithm, a larger change in one step is taken for noise, and not for drift.
MIN_STEP_VARIANCE = 1e-8  # as a share of the variance of y; a series without noise would give 0


def log_unit(warp: Warp) -> float:
    """Return the change in f that multiplies y by e, or infinity unless y is exponential in f throughout.

    The logarithm of ``likelihood="auto"`` is not: it goes on as a straight line beyond its ``reach``.
    """
    return warp.unit if warp.power == 0 and np.isinf(warp.reach) else np.inf


def _size_trend(leaf: Leaf, series: Series, change: float, growth: float, level: float, limit: float) -> None:
    """Fill in a ``Trend``, given the mean ``growth`` in one step and the usual ``change`` around that.

    Of that change, no more than ``limit`` is expected to last. The slope is held back less than the drifts:
    the data can determine it, and a real one would otherwise be missed.
    """
    trend = leaf.kernel
    trend.step = leaf.in_users_units(series.step, STEP_SLACK) if trend.step is None else trend.step
    trend.origin = float(series.times[0]) if trend.origin is None else trend.origin
    rows_per_step = as_length(trend.step, "step") / series.step
    # The longer a series is, the less its trend may change from row to row: it would have run away by now.
    n_rows = series.span / series.step
    # Growth beyond what a random walk shows by chance must be a slope, and such a slope changes in time.
    growth = np.sqrt(max(growth**2 - (CHANCE_SCORE * change) ** 2 / n_rows, 0))
    lasting = min(change, limit)
    median = {name: prior.median for name, prior in PRIORS.items()}
    slope = np.hypot(median["slope"] * np.sqrt(change * lasting) * n_rows**-0.75, SLOPE_PER_GROWTH * growth)
    drift = np.hypot(median["slope_drift"] * lasting * n_rows**-0.25, SLOPE_DRIFT_PER_GROWTH * growth)
    leaf.fill(
        level=median["level"] * level,
        slope=slope * rows_per_step,
        level_drift=median["level_drift"] * lasting * n_rows**-0.25 * rows_per_step**0.5,
        slope_drift=drift * n_rows**-0.5 * rows_per_step**1.5,
        deviation=median["deviation"] * change,
        memory=median["memory"] / rows_per_step,
    )


def _size_season(leaf: Leaf, spread: float) -> None:
    """Fill in a ``Seasonal`` whose quick fit had this spread."""
    amplitude, smoothness = PRIORS["amplitude"].median * spread, PRIORS["smoothness"].median
    leaf.fill(amplitude=amplitude, smoothness=smoothness, memory=SEASON_MEMORY)


def _adapt_column(
    trends: list[Leaf],
    periodic: list[tuple[float, Leaf]],
    series: Series,
    variance: float,
    mean_square: float,
    limit: float,
) -> float | None:
    """Size the kernels on one column. Return the unit of the noise, if one of them is a trend."""
    rest, n_fitted, seasons, adjusted = series, 0, [], series.values
    # The shortest period goes first, so that it keeps the harmonics that it shares with longer ones.
    for period, leaf in periodic:
        needed, season_variance = 0, variance / 2
        if rest.max_harmonics:
            fit = rest.fit_season(period, MAX_HARMONICS, HARMONIC_COST)
            needed, season_variance = fit.n_harmonics, min(fit.season.var(), variance)
            rest, n_fitted = rest.remainder(fit), n_fitted + 2 * needed
            adjusted = adjusted - fit.season
        if isinstance(leaf.kernel, Seasonal):
            seasons.append((leaf, season_variance))
            if leaf.kernel.n_harmonics is None:
                leaf.kernel.n_harmonics = max(needed, min(USUAL_HARMONICS, series.visible_harmonics(period)))

    step_variance = rest.step_variance(n_fitted) if len(series) > 2 and series.values.any() else variance / 10
    step_variance = max(step_variance, MIN_STEP_VARIANCE * variance)
    for leaf, season_variance in seasons:
        unit = variance if leaf.is_relative else 1
        _size_season(leaf, np.sqrt((season_variance + 3 * step_variance / len(series)) / unit))
    mean_growth = (adjusted[-1] - adjusted[0]) * series.step / series.span
    for leaf in trends:
        sizes = np.array([np.sqrt(step_variance), mean_growth, np.sqrt(mean_square), limit])
        _size_trend(leaf, series, *sizes / np.sqrt(variance if leaf.is_relative else 1))
    return NOISE_PER_STEP_VARIANCE * step_variance if trends else None


def _with_copies(kernel: Any, leaves: list[Leaf]) -> Any:
    """Return the kernel with the sum of the leaves that share a place in it put in that place."""
    by_path = defaultdict(list)
    for leaf in leaves:
        by_path[leaf.prefix.removesuffix("__")].append(leaf.kernel)
    sums = {path: reduce(sk.Sum, parts) for path, parts in by_path.items() if len(parts) > 1}
    return sums[""] if "" in sums else kernel.set_params(**sums)


def with_suggestion(parameter: Parameter, value: float | None) -> Parameter:
    """Return the parameter with a suggested value. One that was left open gets its prior around that."""
    if value is None or parameter.bounds is not None:
        return replace(parameter, suggested=value)
    prior_std = PRIORS[parameter.path.rpartition("__")[2]].log_std
    return replace(parameter, bounds=np.array([UNSET_BOUNDS]), suggested=value, prior_std=prior_std)


def adapt_kernel(
    root: Leaf, data: Data, optimize: bool, variance: float, mean_square: float, warp: Warp | None
) -> tuple[Any, dict[str, float], float | None]:
    """Set a kernel's periods, origins and sizes from the data, in place.

    Return the kernel, the value that the data suggest for each path, and the variance to which the noise is
    scaled if there is a trend. ``model.component.Targets`` explains the last three arguments.
    """
    leaves = list(leaves_of(root))
    by_column = defaultdict(list)
    for leaf in leaves:
        part, column = leaf.kernel, int(leaf.positions[0])
        if isinstance(part, Trend | Seasonal):
            check_column(leaf)
            check_unit(leaf, "step" if isinstance(part, Trend) else "period")
            by_column[column].append(leaf)
        elif isinstance(part, sk.ExpSineSquared) and len(leaf.positions) == 1:
            check_unit(leaf, "periodicity")
            if optimize:
                by_column[column].append(leaf)
        elif isinstance(part, IntegratedWiener) and part.origin is None and optimize:
            times = data.X[:, column]
            part.origin = float(times.min() - (np.ptp(times) or 1))

    noise_units, seasons, limit = [], [], MAX_LOG_CHANGE * log_unit(warp or Warp())
    in_use = [position for leaf in leaves for position in leaf.positions]
    for column, group in by_column.items():
        times, others = data.X[:, column], data.X[:, np.setdiff1d(in_use, column)]
        series = Series.of(times, without_effects(times, data.y, others), data.precision)
        trends = [leaf for leaf in group if isinstance(leaf.kernel, Trend)]
        periodic = [leaf for leaf in group if not isinstance(leaf.kernel, Trend)]
        periods = assign_periods(
            [leaf for leaf in periodic if getattr(leaf.kernel, "amplitude", 1) != 0], series
        )
        noise_units.append(_adapt_column(trends, periods, series, variance, mean_square, limit))
        seasons += [leaf for _, leaf in periods]

    kernel = _with_copies(root.kernel, seasons)
    by_part = {id(leaf.kernel): leaf.suggested for leaf in leaves + seasons}
    suggested = {
        f"{path}__{name}".removeprefix("__"): value
        for path, part in [("", kernel), *kernel.get_params().items()]
        for name, value in by_part.get(id(part), {}).items()
    }
    return kernel, suggested, min(filter(None, noise_units), default=None)
