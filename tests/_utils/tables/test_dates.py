import datetime as dt

import numpy as np
import pandas as pd
import pytest

from skbayes import BayesianLinearRegressor, FeatureGPRegressor
from skbayes._utils.tables.dates import time_resolutions, times_as_seconds
from skbayes.features import FourierFeatures, GaussianFeatures, NeuralFeatures, ReLUFeatures

DAYS = pd.Series(pd.to_datetime(["1969-12-31", "1970-01-03", "2024-01-01", None]))
SECONDS = np.array([-86400, 172800, 1704067200, np.nan])
ZONED = DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
SPANS = DAYS - pd.Timestamp(0)
COLUMNS = {
    "seconds": DAYS.astype("M8[s]"),
    "nanoseconds": DAYS.astype("M8[ns]"),
    "zoned": ZONED,
    "date": DAYS.dt.date,
    "period": DAYS.dt.to_period("D"),
    "duration": SPANS,
}


@pytest.mark.parametrize("held_as", [None, "category", object])
@pytest.mark.parametrize("kind", COLUMNS)
def test_pandas_times_are_the_same_seconds_and_no_target(kind, held_as):
    column = COLUMNS[kind].astype(held_as) if held_as else COLUMNS[kind]
    frame = pd.DataFrame({"when": column, "count": range(4)})
    for table in frame, frame.astype(object).to_numpy(), list(zip(column, range(4), strict=True)):
        np.testing.assert_array_equal(times_as_seconds(table).astype(float), np.c_[SECONDS, range(4)])
    for y in column, frame, list(column):
        for model in BayesianLinearRegressor(), FeatureGPRegressor(), NeuralFeatures():
            with pytest.raises(ValueError, match="y holds dates"):
                model.fit(np.eye(4), y)


@pytest.mark.parametrize("kind", ["seconds", "nanoseconds", "zoned", "date", "duration"])
def test_arrow_and_polars_times_are_the_same_seconds(kind):
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    column = pa.array(COLUMNS[kind])
    plain, coded = (pa.table({"when": c, "count": range(4)}) for c in (column, column.dictionary_encode()))
    in_pandas = [table.to_pandas(types_mapper=pd.ArrowDtype) for table in (plain, coded)]
    for table in plain, coded, pl.from_arrow(plain), *in_pandas, in_pandas[0].astype({"when": "category"}):
        np.testing.assert_array_equal(times_as_seconds(table), np.c_[SECONDS, range(4)])


def test_single_values_and_mixed_lists():
    row = [np.timedelta64(2, "m"), 3], [dt.time(1, 0, 1), np.datetime64("1970-02")]
    assert times_as_seconds(row[:1]).tolist() == [[120, 3]]
    assert times_as_seconds(row).tolist() == [[120, 3], [3601, 31 * 86400]]
    assert times_as_seconds(dt.timedelta(milliseconds=-1500)) == -1.5
    with pytest.raises(ValueError, match="months"):
        times_as_seconds(np.timedelta64(1, "M"))


def test_every_resolution_rounds_alike():
    times = np.datetime64("2024-05-05", "ms") + np.arange(999)
    for other in times.astype("M8[ns]"), times.astype(object):
        np.testing.assert_array_equal(times_as_seconds(other), times_as_seconds(times))


def test_what_holds_no_times_is_left_alone():
    for X in pd.DataFrame({"a": ["x", None], "b": pd.Categorical([1, 2])}), [[1, None]], np.eye(2), None:
        assert times_as_seconds(X) is X


def test_resolutions_show_through_categories():
    frame = pd.DataFrame({"a": DAYS.astype("M8[ms]").astype("category"), "b": 1, "c": ZONED.dt.as_unit("s")})
    assert time_resolutions(frame) == ["ms", "s"]


@pytest.mark.parametrize("features", [ReLUFeatures(), GaussianFeatures(), FourierFeatures(random_state=0)])
def test_feature_maps_read_periods_as_their_start(features):
    months = pd.DataFrame({"t": pd.period_range("2020-01", periods=9, freq="M")})
    starts = pd.DataFrame({"t": [dt.date(2020, month, 1) for month in range(1, 10)]})
    np.testing.assert_array_equal(features.fit_transform(months), features.transform(starts))


@pytest.mark.parametrize("method", ["partial_fit", "score", "log_predictive_density", "predict_loo"])
def test_swapped_targets_are_refused(method):
    X = np.arange(8.0)[:, None]
    y = pd.DataFrame({"u": np.sin(X[:, 0]), "v": X[:, 0] ** 2})
    call = getattr(BayesianLinearRegressor().fit(X, y), method)
    with pytest.raises(ValueError, match=r"columns \['v', 'u'\]"):
        call(X, y[["v", "u"]])
    call(X, y)
