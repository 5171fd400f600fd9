"""Outliers, spells, steps and zeros under Trend() + Seasonal(), as users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF

from skbayes import BayesianForecaster, FeatureGPRegressor
from skbayes.kernels import OnColumns, Seasonal, Trend

T = np.arange(132)
MONTHS = pd.DataFrame({"date": pd.date_range("2015", periods=132, freq="MS")})
TRUTH = 500 + 3 * T + 40 * np.sin(2 * np.pi * T / 12)
DAYS = pd.DataFrame({"date": pd.date_range("2021-01-04", periods=228)})
WEEK = 1 + 0.2 * (DAYS.date.dt.day_of_week >= 5).to_numpy()


def regressor():
    return FeatureGPRegressor(Trend() + Seasonal())


both = pytest.mark.parametrize("make", [regressor, BayesianForecaster])


def noise(n, size, seed=0):
    return np.random.default_rng(seed).normal(0, size, n)


def holds(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@both
@pytest.mark.parametrize("factor", [10, 1e9])
def test_a_typo_in_the_last_row_hardly_moves_the_forecast(make, factor):
    y = (TRUTH + noise(132, 5))[:120]
    y[-1] *= factor
    model = make().fit(MONTHS[:120], y)
    assert_allclose(model.predict(MONTHS[120:]), TRUTH[120:], rtol=0.05)
    assert list(model.summary()["row"]) == [119]


@both
def test_the_band_holds_both_levels_until_later_rows_decide(make):
    y = 200 * WEEK + noise(228, 6)
    y[170:] /= 2
    for n_low in 1, 3:
        model, week = make().fit(DAYS[: 170 + n_low], y[: 170 + n_low]), slice(175, 180)
        assert holds(model, DAYS[week], 200 * WEEK[week]) == holds(model, DAYS[week], 100 * WEEK[week]) == 1
    model = make().fit(DAYS[:220], y[:220])
    assert holds(model, DAYS[220:], 200 * WEEK[220:]) == 0
    assert_allclose(model.predict(DAYS[220:]), 100 * WEEK[220:], rtol=0.1)


def test_partial_fit_gives_what_fit_gives():
    y = TRUTH + noise(132, 5)
    y[114] *= 10
    stream = regressor().fit(MONTHS[:115], y[:115]).partial_fit(MONTHS[115:120], y[115:120])
    assert_allclose(
        stream.predict(MONTHS, True), regressor().fit(MONTHS[:120], y[:120]).predict(MONTHS, True)
    )
    assert_allclose(stream.predict(MONTHS[120:]), TRUTH[120:], rtol=0.02)


@both
def test_a_step_belongs_to_the_trend_and_is_not_continued_as_growth(make):
    level = 50 + 100 * (T >= 100)
    season = 8 * np.sin(2 * np.pi * T / 12)
    model = make().fit(MONTHS[:120], (level + season + noise(132, 2))[:120])
    parts = model.predict_components(MONTHS)
    assert_allclose(parts["trend"][:120], level[:120], atol=3)
    assert_allclose(model.predict(MONTHS[120:]), (level + season)[120:], atol=10)
    assert_allclose(sum(parts.values()), model.predict(MONTHS))


@both
@pytest.mark.parametrize("months", [3, 9])
def test_a_past_shutdown_leaves_the_forecast_as_it_was(make, months):
    y = TRUTH + noise(132, 5)
    y[60 : 60 + months] *= 0.1
    model = make().fit(MONTHS[:120], y[:120])
    assert_allclose(model.predict(MONTHS[120:]), TRUTH[120:], rtol=0.025)
    assert np.ptp(model.predict_interval(MONTHS[120:]), axis=1).max() < 120


def test_spikes_that_recur_count_in_the_mean():
    y = (
        50
        + noise(228, 3)
        + 200 * np.isin(np.arange(228), np.random.default_rng(0).choice(228, 20, replace=False))
    )
    model = regressor().fit(DAYS, y)
    assert model.predict(DAYS[-7:] + pd.Timedelta(days=7)).mean() == pytest.approx(y.mean(), rel=0.06)
    assert_allclose(model.predict_quantiles(DAYS[-7:], 0.5), 50, atol=3)


def test_a_typo_among_repeated_rows_is_set_aside_alone():
    X, y = pd.concat([MONTHS[:60]] * 3), np.tile(TRUTH[:60], 3) + noise(180, 5)
    y[100] *= 10
    assert list(regressor().fit(X, y).summary()["row"]) == [100]


def test_a_weight_equals_repeating_its_row():
    y, counts = (TRUTH + noise(132, 5)) * (T % 5 > 0) * (1 + 9 * (T == 41)), T % 3
    weighted = regressor().fit(MONTHS, y, sample_weight=counts)
    repeated = regressor().fit(MONTHS.iloc[T.repeat(counts)], y.repeat(counts))
    assert_allclose(weighted.predict(MONTHS, True), repeated.predict(MONTHS, True), rtol=1e-6, atol=1e-6)
    assert len(repeated.summary()["row"]) == 2 * len(weighted.summary()["row"]) == 2


def test_a_step_is_found_beside_a_kernel_that_has_no_state():
    X = MONTHS.assign(price=np.random.default_rng(1).uniform(8, 12, 132))[["price", "date"]]
    truth = TRUTH - 5 * (X.price.to_numpy() - 10) ** 2 + 200 * (T >= 90)
    kernel = OnColumns(1.0 * RBF(), "price") + OnColumns(Trend() + Seasonal(), "date")
    model = FeatureGPRegressor(kernel).fit(X[:120], (truth + noise(132, 3))[:120])
    assert_allclose(model.predict(X[120:]), truth[120:], atol=20)


@both
def test_falling_counts_stay_above_zero(make):
    y = np.random.default_rng(1).poisson(400 - 9.5 * np.arange(40))
    model = make().fit(MONTHS[:40], y)
    assert model.predict(MONTHS[40:60]).min() >= 0
    assert model.sample_y(MONTHS[40:60], 50, random_state=0, include_noise=True).min() == 0


@both
def test_lumpy_demand_is_forecast_at_its_rate(make):
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        y = (rng.random(200) < 0.1) * rng.integers(20, 60, 200)
        model = make().fit(DAYS[:200], y)
        ratios.append(model.predict(DAYS[200:]).mean() / y.mean())
        assert not model.predict_quantiles(DAYS[200:], 0.5).any()
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@both
def test_closed_days_are_zero_and_belong_to_the_season(make):
    is_open = (DAYS.date.dt.day_of_week < 6).to_numpy()
    model = make().fit(DAYS[:200], (200 * is_open * np.exp(noise(228, 0.1)))[:200])
    mean, parts = model.predict(DAYS[200:]), model.predict_components(DAYS[200:])
    assert_allclose(mean, 201 * is_open[200:], rtol=0.05, atol=1)
    assert_allclose(sum(parts.values()), mean, atol=1e-6)
    assert np.ptp(parts["trend"]) < 5


@both
@pytest.mark.parametrize(
    ("zeros", "expected"), [(slice(150), 30), (slice(170, None), 0)], ids=["launch", "end"]
)
def test_a_run_of_zeros_at_either_end(make, zeros, expected):
    y = np.random.default_rng(0).poisson(30, 200)
    y[zeros] = 0
    assert make().fit(DAYS[:200], y).predict(DAYS[200:]).mean() == pytest.approx(expected, abs=2.5)


def test_skewed_noise_does_not_inflate_the_mean():
    ys = [np.exp(3 + noise(200, 0.7, seed)) for seed in range(4)]
    ratios = [regressor().fit(DAYS[:200], y).predict(DAYS[200:]).mean() / y.mean() for y in ys]
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("include_noise", [True, False])
@pytest.mark.parametrize("kind", ["open jump", "zeros"])
def test_moments_and_quantiles_agree_with_draws(kind, include_noise):
    y = 200 * WEEK * np.exp(noise(228, 0.05))
    y *= (
        1 - 0.4 * (np.arange(228) > 197)
        if kind == "open jump"
        else np.random.default_rng(1).random(228) < 0.6
    )
    model, X = pickle.loads(pickle.dumps(regressor().fit(DAYS[:200], y[:200]))), DAYS[200::7]
    draws = model.sample_y(X, 40_000, random_state=0, include_noise=include_noise)
    mean, covariance = model.predict(X, return_cov=True, include_noise=include_noise)
    assert_allclose(draws.mean(axis=1), mean, rtol=0.015)
    assert_allclose(np.cov(draws), covariance, atol=0.1 * covariance.max())
    quantiles = model.predict_quantiles(X, [0.05, 0.95], include_noise=include_noise)
    assert_allclose(np.quantile(draws, [0.05, 0.95], axis=1).T, quantiles, rtol=0.03)


def test_the_density_of_counts_with_zeros_adds_up_to_one():
    rng = np.random.default_rng(0)
    model = regressor().fit(DAYS[:200], (rng.random(200) < 0.3) * rng.integers(3, 9, 200))
    masses = np.exp(model.log_predictive_density(DAYS.iloc[[205] * 60], np.arange(60)))
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    assert masses @ np.arange(60) == pytest.approx(model.predict(DAYS[205:206])[0], rel=0.01)
