"""Trend and Seasonal, as users call them."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, WhiteKernel

from skbayes import FeatureGPRegressor
from skbayes._gp.data import merge_rows
from skbayes._gp.model.model import Model
from skbayes._gp.settings import Settings
from skbayes.kernels import OnColumns, Seasonal, Trend

T = np.arange(96.0)[:, None]
MONTHS = pd.DataFrame({"month": pd.date_range("2010", periods=96, freq="MS")})
SIGNAL = 100 + 0.5 * T[:, 0] + 8 * np.sin(2 * np.pi * T[:, 0] / 12) + 5 * (T[:, 0] % 12 == 11)
Y = SIGNAL + np.random.default_rng(0).normal(size=96)


def gaussian(kernel, **options):
    return FeatureGPRegressor(kernel, likelihood="gaussian", **options)


def test_the_kernels_have_their_closed_forms():
    a, b = np.array([[3.0], [9.0], [-2.0]]), np.array([[5.0, 7.0]])
    s, t = (a - 1) / 2, (b - 1) / 2
    shared = np.minimum(s, t).clip(0)
    expected = 4 + 9 * s * t + 16 * shared + 25 * (shared**3 / 3 + abs(s - t) * shared**2 / 2)
    trend = Trend(level=2, slope=3, level_drift=4, slope_drift=5, deviation=6, memory=7, step=2, origin=1)
    assert_allclose(trend(a, b.T), expected + 36 * np.exp(-abs(s - t) / 7))
    lag = (a - b) / 5
    waves = 0.8 * np.cos(2 * np.pi * lag) + 0.2 * np.cos(4 * np.pi * lag)
    season = Seasonal(5, amplitude=3, smoothness=2, memory=4, n_harmonics=2)
    assert_allclose(season(a, b.T), 9 * np.exp(-abs(lag) / 4) * waves, atol=1e-12)
    assert_allclose((trend + season).diag(a), (trend + season)(a).diagonal())


def test_dates_and_targets_are_all_that_a_forecast_needs():
    model = pickle.loads(pickle.dumps(FeatureGPRegressor(Trend() + Seasonal()).fit(MONTHS[:72], Y[:72])))
    assert model.kernel_.k2.period == "year"
    assert np.std(model.predict(MONTHS[72:]) - SIGNAL[72:]) < 1
    low, high = model.predict_interval(MONTHS[72:]).T
    assert ((low < Y[72:]) & (Y[72:] < high)).mean() > 0.9
    assert ((high - low)[12:] > (high - low)[:12]).all()


def test_the_band_of_a_random_walk_widens_as_the_walk_does():
    walks = np.cumsum(np.random.default_rng(0).normal(size=(200, 5)), axis=0)
    stds = gaussian(Trend()).fit(np.arange(200)[:, None], walks).predict([[203], [224]], return_std=True)[1]
    assert_allclose(np.median(stds, axis=1), [2, 5], rtol=0.15)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.1])
def test_growth_that_dwarfs_the_noise_is_continued(noise):
    y = SIGNAL[:36] + noise * (Y - SIGNAL)[:36]
    model = gaussian(Trend() + Seasonal()).fit(T[:36], y)
    assert_allclose(model.predict(T[36:60]), SIGNAL[36:60], atol=0.01 + 5 * noise)


def test_a_season_that_grows_with_the_level_is_found():
    t = np.arange(144.0)
    signal = np.exp(4 + 0.015 * t + 0.3 * np.sin(2 * np.pi * t / 12))
    y = signal * np.exp(0.02 * np.random.default_rng(0).normal(size=144))
    model = FeatureGPRegressor(Trend() + Seasonal(12)).fit(t[:120, None], y[:120])
    assert "log" in model.likelihood_
    assert_allclose(model.predict(t[120:, None]), signal[120:], rtol=0.04)


def test_a_drifting_season_is_forecast_in_its_latest_shape():
    t = np.arange(252.0)
    signal = np.sin(2 * np.pi * t / 12 + t / 150)
    model = gaussian(Trend() + Seasonal(12)).fit(
        t[:240, None], signal[:240] + 0.05 * (Y - SIGNAL)[t[:240].astype(int) % 95]
    )
    assert np.std(model.predict(t[240:, None]) - signal[240:]) < 0.15


@settings(derandomize=True, deadline=None, max_examples=3)
@given(st.floats(-9, 9), st.floats(-9, 9))
def test_the_forecast_does_not_depend_on_units(log_x, log_y):
    x_unit, y_unit, model = 10**log_x, 10**log_y, gaussian(Trend() + Seasonal())
    expected = model.fit(T[:48], Y[:48]).predict(T[48:], return_std=True)
    found = model.fit((T[:48] + 2000) * x_unit, Y[:48] * y_unit).predict((T[48:] + 2000) * x_unit, True)
    assert_allclose(np.array(found) / y_unit, expected, rtol=1e-3)
    assert_allclose(model.kernel_.k2.period, 12 * x_unit)


@pytest.mark.parametrize(
    "period", [pd.Timedelta(days=7), timedelta(weeks=1), np.timedelta64(168, "h"), None], ids=repr
)
def test_every_spelling_of_a_period_gives_the_same_model(period):
    days = pd.DataFrame({"day": pd.date_range("2024", periods=70)})
    y = 5 * (days.day.dt.day_of_week == 2) + (Y - SIGNAL)[:70]
    model, named = (gaussian(Trend() + Seasonal(p)).fit(days[:56], y[:56]) for p in (period, "week"))
    assert_allclose(model.predict(days), named.predict(days), atol=1e-6)
    assert model.kernel_.k2.period == (period or "week")


def test_a_period_outside_the_calendar_is_shown_as_a_duration():
    rng = np.random.default_rng(0)
    hours = rng.permutation(
        np.delete(np.sort(rng.uniform(0, 400, 300)), range(100, 160))
    )  # uneven, with a gap
    X = pd.DataFrame({"time": pd.Timestamp("2024", tz="Europe/Paris") + pd.to_timedelta(hours, "h")})
    model = gaussian(Trend() + Seasonal()).fit(X, np.sin(2 * np.pi * hours / 12.42) + rng.normal(0, 0.2, 240))
    assert abs(model.kernel_.k2.period - timedelta(hours=12.42)) < timedelta(minutes=2)


@pytest.mark.slow
def test_two_seasons_of_a_long_series_are_found_and_added():
    X = pd.DataFrame({"time": pd.date_range("2024", periods=24 * 7 * 10, freq="h")})
    day, week = 3 * np.sin(2 * np.pi * X.time.dt.hour / 24), 2.0 * (X.time.dt.day_of_week >= 5)
    y = 20 + day + week + np.random.default_rng(0).normal(0, 0.5, len(X))
    model = FeatureGPRegressor(Trend() + Seasonal() + Seasonal()).fit(X[:-168], y[:-168])
    parts = model.predict_components(X[-168:])
    assert model.solver_ == "kalman"
    assert np.std(parts["season (day)"] - day[-168:]) < 0.15
    assert np.std(parts["season (week)"] - week[-168:]) < 0.25


def test_one_open_season_takes_the_week_and_the_year():
    days, t = pd.date_range("2021", periods=540), np.arange(540)
    week, year = 6.0 * (days.day_of_week >= 5), 10 * np.sin(2 * np.pi * days.day_of_year / 365.25)
    y = (100 + 0.02 * t + week + year + np.random.default_rng(0).normal(size=540)).to_numpy()
    X = days.to_frame()
    model = FeatureGPRegressor(Trend() + Seasonal()).fit(X[:420], y[:420])
    parts = model.predict_components(X[420:])
    assert list(parts) == ["trend", "season (week)", "season (year)"]
    assert np.std(parts["season (week)"] - week[420:]) < 0.4
    assert np.std(parts["season (year)"] - year[420:]) < 0.7
    low, high = model.predict_interval(X[420:]).T
    assert ((low < y[420:]) & (y[420:] < high)).mean() > 0.9
    assert (high - low).max() < 12
    assert model.kernel.k2.period is None


def test_each_output_gets_the_seasons_that_it_has_as_if_they_were_named():
    hours = pd.DataFrame({"time": pd.date_range("2024", periods=4 * 7 * 4, freq="6h")})
    day, week = 5 * np.cos(2 * np.pi * hours.time.dt.hour / 24), 2 * (hours.time.dt.day_of_week == 6)
    y = np.column_stack([day, day + week]) + np.random.default_rng(0).normal(0, 0.2, (len(hours), 2))
    model = gaussian(Trend() + Seasonal(memory=1e9)).fit(hours, y)
    named = gaussian(Trend() + Seasonal("day", memory=1e9) + Seasonal("week", memory=1e9)).fit(hours, y[:, 1])
    parts = model.predict_components(hours)
    assert not parts["season (week)"][:, 0].any()
    assert_allclose(sum(parts.values()), model.predict(hours))
    for name, expected in named.predict_components(hours).items():
        assert_allclose(parts[name][:, 1], expected, atol=1e-3)


def test_other_targets_keep_the_seasons_and_rescale_their_sizes():
    t, ones = np.arange(600.0), np.ones(600)
    noise = np.random.default_rng(0).normal(size=600)
    y = 5 * np.sin(2 * np.pi * t / 7) + 5 * np.sin(2 * np.pi * t / 49 * 2) + noise
    (data, scaled, flat), _ = merge_rows(t[:, None], np.column_stack([y, 10 * y, noise]), ones, ones)
    kernel = WhiteKernel() + OnColumns(Trend() + Seasonal(7) + Seasonal(), 0)
    settings = Settings(kernel, True, False, None, "auto", None, 1, np.random.default_rng(0), print)
    model = Model.build(settings, data, None, None)

    def seasons(model):
        parts = model.to_sklearn(model.space.typical.kernel).get_params().values()
        return np.array([(p.period, p.n_harmonics, p.amplitude) for p in parts if isinstance(p, Seasonal)])

    assert_allclose(seasons(model.for_targets(scaled, None, None)), seasons(model) * [1, 1, 10], rtol=0.05)
    assert_allclose(seasons(model.for_targets(flat, None, None))[:, :2], seasons(model)[:, :2])


def test_given_values_stay_and_the_fitted_kernel_gives_the_same_model():
    model = gaussian(Trend(slope_drift=0, memory=3.0) + Seasonal(amplitude=5.0)).fit(MONTHS[:60], Y[:60])
    trend, season = model.kernel_.k1, model.kernel_.k2
    assert (trend.slope_drift, trend.memory, season.amplitude) == (0, 3, 5)
    again = gaussian(model.kernel_, noise_variance=model.noise_variance_, mean=model.mean_)
    assert_allclose(again.fit(MONTHS[:60], Y[:60]).predict(MONTHS, True), model.predict(MONTHS, True))


@pytest.mark.parametrize("guess", [12 / 5, 12 * 5])
def test_a_free_periodicity_is_found_from_a_poor_guess(guess):
    model = FeatureGPRegressor(1.0 * RBF(50.0) + 1.0 * ExpSineSquared(periodicity=guess)).fit(T, Y)
    assert_allclose(model.kernel_.k2.k2.periodicity, 12, rtol=0.01)


def test_the_search_for_a_periodicity_keeps_to_its_bounds():
    y = np.sin(2 * np.pi * T[:, 0] / 5) + 3 * np.sin(2 * np.pi * T[:, 0] / 23) + 0.1 * (Y - SIGNAL)
    kernel = 1.0 * RBF(10.0) + 1.0 * ExpSineSquared(periodicity=7.5, periodicity_bounds=(3, 8))
    assert_allclose(FeatureGPRegressor(kernel).fit(T, y).kernel_.k2.k2.periodicity, 5, rtol=0.01)


def test_a_bare_periodicity_on_dates_gets_a_warning_that_names_the_unit():
    with pytest.warns(UserWarning, match="365.25 .* is read as seconds") as caught:
        gaussian(Trend() + 1.0 * ExpSineSquared(periodicity=365.25)).fit(MONTHS[:30], Y[:30])
    assert caught[0].filename == __file__


def test_a_season_that_is_not_there_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="found no period"):
        model = gaussian(Trend() + Seasonal()).fit(T, Y - SIGNAL)
    assert_allclose(model.predict(T), gaussian(Trend()).fit(T, Y - SIGNAL).predict(T))
    assert not model.predict_components(T)["season"].any()


@pytest.mark.parametrize(
    ("X", "y"),
    [(MONTHS[:1], Y[:1]), (MONTHS[:3], Y[:3]), (MONTHS[:30], np.full(30, 7.0)), (MONTHS[:30], SIGNAL[:30])],
    ids=["one row", "three rows", "constant", "no noise"],
)
def test_bare_series_get_a_sensible_forecast(X, y):
    mean, std = FeatureGPRegressor(Trend() + Seasonal("year")).fit(X, y).predict(MONTHS[30:32], True)
    assert np.isfinite(std).all()
    assert_allclose(mean, 7 if y[0] == 7 else SIGNAL[30:32], rtol=0.01 if len(y) > 3 else 0.5)


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        (Seasonal("yearly"), MONTHS, "period of Seasonal must be .*'year'"),
        (Seasonal(-12), T, "period of Seasonal must be"),
        (Seasonal(np.nan), T, "period of Seasonal must be"),
        (Seasonal(12), MONTHS, "period=12 of Seasonal has no unit"),
        (Seasonal("year"), T, "needs dates"),
        (Seasonal(timedelta(1)), T, "needs dates"),
        (Seasonal(12, n_harmonics=0), T, "n_harmonics"),
        (Seasonal(12, memory=0), T, "memory of Seasonal"),
        (Trend(slope=-1), T, "slope of Trend"),
        (Trend(origin="soon"), T, "origin of Trend"),
        (Trend(), MONTHS.where(T > 0), "'month' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_settings_are_named(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        FeatureGPRegressor(kernel).fit(X, Y)


def test_the_prior_is_scaled_to_the_dates_before_a_fit():
    draws = FeatureGPRegressor(Trend() + Seasonal()).sample_prior(MONTHS, 50, random_state=0)
    assert 0.3 < draws.std(axis=0).mean() < 3


def test_a_period_at_which_all_rows_agree_gets_a_warning():
    with pytest.warns(UserWarning, match=r"Seasonal\('month'\) adds nothing"):
        gaussian(Trend() + Seasonal("month")).fit(MONTHS[:30], Y[:30])


@pytest.mark.parametrize(("rows", "value"), [([0], 900), ([30], 0), ([30, 31], 900), ([58], 900)])
def test_gross_outliers_do_not_reach_the_forecast(rows, value):
    y = Y[:60].copy()
    y[rows] = value
    model = FeatureGPRegressor(Trend() + Seasonal(12)).fit(T[:60], y)
    assert f"{len(rows)} outlier" in model.likelihood_
    mean, std = model.predict(T[60:72], return_std=True)
    assert_allclose(mean, SIGNAL[60:72], atol=2)
    assert std.max() < 2.5


@pytest.mark.parametrize("start", [40, 54])
def test_a_new_level_is_no_outlier(start):
    jump = 60 * (T[:, 0] >= start)
    model = FeatureGPRegressor(Trend() + Seasonal(12)).fit(T[:60], (Y + jump)[:60])
    assert "outlier" not in model.likelihood_
    assert_allclose(model.predict(T[60:62]), (SIGNAL + jump)[60:62], atol=15)


def test_rare_counts_keep_their_events_and_a_sensible_mean_far_ahead():
    y = np.isin(np.arange(48), [5, 16, 22, 31, 44])
    model = FeatureGPRegressor(Trend() + Seasonal(12)).fit(T[:48], y.astype(int))
    assert "outlier" not in model.likelihood_
    assert 0.03 < model.predict(T[48:]).min() < model.predict(T[48:]).max() < 1
    assert model.predict_interval(T[48:]).min() == 0


@pytest.mark.parametrize("likelihood", ["poisson", "lognormal"])
def test_noise_under_a_logarithm_does_not_inflate_the_forecast(likelihood):
    rng = np.random.default_rng(0)
    y = rng.poisson(2, 96) if likelihood == "poisson" else rng.lognormal(0, 0.7, 96)
    model = FeatureGPRegressor(Trend(), likelihood=likelihood).fit(T, y)
    assert abs(np.log(model.predict(T + 96) / y.mean())).max() < 1
    for method in (model.predict, model.predict_interval):
        with pytest.warns(UserWarning, match=r"runs away at 1 of 2 rows.*Trend\(slope=0, slope_drift=0\)"):
            method([[100], [1000]])
    model.set_params(kernel=Trend(slope=0, slope_drift=0)).fit(T, y)
    assert abs(np.log(model.predict([[1000]]) / y.mean())) < 1


def test_a_first_zero_after_a_logarithm_does_not_spoil_the_model():
    y = np.exp(0.08 * T[:60, 0] + 0.03 * (Y - SIGNAL)[:60])
    model = FeatureGPRegressor(Trend()).fit(T[:60], y)
    assert "log" in model.likelihood_
    model.partial_fit([[20.5]], [0.0])
    assert_allclose(model.predict(T[60:62]), np.exp(0.08 * T[60:62, 0]), rtol=0.1)
    assert np.isfinite(model.log_marginal_likelihood_value_)


def test_months_written_as_numbers_such_as_201701():
    months = MONTHS.month.dt
    model = gaussian(Trend() + Seasonal()).fit(np.c_[100 * months.year + months.month], Y)
    assert model.predict([[201801], [201804]]) == pytest.approx([148, 157.5], abs=4)


def test_a_season_that_was_not_found_has_no_period_in_its_name():
    with pytest.warns(UserWarning, match="found no period"):
        model = gaussian(Trend() + Seasonal("year") + Seasonal()).fit(MONTHS, Y)
    assert list(model.predict_components(MONTHS)) == ["trend", "season (year)", "season"]
