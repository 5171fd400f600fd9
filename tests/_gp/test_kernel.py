"""The fast kernels against scikit-learn's own values and gradients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.elementary import Foreign
from skbayes._gp.kernels.translate import translate, write_back
from skbayes._gp.model.noise import noise_range, split_noise
from skbayes.kernels import IntegratedWiener


class Cauchy(sk.RBF):
    """A subclass that computes something else than its parent."""

    def __call__(self, X, Y=None, eval_gradient=False):
        return 1 / (1 - np.log(super().__call__(X, Y)))


LENGTHS = [0.7, 1.5, 3.0]
FAST = [
    sk.RBF(1.3),
    sk.RBF(LENGTHS),
    *(sk.Matern(length, nu=nu) for nu in (0.5, 1.5, 2.5, np.inf) for length in (1.3, LENGTHS)),
    sk.RationalQuadratic(1.2, 0.7),
    sk.ExpSineSquared(0.9, 2.3),
    sk.DotProduct(0.6),
    sk.ConstantKernel(2.0),
    sk.DotProduct(0.5) ** 2,
    (2.0 * sk.RBF(LENGTHS) + 0.5) ** 1.5,
    sk.RBF(LENGTHS) * 2.0 + 0.5 * sk.DotProduct(0.3),
    3.0 * (sk.Matern(LENGTHS) + 0.2) * sk.ExpSineSquared(1.1, 3.0) * sk.RationalQuadratic(),
    sk.ConstantKernel(2.0, "fixed") * sk.RBF(LENGTHS) + 0.3 * sk.Matern(2.0, "fixed"),
    IntegratedWiener(0.7, origin=-4.0) + sk.DotProduct(2.0),
]
SLOW = [
    sk.RBF(LENGTHS) ** 0.5,
    2.0 * Cauchy(1.4),
    sk.PairwiseKernel(0.3, metric="rbf"),
]


def inputs(kernel, n_rows, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, 1 if "Wiener" in repr(kernel) else 3))


@pytest.mark.parametrize("kernel", FAST + SLOW, ids=repr)
def test_values_equal_scikit_learns(kernel):
    A, B = inputs(kernel, 12), inputs(kernel, 7, seed=1)
    fast = translate(kernel, A)[0]
    assert_allclose(fast(A, B), kernel(A, B), atol=1e-12)
    assert_allclose(fast.matrix(A, A), kernel(A), atol=1e-12)
    assert_allclose(fast.diagonal(A), kernel.diag(A), atol=1e-12)
    assert_allclose(fast(np.stack([A[:7], B]), np.stack([B, B]))[0], kernel(A[:7], B), atol=1e-12)


@pytest.mark.parametrize("kernel", FAST + SLOW, ids=repr)
def test_pullback_equals_differences_of_the_written_back_kernel(kernel):
    A, B = inputs(kernel, 12), inputs(kernel, 7, seed=1)
    fast, parameters = translate(kernel, A)
    W = np.random.default_rng(2).normal(size=(12, 7))
    pullback = fast.differentiate(A, B)[1]
    is_free = [p.bounds is not None for p in parameters for _ in range(p.size)]
    assert sum(is_free) == kernel.n_dims
    for p in np.flatnonzero(is_free):
        step = 1e-5 * np.eye(len(is_free))[p]
        up, down = (
            write_back(kernel, parameters, fast.with_theta(fast.theta + sign * step)) for sign in (1, -1)
        )
        change = (up(A, B) - down(A, B)) / 2e-5
        assert_allclose(pullback(W)[:, p], (W * change).sum(axis=1), rtol=1e-5, atol=1e-6)
        assert_allclose(pullback(W[:1])[:, p], change @ W[0], rtol=1e-5, atol=1e-6)
        assert_allclose(
            fast.diagonal_gradient(A)[:, p], (up.diag(A) - down.diag(A)) / 2e-5, rtol=1e-5, atol=1e-6
        )


def test_listed_kernels_have_a_fast_path_and_subclasses_do_not():
    assert not any("Foreign" in repr(translate(kernel, inputs(kernel, 3))[0]) for kernel in FAST)
    assert isinstance(translate(Cauchy(), np.eye(3))[0], Foreign)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from([0.5, 1.5, 2.5, np.inf]), st.floats(-1e9, 1e9), st.floats(0, 1e6))
def test_near_rows_keep_their_digits_far_from_the_origin_and_from_other_rows(nu, offset, gap):
    X = offset + np.random.default_rng(0).normal(size=(8, 2))
    X[4:] += gap
    X[7] = X[6]
    kernel = sk.Matern([1.0, 2.0], nu=nu)
    assert_allclose(translate(kernel, X)[0](X, X), kernel(X - X[0]), atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "level"),
    [
        (sk.WhiteKernel(0.3) + sk.RBF(), 0.3),
        (sk.RBF() + sk.WhiteKernel(0.3) + sk.DotProduct() + sk.WhiteKernel(0.2), 0.5),
        (2.0 * (sk.RBF(LENGTHS) + sk.WhiteKernel(0.3)), 0.6),
        (sk.Matern() + 2.0 * sk.WhiteKernel(0.3), 0.6),
    ],
    ids=repr,
)
def test_white_noise_is_lifted_out(kernel, level):
    X = inputs(kernel, 5)
    rest, terms = split_noise(kernel)
    assert noise_range(terms, rest, translate(rest, X)[1], 3, True)[0] == pytest.approx(level)
    assert_allclose(rest(X) + level * np.eye(5), kernel(X))


@pytest.mark.parametrize("kernel", [(sk.RBF() + sk.WhiteKernel()) ** 2, sk.DotProduct() * sk.WhiteKernel()])
def test_white_noise_that_cannot_be_lifted_is_refused(kernel):
    with pytest.raises(ValueError, match="noise_scale"):
        translate(split_noise(kernel)[0], inputs(kernel, 5))
