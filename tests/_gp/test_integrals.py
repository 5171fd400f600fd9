"""integrate, against dense Gaussian quadrature of the posterior."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk

from skbayes import FeatureGPRegressor, Gaussian
from skbayes._gp.fitting.calibration import Calibration
from skbayes.features import FourierFeatures

BOX = [(0.2, 1.5), (-0.5, 2.0)]
NORMAL = Gaussian([1.0, 0.5], [[0.09, 0.05], [0.05, 0.16]])


def sample(n_columns=2, n_rows=25):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.1 * rng.normal(size=n_rows)


def fixed(kernel, n_columns=2, **settings):
    model = FeatureGPRegressor(
        kernel, noise_variance=0.01, mean=1.0, optimizer=None, random_state=0, **settings
    )
    return model.fit(*sample(n_columns))


def by_quadrature(model, over, order=24):
    """Return the mean and the standard deviation from a product of Gauss's rules."""
    is_normal = isinstance(over, Gaussian)
    n_columns = len(over.mean if is_normal else over)
    rule = np.polynomial.hermite_e.hermegauss if is_normal else np.polynomial.legendre.leggauss
    nodes, weights = (np.stack(np.meshgrid(*[v] * n_columns), -1).reshape(-1, n_columns) for v in rule(order))
    weights = weights.prod(axis=1) / weights.prod(axis=1).sum()
    if is_normal:
        points = over.mean + nodes @ np.linalg.cholesky(over.cov).T
    else:
        points = np.mean(over, axis=1) + nodes * np.ptp(over, axis=1) / 2
    mean, cov = model.predict(points, return_cov=True, include_noise=False)
    return weights @ mean, np.sqrt(weights @ cov @ weights)


@pytest.mark.parametrize("over", [BOX, NORMAL], ids=["box", "normal"])
@pytest.mark.parametrize(
    ("kernel", "tolerance"),
    [
        (2.0 * sk.RBF([0.7, 1.5]), 1e-7),
        (sk.Matern([0.7, 1.5], nu=2.5) + sk.DotProduct(0.5), 1e-3),
        (sk.Matern(1.0, nu=1.5), 1e-2),
        (sk.Matern(1.0, nu=200), 1e-7),
        (sk.RationalQuadratic(1.0, 0.01), 0.1),
        (sk.RationalQuadratic(1.0, 1e5), 1e-6),
    ],
    ids=str,
)
def test_closed_forms(kernel, tolerance, over):
    model = fixed(kernel)
    assert_allclose(model.integrate(over, return_std=True), by_quadrature(model, over), rtol=tolerance)


@pytest.mark.parametrize("nu", [0.2, 0.5])
def test_rough_kernels(nu):
    model = fixed(sk.Matern(1.0, nu=nu), n_columns=1)
    assert_allclose(model.integrate(BOX[:1], True), by_quadrature(model, BOX[:1], order=600), rtol=0.01)


@pytest.mark.parametrize("solver", ["cg", "inducing", "fourier", "kalman", "neighbors"])
def test_every_solver(solver):
    model = fixed(sk.Matern(1.0, nu=2.5), n_columns=1, solver=solver)
    assert_allclose(model.integrate(BOX[:1], True), by_quadrature(model, BOX[:1], order=100), rtol=0.01)


def test_the_calibration_of_the_neighbours_widens_an_integral_too():
    model = fixed(sk.Matern(1.0, nu=2.5), n_columns=1, solver="neighbors")
    plain = model.integrate(BOX[:1], True)[1]
    model._posteriors[0].calibration = Calibration(signal=4.0)
    assert model.integrate(BOX[:1], True)[1] == pytest.approx(2 * plain, rel=0.01)


@pytest.mark.parametrize("over", [BOX, NORMAL], ids=["box", "normal"])
@pytest.mark.parametrize("case", ["product", "features", "lognormal"])
def test_without_a_closed_form(case, over):
    X, y = sample()
    model = {
        "product": lambda: fixed(sk.RBF(1.0) * sk.DotProduct(1.0)),
        "features": lambda: FeatureGPRegressor(features=FourierFeatures(10), random_state=0).fit(X, y),
        "lognormal": lambda: FeatureGPRegressor(likelihood="lognormal").fit(X, np.exp(y)),
    }[case]()
    (mean, std), expected = model.integrate(over, return_std=True), by_quadrature(model, over)
    assert abs(mean - expected[0]) < 0.15 * std
    assert std == pytest.approx(expected[1], rel=0.05)
    assert model.integrate(over) == mean


def test_the_numerical_error_is_in_the_std():
    # The posterior is nearly exact, so the error of the averaging is all that is left.
    X = np.random.default_rng(0).uniform(size=(200, 8))
    kernel = sk.DotProduct(1.0) ** 2
    model = FeatureGPRegressor(kernel, noise_variance=1e-11, mean=0, optimizer=None).fit(
        X, X.sum(axis=1) ** 2
    )
    mean, std = model.integrate([(0, 1)] * 8, return_std=True)
    assert 1e-8 < abs(mean - (16 + 8 / 12)) < 4 * std < 1e-2


@given(st.floats(0.05, 0.95))
@settings(max_examples=4, deadline=None, derandomize=True)
def test_the_halves_of_a_box_average_to_the_whole(share):
    model, cut = fixed(sk.Matern([0.7, 1.5], nu=1.5)), 2 * share
    left, right = model.integrate([(0, cut), (0, 1)]), model.integrate([(cut, 2), (0, 1)])
    assert share * left + (1 - share) * right == pytest.approx(model.integrate([(0, 2), (0, 1)]), rel=1e-10)


def test_a_measure_on_one_point_gives_the_prediction():
    model = fixed(sk.Matern(1.0, nu=0.5))
    expected = np.ravel(model.predict([[1.0, 0.3]], return_std=True, include_noise=False))
    for over in [(1, 1), (0.3, 0.3)], Gaussian([1, 0.3], 0):
        assert_allclose(model.integrate(over, return_std=True), expected, rtol=1e-8)


@pytest.mark.slow
def test_dates_names_gaps_and_outputs():
    days = pd.date_range("2024-01-01", periods=21)
    frame = pd.DataFrame({"day": days, "dose": [np.nan, *np.tile([0.0, 1.0, 2.0, 3.0], 5)]})
    y = np.arange(21) + frame.dose.fillna(0)
    model = FeatureGPRegressor(likelihood="gaussian").fit(frame, np.column_stack([y, -y]))
    mean = model.integrate({"dose": (1, 3), "day": (days[4], days[16])})
    assert_allclose(mean, [12, -12], atol=0.1)
    assert_allclose(model.integrate([(days[4].date(), np.datetime64("2024-01-17")), (1, 3)]), mean)
    with pytest.raises(ValueError, match="one level of column 'shop'"):
        FeatureGPRegressor().fit(frame.assign(shop=["a", "b", "c"] * 7), y).integrate([(0, 1)] * 3)


@pytest.mark.parametrize(
    "over", [[(0, 1)], [(1, 0), (0, 1)], [(0, np.inf), (0, 1)], "box", {"a": (0, 1)}, None, Gaussian(0, 1)]
)
def test_a_bad_measure_is_refused(over):
    with pytest.raises(ValueError, match=r"^over "):
        fixed(sk.RBF(1.0)).integrate(over)


@pytest.mark.parametrize("side", [(2024, 2025), np.array([0.0, 1.0])])
def test_numbers_are_refused_as_the_ends_of_dates(side):
    days = pd.date_range("2024", periods=10)
    with pytest.raises(ValueError, match="over must give dates for column 'day'"):
        FeatureGPRegressor(likelihood="gaussian").fit(days.to_frame(name="day"), range(10)).integrate([side])


def test_a_category_is_held_at_a_level():
    X, y = sample(1, 30)
    frame = pd.DataFrame({"x": X[:, 0], "shop": ["a", "b", "c"] * 10})
    model = FeatureGPRegressor(1.0 * sk.RBF(), likelihood="gaussian").fit(frame, y + (frame.shop == "b"))
    grid = pd.DataFrame({"x": (np.arange(400) + 0.5) / 200, "shop": "b"})
    mean, cov = model.predict(grid, return_cov=True, include_noise=False)
    found = model.integrate({"shop": "b", "x": (0, 2)}, return_std=True)
    assert_allclose(found, [mean.mean(), cov.mean() ** 0.5], rtol=1e-4)
