"""The kernels' derivatives in their inputs, against finite differences of scikit-learn's kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.translate import translate
from skbayes.kernels import IntegratedWiener

KERNELS = [
    (2.0 * sk.RBF([0.7, 2.0]), 2),
    (sk.Matern([0.7, 2.0], nu=1.5), 2),
    (sk.Matern(0.9, nu=2.5) + sk.ConstantKernel(3.0), 2),
    (sk.Matern(0.9, nu=3.2), 2),
    (sk.RationalQuadratic(0.8, 0.6), 2),
    (sk.DotProduct(0.5) ** 3, 2),
    (sk.DotProduct(0.5) * sk.DotProduct(2.0) * sk.RBF(1.5), 2),
    (sk.ExpSineSquared(0.8, 1.7), 1),
    (IntegratedWiener(2.0, origin=0.1), 1),
]


@pytest.mark.parametrize(("kernel", "n_columns"), KERNELS, ids=str)
def test_slopes_and_their_variances_match_finite_differences(kernel, n_columns):
    A, V, B = np.random.default_rng(0).normal(size=(3, 7, n_columns))
    fast, step = translate(kernel, A)[0], 1e-4
    ahead, behind = A + step * V, A - step * V
    slope = (kernel(ahead, B) - kernel(behind, B)) / (2 * step)
    assert_allclose(fast.slope(A, V, B), slope, rtol=1e-5, atol=1e-6)
    variance = kernel.diag(ahead) + kernel.diag(behind) - 2 * kernel(ahead, behind).diagonal()
    assert_allclose(fast.slope_variance(A, V), variance / (2 * step) ** 2, rtol=5e-3)
