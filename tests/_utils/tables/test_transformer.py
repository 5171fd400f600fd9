import pickle

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import TableEncoder

HOMES = pd.DataFrame(
    {
        "area": ["1,200 sq ft", "950 sq ft", "?", "2,100 sq ft"],
        "town": ["Ash", "Elm", "Ash", "Oak"],
        "note": None,
    },
    index=list("abcd"),
)


@parametrize_with_checks([TableEncoder(), TableEncoder(one_hot=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learn_checks_of_names(check):
    getattr(estimator_checks, check)("TableEncoder", TableEncoder())


def test_output_is_named_and_keeps_the_index():
    frame = TableEncoder().set_output(transform="pandas").fit_transform(HOMES)
    assert list(frame) == ["area", "town=Ash", "town=Elm", "town=Oak", "area is missing"]
    assert list(frame.index) == list("abcd")
    assert_allclose(frame["area"], [1200, 950, 4250 / 3, 2100])
    row = TableEncoder().set_output(transform="polars").fit(HOMES).transform({"town": "Elm"})
    assert isinstance(row, pl.DataFrame) and row.row(0)[1:] == (0, 1, 0, 1)


def test_codes_give_every_unseen_level_the_same_one():
    encoder = TableEncoder(one_hot=False).fit(HOMES)
    codes = encoder.transform(HOMES.assign(town=["Oak", "Yew", "Fir", None]))[:, 1]
    assert_array_equal(codes, [2, -1, -1, -1])


def test_any_model_takes_a_raw_frame_behind_it():
    y = [12, 9.5 + 3, 7, 21 + 5]
    model = pickle.loads(pickle.dumps(make_pipeline(TableEncoder(), LinearRegression()).fit(HOMES, y)))
    assert_allclose(model.predict(HOMES.to_dict("records")), y)


def test_it_keeps_no_identifiers():
    with pytest.warns(UserWarning, match="identifier"):
        encoder = TableEncoder().fit(
            pd.DataFrame({"mail": [f"u{i}@example.org" for i in range(30)], "x": 1.5})
        )
    assert encoder.get_feature_names_out().tolist() == ["x"]
    assert encoder.summary()["read as"] == ["ignored: an identifier", "numbers"]
    assert b"example.org" not in pickle.dumps(encoder)


def test_a_refused_fit_changes_nothing():
    encoder = TableEncoder().fit(HOMES)
    with pytest.raises(ValueError, match="mixes units"):
        encoder.fit([["5 kg"], ["7 lb"]])
    assert encoder.transform(HOMES).shape == (4, 5)
