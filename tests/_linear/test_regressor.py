"""Invariants that hold whatever the prior and the shape."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import BayesianLinearRegressor, Gaussian

quick = settings(derandomize=True, deadline=None, max_examples=8)
seeds = given(seed=st.integers(0, 10**6))
CASES = [
    ("ridge", 30, 4),
    ("ridge", 12, 25),
    ("ard", 30, 4),
    ("ard", 12, 25),
    ("flat", 30, 4),
    ("given", 30, 4),
    ("given", 12, 25),
]
every_case = pytest.mark.parametrize(("prior", "n", "p"), CASES)


def make_case(prior, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 4, p)) * (rng.random((n + 4, p)) < 0.7)
    y = 3 * X[:n, 0] - 2 * X[:n, 1] + rng.normal(size=n)
    return BayesianLinearRegressor(Gaussian(np.ones(p), 2) if prior == "given" else prior), X[:n], y, X[n:]


def assert_same(model, other, X, rtol=1e-6):
    assert_allclose(
        model.predict(X, return_std=True), other.predict(X, return_std=True), rtol=rtol, atol=1e-9
    )
    assert_allclose(model.coef_interval(), other.coef_interval(), rtol=rtol, atol=1e-8)
    assert_allclose(model.log_marginal_likelihood_value_, other.log_marginal_likelihood_value_, rtol=rtol)


@parametrize_with_checks(
    [BayesianLinearRegressor(), BayesianLinearRegressor("ard"), BayesianLinearRegressor(likelihood="student")]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("prior", "n", "p"), CASES[:5])
@quick
@seeds
def test_units_and_offsets_do_not_matter(prior, n, p, seed):
    model, X, y, X_new = make_case(prior, n, p, seed)
    rng = np.random.default_rng(seed)
    units, offsets, y_unit = (
        10 ** rng.uniform(-9, 9, p),
        rng.choice([0, 1e3, 1.7e9], p),
        10 ** rng.uniform(-9, 9),
    )
    moved = clone(model).fit((X + offsets) * units, (y + 1e6) * y_unit)
    mean, std = np.array(moved.predict((X_new + offsets) * units, return_std=True)) / y_unit
    assert_allclose([mean - 1e6, std], model.fit(X, y).predict(X_new, return_std=True), atol=1e-4)
    assert_allclose(
        moved.log_marginal_likelihood_value_ + n * np.log(y_unit),
        model.log_marginal_likelihood_value_,
        atol=1e-4,
    )


@every_case
@quick
@seeds
def test_any_chunks_equal_one_fit(prior, n, p, seed):
    model, X, y, X_new = make_case(prior, n, p, seed)
    rng, streamed = np.random.default_rng(seed), clone(model)
    counts, scales = rng.integers(0, 4, n), rng.uniform(0.5, 2, n)
    for i, rows in enumerate(np.split(rng.permutation(n), np.unique([1, 2, *rng.integers(1, n, 3)]))):
        streamed.partial_fit(
            sparse.csr_array(X[rows]) if (i + seed) % 2 else X[rows], y[rows], counts[rows], scales[rows]
        )
    assert_same(streamed, model.fit(X, y, counts, scales), X_new, rtol=1e-4 if prior == "ard" else 1e-5)


@every_case
def test_weights_count_rows(prior, n, p):
    model, X, y, X_new = make_case(prior, n, p)
    counts = np.arange(n) % 3
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same(model.fit(X, y, counts), repeated, X_new, rtol=1e-3)


@every_case
def test_every_container_gives_the_same_model(prior, n, p):
    model, X, y, X_new = make_case(prior, n, p)
    X, X_new = (X * 10).round(), (X_new * 10).round()
    X[:, 2] += 1e6
    X_new[:, 2] += 1e6
    expected = clone(model).fit(X, y).predict(X_new, return_cov=True)
    for convert in (
        sparse.csc_matrix,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
        np.float32,
        np.int32,
        np.ndarray.tolist,
    ):
        mean, cov = model.fit(convert(X), y.tolist()).predict(convert(X_new), return_cov=True)
        assert_allclose(mean, expected[0], rtol=1e-6)
        assert_allclose(cov, expected[1], rtol=1e-5, atol=1e-7)
        assert_allclose(model.predict(convert(X_new), return_std=True)[1] ** 2, cov.diagonal())


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_gram_routes_match_qr(monkeypatch, convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 100)) * (rng.random((3000, 100)) < 0.01)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + np.arange(3000), 0.1, X[:, 3]
    y, scales = X[:, 3] + 1e-3 * X[:, 0] + rng.normal(size=3000), rng.uniform(0.5, 2, 3000)
    monkeypatch.setattr("skbayes._linear.rows.CHEAP_QR", 0)
    fast = BayesianLinearRegressor().fit(convert(X[:1000]), y[:1000], noise_scale=scales[:1000])
    fast.partial_fit(convert(X[1000:]), y[1000:], noise_scale=scales[1000:])
    monkeypatch.setattr("skbayes._linear.rows.CHEAP_QR", np.inf)
    assert_same(fast, BayesianLinearRegressor().fit(X, y, noise_scale=scales), X[:5])


@every_case
def test_outputs_are_fitted_apart(prior, n, p):
    model, X, y, X_new = make_case(prior, n, p)
    Y = np.c_[y, 1e3 * (X[:, 3] + np.cos(np.arange(n)))]
    model.fit(X, Y)
    singles = [clone(model).fit(X, column) for column in Y.T]
    assert_allclose(model.coef_cov_, [single.coef_cov_ for single in singles], atol=1e-9)
    assert_allclose(model.coef_interval(), [single.coef_interval() for single in singles])
    assert_allclose(
        model.predict_interval(X_new), np.stack([s.predict_interval(X_new) for s in singles], axis=1)
    )
    assert_allclose(
        model.log_marginal_likelihood_value_, sum(s.log_marginal_likelihood_value_ for s in singles)
    )
    assert model.sample_y(X_new, 3).shape == (4, 2, 3)
    assert model.summary()["output"] == [0] * (p + 1) + [1] * (p + 1)


@every_case
@pytest.mark.parametrize("include_noise", [False, True])
def test_draws_match_the_joint_prediction(prior, n, p, include_noise):
    model, X, y, X_new = make_case(prior, n, p)
    model.fit(X, y, noise_scale=np.linspace(1, 2, n))
    mean, cov = model.predict(X_new, return_cov=True, include_noise=include_noise)
    draws = model.sample_y(X_new, 40_000, 0, include_noise)
    assert_allclose(draws.mean(axis=1), mean, atol=0.03 * np.sqrt(cov.max()))
    assert_allclose(np.cov(draws), cov, atol=0.05 * cov.max())


def test_prior_draws():
    model, X, y, _ = make_case("ridge", 6, 3)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(np.cov(model.sample_prior(X, 40_000, 0)), Z @ Z.T, atol=0.15)
    draws = model.fit(X, y).sample_prior(X, 40_000, 0)
    assert_allclose(draws.mean(axis=0), y.mean())
    assert_allclose(draws.var(axis=1), (X - X.mean(axis=0)) ** 2 @ model.prior_variance_, rtol=0.05)
    with pytest.raises(ValueError, match="no draws"):
        BayesianLinearRegressor("flat").sample_prior(X)


@pytest.mark.parametrize(
    ("prior", "n", "p", "noise"), [("flat", 12, 3, None), ("ridge", 12, 3, 0.5), ("ridge", 8, 20, 0.5)]
)
def test_leave_one_out_matches_refits(prior, n, p, noise):
    model, X, y, _ = make_case(prior, n, p)
    counts, scales = 1 + np.arange(n) % 2, np.linspace(0.5, 2, n)
    mean, std = (
        model.set_params(noise_variance=noise).fit(X, y, counts, scales).predict_loo(X, y, return_std=True)
    )
    held = clone(model).set_params(prior=prior if prior == "flat" else Gaussian(0, model.prior_variance_))
    for row in range(n):
        held.fit(X, y, counts * (np.arange(n) != row), scales)
        (expected,), (latent,) = held.predict(X[[row]], return_std=True, include_noise=False)
        noise_part = held.predict(X[[row]], return_std=True)[1][0] ** 2 - latent**2
        assert_allclose([mean[row], std[row] ** 2], [expected, latent**2 + scales[row] ** 2 * noise_part])
    with pytest.raises(ValueError, match="these differ"):
        model.predict_loo(X, y + 1)


@pytest.mark.parametrize("prior", ["ridge", "ard"])
@pytest.mark.parametrize("n", [10, 40])
def test_constant_and_repeated_columns(prior, n):
    model, X, y, _ = make_case(prior, n, 4)
    wide = np.c_[X, X, np.full(n, 0.1), np.zeros(n)]
    model.fit(wide, y)
    assert model.coef_[-2:].tolist() == [0, 0]
    assert model.score(wide, y) > 0.5
    assert np.isfinite(model.predict(wide, return_std=True)).all()


@pytest.mark.parametrize("prior", ["ridge", "ard", "flat", Gaussian([0, 0], 10)])
def test_exact_and_constant_targets(prior):
    X = np.random.default_rng(0).normal(size=(20, 2))
    for y in X @ [1, 2] + 3, np.full(20, 0.1), np.zeros(20):
        model = BayesianLinearRegressor(prior).fit(X, y)
        assert_allclose(model.predict_interval(X), np.c_[y, y], atol=1e-5)
        assert np.isfinite(model.log_predictive_density(X, y)).all()
    assert_allclose(BayesianLinearRegressor(prior).fit(np.ones((4, 2)), [1, 2, 3, 4]).predict([[1, 1]]), 2.5)


def test_one_row_gives_its_value_and_no_bounds():
    model = BayesianLinearRegressor().fit([[1, 2]], [5])
    assert model.predict_interval([[0, 0]]).tolist() == [[-np.inf, np.inf]]
    # The row and the new one each have noise of the size of y, and t(1) has its 97.5% point at 12.706.
    assert_allclose(model.predict([[0, 0]], return_std=True), [[5], [5 * 2**0.5 * 12.706 / 1.96]], rtol=1e-4)
    assert "inf" in repr(model.summary())


def test_streaming_state_stops_growing():
    model, X, y, _ = make_case("ridge", 50, 4)
    sizes = [len(pickle.dumps(model.partial_fit(X, y, np.arange(50)))) for _ in range(20)]
    assert max(sizes) - min(sizes) < 16


def test_flat_streams_until_it_has_enough_rows():
    model, X, y, _ = make_case("flat", 10, 4)
    with pytest.raises(ValueError, match="too few rows: it needs 6"):
        model.fit(X[:5], y[:5])
    model.partial_fit(X[:5], y[:5])
    with pytest.raises(NotFittedError, match="too few rows"):
        model.predict(X)
    assert_same(model.partial_fit(X[5:], y[5:]), clone(model).fit(X, y), X)


def test_a_borrowed_x_that_changes_is_noticed(monkeypatch):
    model, X, y, X_new = make_case("ridge", 5, 20)
    expected = model.fit(X, y).predict(X_new, return_std=True)
    X *= 2
    assert_allclose(model.predict(X_new, return_std=True), expected)
    monkeypatch.setattr("skbayes._linear.rows.LARGEST_COPY", 0)
    restored = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_same(restored, model, X_new)
    X[0, 0] += 1
    with pytest.raises(ValueError, match="changed in place"):
        model.predict(X_new, return_std=True)


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[np.inf, 0], [0, 0]]}, "X contains infinity"),
        ({"X": sparse.csr_array([[np.nan, 0], [0, 0]])}, "X contains NaN"),
        ({"X": [[np.nan, 0], [0, 0]], "y": [0, 1e200]}, "overflow"),
        ({"X": [[1e200, 0], [0, 0]]}, "overflow"),
        ({"y": [0, np.inf]}, "y contains infinity"),
        ({"y": np.array([1, "NaT"], "timedelta64[s]")}, "y holds dates or durations"),
        ({"sample_weight": [1, -1]}, "sample_weight has negative"),
        ({"noise_scale": [1, 0]}, "noise_scale must be positive"),
    ],
)
def test_a_refused_update_changes_nothing(started, change, message):
    model, X, y, _ = make_case("ridge", 10, 2)
    before = pickle.dumps(model.partial_fit(X, y) if started else model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": X[:2], "y": y[:2], **change})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"prior": "lasso"}, "prior must be"),
        ({"prior": np.ones(2)}, "prior must be"),
        ({"prior": Gaussian(np.zeros(3), 1)}, "prior has 3 variables, but X has 2"),
        ({"noise_variance": 0}, "noise_variance"),
        ({"noise_variance": np.nan}, "noise_variance"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        BayesianLinearRegressor(**params).fit(np.eye(2), [0, 1])


def test_oversized_input_is_refused():
    with pytest.raises(ValueError, match="reduce the columns"):
        BayesianLinearRegressor().fit(sparse.eye_array(30_000), np.ones(30_000))


def test_normalised_weights_are_refused():
    model, X, y, _ = make_case("ridge", 10, 2)
    with pytest.raises(ValueError, match="counts rows"):
        model.fit(X, y, np.full(10, 0.1))


def test_noise_scale_is_routed():
    model, X, y, _ = make_case("ridge", 20, 2)
    scales = np.linspace(1, 5, 20)
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(noise_scale=True)
        folds = cross_validate(model, X, y, cv=2, params={"noise_scale": scales}, return_estimator=True)
    assert_same(folds["estimator"][0], model.fit(X[10:], y[10:], noise_scale=scales[10:]), X)


def test_summary_names_columns_and_escapes_them():
    model, X, y, _ = make_case("ridge", 20, 2)
    report = model.fit(pd.DataFrame(X, columns=["age", "<b>"]), y).summary()
    assert report["term"] == ["(intercept)", "age", "<b>"]
    assert_allclose(report["mean"], [model.intercept_, *model.coef_])
    assert "&lt;b&gt;" in report._repr_html_()


def test_dates_of_any_resolution_are_seconds():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20), "other": np.arange(20) % 3})
    model = BayesianLinearRegressor("flat").fit(frame, np.arange(20))
    assert_allclose(model.coef_[0], 1 / 86_400)
    assert_allclose(model.predict(frame.astype({"day": "datetime64[s]"})), np.arange(20), atol=1e-9)


def test_named_outputs_keep_their_order_and_name_the_summary():
    model, X, y, _ = make_case("ridge", 10, 2)
    Y = pd.DataFrame({"u": y, "v": -y})
    assert model.partial_fit(X, Y).summary()["output"] == list("uuuvvv")
    with pytest.raises(ValueError, match="earlier rows had"):
        model.partial_fit(X, Y[["v", "u"]])


def test_coefficients_do_not_outlive_their_posterior():
    model = BayesianLinearRegressor("flat").fit([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [0, 1, 3])
    assert not hasattr(model.partial_fit([[0, 1, 1]], [2]), "coef_")


def test_what_rounding_would_swallow_is_reported():
    model, X, y, _ = make_case("ridge", 10, 2)
    with pytest.raises(ValueError, match="rescale"):
        model.fit(X, y * 1e-110)
    with pytest.warns(UserWarning, match="millionth"):
        model.fit(X, y, noise_scale=[1e-8] + [1] * 9)
