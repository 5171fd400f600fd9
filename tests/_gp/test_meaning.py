"""Kernels mean here what they mean to scikit-learn's own Gaussian process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel

from skbayes import FeatureGPRegressor
from skbayes._gp.kernels.translate import translate

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 6, size=(40, 1))
Y = 2 * np.sin(X[:, 0]) + 0.2 * RNG.normal(size=40)
TWO = ConstantKernel(2.0, "fixed")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kernel",
    [
        RBF() + WhiteKernel(1, (0.5, 2)) + WhiteKernel(0.1, "fixed"),
        WhiteKernel(1e-3, (1e-4, 2e-3)) + RBF() + WhiteKernel(1e-3, (1e-4, 3e-3)),
        RBF() + WhiteKernel() + WhiteKernel(0.3, "fixed"),
        TWO * (RBF() + WhiteKernel(0.3, "fixed")),
        TWO * (RBF() + WhiteKernel(1, (0.5, 2))),
        RBF() + ConstantKernel(1, (0.5, 2)) * WhiteKernel(1, (0.5, 2)),
        RBF() + RBF(2.0) * WhiteKernel(0.3, "fixed"),
        1.0 * (RBF() + WhiteKernel(0.3, "fixed")),
        (RBF() + WhiteKernel(1, (0.5, 2))) * 1.0,
        1.0 * (RBF() + WhiteKernel(1e-3, (1e-4, 2e-3))),
        1.0 * (RBF() + WhiteKernel(0.5, (1e-4, 1))),
        ConstantKernel(1, (0.8, 3)) * (RBF() + WhiteKernel(0.3, "fixed")) + WhiteKernel(0.1, "fixed"),
        (RBF() + WhiteKernel(0.1, "fixed")) * (1.0 * RBF(5.0, "fixed") + WhiteKernel(0.05, "fixed")),
        1.0 * Matern(nu=0.8) + WhiteKernel(),
        1.0 * Matern(nu=3.5) ** 2 + WhiteKernel(),
    ],
    ids=repr,
)
def test_learning_ends_where_scikit_learn_does(kernel):
    ours = FeatureGPRegressor(kernel, mean=0).fit(X, Y)
    theirs = GaussianProcessRegressor(kernel, n_restarts_optimizer=4, random_state=0).fit(X, Y)
    noise = (theirs.kernel_(X) - theirs.kernel_(X, X))[0, 0]
    assert ours.noise_variance_ == pytest.approx(noise, rel=0.1)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(
        theirs.log_marginal_likelihood_value_, abs=0.1
    )


@pytest.mark.parametrize("solver", ["cholesky", "cg", "inducing", "fourier", "kalman", "neighbors"])
def test_a_fixed_level_follows_the_amplitude_that_multiplies_it(solver):
    kernel = 1.0 * (Matern() + WhiteKernel(0.3, "fixed"))
    size = 64 if solver == "fourier" else None
    model = FeatureGPRegressor(kernel, noise_variance=0.01, solver=solver, solver_size=size).fit(X, Y)
    assert model.noise_variance_ == pytest.approx(0.01 + 0.3 * model.kernel_.k1.constant_value)


def test_default_bounds_are_never_narrower_than_scikit_learns():
    model = FeatureGPRegressor(DotProduct() + WhiteKernel(), mean=0).fit(X, Y + 1e4)
    assert model.kernel_.sigma_0 == pytest.approx(1e4, rel=0.3)


@pytest.mark.parametrize("nu", [0.05, 0.3, 1, 3.5, 29.9, 30.5, 400])
def test_matern_of_any_order_is_a_gamma_mixture_of_rbf_kernels(nu):
    distances = np.array([[0], [0.01], [0.5], [3], [1e4]])
    kernel = translate(Matern(nu=nu), distances)[0]
    mixing = stats.loggamma(nu, loc=-np.log(nu))
    logs = np.linspace(max(mixing.ppf(1e-12), -40), mixing.isf(1e-12), 2000)
    expected = integrate.trapezoid(mixing.pdf(logs) * np.exp(-(distances[1:] ** 2) / 2 / np.exp(logs)), logs)
    assert_allclose(kernel(distances[:1], distances)[0], [1, *expected], atol=1e-9)


@pytest.mark.parametrize("nu", [0.3, 1, 3.5, 400])
@pytest.mark.parametrize("lengths", [1.3, [0.7, 2.0]])
def test_the_gradient_of_any_matern_equals_finite_differences(nu, lengths):
    A = X.reshape(-1, 2)
    kernel = translate(Matern(lengths, nu=nu), A)[0]
    sums = [
        [kernel.with_theta(kernel.theta + sign * step)(A, A).sum(axis=1) for step in np.eye(np.size(lengths))]
        for sign in (1e-5, -1e-5)
    ]
    assert_allclose(kernel.differentiate(A, A)[1](np.ones((1, 20))).T, np.subtract(*sums) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("kernel", [Matern(nu=0.05), Matern(nu=0.3) ** 2, Matern(nu=7)], ids=repr)
def test_any_matern_as_given_predicts_as_in_scikit_learn(kernel):
    ours = FeatureGPRegressor(kernel, noise_variance=0.1, mean=0, optimizer=None).fit(X, Y)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(X, Y)
    assert_allclose(ours.predict(X + 0.1, True, include_noise=False), theirs.predict(X + 0.1, True))


@pytest.mark.parametrize("nu", [0, -1, np.nan, "1.5"])
def test_an_order_that_is_not_positive_is_refused(nu):
    with pytest.raises(ValueError, match="nu of Matern"):
        FeatureGPRegressor(Matern(nu=nu)).fit(X, Y)
