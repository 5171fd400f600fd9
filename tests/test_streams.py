"""The first batch of a stream decides nothing for good."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF

from skbayes import BayesianLinearRegressor, FeatureGPRegressor, ThompsonBandit

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (looks like an identifier|'Free' is read as a gap)")

N, FIRST = 120, 30
RNG = np.random.default_rng(0)
STEP, X_VALUES, NOISE = np.arange(N), RNG.uniform(0, 1, N), RNG.normal(0, 0.1, N)
IS_LATE, COIN, AMOUNT, EFFECTS = (
    STEP >= FIRST,
    RNG.random(N) < 0.5,
    RNG.uniform(-1, 1, N),
    RNG.normal(0, 3, 30),
)


def late(values, first=None):
    return [value if is_late else first for value, is_late in zip(values, IS_LATE, strict=True)]


# Each column, with its effect on the target.
COLUMNS = {
    "constant number": (late(7 + AMOUNT, 7), 4 * AMOUNT * IS_LATE),
    "constant level": (late(np.where(COIN, "web", "shop"), "shop"), 4 * COIN * IS_LATE),
    "constant placeholder": (late(np.where(COIN, "sale", "none"), "none"), 4 * COIN * IS_LATE),
    "a word, then prices": (late([f"${9 + a:.2f}" for a in AMOUNT], "Free"), 4 * AMOUNT.round(2) * IS_LATE),
    "digits, then postcodes": (late(np.where(COIN, "02134", "12345"), "12345"), 4 * COIN * IS_LATE),
    "empty, then numbers": (late(2020 + AMOUNT), 4 * AMOUNT * IS_LATE),
    "placeholders, then text": (
        late([f"{5 + a:.2f} kg" for a in AMOUNT], "?"),
        4 * AMOUNT.round(2) * IS_LATE,
    ),
    "empty, then dates": (
        late(pd.Timestamp("2024-06-01") + pd.to_timedelta(AMOUNT, "D")),
        4 * AMOUNT * IS_LATE,
    ),
    "empty, then durations": (late(pd.to_timedelta(2 + AMOUNT, "h")), 4 * AMOUNT * IS_LATE),
    "empty, then booleans": (late(COIN), 4 * COIN * IS_LATE),
    "empty, then levels": (late(np.where(COIN, "web", "shop")), 4 * COIN * IS_LATE),
    "empty, then distinct": (late([f"till {i % 30}" for i in STEP]), EFFECTS[STEP % 30] * IS_LATE),
    "distinct": ([f"till {i % 30}" for i in STEP], EFFECTS[STEP % 30]),
    "distinct integers": (500 + STEP % 30, (STEP % 30) / 4),
}


def table(case):
    values, effect = COLUMNS[case]
    return pd.DataFrame(
        {"x": X_VALUES, "till_id" if "integers" in case else "it": values}
    ), X_VALUES + effect + NOISE


def streamed(model, X, y, size, stop=N):
    for start in range(0, stop, size):
        model = pickle.loads(pickle.dumps(model)).partial_fit(
            X[start : start + size], y[start : start + size]
        )
    return model


@pytest.mark.parametrize("case", COLUMNS)
@pytest.mark.parametrize("size", [FIRST, 7])
@pytest.mark.slow
def test_the_linear_model_equals_a_fit_to_all_rows(case, size):
    X, y = table(case)
    model, expected = streamed(BayesianLinearRegressor(), X, y, size), BayesianLinearRegressor().fit(X, y)
    assert_allclose(model.predict_interval(X), expected.predict_interval(X), rtol=1e-5, atol=1e-5)
    assert model.score(X, y) > 0.99
    assert model._memory.held is None or not case.startswith("distinct")


@pytest.mark.parametrize("case", COLUMNS)
@pytest.mark.parametrize("kernel", [None, 1.0 * RBF()], ids=["codes", "indicators"])
def test_the_process_learns_the_column(case, kernel):
    X, y = table(case)
    model = streamed(FeatureGPRegressor(kernel, likelihood="gaussian"), X, y, FIRST, stop=90)
    expected = FeatureGPRegressor(kernel, likelihood="gaussian").fit(X[:90], y[:90])
    assert_allclose(model.predict(X[90:]), expected.predict(X[90:]), atol=0.1)
    assert model.score(X[90:], y[90:]) > 0.95


@pytest.mark.parametrize("values", [(0.0, 2.5), ("off", "on")])
def test_the_process_learns_a_late_column_from_single_rows(values):
    x = np.linspace(0, 6, 106)[np.random.default_rng(1).permutation(106)]
    is_on = np.arange(106) >= 100
    X, y = pd.DataFrame({"x": x, "it": np.where(is_on, *values[::-1])}), np.sin(x) + 3 * is_on + NOISE[:106]
    model = FeatureGPRegressor().fit(X[:100], y[:100])
    for row in range(100, 106):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    off, on = model.predict(pd.DataFrame({"x": x[100], "it": values}))
    assert on - off == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("case", COLUMNS)
def test_the_bandit_learns_the_column(case):
    X, y = table(case)
    bandit, rng = ThompsonBandit(["a", "b"], likelihood="gaussian"), np.random.default_rng(2)
    for start in [0, *[FIRST, 2 * FIRST, 3 * FIRST] * 8]:
        rows, arms = slice(start, start + FIRST), rng.choice(["a", "b"], FIRST)
        bandit.partial_fit(X[rows], arms, reward=np.where(arms == "a", y[rows], -y[rows]))
    errors = bandit.predict_reward(X[FIRST:]) - np.outer(y[FIRST:], [1, -1])
    assert errors.std() < 0.25 * y[FIRST:].std()


@pytest.mark.parametrize("regressor", [BayesianLinearRegressor, FeatureGPRegressor])
@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("start", ["2024-04-03", "2024-01-01"])
def test_the_order_of_day_and_month_waits_for_the_stream(regressor, form, start):
    days, y = pd.Timestamp(start) + pd.to_timedelta(STEP // 6, "D"), STEP // 6 + NOISE
    model = streamed(regressor(), pd.DataFrame({"day": days.strftime(form)}), y, 6)
    assert model.score(pd.DataFrame({"day": days}), y) > 0.999


@pytest.mark.parametrize("ids", [[f"A-{i}" for i in STEP], 1000 + STEP, [None] * 9 + [*STEP[9:]]])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(1, 40))
def test_an_identifier_is_ignored_however_the_stream_is_cut(ids, size):
    X, y = pd.DataFrame({"order_id": ids, "x": X_VALUES})[:50], (X_VALUES + NOISE)[:50]
    model, expected = streamed(BayesianLinearRegressor(), X, y, size, 50), BayesianLinearRegressor().fit(X, y)
    assert list(model.summary()["term"]) == ["(intercept)", "order_id", "x"]
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)


def test_rows_are_kept_for_an_identifier_only_up_to_a_limit(monkeypatch):
    monkeypatch.setattr("skbayes._utils.tables.schema.MAX_OPEN_ROWS", 50)
    X, y = pd.DataFrame({"order": [f"A-{i}" for i in STEP], "x": X_VALUES}), X_VALUES + NOISE
    model = streamed(BayesianLinearRegressor(), X, y, 10)
    assert b"A-" not in pickle.dumps(model) and model._memory.held is None
    assert_allclose(model.predict(X), BayesianLinearRegressor().fit(X[["x"]], y).predict(X[["x"]]))


@pytest.mark.parametrize("regressor", [BayesianLinearRegressor, FeatureGPRegressor])
def test_a_refused_batch_leaves_an_open_column_open(regressor):
    X, y = table("distinct")
    model = regressor().fit(X[:FIRST], y[:FIRST])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="negative"):
        model.partial_fit(X[FIRST:], y[FIRST:], sample_weight=-1)
    assert pickle.dumps(model) == before
    assert model.partial_fit(X[FIRST:], y[FIRST:]).score(X, y) > 0.99


@pytest.mark.parametrize("ids", [[f"A-{i}" for i in STEP], 1000 + STEP, [None] * 9 + [*STEP[9:]]])
def test_the_bandit_stops_reading_an_identifier_that_comes_row_by_row(ids):
    bandit = ThompsonBandit(["a"], likelihood="gaussian")
    for row in range(40):
        bandit.partial_fit({"user_id": ids[row], "x": X_VALUES[row]}, "a", reward=X_VALUES[row] + NOISE[row])
    rewards = bandit.predict_reward({"user_id": [ids[3], ids[-1]], "x": [0.5, 0.5]})
    assert rewards[0] == rewards[1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"half_life": 200}])
def test_the_bandit_reads_its_first_batch_again(options):
    X, y = table("distinct")
    arms, weights = np.where(COIN, "a", "b"), (STEP % 11 > 0) * 1.0

    def learned(X):
        bandit = ThompsonBandit(["a", "b"], likelihood="gaussian", **options)
        for rows in np.split(STEP, 4):
            bandit.partial_fit(X.iloc[rows], arms[rows], y[rows], weights[rows]).forget(1, half_life=9)
        return bandit.predict_reward(X)

    # As 0/1 columns, the tills are in use from the first row on.
    assert_allclose(learned(X), learned(pd.get_dummies(X, dtype=float)), atol=1e-6)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_bandit_corrects_the_order_of_day_and_month(form):
    days, y = pd.Timestamp("2024-04-03") + pd.to_timedelta(STEP // 6, "D"), STEP // 6 + NOISE
    bandit = ThompsonBandit(["a"], likelihood="gaussian")
    for rows in np.split(STEP, 20):
        bandit.partial_fit({"day": days[rows].strftime(form)}, ["a"] * 6, reward=y[rows])
    assert_allclose(bandit.predict_reward({"day": days})[:, 0], STEP // 6, atol=0.1)


def test_the_bandit_learns_a_late_column_after_its_arms_have_changed():
    X, y = table("distinct")
    bandit = ThompsonBandit(["b"], likelihood="gaussian").fit(X[:FIRST], ["b"] * FIRST, reward=y[:FIRST])
    bandit.add_arm("a").partial_fit(X[FIRST:], ["a"] * (N - FIRST), reward=y[FIRST:])
    assert (bandit.predict_reward(X)[:, 0] - y).std() < 0.1 * y.std()
