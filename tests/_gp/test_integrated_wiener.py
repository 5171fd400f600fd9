import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import make_smoothing_spline
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel

from skbayes.kernels import IntegratedWiener


def noisy_sine(n=40):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 6, n))
    return x, np.sin(x) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize(("a", "b"), [(1.5, 4.0), (4.0, 1.5), (2.0, 2.0), (1.0, 3.0)])
def test_covariance_is_that_of_ramps_with_white_noise_weights(a, b):
    expected = 0.7**2 * quad(lambda knot: (a - knot) * (b - knot), 1, min(a, b))[0]
    assert_allclose(IntegratedWiener(0.7, origin=1.0)([[a]], [[b]]), [[expected]], atol=1e-12)


def test_left_of_the_origin_is_an_independent_mirror_image():
    kernel, X = IntegratedWiener(), np.array([[0.5], [2.0]])
    assert_allclose(kernel(-X), kernel(X))
    assert not kernel(-X, X).any()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-50, 50), min_size=1, max_size=12), st.floats(-60, 60))
def test_matrix_is_positive_semidefinite_with_the_stated_diagonal(times, origin):
    kernel, X = IntegratedWiener(2.0, origin=origin), np.array(times)[:, None]
    K = kernel(X)
    assert np.linalg.eigvalsh(K).min() >= -1e-12 * K.max() - 1e-300
    assert_allclose(kernel.diag(X), K.diagonal())


def test_gradient_matches_finite_differences():
    kernel, X = IntegratedWiener(0.7), np.array([[0.3], [1.0], [2.5]])
    above, below = (kernel.clone_with_theta(kernel.theta + step)(X) for step in (1e-6, -1e-6))
    assert_allclose(kernel(X, eval_gradient=True)[1][..., 0], (above - below) / 2e-6, rtol=1e-7)
    assert IntegratedWiener(0.7, "fixed")(X, eval_gradient=True)[1].shape == (3, 3, 0)


@pytest.mark.parametrize("origin", [None, -2.0, 3.0])
def test_with_a_vague_trend_it_is_the_smoothing_spline_in_scikit_learns_gp(origin):
    x, y = noisy_sine()
    kernel = IntegratedWiener(0.5, origin=origin) + 1e5 * DotProduct()
    model = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None).fit(x[:, None], y)
    grid = np.linspace(x[0], x[-1], 50)
    assert_allclose(model.predict(grid[:, None]), make_smoothing_spline(x, y, lam=0.04)(grid), atol=1e-5)


def test_scikit_learn_learns_the_amplitude():
    x, y = noisy_sine()
    kernel = IntegratedWiener(20.0, origin=-3.0) + WhiteKernel(0.01, "fixed")
    model = GaussianProcessRegressor(kernel).fit(x[:, None], y)
    assert 0.2 < model.kernel_.k1.amplitude < 2
    assert repr(clone(kernel).k1) == "IntegratedWiener(amplitude=20, origin=-3)"


def test_bad_input_names_the_cause():
    with pytest.raises(ValueError, match="one input column"):
        IntegratedWiener()(np.ones((3, 2)))
    with pytest.raises(ValueError, match="origin must be"):
        IntegratedWiener(origin=np.nan)([[1.0]])
    with pytest.raises(ValueError, match="Y is None"):
        IntegratedWiener()([[1.0]], [[1.0]], eval_gradient=True)
