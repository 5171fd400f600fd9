"""Seasons that follow the calendar, and the local clock."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skbayes import BayesianForecaster, FeatureGPRegressor
from skbayes.kernels import Seasonal, Trend

HOURS = pd.date_range("2024-03-22", "2024-04-02", freq="h", tz="Europe/Berlin", inclusive="left")
OFFICE = 100 + 50.0 * ((HOURS.hour >= 9) & (HOURS.hour < 17))
Y, N = OFFICE + np.random.default_rng(0).normal(0, 2, len(HOURS)), 216
FORMS = {
    "pandas": lambda times: pd.DataFrame({"t": times}),
    "polars": lambda times: pl.DataFrame({"t": times.to_pydatetime().tolist()}),
    "objects": lambda times: [{"t": time} for time in times.to_pydatetime()],
    "text": lambda times: pd.DataFrame({"t": times.astype(str)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_daily_season_follows_the_clock_into_summer_time(form):
    model = FeatureGPRegressor(Trend() + Seasonal("day")).fit(FORMS[form](HOURS[:N]), Y[:N])
    assert_allclose(model.predict(FORMS[form](HOURS[N:])), OFFICE[N:], atol=4)


def test_new_rows_may_come_in_another_zone_or_on_the_clock():
    model = BayesianForecaster().fit(FORMS["pandas"](HOURS[:N]), Y[:N])
    expected = model.predict(FORMS["pandas"](HOURS[N:]))
    assert_allclose(expected, OFFICE[N:], atol=8)
    for times in HOURS[N:].tz_convert("Asia/Tokyo"), HOURS[N:].tz_localize(None):
        assert_allclose(model.predict(FORMS["pandas"](times)), expected)
    assert_allclose(model.predict(FORMS["pandas"](HOURS[-1:])), expected[-1:])


def test_the_tides_ignore_summer_time():
    tide = np.sin(2 * np.pi * np.arange(len(HOURS)) / 12.42)
    X = FORMS["pandas"](HOURS)
    model = FeatureGPRegressor(Trend() + Seasonal()).fit(X[:N], (tide + (Y - OFFICE) / 40)[:N])
    assert_allclose(model.predict(X[N:]), tide[N:], atol=0.15)


@pytest.mark.parametrize("make", [BayesianForecaster, lambda: FeatureGPRegressor(Trend() + Seasonal())])
def test_peaks_on_the_first_and_the_last_day_of_the_month(make):
    days = pd.date_range("2023-03-01", "2024-03-05")
    truth = 100 + 150.0 * days.is_month_start + 80 * days.is_month_end
    X, y = days.to_frame(), truth + np.random.default_rng(0).normal(0, 3, len(days))
    assert_allclose(make().fit(X[:-40], y[:-40]).predict(X[-40:]), truth[-40:], atol=12)


def test_a_date_has_one_phase_in_every_year():
    dates = np.array(["2023-12-25", "2024-12-25", "2023-02-10", "2028-02-10"], "M8[D]")[:, None]
    K = Seasonal("year", amplitude=1, smoothness=0.1, memory=1e12, n_harmonics=80)(dates)
    assert_allclose([K[0, 1], K[2, 3]], 1)


@pytest.mark.parametrize("period", ["month", "year"])
def test_the_slope_of_a_calendar_season(period):
    X = pd.date_range("2022", periods=150, freq="5D").to_frame(name="t")
    kernel = Seasonal(period, amplitude=1.0, smoothness=2, memory=1e9, n_harmonics=3)
    model = FeatureGPRegressor(kernel, noise_variance=0.1).fit(X, np.sin(np.arange(150)))
    at, hour = (
        pd.DataFrame({"t": pd.to_datetime(["2024-02-28 12:00", "2024-07-10 12:00"])}),
        pd.Timedelta(hours=1),
    )
    expected = (model.predict(at + hour) - model.predict(at - hour)) / 7200
    assert_allclose(model.predict_gradient(at)[:, 0], expected, rtol=1e-3)
