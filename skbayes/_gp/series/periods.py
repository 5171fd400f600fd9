"""Find the period of a series. The periodogram proposes, and a fit of harmonics decides.

The evidence of a periodic kernel has a narrow peak at the period and at each multiple, and is flat between
them. A climb can therefore only polish a period that is already close.

Each candidate, whether the calendar or the periodogram proposes it, gets one score: the log of its posterior
odds against no season.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, optimize

from skbayes._gp.kernels.structural import CALENDAR
from skbayes._gp.series.harmonics import Regression, Series

CELLS_PER_STEP, MAX_CELLS = 4, 2**20  # The times are rounded to such a grid for the Fourier transform,
OVERSAMPLING = 8  # which gives this many frequencies for each one that the series can resolve.
N_PEAKS = 2  # the peaks of the periodogram that are followed up
MAX_MULTIPLE = 12  # A peak may be any harmonic up to this one.
BINS_PER_CYCLE = 36  # A season is judged by so many averages in each of its cycles.
SEASON_DRIFT = 0.125  # in cycles a cycle
MAX_HARMONICS = 84  # enough for every hour of a week
HARMONIC_COST = 3.0  # the log likelihood that each harmonic of a known period must gain
# The log prior odds of a season. A year covers the pattern of a quarter.
CALENDAR_ODDS = {"minute": -10.0, "hour": -10.0, "day": -3.0, "week": -3.0, "month": -8.0, "year": -3.0}
USUAL_ODDS = -3.0  # A period with these is taken without proof if there is no other.
WHOLE_ODDS, FRACTIONAL_ODDS, OVERTONE_ODDS = -5.0, -3.0, -5.0  # of any other; the last two are added to it
RIVAL_ODDS = -5.0  # added to that where the calendar, or a season that is known, offers an explanation too
UNREPEATED_ODDS = -10.0  # added for a season that has not yet repeated, as any bend may pass for it
# No model holds exactly, so long series show slight seasons beyond chance. Their likelihood is tempered.
TEMPERING_ROWS = 500


class Candidate(NamedTuple):
    """A period, and its score."""

    score: float
    period: float


def _with_momentum(fit: Regression) -> float:
    """Return the log likelihood if each innovation may carry over to the next.

    A smooth trend has such momentum. Without it, two of its bends would pass for two cycles of a season.
    """
    innovations = fit.innovations
    correlation = max(float(innovations[1:] @ innovations[:-1]), 0) / (innovations @ innovations or 1)
    return fit.log_likelihood - len(innovations) / 2 * np.log1p(-(correlation**2))


def _score(series: Series, period: float, log_odds: float, max_harmonics: int) -> Candidate:
    """Add the Bayesian information criterion to the prior odds.

    Averages decide. From row to row, spells such as the weather's look like a random walk, which would
    explain a slow season away.
    """
    coarse = series.averaged(period / BINS_PER_CYCLE)
    if not coarse.max_harmonics:
        coarse = series
    fit = coarse.fit_season(period, max_harmonics, cost=np.log(len(coarse)))
    gain = _with_momentum(fit) - _with_momentum(coarse.without_season)
    log_odds += UNREPEATED_ODDS * (2 * period > 1.01 * series.span)
    return Candidate(gain + log_odds * (1 + len(coarse) / TEMPERING_ROWS), period)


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


def _is_harmonic(series: Series, peak: float, period: float, drift: float) -> bool:
    """Return whether a peak keeps step with a harmonic of the period, if that may drift by this share."""
    order, cycles = np.round(period / peak), series.span / period
    return 0 < order <= MAX_HARMONICS and abs(series.span / peak - order * cycles) < max(drift * cycles, 0.1)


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
        return fit.log_likelihood + OVERTONE_ODDS * (multiple > 1)

    best = max(multiples, key=gain)
    return _polish(series, best * peak, max_harmonics, cycles=0.1 / best)


def _proposed(
    series: Series, max_harmonics: int, bounds: tuple[float, float], known: dict[float, float]
) -> Iterator[tuple[float, float]]:
    """Yield the periodogram's periods with their odds, but for the ``known`` ones and their drifts."""
    odds = WHOLE_ODDS + RIVAL_ODDS * bool(known)
    for peak in _peaks(series, bounds[1]):
        if not any(_is_harmonic(series, peak, *other) for other in known.items()) and (
            period := _fundamental(series, peak, max_harmonics, bounds)
        ):
            yield float(f"{round(period / series.step) * series.step:.10g}"), odds
            yield period, odds + FRACTIONAL_ODDS


def calendar_odds(series: Series) -> dict[float, float]:
    """Return the calendar periods that the rows can show, from the shortest on, each with its odds.

    An unusual one must repeat three times, or any slow swing of the series would pass for it.
    """
    return {
        CALENDAR[name]: odds
        for name, odds in CALENDAR_ODDS.items()
        if 1.9 * series.step < CALENDAR[name] < 1.01 * series.span / (3 if odds < USUAL_ODDS else 1)
    }


def without_seasons(series: Series, periods: Sequence[float]) -> Series:
    """Return what these seasons leave. The shortest goes first, and keeps the harmonics that it shares."""
    for period in sorted(periods) if series.max_harmonics else []:
        series = series.remainder(series.fit_season(period, MAX_HARMONICS, HARMONIC_COST))
    return series


def next_period(
    series: Series,
    is_dated: bool,
    taken: Sequence[float],
    max_harmonics: int,
    bounds: tuple[float, float] = (0, np.inf),
    needs_proof: bool = True,
) -> float | None:
    """Return the best period in what the ``taken`` ones leave, or None if no season is likelier than not.

    Unless it ``needs_proof``, a usual period of the calendar will then do: if it has no season, the fit
    shrinks the amplitude towards 0.
    """
    # Numbers have no calendar, but a day within a week is common enough to look for.
    named = calendar_odds(series) if is_dated else {7 * p: CALENDAR_ODDS["month"] for p in taken[-1:]}
    named = {p: odds for p, odds in named.items() if p not in taken and (is_dated or 2 * p <= series.span)}
    usual = [period for period, odds in named.items() if odds == USUAL_ODDS and not needs_proof]
    if not (rest := without_seasons(series, taken)).max_harmonics:
        return usual[0] if usual else None
    scored: list[Candidate] = []
    for period, odds in named.items():
        scored.append(_score(rest, period, odds, max_harmonics))
        if scored[-1].score > 0 and period <= CALENDAR["day"]:  # A longer one would claim its harmonics.
            break
    # What a season that was taken leaves of its drift lies beside its harmonics.
    known = {period: 0.0 for score, period in scored if score > 0} | dict.fromkeys(taken, SEASON_DRIFT)
    known = known or dict.fromkeys([np.inf] * bool(named), 0.0)
    bounds = bounds[0], min(bounds[1], series.span / (3 if known else 2))
    scored += [_score(rest, *each, max_harmonics) for each in _proposed(rest, max_harmonics, bounds, known)]
    best = max((each for each in scored if each.score > 0 or each.period in usual), default=None)
    return best and best.period


def further_periods(
    series: Series, is_dated: bool, taken: Sequence[float], max_harmonics: int
) -> list[float]:
    """Return the periods of the seasons that those ``taken`` leave over, with the clearest first."""
    periods = list(taken)
    while len(periods) < len(CALENDAR_ODDS):
        if (period := next_period(series, is_dated, periods, max_harmonics)) is None or period in periods:
            break
        periods.append(period)
    return periods[len(taken) :]
