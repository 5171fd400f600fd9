"""BayesianForecaster on many items."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skbayes import BayesianForecaster

DAYS = pd.date_range("2024-01-01", periods=63)
WEEK = np.array([0.8, 0.9, 0.9, 1.0, 1.2, 1.6, 0.6])[np.arange(63) % 7]


def shops(n_items, seed=0, noise=0.1, common=0.0):
    """Return a long frame with a price, the mean of its targets, and those."""
    rng = np.random.default_rng(seed)
    names = [f"Shop {k:02}" for k in range(n_items)]
    X = pd.DataFrame({"day": np.tile(DAYS, n_items), "shop": np.repeat(names, 63)})
    X["price"] = rng.uniform(8, 12, len(X)).round(2)
    truth = np.outer(rng.lognormal(4, 1, n_items), WEEK).ravel() * (X.price.to_numpy() / 10) ** -2
    return (
        X,
        truth,
        truth * np.exp(rng.normal(0, noise, len(X)) + np.tile(rng.normal(0, common, 63), n_items)),
    )


X, TRUTH, Y = shops(4)
PAST = (X.day < DAYS[56]).to_numpy()


@pytest.fixture(scope="module")
def model():
    return BayesianForecaster(series="shop").fit(X[PAST], Y[PAST])


def test_each_item_is_forecast_at_its_own_level_and_its_components_add_up(model):
    mean = model.predict(X[~PAST])
    assert_allclose(mean, TRUTH[~PAST], rtol=0.15)
    assert_allclose(sum(model.predict_components(X[~PAST]).values()), mean)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[~PAST][::-5]), mean[::-5])


@pytest.mark.parametrize(
    "form",
    [
        lambda X, y: (X[::-1], y[::-1]),
        lambda X, y: (pl.from_pandas(X), pl.Series(y)),
        lambda X, y: (X.astype(str), y.astype(str)),
        lambda X, y: (X.set_index(["day", "shop"]), y),
        lambda X, y: (X.reset_index(drop=True).reindex(range(len(X) + 3)), [*y, None, None, None]),
    ],
    ids=["reversed", "polars", "text", "index", "empty rows"],
)
def test_any_form_of_the_data_gives_the_same_forecast(model, form):
    other = BayesianForecaster(series="shop").fit(*form(X[PAST], Y[PAST]))
    future = X[~PAST].assign(shop=X.shop.str.upper())
    assert_allclose(other.predict(future, True), model.predict(X[~PAST], True), rtol=1e-6)
    assert_allclose(other.predict(other.future(2)), model.predict(model.future(2)), rtol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=2, phases=[Phase.generate])
@given(st.floats(-9, 9), st.floats(-9, 9))
def test_the_forecast_does_not_depend_on_units(model, log_x, log_y):
    scaled = X.assign(price=X.price * 10**log_x)
    other = BayesianForecaster(series="shop").fit(scaled[PAST], Y[PAST] * 10**log_y)
    assert_allclose(other.predict(scaled[~PAST]) / 10**log_y, model.predict(X[~PAST]), rtol=1e-5)


def test_partial_fit_with_a_new_item_gives_what_fit_gives(model):
    first = PAST & (X.day < DAYS[50]) & (X.shop != "Shop 00")
    stream = BayesianForecaster(series="shop").fit(X[first], Y[first])
    stream.partial_fit(X[PAST & ~first], Y[PAST & ~first])
    assert_allclose(stream.predict(X[~PAST], True), model.predict(X[~PAST], True), rtol=1e-6)


def test_an_item_of_four_days_borrows_the_week_and_the_effect_of_the_price():
    X, truth, y = shops(8, noise=0.05)
    is_short, is_past = X.shop == "Shop 00", X.day < DAYS[56]
    seen = is_past & (~is_short | (X.day >= DAYS[52]))
    model = BayesianForecaster(series="shop").fit(X[seen], y[seen])
    assert_allclose(model.predict(X[is_short & ~is_past]), truth[is_short & ~is_past], rtol=0.12)


def test_an_unseen_item_has_the_shared_shape_at_any_level(model):
    new = X[~PAST][:7].assign(shop="New", price=10.0)
    mean, (lower, upper) = model.predict(new), model.predict_interval(new).T
    assert_allclose(mean / mean.mean(), WEEK[:7], rtol=0.15)
    levels = pd.Series(Y).groupby(X.shop).mean()
    assert lower.mean() < levels.min() < levels.max() < upper.mean()


def test_items_that_are_not_alike_keep_to_themselves():
    rng = np.random.default_rng(0)
    truths = [100 * WEEK, 100 * WEEK[::-1], np.full(63, 1000.0), np.full(63, 5.0), np.zeros(63)]
    y = np.concatenate([t + rng.normal(0, s, 63) for t, s in zip(truths, [3, 3, 2, 0, 0], strict=True)])
    frame = pd.DataFrame({"day": np.tile(DAYS, 5), "item": np.repeat([7, 3, 9, 1, 2], 63)})
    is_past = frame.day < DAYS[56]
    mean, std = (
        BayesianForecaster(series="item").fit(frame[is_past], y[is_past]).predict(frame[~is_past], True)
    )
    assert_allclose(mean, np.concatenate(truths)[~is_past], atol=7)
    assert std.max() < 8


def test_a_typo_in_one_item_is_listed_and_does_not_reach_the_others():
    y = Y.copy()
    y[55] *= 100
    spoiled = BayesianForecaster(series="shop").fit(X[PAST], y[PAST])
    assert abs(spoiled.predict(X[~PAST]) / TRUTH[~PAST] - 1).mean() < 0.07
    assert (list(spoiled.summary()["row"]), spoiled.summary()["item"]) == ([55], ["Shop 00"])


def test_a_closed_day_is_shared_with_an_item_that_has_not_yet_had_one():
    y, seen = (
        Y * (X.day.dt.day_of_week < 6),
        PAST & ((X.shop != "Shop 00") | X.day.between(DAYS[49], DAYS[53])),
    )
    sundays = X[X.day == DAYS[62]]
    assert BayesianForecaster(series="shop").fit(X[seen], y[seen]).predict(sundays).max() < 0.05 * Y.mean()


def test_zeros_before_each_items_launch_do_not_lower_its_forecast():
    y = Y * (X.day >= DAYS[[10, 20, 30, 40]].repeat(63))
    model = BayesianForecaster(series="shop").fit(X[PAST], y[PAST])
    assert abs(model.predict(X[~PAST]) / TRUTH[~PAST] - 1).mean() < 0.08


def test_a_total_over_items_allows_for_what_they_share():
    X, _, y = shops(6, noise=0.03, common=0.15)
    model = BayesianForecaster(series="shop").fit(X, y)
    day = model.future(1).assign(price=10.0)
    covariance, draws = (
        model.predict(day, return_cov=True)[1],
        model.sample_y(day, 20_000, 0, include_noise=True),
    )
    stds = np.sqrt(covariance.diagonal())
    assert (covariance / stds / stds[:, None]).min() > 0.7
    assert draws.sum(axis=0).std() == pytest.approx(np.sqrt(covariance.sum()), rel=0.1)
    mean, lower, upper = model.predict_total(day)
    assert (upper - lower) / 2 / mean == pytest.approx(1.96 * 0.15, rel=0.35)
