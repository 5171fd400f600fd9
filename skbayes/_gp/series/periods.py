"""Find the period of a series. The periodogram proposes, and a fit of harmonics decides.

The evidence of a periodic kernel has a narrow peak at the period and at each multiple, and is flat between
them. A climb can therefore only polish a period that is already close.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, optimize

from skbayes._gp.kernels.structural import CALENDAR
from skbayes._gp.series.harmonics import Regression, Series

MIN_CYCLES = 2  # A period that is not in the calendar must repeat this often.
CELLS_PER_STEP, MAX_CELLS = 4, 2**20  # The times are rounded to such a grid for the Fourier transform,
OVERSAMPLING = 8  # which gives this many frequencies for each one that the series can resolve.
N_PEAKS = 2  # the peaks of the periodogram that are followed up
MAX_MULTIPLE = 12  # A peak may be any harmonic up to this one,
MULTIPLE_MARGIN = 5.0  # but a multiple of its period must gain this much more log likelihood.
MIN_GAIN = 5.0  # The best of all periods gains this much by chance in about one series of fifty.
ROUNDING_MARGIN = 3.0  # A whole number of steps is preferred if it loses less log likelihood than this.
# The calendar periods that are tried, with what each must gain. A year covers the pattern of a quarter.
CALENDAR_HANDICAPS = {"minute": 5.0, "hour": 5.0, "day": 0.0, "week": 0.0, "month": 5.0, "year": 0.0}
CALENDAR_CYCLES = 3  # To displace a calendar period, another must repeat this often and gain clearly more.
CLEAR_GAIN, CLEAR_GAIN_PER_ROW = 10.0, 0.02  # Long series have many slight seasons that are beyond chance.
BINS_PER_CYCLE = 28  # A further season is judged by so many averages in each of its cycles.
SINGLE_CYCLE_GAIN = 15.0  # It must gain this much if it has not yet repeated, as any bend may pass for it.


class Candidate(NamedTuple):
    """A period, and the log likelihood that its season gains after the cost of its harmonics."""

    gain: float
    period: float


def _clear_gain(series: Series) -> float:
    return CLEAR_GAIN + CLEAR_GAIN_PER_ROW * len(series)


def _with_momentum(fit: Regression) -> float:
    """Return the log likelihood if each innovation may carry over to the next.

    A smooth trend has such momentum. Without it, two of its bends would pass for two cycles of a season.
    """
    innovations = fit.innovations
    correlation = max(float(innovations[1:] @ innovations[:-1]), 0) / (innovations @ innovations or 1)
    return fit.log_likelihood - len(innovations) / 2 * np.log1p(-(correlation**2))


def _judge(series: Series, period: float, max_harmonics: int) -> Candidate:
    """Score a period by the Bayesian information criterion."""
    fit = series.fit_season(period, max_harmonics, cost=np.log(len(series)))
    return Candidate(_with_momentum(fit) - _with_momentum(series.without_season), period)


def _peaks(series: Series, longest: float) -> Iterator[float]:
    """Yield the periods at which the periodogram rises highest above the spectrum of trend and noise."""
    whitener, span = series.whitener, series.span
    innovations = series.without_season.innovations
    n_cells = min(round(CELLS_PER_STEP * span / series.step), MAX_CELLS)
    cells = np.rint((series.times - series.times[0]) / span * n_cells).astype(int)
    length = fft.next_fast_len(OVERSAMPLING * n_cells, real=True)
    frequencies = fft.rfftfreq(length, span / n_cells)
    highest = min(0.52 / series.step, n_cells / span / CELLS_PER_STEP)  # a little above Nyquist's
    allowed = (frequencies >= 0.95 / longest) & (frequencies <= highest)
    sums = fft.rfft(np.bincount(cells, whitener.adjoint(innovations)), length)[allowed]
    frequencies = frequencies[allowed]
    spectrum = 1 + whitener.walk_ratio / (2 * np.sin(np.pi * frequencies * series.step)) ** 2
    power = abs(sums) ** 2 * spectrum  # Without a season, its mean is the innovations' sum of squares.
    threshold = np.log(len(series) / 2) * (innovations @ innovations)  # what chance reaches about once
    for _ in range(N_PEAKS):
        if not power.max(initial=0) > threshold:
            return
        peak = frequencies[power.argmax()]
        power[abs(frequencies - peak) < 2 / span] = 0
        yield 1 / peak


def _is_harmonic(series: Series, peak: float, period: float) -> bool:
    """Return whether a peak stays in step with a harmonic of the period, to a tenth of a cycle."""
    order = round(period / peak)
    return order > 0 and abs(1 / peak - order / period) * series.span < 0.1


def _polish(series: Series, period: float, max_harmonics: int, cycles: float) -> float:
    """Return the best period among those that gain or lose at most so many cycles over the series."""
    fit = series.fit_season(period, max_harmonics, cost=np.log(len(series)))
    whitener = series.best_whitener(fit.season)

    def shifted(shift: float) -> float:
        return 1 / (1 / period + shift / series.span)

    def loss(shift: float) -> float:
        return -series.regress(whitener, shifted(shift), fit.n_harmonics, 0.0).log_likelihood

    options = {"xatol": cycles / 200}
    return shifted(optimize.minimize_scalar(loss, bounds=(-cycles, cycles), options=options).x)


def _fundamental(
    series: Series, peak: float, max_harmonics: int, bounds: tuple[float, float]
) -> float | None:
    """Return the period within the bounds of which the peak is most likely a harmonic."""
    multiples = [k for k in range(1, MAX_MULTIPLE + 1) if bounds[0] <= k * peak <= 1.05 * bounds[1]]
    if not multiples:
        return None
    whitener = series.best_whitener(series.regress(series.whitener, peak, max_harmonics, 0.0).season)

    def gain(multiple: int) -> float:
        fit = series.regress(whitener, multiple * peak, max_harmonics, np.log(len(series)))
        return fit.log_likelihood - MULTIPLE_MARGIN * (multiple > 1)

    best = max(multiples, key=gain)
    return _polish(series, best * peak, max_harmonics, cycles=0.1 / best)


def find_period(
    series: Series, max_harmonics: int, bounds: tuple[float, float] = (0, np.inf), known: float = 0.0
) -> Candidate | None:
    """Return the best period, or None if chance could explain it.

    Peaks that are harmonics of a ``known`` period are passed over.
    """
    if not series.max_harmonics:
        return None
    bounds = bounds[0], min(bounds[1], series.span / MIN_CYCLES)
    peaks = (peak for peak in _peaks(series, bounds[1]) if not _is_harmonic(series, peak, known))
    periods = (_fundamental(series, peak, max_harmonics, bounds) for peak in peaks)
    best = max((_judge(series, period, max_harmonics) for period in periods if period), default=None)
    if best is None or best.gain < MIN_GAIN:
        return None
    whole = float(f"{round(best.period / series.step) * series.step:.10g}")
    rounded = _judge(series, whole, max_harmonics)
    return rounded if rounded.gain > best.gain - ROUNDING_MARGIN else best


def calendar_candidates(series: Series, taken: list[float]) -> list[str]:
    """Return the calendar periods that the rows can show and that are not taken, with the shortest first.

    An unusual one must repeat several times, or any slow swing of the series would pass for it.
    """
    return [
        name
        for name, handicap in CALENDAR_HANDICAPS.items()
        if CALENDAR[name] not in taken
        and 1.9 * series.step < CALENDAR[name] < 1.01 * series.span / (CALENDAR_CYCLES if handicap else 1)
    ]


def find_calendar_period(series: Series, max_harmonics: int, taken: list[float]) -> float | None:
    """Return the best calendar period in seconds, unless another period is clearly better.

    A calendar period needs no proof: if it has no season, the fit shrinks the amplitude towards 0.
    """
    gains = dict.fromkeys(calendar_candidates(series, taken), 0.0)
    for name in gains if series.max_harmonics else []:
        gains[name] = _judge(series, CALENDAR[name], max_harmonics).gain - CALENDAR_HANDICAPS[name]
    if not gains:
        other = find_period(series, max_harmonics)
        return other.period if other is not None and other.gain > _clear_gain(series) else None
    name = max(gains, key=gains.__getitem__)
    bounds, known = (0, series.span / CALENDAR_CYCLES), CALENDAR[name] if gains[name] > 0 else 0
    other = find_period(series, max_harmonics, bounds, known)
    to_beat = max(gains[name], 0) + _clear_gain(series)
    return other.period if other is not None and other.gain > to_beat else CALENDAR[name]


def has_season(rest: Series, period: float, max_harmonics: int, is_usual: bool) -> bool:
    """Return whether what other seasons leave has a clear one of this period.

    Averages decide. From row to row, spells such as the weather's look like a random walk, which would
    explain a slow season away.
    """
    coarse = rest.averaged(period / BINS_PER_CYCLE)
    has_repeated = MIN_CYCLES * period <= 1.01 * rest.span
    if not coarse.max_harmonics or not (has_repeated or is_usual):
        return False
    least = (MIN_GAIN if is_usual else CLEAR_GAIN) if has_repeated else SINGLE_CYCLE_GAIN
    return _judge(coarse, period, max_harmonics).gain > least + CLEAR_GAIN_PER_ROW * len(coarse)
