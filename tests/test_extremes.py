"""Few rows, values whose squares leave float64, and sizes that no memory holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone

from skbayes import BayesianLinearRegressor, Gaussian
from skbayes.features import FourierFeatures, GaussianFeatures, NeuralFeatures, ReLUFeatures

X = np.random.default_rng(0).normal(size=(30, 2))
y = X @ [1, -2] + np.sin(np.arange(30))
PRIORS = ["ridge", "ard", "flat", Gaussian([0, 0], 1)]
MAPS = [
    ReLUFeatures(3),
    GaussianFeatures(4, random_state=0),
    FourierFeatures(4, random_state=0),
    NeuralFeatures(4, n_iter_no_change=1, learning_rate=1e-6, random_state=0),
]


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 5])
def test_few_rows_give_a_finite_and_wide_deviation(prior, n_rows):
    n_rows += 3 * (prior == "flat")
    model = BayesianLinearRegressor(prior).fit(X[:n_rows], y[:n_rows])
    std = model.predict(X, return_std=True)[1]
    assert ((std > 0.1) & (std < 1000)).all()
    assert_allclose(model.predict(X, return_cov=True)[1].diagonal(), std**2)
    if n_rows > 1 and isinstance(prior, str):
        assert np.isfinite(model.predict_loo(X[:n_rows], y[:n_rows], return_std=True)).all()


@pytest.mark.parametrize("n_rows", [2, 3])
def test_without_a_variance_the_deviation_matches_the_t_interval(n_rows):
    model = BayesianLinearRegressor().fit(np.ones((n_rows, 1)), y[:n_rows])
    half_width = stats.t.ppf(0.975, n_rows - 1) * y[:n_rows].std(ddof=1) * np.sqrt(1 + 1 / n_rows)
    assert_allclose(model.predict([[1]], return_std=True)[1] * stats.norm.ppf(0.975), half_width)


@pytest.mark.parametrize("prior", PRIORS[:3])
@pytest.mark.parametrize("route", ["qr", "gram", "wide", "sparse"])
def test_the_linear_model_is_right_or_refuses(prior, route, monkeypatch):
    monkeypatch.setattr("skbayes._linear.rows.CHEAP_QR", 0 if route == "gram" else np.inf)
    rows = np.c_[X, np.zeros((30, 40))] if route == "wide" else X
    held = sparse.csr_array if route == "sparse" else np.asarray

    def predict(x_unit, y_unit):
        scaled = held(rows * np.r_[1, x_unit, np.ones(rows.shape[1] - 2)])
        model = BayesianLinearRegressor(prior).fit(scaled, y * y_unit)
        return np.array(model.predict(scaled, return_std=True)) / y_unit

    for units in (1e-120, 1), (1e140, 1), (1e100, 1e120), (1, 1e-80):
        assert_allclose(predict(*units), predict(1, 1), rtol=1e-5)
    for units in (1e-170, 1), (1e-155, 1), (1e200, 1), (1, 1e-170), (1, 1e200), (1e-120, 1e120):
        with pytest.raises(ValueError, match="rescale"):
            predict(*units)


def test_a_stream_keeps_tiny_rows_until_larger_ones_come():
    rows = np.r_[X[:10] * 1e-170, X[10:]]
    model = BayesianLinearRegressor().partial_fit(rows[:10], y[:10])
    with pytest.raises(ValueError, match="rescale"):
        model.predict(X)
    assert_allclose(model.partial_fit(rows[10:], y[10:]).coef_, clone(model).fit(rows, y).coef_)


def test_far_rows_and_unfitted_draws():
    model = BayesianLinearRegressor().fit(X, y)
    assert_allclose(model.predict(X * 1e200), X @ model.coef_ * 1e200)
    with pytest.raises(ValueError, match="X lies too far"):
        model.predict(X * 1e200, return_std=True)
    draw = BayesianLinearRegressor().sample_prior
    assert_allclose(draw(X * [1e-170, 1e200], random_state=0), draw(X, random_state=0))


@pytest.mark.parametrize("features", MAPS)
def test_feature_maps_do_not_depend_on_units(features):
    expected = clone(features).fit_transform(X, y)
    for units in [1e-170, 1e200], [1e250, 1]:
        assert_allclose(clone(features).fit_transform(X * units, y * units[0]), expected, atol=1e-5)
    zero, huge = (clone(features).fit_transform(np.c_[X, np.full(30, value)], y) for value in (0, 1.1e200))
    assert_allclose(huge, zero, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-170, 1e200])
def test_a_gaussian_does_not_depend_on_units(unit):
    plain = Gaussian([1, 2], [[1, 0.5], [0.5, 2]])
    scaled = plain * unit
    pairs = [
        (scaled + scaled, plain + plain),
        (scaled * scaled, plain * plain),
        ([1, -1] @ scaled, [1, -1] @ plain),
        (scaled.conditional(0, 3 * unit), plain.conditional(0, 3)),
        (scaled.observe([1 / unit, 0], 3, 1), plain.observe([1, 0], 3, 1)),
    ]
    for result, expected in pairs:
        assert_allclose([result.mean / unit, result.std / unit], [expected.mean, expected.std])
    assert_allclose(scaled.logpdf([0, unit]), plain.logpdf([0, 1]) - 2 * np.log(unit))


def test_a_gaussian_at_the_ends_of_float64():
    posterior = Gaussian(0, 1e200).observe([1], 3, noise=1e-170)
    assert_allclose([posterior.mean, posterior.std], [[3], [1e-85]])
    assert Gaussian(0, 1).logpdf(1e200) == -np.inf
    for overflow in lambda g: g.cov, lambda g: g * 1e200:
        with pytest.raises(ValueError, match="overflows"):
            overflow(Gaussian(0, 1) * 1e200)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda model: model.sample_y(X, np.int64(2**62)), "n_samples"),
        (lambda model: model.sample_prior(X, 10**12), "n_samples"),
        (lambda model: model.predict(np.zeros((10**5, 2)), return_cov=True), "return_cov"),
        (lambda model: model.fit(sparse.eye(3, 10**5), y[:3]).coef_cov_, "coef_cov_"),
        (lambda model: model.fit(X[:3], np.zeros((3, 10**5))), "columns of y"),
        (lambda _: Gaussian(np.zeros(10**6), 1), "mean"),
        (lambda _: Gaussian(0, 1).sample(10**12), "n_samples"),
        (lambda _: ReLUFeatures(10**12).fit(X), "n_knots"),
        (lambda _: FourierFeatures(10**12).fit(X), "n_components"),
        (lambda _: FourierFeatures(10**5).fit_transform(np.zeros((10**5, 1))), "n_components"),
        (lambda _: GaussianFeatures(10**6).fit(X[:, :1]), "n_centers"),
        (lambda _: NeuralFeatures(10**7).fit(np.zeros((10**4, 1)), np.zeros(10**4)), "hidden_layer_sizes"),
    ],
)
def test_sizes_past_memory_name_their_parameter(call, name):
    with pytest.raises(ValueError, match=f"GB.*{name}"):
        call(BayesianLinearRegressor().fit(X, y))
