"""Tables, labels and weights as users hold them give the clean ones' results in every estimator."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array

from skbayes import (
    BayesianLinearClassifier,
    BayesianLinearRegressor,
    FeatureGPClassifier,
    FeatureGPRegressor,
    TableEncoder,
    ThompsonBandit,
)
from skbayes.kernels import OnColumns

RNG = np.random.default_rng(0)
N = 60
CLEAN = pd.DataFrame(
    {
        "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 500, N), "D"),
        "price": RNG.uniform(-500, 4000, N).round(2),
        "town": RNG.choice(["Zürich", "São Paulo", "Oslo"], N),
    }
)
CLEAN.loc[[3, 9], "price"] = np.nan
Y = CLEAN["day"].dt.month / 4 + CLEAN["price"].fillna(0) / 900 + 2 * (CLEAN["town"] == "Oslo")
Y = (Y + RNG.normal(0, 0.3, N)).to_numpy()
ARMS = np.resize(["a", "b"], N)


def answers(name, X, new):
    """Fit one of the estimators, and return it with what it says of new rows."""
    if name == "bandit":
        model = ThompsonBandit(likelihood="gaussian").fit(X, ARMS, reward=Y)
        return model, model.predict_reward(new)
    if name == "classifier":
        model = FeatureGPClassifier(optimizer=None, random_state=0).fit(X, np.median(Y) < Y)
        return model, model.predict_proba(new)
    if name == "logistic":
        model = BayesianLinearClassifier().fit(X, np.median(Y) < Y)
        return model, model.predict_proba(new)
    model = BayesianLinearRegressor() if name == "linear" else FeatureGPRegressor(optimizer=None)
    return model, model.fit(X, Y).predict_interval(new)


every_estimator = pytest.mark.parametrize("name", ["linear", "logistic", "gp", "classifier", "bandit"])
both_regressors = pytest.mark.parametrize("regressor", [BayesianLinearRegressor, FeatureGPRegressor])


def saved(**options):
    return pd.read_csv(io.StringIO(CLEAN.to_csv(**{"index": False} | options)), sep=options.get("sep", ","))


def typed_by_hand():
    towns = [unicodedata.normalize("NFD", town) for town in CLEAN["town"]]
    towns[:5] = towns[0].upper(), f" {towns[1]}\N{NO-BREAK SPACE}", f"{towns[2]}.", towns[3].lower(), towns[4]
    return saved(date_format="%b %d, %Y", na_rep="--").assign(town=towns)


SAVED = {
    "german": lambda: saved(sep=";", decimal=",", date_format="%d.%m.%Y", na_rep="k.A."),
    "spreadsheet": lambda: saved(date_format="%m/%d/%y", float_format="${:,.2f}".format, na_rep="#VALUE!"),
    "by hand": typed_by_hand,
    "json": lambda: saved().to_dict("records"),
}


@every_estimator
@pytest.mark.parametrize("form", SAVED)
def test_a_saved_table_gives_the_clean_results(name, form):
    expected, X = answers(name, CLEAN, CLEAN)[1], SAVED[form]()
    for fitted, new in (X, X), (X, CLEAN), (CLEAN, X):
        model, answer = answers(name, fitted, new)
        assert_allclose(answer, expected, rtol=1e-6)
        assert ("dates from text" in repr(model.summary())) == (fitted is X)


@every_estimator
def test_one_dict_is_one_row(name):
    row = {"town": "OSLO", "day": "2023-06-01"}
    frame = pd.DataFrame({"day": [pd.Timestamp("2023-06-01")], "price": np.nan, "town": "Oslo"})
    model, answer = answers(name, CLEAN, row)
    assert_allclose(answer, answers(name, CLEAN, frame)[1])
    with pytest.raises(ValueError, match="the key 'prise'"):
        model.predict(row | {"prise": 5})


@every_estimator
@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("Unnamed: 0", np.argsort(np.argsort(Y)) // 2),
        ("", np.argsort(np.argsort(Y))),
        ("PassengerId", 10**6 + 7 * np.argsort(np.argsort(Y))),
        ("Order No.", [f"{1000 + rank}" for rank in np.argsort(np.argsort(Y))]),
        ("row", np.where(np.arange(N) == 5, np.nan, np.argsort(np.argsort(Y)))),
    ],
)
def test_row_numbers_and_integer_identifiers_leak_nothing(name, column, values):
    X = CLEAN.assign(**{column: values})
    with pytest.warns(UserWarning, match=f"Column '{column}' of X looks like an identifier") as caught:
        model, answer = answers(name, X, X.assign(**{column: 0}))
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(answer, answers(name, CLEAN, CLEAN)[1], rtol=1e-6)
    assert model.summary()["read as"] == ["ignored: an identifier"]


def test_row_numbers_that_are_meant_as_times_stay():
    X = pd.DataFrame({"index": np.arange(30), "z": np.resize([0.0, 1.0], 30)})
    y = np.sin(X["index"] / 4)
    assert FeatureGPRegressor().fit(X[["index"]], y).score(X[["index"]], y) > 0.99
    assert FeatureGPRegressor(OnColumns(RBF(4), "index")).fit(X, y).score(X, y) > 0.99
    assert BayesianLinearRegressor().fit(X.rename(columns={"index": "year"}), X["index"]).coef_[0] > 0.99


def test_case_tells_levels_apart_where_it_may_be_meant():
    genes = pd.DataFrame({"gene": ["AA", "Aa", "aa", "Polish", "polish"] * 4})
    encoder = TableEncoder(one_hot=False).fit(genes)
    new = pd.DataFrame({"gene": ["Aa", "aa", "aA", "POLISH", "polish"]})
    assert encoder.transform(new).ravel().tolist() == [1, 3, -1, -1, 4]


def test_padding_splits_no_class_and_predictions_keep_the_usual_spelling():
    X, y = Y[:, None], np.where(np.median(Y) < Y, " high", " low").astype(object)
    expected = FeatureGPClassifier(class_weight={" high": 2}).fit(X, y)
    untidy = np.where(np.arange(N) % 7, y, [f"{label.strip()}\t" for label in y])
    model = FeatureGPClassifier(class_weight={"high": 2}).fit(X, untidy)
    assert model.classes_.tolist() == [" high", " low"]
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    assert model.score(X, untidy) == accuracy_score(y, model.predict(X)) > 0.9
    with pytest.raises(ValueError, match="lacks the label of 1 row"):
        model.fit(X, [" ", *y[1:]])


def test_padding_splits_no_arm():
    bandit = ThompsonBandit().fit(None, ["old", "new", "old ", "old"], reward=[1, 0, 1, 0])
    bandit.partial_fit(None, " new", reward=1).partial_fit(None, pd.Series(["OLD", "new "]), reward=[0, 0])
    assert bandit.classes_.tolist() == ["new", "old"] and bandit.pulls_.tolist() == [3, 4]
    labels = np.where(np.median(Y) < Y, "high", "low")
    padded = np.where(np.arange(N) % 5, labels, np.char.add(labels, " "))
    fitted = ThompsonBandit(random_state=0).partial_fit(Y[:, None], padded, classes=np.unique(padded))
    assert fitted.score(Y[:, None], padded) == accuracy_score(labels, fitted.predict(Y[:, None])) > 0.9
    with pytest.raises(ValueError, match="twice"):
        bandit.add_arm("new ")


@every_estimator
def test_sparse_frames_and_arrow_dictionaries(name):
    dummies = pd.get_dummies(CLEAN["town"], dtype=float).assign(price=CLEAN["price"])
    for dense in dummies, dummies.drop(columns="price"):
        for sparse in dense.astype(pd.SparseDtype(float, 0)), dense.astype({"Oslo": "Sparse[float]"}):
            assert_allclose(answers(name, sparse, sparse)[1], answers(name, dense, dense)[1], rtol=1e-6)
    frame = pl.from_pandas(CLEAN.assign(town=CLEAN["town"].where(np.arange(N) != 4)))
    table = pa.table(frame.cast({"town": pl.Categorical}))
    assert_allclose(answers(name, table, table)[1], answers(name, frame, frame)[1])


@pytest.mark.parametrize(
    "X",
    [
        pa.table({"tags": [{"a": 1}] * N}),
        pa.table({"tags": pa.array([[1, 2]] * N, pa.list_(pa.int8(), 2))}),
        pl.DataFrame({"tags": np.ones((N, 1))}),
        pd.DataFrame({"tags": [["a"]] * N}),
        pd.DataFrame({"tags": [(1.5, 2.5)] * N}),
        [{"tags": {"a": 1}}] * N,
    ],
)
def test_nested_columns_are_named(X):
    with pytest.raises(TypeError, match=r"column 'tags'.*columns of their own"):
        answers("linear", X, X)


@both_regressors
def test_targets_that_are_no_numbers_say_what_to_do(regressor):
    model = regressor().fit(Y[:, None], Y.astype(str))
    for call in model.fit, model.partial_fit, model.score:
        for y in CLEAN["town"], pl.Series(CLEAN["town"]).cast(pl.Categorical), ["$5"] * N:
            with pytest.raises(ValueError, match=r"y holds text such as.*Convert y.*FeatureGPClassifier"):
                call(Y[:, None], y)
    with_empty_rows = pd.read_csv(io.StringIO(CLEAN.assign(y=Y).to_csv(index=False) + ",,,\n,,,\n"))
    with pytest.raises(ValueError, match=r"2 of its values are missing.*empty rows"):
        model.fit(with_empty_rows.drop(columns="y"), with_empty_rows["y"])


def test_a_row_of_totals_is_refused():
    X = pd.concat([CLEAN, pd.DataFrame({"price": [CLEAN["price"].sum()], "town": "Total"})])
    for rows in X, X[20:]:
        with pytest.raises(ValueError, match=f"Row {len(rows) - 1} of X is a row of totals"):
            TableEncoder().fit(rows)
    assert "town=Total" in TableEncoder().fit(X.assign(price=range(N + 1))).get_feature_names_out()


@pytest.mark.parametrize("total", [1, 4])
def test_shares_as_weights_are_refused(total):
    weights, X = total * Y**2 / (Y**2).sum(), Y[:, None]
    for model in BayesianLinearRegressor(), FeatureGPRegressor(), FeatureGPClassifier(), ThompsonBandit():
        for method in "fit", "partial_fit":
            if hasattr(model, method):
                with pytest.raises(ValueError, match=f"sample_weight sums to {total} over 60 rows"):
                    getattr(model, method)(X, np.arange(N) % 2, sample_weight=weights)
    # Beside rows that count in full, small weights are what they say.
    model = BayesianLinearRegressor().fit(X, Y**2).partial_fit(X, Y, sample_weight=weights)
    joined = BayesianLinearRegressor().fit(np.r_[X, X], np.r_[Y**2, Y], np.r_[np.ones(N), weights])
    assert_array_equal(model.coef_.round(8), joined.coef_.round(8))


def test_a_vector_of_dates_as_text_is_one_column():
    model = BayesianLinearRegressor().fit(CLEAN["day"], Y)
    assert_allclose(model.predict(CLEAN["day"].dt.strftime("%d %B %Y").tolist()), model.predict(CLEAN["day"]))


def test_dicts_go_to_features_as_they_are():
    model, rows = FeatureGPRegressor(features=TableEncoder(), optimizer=None), SAVED["json"]()
    assert_allclose(model.fit(rows, Y).predict(rows[0]), model.fit(CLEAN, Y).predict(CLEAN[:1]))


def test_an_exact_key_is_not_overridden_by_a_respelled_one():
    def spec(features):
        return (
            ThompsonBandit(["a", "b"], arm_features=features).fit(None, ARMS, reward=ARMS == "a")._state.spec
        )

    features = {"a": [1.0], "b": [2.0]}
    assert_array_equal(spec(features | {"A": [9.0]}).arm_features, [[1], [2]])
    with pytest.raises(ValueError, match="unknown arm 'A'"):
        ThompsonBandit(["a", "b"], prior={"a": (1, 9), "A": (9, 1)}).select()


def test_a_sparse_frame_of_words_stays_sparse():
    words = pd.DataFrame(np.eye(4, 6), columns=["key", "no", "index", "id", "a", "b"])
    words = words.astype(pd.SparseDtype(float, 0))
    model = BayesianLinearRegressor().fit(words, [1, 2, 3, 4])
    # scikit-learn 1.6 makes such a frame dense itself.
    assert model._encoder is None and issparse(model._memory.summary.store.X) == issparse(
        check_array(words, accept_sparse="csr")
    )
