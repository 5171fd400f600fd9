"""Deflated, preconditioned conjugate gradients (Saad, Yeung, Erhel and Guyomarc'h 2000)."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eig_banded
from sklearn.exceptions import ConvergenceWarning

from skbayes._gp.solvers.cg.recycle import DeflationSpace
from skbayes._gp.solvers.cg.system import KernelSystem
from skbayes._utils.typing import Array

MAX_ITERATIONS = 1000  # A solve that needs more stops with a warning.


class Solution(NamedTuple):
    """The result of a solve, with a column for each right-hand side b."""

    x: Array
    residual: Array
    quadratic_form: Array  # 2 b'x - x'Cx, a lower bound on b' C^-1 b with an error of second order
    alphas: Array  # the step lengths, (iterations, columns); zero once a column has converged
    rhos: Array  # r' P^-1 r before each step, in the same layout

    def log_quadrature(self, column: int) -> float:
        """Return ``z' log(P^-1/2 C P^-1/2) z`` for ``b = P^1/2 z``, by Lanczos quadrature.

        The solve must have started from zero and without deflation. Its coefficients then define the
        tridiagonal Lanczos matrix (Saad 2003, section 6.7.3).
        """
        taken = self.alphas[:, column] > 0
        if not taken.any():
            return 0.0
        alphas, rhos = self.alphas[taken, column], self.rhos[taken, column]
        betas = rhos[1:] / rhos[:-1]
        diagonal = 1 / alphas + np.append(0, betas / alphas[:-1])
        # A long solve gives clusters of equal eigenvalues, on which older SciPy's eigh_tridiagonal fails.
        nodes, vectors = eig_banded([diagonal, np.append(betas**0.5 / alphas[:-1], 0)], lower=True)
        return float(rhos[0] * vectors[0] ** 2 @ np.log(nodes))


def dots(A: Array, B: Array) -> Array:
    """Return the inner product of each pair of columns."""
    return np.einsum("ij,ij->j", A, B)


def conjugate_gradients(
    system: KernelSystem,
    subspace: DeflationSpace,
    rhs: Array,
    tolerance: Callable[[Array], Array | float],
    *,
    start: tuple[Array, Array] | None = None,
    recycle: bool = False,
    progress: Callable[[str], None] = lambda status: None,
) -> Solution:
    """Solve ``C x = rhs`` until each column's ``r' P^-1 r`` is within ``tolerance(quadratic_form)``.

    The columns share each product with C and nothing else, so a column's result does not depend on the
    others. ``start`` holds a guess and its product with C. With ``recycle``, the search directions of this
    solve improve the deflation space for the next.
    """
    x, residual = np.zeros_like(rhs), rhs.copy()
    if start is not None:
        scale = dots(start[0], rhs) / np.maximum(dots(*start), np.finfo(float).tiny)
        x, residual = scale * start[0], rhs - scale * start[1]
    # The part of the solution that lies in the deflation space is solved for directly.
    coordinates = subspace.basis.T @ residual
    x += subspace.basis @ coordinates
    residual -= subspace.image @ coordinates

    n_columns, squared_norms = rhs.shape[1], dots(rhs, rhs)
    active, direction, last_rho = np.arange(n_columns), np.zeros_like(rhs), np.ones(n_columns)
    history: list[Array] = []
    while True:
        r = residual[:, active]
        z = system.precondition(r)
        quadratic_form = dots(x, rhs + residual)
        error, limit = dots(r, z), np.broadcast_to(tolerance(quadratic_form), n_columns)[active]
        unconverged = error > limit
        if not unconverged.any():
            break
        active, r = active[unconverged], r[:, unconverged]
        relative = float(np.sqrt((dots(r, r) / squared_norms[active]).max()))
        if len(history) == MAX_ITERATIONS:
            warnings.warn(
                f"solver='cg' did not converge in {MAX_ITERATIONS} iterations; the relative residual is "
                f"{relative:.2g}. Raise solver_size or noise_variance, or use solver='cholesky'.",
                ConvergenceWarning,
                stacklevel=2,
            )
            break
        progress(f"conjugate gradients, residual {relative:.2g}")
        z = subspace.correct(z[:, unconverged], r)
        rho = dots(r, z)
        direction = z + rho / last_rho[unconverged] * direction[:, unconverged]
        image = system.multiply(direction)
        curvature = dots(direction, image)
        if not (curvature > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        alpha, last_rho = rho / curvature, rho
        x[:, active] += alpha * direction
        residual[:, active] = r - alpha * image
        history.append(np.zeros((2, n_columns)))
        history[-1][:, active] = alpha, rho
        if recycle:
            subspace.record(system, direction / np.sqrt(curvature), image / np.sqrt(curvature))
    if recycle:
        subspace.update(system)
    alphas, rhos = np.reshape(history, (-1, 2, n_columns)).swapaxes(0, 1)
    return Solution(x, residual, quadratic_form, alphas, rhos)
