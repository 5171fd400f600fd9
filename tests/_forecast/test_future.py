"""The next rows, against pandas' own ranges of dates."""

import datetime

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest

from skbayes import BayesianForecaster


def future(X, horizon, **options):
    y = np.random.default_rng(0).normal(100, 1, len(X))
    return BayesianForecaster(**options).fit(X, y).future(horizon)


STEPS = {"D": 2, "B": 8, "bh": 60, "15min": 9, "100ms": 9, "2W-FRI": 9, "4W": 9, "SMS": 14, "SME": 30}
MONTHS = {"MS": 2, "ME": 9, "BME": 12, "BMS": 12, "WOM-3FRI": 12, "QE": 3, "YS": 5}


@pytest.mark.parametrize(("rule", "n_rows"), (STEPS | MONTHS).items())
def test_the_rhythm_is_kept(rule, n_rows):
    times = pd.date_range("2023-01-02", periods=n_rows + 20, freq=rule)
    assert list(future(pd.DataFrame({"t": times[:n_rows]}), 20).t) == list(times[n_rows:])


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("rule", ["h", "D"])
def test_the_rhythm_is_kept_across_daylight_saving(start, rule):
    times = pd.date_range(
        end=pd.Timestamp(start) + pd.Timedelta(days=3), periods=60, freq=rule, tz="Europe/Berlin"
    )
    assert list(future(pd.DataFrame({"t": times[:24]}), 36).t) == list(times[24:])


def test_business_days_skip_the_holidays_if_the_data_do():
    days = pd.bdate_range("2023-07", "2024-07-12", freq="C", holidays=list(holidays.US(years=[2023, 2024])))
    assert list(future(pd.DataFrame({"t": days[:-9]}), 9, holidays="US").t) == list(days[-9:])


def test_rows_that_are_missing_by_chance_make_no_rhythm():
    days = pd.date_range("2024", periods=214)
    is_kept = np.append(np.random.default_rng(0).random(199) < 0.7, True)
    assert list(future(pd.DataFrame({"t": days[:200][is_kept]}), 14).t) == list(days[200:])


def test_each_item_goes_on_from_its_last_target_with_what_is_known_of_it():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)]
    X = pl.DataFrame({"shop": list("aaaabbb"), "day": days + days[:3], "size": [9] * 4 + [5] * 3})
    X = X.with_columns(price=np.arange(7.0))
    found = BayesianForecaster(series="shop").fit(X, [1, 2, 3, None, 4, 5, 6]).future(2)
    assert found.schema == X.schema
    later = datetime.date(2024, 1, 5)
    expected = [("a", days[3], 9, 3.0), ("a", later, 9, None), ("b", days[3], 5, None), ("b", later, 5, None)]
    assert found.fill_nan(None).rows() == expected


def test_numbers_go_on_as_numbers():
    assert future(np.arange(1990, 2020)[:, None], 2).tolist() == [[2020], [2021]]


@pytest.mark.parametrize("horizon", [0, 2.5, "7D", 10**12])
def test_a_bad_horizon_is_named(horizon):
    with pytest.raises((ValueError, TypeError), match="horizon"):
        future(np.arange(5)[:, None], horizon)
