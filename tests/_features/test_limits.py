"""Finite features tend to kernels, and the integrated Wiener kernel gives the smoothing spline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct

from skbayes import FeatureGPRegressor
from skbayes.features import GaussianFeatures, ReLUFeatures
from skbayes.kernels import IntegratedWiener

RNG = np.random.default_rng(0)
X = np.sort(np.append(RNG.uniform(size=38), [0, 1]))[:, None]
Y = np.sin(7 * X[:, 0]) + 0.1 * RNG.normal(size=40)
GRID = np.linspace(0, 1, 60)[:, None]


def errors_against(kernel, variance, features):
    """Return the largest errors of the prior's covariance and of the posterior's mean and deviation."""
    model = FeatureGPRegressor(
        variance * DotProduct(0.0, "fixed"), features=features, noise_variance=0.01, mean=0.0, optimizer=None
    ).fit(X, Y)
    values = model.features_.transform(GRID)
    found = model.predict(GRID, return_std=True, include_noise=False)
    limit = GaussianProcessRegressor(variance * kernel, alpha=0.01, optimizer=None).fit(X, Y)
    return [
        abs(values @ values.T - kernel(GRID)).max(),
        *abs(np.subtract(found, limit.predict(GRID, return_std=True))).max(axis=1),
    ]


def test_gaussian_features_converge_to_the_rbf_kernel():
    maps = [GaussianFeatures(centers=np.linspace(-1, 2, n)[:, None], width=0.1) for n in (12, 24, 48)]
    errors = np.array([errors_against(RBF(0.1 * np.sqrt(2)), 1.0, features) for features in maps])
    assert (errors[1:] < errors[:-1] / 5).all()
    assert errors[-1].max() < 1e-6


def test_relu_features_converge_to_the_integrated_wiener_process():
    maps = [ReLUFeatures(n, include_linear=False) for n in (10, 100, 1000)]
    errors = np.array([errors_against(IntegratedWiener(), 400.0, features) for features in maps])
    assert (errors[1:] < errors[:-1] / 10).all()
    assert errors[-1].max() < 1e-4


@pytest.mark.parametrize("solver", ["cholesky", "kalman"])
@pytest.mark.parametrize("optimizer", [None, "lbfgs"])
def test_with_a_vague_trend_the_wiener_posterior_is_scipys_spline(solver, optimizer):
    kernel = IntegratedWiener(20.0) + ConstantKernel(1e6, "fixed") * DotProduct(1.0, "fixed")
    model = FeatureGPRegressor(kernel, noise_variance=0.01, optimizer=optimizer, solver=solver).fit(X, Y)
    spline = make_smoothing_spline(X[:, 0], Y, lam=0.01 / model.kernel_.k1.amplitude**2)
    assert_allclose(model.predict(GRID), spline(GRID[:, 0]), atol=1e-4)
