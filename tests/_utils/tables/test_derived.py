"""The calendar, sentences, and the quick reading of one row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from skbayes import TableEncoder
from skbayes._utils.tables.calendar import shown_cycles
from skbayes._utils.tables.encoder import fit_encoder


def sentences(n_rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"note": [" ".join(rng.choice([f"word{k}" for k in range(12)], 5)) for _ in range(n_rows)]}
    )


@pytest.mark.parametrize(
    ("step", "n_rows", "names"),
    [
        ("h", 100, ["hour"]),
        ("D", 30, ["weekday"]),
        ("7D", 120, ["time of year"]),
        ("YS", 30, []),
        ("5h", 3000, ["hour", "weekday", "time of year"]),
    ],
)
def test_dates_show_the_cycles_that_they_go_through(step, n_rows, names):
    seconds = pd.date_range("2020", periods=n_rows, freq=step).to_numpy("M8[s]").astype(float)
    assert [cycle.name for cycle in shown_cycles(seconds)] == names


def test_the_calendar_is_that_of_pandas():
    X = pd.DataFrame({"at": pd.date_range("1965", periods=200, freq="5h")})
    encoder, marks = TableEncoder(one_hot=False, calendar=True), TableEncoder(calendar=True).fit_transform(X)
    assert_allclose(
        encoder.fit_transform(X)[:, 1:], np.column_stack([X["at"].dt.hour, X["at"].dt.day_of_week])
    )
    assert encoder.get_feature_names_out().tolist() == ["at", "at hour", "at weekday"]
    assert_array_equal(marks[:, 25:].argmax(axis=1), X["at"].dt.day_of_week)
    assert encoder.transform({"at": None})[0, 1:].tolist() == [-1, -1]


def test_all_topics_together_keep_the_similarities_of_tf_idf():
    X = sentences(60).drop_duplicates()
    X = X[~X["note"].map(lambda text: frozenset(text.split())).duplicated()]
    topics = TableEncoder().fit_transform(X)
    expected = TfidfVectorizer(binary=True, smooth_idf=False).fit_transform(X["note"])
    assert_allclose(topics @ topics.T, (expected @ expected.T).toarray(), atol=1e-8)


def test_names_stay_identifiers_and_topics_can_be_turned_off():
    with pytest.warns(UserWarning, match="identifier"):
        assert TableEncoder(n_topics=0).fit_transform(sentences(60)).shape == (60, 0)
    with pytest.warns(UserWarning, match="identifier"):
        TableEncoder().fit(pd.DataFrame({"name": [f"Customer no. {k}" for k in range(60)]}))
    assert TableEncoder(n_topics=2).fit(sentences(60)).get_feature_names_out().tolist() == [
        "note topic 0",
        "note topic 1",
    ]


@pytest.mark.parametrize("one_hot", [False, True])
def test_one_row_is_read_as_it_is_among_many(one_hot):
    X = pd.DataFrame(
        {
            "count": [1, 2, 2**60, 4],
            "size": [0.5, np.nan, 2.5, 1.0],
            "town": ["Oslo", None, "Rome", "Oslo"],
            "grade": pd.Categorical([1, 2, 2, 1]),
            "flag": [True, False, True, True],
            "at": pd.to_datetime(["2020-01-01", "2020-06-01", None, "2021-01-01"]).tz_localize("Asia/Tokyo"),
        }
    )
    encoder = fit_encoder(None, X, one_hot=one_hot)[0]
    for table in (
        X,
        X.drop(columns="grade"),
        X.drop(columns="grade").assign(town=[" Oslo", "ROME", "", "Bern"]),
    ):
        encoder = (
            encoder if "grade" in table else fit_encoder(None, X.drop(columns="grade"), one_hot=one_hot)[0]
        )
        for row, expected in enumerate(encoder.transform(table)):
            for one in (
                table[row : row + 1],
                table.to_dict("records")[row],
                pl.from_pandas(table.assign(grade=1)[table.columns])[row],
            ):
                if "grade" not in table or not isinstance(one, pl.DataFrame):
                    assert_array_equal(encoder.transform(one)[0], expected)


def shops(n=3000, n_levels=60, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    shop, effects = rng.integers(n_levels, size=n), effect * rng.normal(size=n_levels)
    frame = pd.DataFrame({"shop": [f"s{k}" for k in shop], "kind": rng.choice(["a", "b", "c"], n)})
    return frame, effects[shop] + rng.normal(size=n)


def test_a_large_category_becomes_its_levels_count_and_shrunken_mean():
    frame, y = shops(600, effect=0.5)
    encoder = TableEncoder(16).fit(frame, y)
    assert encoder.get_feature_names_out().tolist() == [
        "kind=a",
        "kind=b",
        "kind=c",
        "shop",
        "shop count",
        "shop mean 0",
    ]
    *_, counts, means = encoder.transform(frame).T
    groups = pd.Series(y).groupby(frame["shop"])
    np.testing.assert_array_equal(counts, groups.transform("size"))
    # The posterior mean under the true variances, 0.25 between the levels and 1 within.
    expected = y.mean() + counts / (counts + 4) * (groups.transform("mean") - y.mean())
    np.testing.assert_allclose(means, expected, atol=0.1)
    np.testing.assert_allclose(encoder.transform({"shop": "new", "kind": "a"})[0, 3:], [-1, 0, y.mean()])


def test_a_training_row_does_not_see_its_own_target():
    frame, y = shops(200, 30)
    changed = y + 100 * (np.arange(200) == 7)
    before, after = (TableEncoder(16).fit_transform(frame, each) for each in (y, changed))
    np.testing.assert_array_equal(before[7], after[7])
    assert not np.array_equal(before, after)


@pytest.mark.parametrize(
    ("labels", "n_means"), [(["no", "yes"], 1), (["low", "middle", "high"], 3), (None, 0)]
)
def test_labels_give_the_share_of_each_class(labels, n_means):
    frame, y = shops(300, 20)
    y = labels and np.array(labels)[np.digitize(y, [0, 1][: len(labels) - 1])]
    means = TableEncoder(16).fit_transform(frame, y)[:, 5:]
    assert means.shape[1] == n_means and ((means >= 0) & (means <= 1)).all()
