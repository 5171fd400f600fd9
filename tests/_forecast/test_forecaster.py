"""BayesianForecaster on one series."""

import datetime

import holidays
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import BayesianForecaster, BayesSearchCV

DAYS = pd.DataFrame({"day": pd.date_range("2023-01-02", periods=228)})
WEEK = 100 + 20.0 * (DAYS.day.dt.day_of_week >= 5).to_numpy()


def noise(n, size, seed=0):
    return np.random.default_rng(seed).normal(0, size, n)


@pytest.mark.slow
@parametrize_with_checks([BayesianForecaster(time=0)])
@pytest.mark.filterwarnings("ignore:.*repeat the time of another")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_search_finds_the_holidays_that_matter():
    days = dict.fromkeys(DAYS.day[5::17], "fair")
    y = WEEK + 60 * DAYS.day.isin(days) + noise(228, 2)
    search = BayesSearchCV(BayesianForecaster(), {"holidays": [None, days]}, cv=TimeSeriesSplit(2)).fit(
        DAYS, y
    )
    assert search.best_params_["holidays"] == days
    assert search.best_score_ > 0.9


def test_gaps_in_y_are_skipped():
    y, is_gap = WEEK + noise(228, 2), np.random.default_rng(1).random(228) < 0.2
    gapped = BayesianForecaster().fit(DAYS, np.where(is_gap, None, y))
    assert_allclose(
        gapped.predict(DAYS, True), BayesianForecaster().fit(DAYS[~is_gap], y[~is_gap]).predict(DAYS, True)
    )
    assert gapped.score(DAYS, np.where(is_gap, np.nan, y)) > 0.9


def test_a_column_acts_as_a_curve_and_its_component_shows_that():
    X = DAYS.assign(heat=np.random.default_rng(0).uniform(0, 35, 228))
    curve = 0.1 * (X.heat.to_numpy() - 18) ** 2
    model = BayesianForecaster().fit(X[:200], (WEEK + curve + noise(228, 1))[:200])
    assert_allclose(model.predict(X[200:]), (WEEK + curve)[200:], atol=2.5)
    assert np.std(model.predict_components(X[200:])["heat"] - curve[200:]) < 1


def test_a_delay_is_found_and_reaches_from_the_history_into_the_forecast():
    X = DAYS.assign(advert=1.0 * (np.random.default_rng(0).random(228) < 0.15))
    X.loc[198, "advert"] = 1
    truth = WEEK + 30 * X.advert.shift(4, fill_value=0).to_numpy()
    model = BayesianForecaster().fit(X[:200], (truth + noise(228, 2))[:200])
    assert_allclose(model.predict(X[200:]), truth[200:], atol=4)
    assert "4 rows earlier" in str(model.summary())
    assert_allclose(model.predict(X[:199:-1])[::-1], model.predict(X[200:]))


def test_a_column_can_change_the_daily_shape():
    X = pd.DataFrame({"t": pd.date_range("2024", periods=8 * 40, freq="3h")})
    X["sunny"] = np.repeat(np.random.default_rng(0).random(40) < 0.5, 8)
    truth = 50 + 20 * np.where(X.sunny, X.t.dt.hour == 15, X.t.dt.hour == 9)
    model = BayesianForecaster().fit(X[:280], (truth + noise(320, 1))[:280])
    assert_allclose(model.predict(X[280:]), truth[280:], atol=3)


def test_a_column_that_is_left_blank_widens_the_forecast_by_its_effect():
    X = DAYS.assign(price=np.random.default_rng(1).normal(10, 1, 228))
    model = BayesianForecaster().fit(X, WEEK - 8 * (X.price - 10) + noise(228, 2))
    future = model.future(7)
    assert_allclose(model.predict(future, True)[1], np.hypot(8, 2), rtol=0.15)
    assert_allclose(model.predict(future.assign(price=10.0), True)[1], 2, rtol=0.3)


def test_holidays_and_their_eves_are_pooled_so_that_an_unseen_one_gets_their_effect():
    X = pd.DataFrame({"day": pd.date_range("2023-01-05", "2023-11-30")})
    days = pd.to_datetime(list(holidays.US(years=2023)))
    truth = 100 - 40.0 * X.day.isin(days).to_numpy() + 15 * X.day.isin(days - pd.Timedelta(days=1)).to_numpy()
    y, eve = truth + noise(len(X), 2), X.day.searchsorted(pd.Timestamp("2023-11-22"))
    for given in "US", " us", holidays.US():
        model = BayesianForecaster(holidays=given).fit(X[:300], y[:300])
        before, on_eve, on_the_day = model.predict(X[eve - 1 : eve + 2])
        assert_allclose([before, on_the_day], [100, 60], atol=4)
        assert on_eve > before + 5
    table = dict(zip(model.summary()["holiday"], model.summary()["effect"], strict=True))
    assert table["Labor Day"] == pytest.approx(-40, abs=5)


def test_each_named_holiday_has_its_own_effect():
    days = {day.date(): name for day, name in zip(DAYS.day[3::12], ["Fair", "Strike"] * 10, strict=False)}
    truth = WEEK + DAYS.day.dt.date.map(days).map({"Fair": 50, "Strike": -50}).fillna(0).to_numpy()
    written = {str(day): name.upper() if day.month == 8 else name for day, name in days.items()}
    model = BayesianForecaster(holidays=written).fit(DAYS[:200], (truth + noise(228, 2))[:200])
    assert_allclose(model.predict(DAYS[200:]), truth[200:], atol=8)


def test_a_total_allows_for_the_correlation_of_its_rows():
    y = 500 + np.cumsum(noise(228, 3))
    model = BayesianForecaster().fit(DAYS[:200], y[:200])
    mean, lower, upper = model.predict_total(DAYS[200:])
    assert mean == pytest.approx(model.predict(DAYS[200:]).sum())
    # The sum of a random walk over h steps has the variance h (h + 1) (2 h + 1) / 6.
    assert (upper - lower) / 2 == pytest.approx(1.96 * 3 * np.sqrt(28 * 29 * 57 / 6), rel=0.25)
    excess = model.effect(DAYS[200:], y[200:] + 10)
    assert_allclose(excess, y[200:].sum() + 280 - np.array([mean, upper, lower]))
    with pytest.raises(ValueError, match="whose targets fit has seen"):
        model.effect(DAYS[190:], y[190:])


@pytest.mark.slow
def test_totals_cover():
    hits = []
    for seed in range(40):
        y = WEEK[:128] + np.cumsum(noise(128, 0.7, seed)) + noise(128, 4, seed + 100)
        _, lower, upper = BayesianForecaster().fit(DAYS[:100], y[:100]).predict_total(DAYS[100:128], 0.8)
        hits.append(lower < y[100:].sum() < upper)
    assert 0.7 <= np.mean(hits) <= 0.95


def test_a_backtest_is_fits_to_earlier_rows_beside_the_last_season():
    y, model = WEEK + noise(228, 2), BayesianForecaster()
    table = model.backtest(DAYS, y, horizon=7, n_cutoffs=2).to_frame()
    assert not hasattr(model, "n_features_in_")
    assert list(table.cutoff) == [datetime.date(2023, 8, 3), datetime.date(2023, 8, 10), "all"]
    errors = y[221:] - model.fit(DAYS[:221], y[:221]).predict(DAYS[221:])
    assert table.mae[1] == pytest.approx(abs(errors).mean())
    assert table["naive rmse"][2] == pytest.approx(np.sqrt(np.mean((y[214:] - y[207:221]) ** 2)))


def test_leaving_a_row_out_is_close_to_a_fit_with_a_gap():
    y = WEEK + np.cumsum(noise(228, 2))
    mean, std = BayesianForecaster().fit(DAYS, y).predict_loo(DAYS, y, return_std=True)
    gapped = BayesianForecaster().fit(DAYS, np.where(np.arange(228) == 100, np.nan, y))
    assert_allclose([mean[100], std[100]], np.ravel(gapped.predict(DAYS[100:101], True)), atol=0.15)


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (DAYS.assign(price=noise(228, 1))[["price", "day"]], "day"),
        (DAYS.set_index("day"), "day"),
        (pd.DataFrame({"price": noise(228, 1), "week": np.arange(228)}), "week"),
        (DAYS.astype(str), "day"),
    ],
)
def test_the_column_of_times_is_found(X, expected):
    assert BayesianForecaster().fit(X[:40], WEEK[:40]).time_ == expected


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, DAYS.assign(paid=DAYS.day), "several columns of times.*time='day'"),
        ({}, pd.DataFrame(noise((228, 2), 1)), "no column of dates"),
        ({"time": "date"}, DAYS, "time='date' is not"),
        ({"series": "day", "time": 0}, DAYS, "must differ"),
        ({}, DAYS.where(DAYS.index.to_frame().to_numpy() > 0), "'day' of X has gaps"),
        ({}, pd.concat([DAYS[:114].assign(shop=s) for s in "ab"]), "Pass series='shop'"),
        ({"holidays": "Atlantis"}, DAYS, "holidays='Atlantis' is no code"),
        ({"holidays": ["2023-05-01"]}, DAYS, "mapping from dates to names"),
        ({"holidays": {"May Day": "2023-05-01"}}, DAYS, "keys of holidays must be dates"),
        ({"holidays": "US"}, np.arange(228)[:, None], "holidays needs dates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BayesianForecaster(**options).fit(X, WEEK)


def test_a_refused_update_changes_nothing():
    model = BayesianForecaster().fit(DAYS[:50], WEEK[:50] + noise(50, 1))
    before = model.predict(model.future(3))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(DAYS[50:52], [1, np.inf])
    with pytest.raises(ValueError, match="has gaps"):
        model.partial_fit(pd.DataFrame({"day": [pd.NaT]}), [1])
    assert_allclose(model.predict(model.future(3)), before, rtol=0)
