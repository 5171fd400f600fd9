import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skbayes._gp.kernels.structural import CALENDAR, DAY
from skbayes._gp.series.harmonics import Series
from skbayes._gp.series.periods import further_periods, next_period

SHAPES = {
    "sine": lambda phase: 2 * np.sin(2 * np.pi * phase),
    "strong overtone": lambda phase: np.sin(2 * np.pi * phase) + 3 * np.sin(6 * np.pi * phase),
    "saw": lambda phase: 6 * (phase % 1),
}


def series(times, values):
    return Series.of(times, values, np.ones(len(times)))


def background(times, rng):
    """Return a steep trend, a random walk and noise."""
    walk = np.cumsum(np.sqrt(np.diff(times, prepend=0)) * rng.normal(0, 0.1, len(times)))
    return times + walk + rng.normal(0, 0.3, len(times))


def test_the_regression_is_generalised_least_squares():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 50, 40))
    data = series(t, background(t, rng) + np.sin(t))
    whitener = data.whitener
    covariance = np.eye(40) + whitener.walk_ratio * np.minimum.outer(t, t) / data.step
    design = np.column_stack([np.cos(t), np.sin(t), np.vander(t, 3)])
    weighted = np.linalg.solve(covariance, design).T
    expected = design[:, :2] @ np.linalg.solve(weighted @ design, weighted @ data.values)[:2]
    assert_allclose(data.regress(whitener, 2 * np.pi, 1, 0.0).season, expected, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.floats(8, 60), st.sampled_from(list(SHAPES)), st.booleans(), st.integers(0, 99))
def test_a_clear_period_is_found_beneath_a_trend(period, shape, is_even, seed):
    rng = np.random.default_rng(seed)
    t = np.arange(300.0) if is_even else np.sort(rng.uniform(0, 300, 300))
    found = next_period(series(t, background(t, rng) + SHAPES[shape](t / period)), False, [], 24)
    assert abs(300 / found - 300 / period) < 0.1  # in cycles over the whole series


def test_a_wandering_trend_is_seldom_taken_for_a_season():
    rng, t = np.random.default_rng(0), np.arange(200.0)
    assert sum(next_period(series(t, background(t, rng)), False, [], 24) is not None for _ in range(30)) <= 2


@pytest.mark.parametrize(("days", "expected"), [(7, 7), (365.25, 365.2425), (10, 10)])
def test_calendar_periods_come_first_but_give_way(days, expected):
    t = np.arange(1100.0)
    y = background(t, np.random.default_rng(0)) + 5 * np.sin(2 * np.pi * t / days)
    assert next_period(series(t * DAY, y), True, [], 24) == expected * DAY


def test_a_slow_swing_over_six_weeks_is_not_taken_for_a_monthly_season():
    days = np.arange(6 * 7 * 6) / 6
    y = 5 * np.sin(2 * np.pi * days / 29) + 0.05 * np.random.default_rng(0).normal(size=len(days))
    assert next_period(series(days * DAY, y), True, [DAY], 24, needs_proof=False) == 7 * DAY


def test_further_seasons_come_from_the_calendar_and_from_the_periodogram():
    t, rng = np.arange(900.0), np.random.default_rng(0)
    days = np.datetime64("1970-01-01") + t.astype(int)
    is_last = days.astype("M8[M]") < (days + 1).astype("M8[M]")
    y = background(t, rng) + 3 * (t % 7 == 2) + 4 * is_last + np.sin(2 * np.pi * t / 11)
    found = further_periods(series(t * DAY, y), True, [], 24)
    assert sorted(found) == [7 * DAY, 11 * DAY, CALENDAR["month"]]


def test_a_season_that_grows_is_one_season():
    t, rng = np.arange(240.0), np.random.default_rng(0)
    y = background(t, rng) + (1 + t / 40) * SHAPES["strong overtone"](t / 12)
    assert further_periods(series(t, y), False, [], 24) == [12]
