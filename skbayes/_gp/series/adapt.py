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
from skbayes._gp.kernels.structural import USUAL_HARMONICS, YEAR, IntegratedWiener, Seasonal, Trend, as_length
from skbayes._gp.series.harmonics import Series, parabolas, without_effects
from skbayes._gp.series.leaves import Leaf, check_column, check_unit, leaves_of
from skbayes._gp.series.periods import HARMONIC_COST, MAX_HARMONICS
from skbayes._gp.series.seasons import assign_periods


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
    "deviation": LogNormal(0.5, 2.0),
    "memory": LogNormal(12.0, 1.1),
    "amplitude": LogNormal(0.75, 2.5),
    "smoothness": LogNormal(1.0, 1.1),
}
TUNED_ROWS, TUNED_STEP = 200, 2.4e6  # Those series have up to so many rows, a month or more apart.
SPARSENESS_POWERS = {"slope": 0.8, "level_drift": 0.3, "slope_drift": 2.0}  # tuned on hourly to weekly series
SEASON_MEMORY = 100.0  # in periods; it replaces the median of a trend's memory, which is in rows
SLOPE_PER_GROWTH, SLOPE_DRIFT_PER_GROWTH = 0.3, 0.4  # what clear growth adds to those two medians
NOISE_PER_STEP_VARIANCE = 2.5  # Under a Trend, the noise is scaled to this in place of the variance of y.
CHANCE_SCORE = 3.0  # A random walk's mean growth seldom exceeds this many standard errors.
STEP_SLACK = 0.03  # A step of 31 days is called a month, and one of 92 a quarter.
# A series with no negative values moves in one step by up to these shares of its level: for good, and at all.
# Any larger change is taken for noise.
MAX_LASTING_SHARE, MAX_SIGNAL_SHARE = 0.1, 0.2
MIN_STEP_VARIANCE = 1e-8  # as a share of the variance of y; a series without noise would give 0


def log_unit(warp: Warp) -> float:
    """Return the change in f that multiplies y by e, or infinity unless y is exponential in f throughout.

    The logarithm of ``likelihood="auto"`` is not: it goes on as a straight line beyond its ``reach``.
    """
    return warp.unit if warp.power == 0 and np.isinf(warp.reach) else np.inf


def signal_change(change: float, level: float) -> float:
    """Return how much of the usual change from row to row may be more than noise, at this level."""
    return min(change, MAX_SIGNAL_SHARE * level)


class _Changes(NamedTuple):
    """The sizes that a series shows once its seasons are taken out. All but the level are for one step."""

    level: float
    growth: float  # the mean change
    change: float  # the usual one around that
    signal: float  # how much of it may be more than noise
    lasting: float  # and how much may last
    walk: float  # how much has lasted for many steps


def _size_trend(leaf: Leaf, series: Series, changes: _Changes) -> None:
    """Fill in a ``Trend``.

    The slope is held back less than the drifts: the data can determine it, and a real one would otherwise be
    missed.
    """
    trend, (level, growth, change, signal, lasting, walk) = leaf.kernel, changes
    trend.step = leaf.in_users_units(series.step, STEP_SLACK) if trend.step is None else trend.step
    trend.origin = float(series.times[0]) if trend.origin is None else trend.origin
    rows_per_step = as_length(trend.step, "step") / series.step
    # The longer a series is, the less its trend may change from row to row: it would have run away by now.
    n_rows = series.span / series.step
    # Growth beyond what a random walk shows by chance must be a slope, and such a slope changes in time.
    growth = np.sqrt(max(growth**2 - (CHANCE_SCORE * change) ** 2 / n_rows, 0))
    # In many or dense rows more of a change passes and less lasts, unless the series shows that it walks.
    sparseness = min(1, TUNED_ROWS / n_rows, np.sqrt(series.step / TUNED_STEP) if leaf.is_dated else 1)
    median = {
        name: prior.median * sparseness ** SPARSENESS_POWERS.get(name, 0) for name, prior in PRIORS.items()
    }
    walk = max(median["level_drift"] * lasting * n_rows**-0.25, min(walk * signal / change, lasting))
    slope = np.hypot(median["slope"] * np.sqrt(signal * lasting) * n_rows**-0.75, SLOPE_PER_GROWTH * growth)
    drift = np.hypot(median["slope_drift"] * lasting * n_rows**-0.25, SLOPE_DRIFT_PER_GROWTH * growth)
    leaf.fill(
        level=median["level"] * level,
        slope=slope * rows_per_step,
        level_drift=walk * rows_per_step**0.5,
        slope_drift=drift * n_rows**-0.5 * rows_per_step**1.5,
        deviation=median["deviation"] * signal / max(sparseness, 0.5),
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
    level: float,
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
    signal = signal_change(np.sqrt(step_variance), level)
    for leaf, season_variance in seasons:
        # A quick fit also takes up some noise, which must not pass for a season if it dwarfs the level.
        chance = (1 - signal**2 / step_variance) * 3 * step_variance / len(series)
        spread = max(season_variance - chance, 0) + 3 * signal**2 / len(series)
        _size_season(leaf, np.sqrt(spread / (variance if leaf.is_relative else 1)))
    mean_growth = (adjusted[-1] - adjusted[0]) * series.step / series.span
    walk = replace(
        series, values=adjusted - mean_growth * (series.times - series.times[0]) / series.step
    ).walk()
    sizes = np.array(
        [np.sqrt(mean_square), mean_growth, np.sqrt(step_variance), signal, min(signal, limit), walk]
    )
    for leaf in trends:
        _size_trend(leaf, series, _Changes(*sizes / np.sqrt(variance if leaf.is_relative else 1)))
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
    root: Leaf,
    data: Data,
    optimize: bool,
    variance: float,
    mean_square: float,
    warp: Warp | None,
    level: float,
) -> tuple[Any, dict[str, float], float | None]:
    """Set a kernel's periods, origins and sizes from the data, in place.

    Return the kernel, the value that the data suggest for each path, and the variance to which the noise is
    scaled if there is a trend. ``model.component.Targets`` explains the last four arguments.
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

    noise_units, seasons, limit = [], [], MAX_LASTING_SHARE * min(level, log_unit(warp or Warp()))
    in_use = [position for leaf in leaves for position in leaf.positions]
    for column, group in by_column.items():
        times, others = data.X[:, column], data.X[:, np.setdiff1d(in_use, column)]
        series = Series.of(times, without_effects(times, data.y, parabolas(others)), data.precision)
        if (
            len(series) == 1 and group[0].is_dated
        ):  # One date shows no step, and a second would be far too short.
            series = replace(series, step=YEAR)
        trends = [leaf for leaf in group if isinstance(leaf.kernel, Trend)]
        periodic = [leaf for leaf in group if not isinstance(leaf.kernel, Trend)]
        periods = assign_periods(
            [leaf for leaf in periodic if getattr(leaf.kernel, "amplitude", 1) != 0], series
        )
        noise_units.append(_adapt_column(trends, periods, series, variance, mean_square, limit, level))
        seasons += [leaf for _, leaf in periods]

    kernel = _with_copies(root.kernel, seasons)
    by_part = {id(leaf.kernel): leaf.suggested for leaf in leaves + seasons}
    suggested = {
        f"{path}__{name}".removeprefix("__"): value
        for path, part in [("", kernel), *kernel.get_params().items()]
        for name, value in by_part.get(id(part), {}).items()
    }
    return kernel, suggested, min(filter(None, noise_units), default=None)
