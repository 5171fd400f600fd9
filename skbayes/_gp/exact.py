"""The exact evidence, from one n x n array that is factorised and inverted in place."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from skbayes._gaussian.factorize import cholesky, log_determinant, lower_inverse, solve
from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.prior import MEAN, NOISE, Evidence, Prior
from skbayes._utils.blocks import for_each_block, kernel_blocks, map_blocks
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

MIN_THREADED_ROWS = 2000  # a smaller matrix is factorised faster on one thread


def blas_threads_for(n_rows: int) -> AbstractContextManager[None]:
    """Return a context in which BLAS has its threads only if a matrix of this size gains from them."""
    return one_blas_thread() if n_rows < MIN_THREADED_ROWS else nullcontext()


def factorize(prior: Prior, data: Data) -> tuple[Array, Array, float]:
    """Return the Cholesky factor of ``C = K + noise``, the weights ``C^-1 (y - mean)`` and the evidence."""
    n, X = len(data), data.X
    C = np.empty((n, n))

    def fill(rows: slice) -> None:  # the upper triangle, which is the lower one in Fortran's order
        C[rows, rows.start :] = prior.kernel(X[rows], X[rows.start :])

    for_each_block(fill, kernel_blocks(X, n // 2))
    C.flat[:: n + 1] += prior.noise / data.precision
    factor = cholesky(C, overwrite=True)
    residuals = data.y - prior.mean
    weights = solve(factor, residuals)
    return factor, weights, -float(residuals @ weights + log_determinant(factor) + n * np.log(2 * np.pi)) / 2


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function ``mean + K(x, centres) weights``. Several that share their centres make columns."""

    kernel: Kernel
    centres: Array
    weights: Array
    mean: Array | float

    @cached_property
    def _cross(self) -> Callable[[Array], Array]:
        return self.kernel.against(self.centres)

    def __call__(self, X: Array) -> Array:
        cross = self._cross
        if len(X) == 1:
            return self.mean + cross(X) @ self.weights
        blocks = kernel_blocks(X, len(self.centres))
        return self.mean + np.concatenate(
            list(map_blocks(lambda rows: cross(X[rows]) @ self.weights, blocks))
        )


def kernel_mean(prior: Prior, centres: Array, weights: Array, X: Array) -> Array:
    """Return ``mean + K(X, centres) weights``, in blocks."""
    return Expansion(prior.kernel, centres, weights, prior.mean)(X)


def assemble_evidence(value: float, slopes: Array, products: Array, rest: Array) -> Evidence:
    """Return the evidence from ``slopes = a' u``, ``products = u' C^-1 u`` and the ``rest`` of the gradient.

    ``exact_evidence`` defines a and u; the mean's column of u is all ones. The rest is the gradient of every
    term but the data fit, such as the log determinant.
    """
    fit_gradient, information = slopes / 2, products / 2
    fit_gradient[MEAN] = slopes[MEAN]
    information[MEAN], information[:, MEAN] = 0, 0  # the mean is orthogonal to the covariance
    information[MEAN, MEAN] = products[MEAN, MEAN]
    return Evidence(value, fit_gradient + rest, information, fit_gradient)


def exact_evidence(prior: Prior, data: Data) -> Evidence:
    """Return the evidence, its gradient and the average information.

    With ``a = C^-1 (y - mean)`` and ``u_p = (dC / dtheta_p) a``, the gradient is
    ``(a' u_p - tr(C^-1 dC / dtheta_p)) / 2`` and the average of the observed and the expected information
    is ``u_p' C^-1 u_q / 2`` (Gilmour, Thompson and Cullis 1995), which costs only O(n² p).
    """
    n, X = len(data), data.X
    with blas_threads_for(n):
        factor, weights, value = factorize(prior, data)
        inverse = lower_inverse(factor, overwrite=True)
        noise = prior.noise / data.precision
        noise_trace = inverse.diagonal() @ noise
        directions = np.empty((n, len(prior.vector)), order="F")
        directions[:, NOISE:] = np.column_stack([noise * weights, np.ones(n)])

        def half_traces(rows: slice) -> Array:
            pullback = prior.kernel.differentiate(X[rows], X)[1]
            directions[rows, :NOISE] = pullback(weights[None])
            # Only one triangle of the inverse is stored. With its diagonal halved, it gives half the trace.
            triangle = inverse.T[rows].copy()
            triangle.flat[rows.start :: n + 1] /= 2
            return pullback(triangle).sum(axis=0)

        traces = np.sum(list(map_blocks(half_traces, kernel_blocks(X, n))), axis=0)
        products = directions.T @ blas.dsymm(1.0, inverse, directions, lower=1)
    return assemble_evidence(value, weights @ directions, products, -np.append(traces, [noise_trace / 2, 0]))


def block_evidence(blocks: list[Data], prior: Prior, _: Data) -> Evidence:
    """Return the evidence as if the blocks were independent."""
    parts = map_blocks(lambda block: exact_evidence(prior, block), blocks)
    return Evidence._make(map(sum, zip(*parts, strict=True)))
