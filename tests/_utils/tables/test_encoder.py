import pickle
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from skbayes import BayesianLinearRegressor, FeatureGPRegressor
from skbayes._utils.tables.encoder import ColumnEncoder, fit_encoder

DAY = 86400.0
DATA = {
    "size": [1.0, None, 5.0],
    "city": ["Rome", "Oslo", None],
    "sold": [True, False, True],
    "day": [date(1970, 1, 2), date(1970, 1, 3), date(1970, 1, 5)],
    "wait": [timedelta(seconds=s) for s in (1, 2, 3)],
}
CODED = [[1, 1, 1, DAY, 1, 0], [3, 0, 0, 2 * DAY, 2, 1], [5, 2, 1, 4 * DAY, 3, 0]]
CONTAINERS = {
    "pandas": lambda: pd.DataFrame(DATA),
    "nullable": lambda: pd.DataFrame(DATA).convert_dtypes(),
    "objects": lambda: pd.DataFrame(DATA, dtype=object),
    "categories": lambda: pd.DataFrame(DATA).astype({"city": "category", "day": "datetime64[ms]"}),
    "polars": lambda: pl.DataFrame(DATA),
    "arrow": lambda: pa.table(DATA),
    "arrow dictionaries": lambda: pa.table(
        {name: pa.array(c).dictionary_encode() if name == "city" else c for name, c in DATA.items()}
    ),
    "record batch": lambda: pa.record_batch(DATA),
    "arrow in pandas": lambda: pa.table(DATA).to_pandas(types_mapper=pd.ArrowDtype),
    "polars enum as arrow": lambda: pa.table(pl.DataFrame(DATA).cast({"city": pl.Enum(["Oslo", "Rome"])})),
    "sparse": lambda: pd.DataFrame(DATA).astype({"size": "Sparse[float]", "sold": "Sparse[bool]"}),
    "dict of columns": lambda: DATA,
    "dicts": lambda: [
        {k: v for k, v in zip(DATA, row, strict=True) if v is not None or k == "size"}
        for row in zip(*DATA.values(), strict=True)
    ],
    "array": lambda: pd.DataFrame(DATA).to_numpy(),
    "lists": lambda: [list(row) for row in zip(*DATA.values(), strict=True)],
}


def encode(X, one_hot=False):
    return fit_encoder(None, X, one_hot=one_hot)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_array(container):
    X = CONTAINERS[container]()
    encoder, array = encode(X)
    assert_array_equal(array, CODED)
    assert [c.kind for c in encoder.columns] == ["number", "category", "boolean", "date", "duration"]
    assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(X), CODED)
    assert_array_equal(encode(pd.DataFrame(DATA))[0].transform(X), CODED)


def test_one_hot_columns_are_named_and_traced_back():
    encoder, array = encode(pd.DataFrame(DATA)[["city", "size"]], one_hot=True)
    assert encoder.names == ["city=Oslo", "city=Rome", "city is missing", "size", "size is missing"]
    assert_array_equal(array, [[0, 1, 0, 1, 0], [1, 0, 0, 3, 1], [0, 0, 1, 5, 0]])
    assert encoder.positions("size").tolist() == encoder.positions(-1).tolist() == [3, 4]
    assert_array_equal(encoder.transform([["Bern", 2], [" Oslo ", 2]]), [[0, 0, 0, 2, 0], [1, 0, 0, 2, 0]])
    with pytest.raises(ValueError, match="no column 'town'"):
        encoder.positions("town")


def test_integer_categories_are_levels_however_they_come_back():
    encoder, array = encode(pd.DataFrame({"shop": pd.Categorical([10, 2, 10, None])}))
    assert encoder.columns[0].levels == (2, 10, None)
    assert array.ravel().tolist() == [1, 0, 1, 2]
    for shops in ([10, 2, 7, 8, 7], [10.0, 2.0, 7.0, 8.0, 7.0], ["10", "2", "7", "8", "7"]):
        assert encoder.transform(pd.DataFrame({"shop": shops})).ravel().tolist() == [1, 0, -2, -3, -2]


def test_ordered_categories_keep_their_order():
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    assert encode(pd.DataFrame({"size": sizes}))[0].columns[0].levels == ("small", "large")


def test_clean_numbers_pass_through_and_a_new_gap_is_filled_or_kept():
    X = np.array([[1.0, 10.0], [3.0, 30.0]])
    encoder, array = encode(X)
    assert encoder.is_plain and encoder.transform(X) is X and encoder.extended(X)[0] is encoder
    assert_array_equal(array, X)
    assert_array_equal(encoder.transform([[np.nan, 5]]), [[2, 5]])
    assert_array_equal(encoder.transform([[None, Decimal(5)]], keep_gaps=True), [[np.nan, 5]])
    assert_array_equal(ColumnEncoder.for_numbers(2).transform(X), X)


def test_a_gap_is_filled_with_the_weighted_mean():
    array = fit_encoder(None, [[1], [5], [9], [None]], one_hot=True, sample_weight=[3, 1, 0, 1])[1]
    assert array[3].tolist() == [2, 1]


def test_a_vector_of_dates_is_one_column():
    days = pd.date_range("1970-01-02", periods=2)
    for X in (days, pd.Series(days), days.to_numpy(), list(days), days.to_period("D")):
        assert_array_equal(encode(X)[1], [[DAY], [2 * DAY]])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "c", None]), st.sampled_from([1.5, 2.5, None])), min_size=2)
)
def test_a_stream_only_appends_columns_that_were_zero(rows):
    encoder, array = encode(rows[:1], one_hot=True)
    for row in rows[1:]:
        encoder, _ = encoder.extended([row])
        new = encoder.transform([row])
        array = np.vstack([np.pad(array, [(0, 0), (0, new.shape[1] - array.shape[1])]), new])
    marks = encoder.is_indicator
    assert_array_equal(array[:, marks], encoder.transform(rows)[:, marks])
    assert set(encoder.names) == set(encode(rows, one_hot=True)[0].names)


def test_identifiers_are_ignored_and_ordinary_columns_get_no_warning():
    with pytest.warns(UserWarning, match="identifier"):
        encoder, array = encode([[f"A-{i}"] for i in range(30)], one_hot=True)
    assert array.shape == (30, 1) and not array.any() and not encoder.transform([["B"]]).any()
    frame = pd.DataFrame({"year": range(30), "paid": range(30), "postcode": ["01234", "20095"] * 15})
    assert [column.kind for column in encode(frame)[0].columns] == ["number", "number", "category"]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([["a", "many"]], ValueError, "'size' of X held numbers in fit.*'many'"),
        ([["a", np.inf]], ValueError, "'size' of X contains infinity"),
        ([["a"]], ValueError, "1 features"),
        ([["a", 1], ["b"]], ValueError, "differ in length"),
        (["a", 1], ValueError, "Reshape your data"),
        ([["a", {}]], TypeError, "holds a dict"),
        (pd.DataFrame({"size": [1], "city": ["a"]}), ValueError, "in that order"),
        (pd.DataFrame({"city": [], "size": []}), ValueError, "0 sample"),
    ],
)
def test_bad_rows_are_refused(X, error, message):
    encoder, _ = encode(pd.DataFrame({"city": ["a", "b"], "size": [1, 2]}))
    with pytest.raises(error, match=message):
        encoder.transform(X)


def test_an_estimator_gets_and_checks_the_names():
    estimator, frame = BaseEstimator(), pd.DataFrame(DATA)
    encoder, _ = fit_encoder(estimator, frame, one_hot=True)
    assert estimator.feature_names_in_.tolist() == list(DATA) and estimator.n_features_in_ == 5
    with pytest.raises(ValueError, match="feature names should match"):
        encoder.transform(frame.drop(columns="city"), estimator)


@pytest.mark.parametrize(
    ("levels", "later"),
    [
        ([1, 2], ["1.0", "2.0"]),
        (["007", "020"], [7, 20]),
        ([False, True], ["false", "TRUE"]),
        (["False", "True"], [False, True]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        ([2**60 + 1, 2**61 + 1], np.array([2**60 + 1, 2**61 + 1])),
    ],
)
def test_levels_are_found_after_a_change_of_type(levels, later):
    encoder, array = encode(pd.DataFrame({"kind": pd.Categorical(levels)}))
    assert_array_equal(encoder.transform(pd.DataFrame({"kind": later})), array)
    assert encoder.extended(pd.DataFrame({"kind": later}))[0].columns[0].levels == tuple(levels)


@pytest.mark.parametrize(
    ("levels", "other"), [(["1.1", "x"], "1.10"), (["01", "001"], 1), ([0.1], 0.1 + 1e-12)]
)
def test_other_labels_of_like_value_stay_unseen(levels, other):
    encoder, _ = encode(pd.DataFrame({"kind": pd.Categorical(levels)}))
    assert encoder.transform(pd.DataFrame({"kind": [other]})) < 0


def test_long_integer_levels_keep_their_digits():
    levels = [2**60 + 1, 2**60 + 2, 2**61 + 1]
    encoder, array = encode(pd.DataFrame({"cell": pd.Categorical(levels)}))
    later = [*levels, 2**61 + 2, None]
    for library, dtype in ("pandas", "Int64"), ("pandas", object), ("polars", None):
        module = pytest.importorskip(library)
        codes = encoder.transform(module.DataFrame({"cell": module.Series(later, dtype=dtype)}))
        assert_array_equal(codes[:3], array)
        assert (codes[3:] < 0).all()


@pytest.mark.parametrize("model", [BayesianLinearRegressor(), FeatureGPRegressor(optimizer=None)])
@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ([2020, 2021, 2022, 2023], pd.to_datetime(["2024-01-01"]), "numbers in fit, but now holds dates"),
        ([-1, 1, -2, 2], pd.to_datetime(["2024-01-01"]), "numbers in fit, but now holds dates"),
        ([2020, 2021, 2022, 2023], ["2024-01-01"], "numbers in fit, but now holds text"),
        ([1, 2, 3, 4], pd.to_timedelta([2], "D"), "numbers in fit, but now holds durations"),
        (pd.to_timedelta([1, 2, 3, 4], "h"), [2.5], "durations in fit, but now holds numbers"),
        (pd.to_timedelta([1, 2, 3, 4], "h"), ["2"], "durations in fit, but now holds text"),
        (pd.date_range("2024", periods=4), [2024], "dates in fit, but now holds numbers"),
        (pd.date_range("2024", periods=4), [1.7e9], "dates in fit, but now holds numbers"),
        (
            pd.date_range("2024", periods=4),
            pd.to_timedelta([2], "D"),
            "dates in fit, but now holds durations",
        ),
        (["low", "high"] * 2, [0, 1], "labels such as 'high' in fit, but now holds numbers"),
    ],
)
def test_a_column_that_changed_its_meaning_is_refused(model, first, later, message):
    model.fit(pd.DataFrame({"it": first}), [1.0, 3, 2, 4])
    with pytest.raises(ValueError, match=f"'it' of X held {message}"):
        model.predict(pd.DataFrame({"it": later}))
    with pytest.raises(ValueError, match=f"'it' of X held {message}"):
        model.partial_fit(pd.DataFrame({"it": later}), np.ones(len(later)))


def test_numbered_columns_in_another_order_are_refused():
    estimator, numbered = BaseEstimator(), pd.DataFrame([["a", "b"]])
    with pytest.raises(ValueError, match="in that order"):
        fit_encoder(estimator, numbered, one_hot=True)[0].transform(numbered[[1, 0]], estimator)


def test_a_lazy_frame_is_told_how_to_become_a_table():
    with pytest.raises(TypeError, match="collect"):
        encode(CONTAINERS["polars"]().lazy())
