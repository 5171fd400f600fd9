"""The times at which a series would have its next rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from skbayes._forecast.holidays import Holidays
from skbayes._utils.tables.calendar import DAY, month_numbers, month_starts
from skbayes._utils.typing import Array

LEAST_MONTH = 27.5 * DAY
MAX_SLOTS = 200_000  # Only the latest so many steps are looked at,
LATEST_WEEKS = 12  # and for opening hours, which change, only so many weeks.
CHANCE = 0.05  # A slot is closed if it would lack so many rows less often than this, were it open.

Rhythm = Callable[[float, int], Array]  # gives so many times after a time


def _days_of_months(months: Array) -> Iterator[Array]:
    """Yield a day of each month by each rule: a date, the first or last working day, or an n-th weekday."""
    first, last = month_starts(months) // DAY, month_starts(months + 1) // DAY - 1
    yield last
    yield from (np.minimum(first + day, last) for day in range(30))
    for day, roll in (first, "forward"), (last, "backward"):
        yield np.busday_offset(day.astype(int).astype("M8[D]"), 0, roll).astype(int)  # type: ignore[call-overload]
    for start, weekday in product([first, first + 7, first + 14, first + 21, last - 6], range(7)):
        yield start + (weekday - start - 3) % 7


def _monthly(times: Array) -> Rhythm:
    months, clock = month_numbers(times), np.median(times % DAY)
    stride = max(int(np.gcd.reduce(np.diff(months))), 1)
    misses = np.array([abs(days - times // DAY) for days in _days_of_months(months)])
    rule = int((np.minimum(misses, 1) + misses / 1000).sum(axis=1).argmin())
    slots = np.arange(months[0], months[-1] + 1, stride)
    closed = _closed(slots % 12, np.isin(slots, months))

    def after(time: float, n: int) -> Array:
        month = months[0] + (month_numbers(np.array(time)) - months[0]) // stride * stride
        later = month + stride * np.arange(1, 12 * n + 1 if len(closed) else n + 1)
        later = later[~np.isin(later % 12, closed)][:n]
        return list(_days_of_months(later))[rule] * DAY + clock

    return after


def _closed(keys: Array, is_seen: Array) -> Array:
    """Return the keys of the slots that lack too many rows for chance."""
    distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    seen = np.bincount(places, is_seen)
    usual = np.quantile((seen / counts)[seen > 0], 0.75) if seen.any() else 0
    is_closed = (seen < counts * usual / 2) & (stats.binom.cdf(seen, counts, usual) < CHANCE)
    return distinct[is_closed]


def _day_of_month(times: Array) -> Array:
    months, days = month_numbers(times), times // DAY
    left = month_starts(months + 1) // DAY - days
    return np.where(left == 1, -1, days - month_starts(months) // DAY)


class _Kind(NamedTuple):
    """A way to sort the slots, such as by their time of day."""

    key: Callable[[Array], Array]
    stretch: float = np.inf  # of the latest time, over which it is judged


def _kinds(times: Array, step: float, holidays: Holidays | None) -> Iterator[_Kind]:
    """Yield what may explain why dates lack some of their even steps."""
    recent = LATEST_WEEKS * 7 * DAY * (1 if step < DAY else 5)
    if step == DAY and np.median(np.diff(times)) > 7 * DAY:
        yield _Kind(_day_of_month)
    if np.ptp(times) > 300 * DAY and step < LEAST_MONTH:
        yield _Kind(lambda t: month_numbers(t) % 12)
    if DAY % step == 0:
        yield _Kind(lambda t: (t % DAY).round(), recent)
    if 7 * DAY % step == 0:
        yield _Kind(lambda t: (t % (7 * DAY)).round(), recent)
    if holidays is not None and step <= DAY:
        yield _Kind(lambda t: np.isin(t // DAY, np.concatenate([[], *holidays.around(t).values()])))


def _even_step(times: Array, is_dated: bool) -> float | None:
    """Return the step of which most gaps are multiples, if there is one."""
    gaps = np.diff(times)
    sizes, counts = np.unique(np.round(gaps / np.median(gaps), 4), return_counts=True)
    least = sizes[np.argmax(counts >= counts.max() / 3)]  # the shortest of the common gaps
    steps = [float(f"{np.median(gaps[abs(gaps / np.median(gaps) - least) < 1e-4]):.12g}"), *[DAY] * is_dated]
    steps[0] = round(steps[0], 6) or steps[0] if is_dated else steps[0]
    return next(
        (s for s in steps if np.mean((abs(gaps / s - np.round(gaps / s)) < 0.01) & (gaps > s / 2)) > 0.9),
        None,
    )


def _stepped(times: Array, is_dated: bool, holidays: Holidays | None) -> Rhythm:
    """Return even steps, without the hours, days and months in which there are no rows."""
    if (step := _even_step(times, is_dated)) is None:
        return lambda time, n: time + np.median(np.diff(times)) * np.arange(1, n + 1)
    slots = times[-1] - step * np.arange(min(round(np.ptp(times) / step), MAX_SLOTS) + 1)
    is_seen, rules = np.isin(slots.round(), times.round()), []
    for key, stretch in _kinds(times, step, holidays) if is_dated and not is_seen.all() else []:
        judged = slots > times[-1] - stretch
        if len(closed := _closed(key(slots[judged]), is_seen[judged])):
            rules.append((key, closed))
            is_open = ~np.isin(key(slots), closed)
            slots, is_seen = slots[is_open], is_seen[is_open]

    def after(time: float, n: int) -> Array:
        first = int(np.floor((time - times[-1]) / step + 1e-6)) + 1
        for size in n, 4 * n + 1000, 40 * n + MAX_SLOTS:
            found = times[-1] + step * np.arange(first, first + size)
            for key, closed in rules:
                found = found[~np.isin(key(found), closed)] if len(found) else found
            if len(found) >= n:
                return found[:n]
        return times[-1] + step * np.arange(first, first + n)

    return after


def rhythm_of(times: Array, is_dated: bool, holidays: Holidays | None) -> Rhythm:
    """Return the rhythm of distinct, sorted times."""
    if len(times) < 2:
        raise ValueError("future needs rows at two or more times in fit, to see the step between them.")
    gaps = np.diff(times)
    are_weeks = np.mean(gaps == np.median(gaps)) > 0.9 and np.median(gaps) % (7 * DAY) == 0 and len(gaps) > 3
    is_monthly = is_dated and np.median(gaps) > LEAST_MONTH and not are_weeks
    return _monthly(times) if is_monthly else _stepped(times, is_dated, holidays)
