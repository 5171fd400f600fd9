"""Preconditioned, deflated conjugate gradients for many right-hand sides."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from sklearn.exceptions import ConvergenceWarning

from skbayes._gp._cg_recycle import Subspace
from skbayes._gp._cg_system import System
from skbayes._typing import Array

MAX_ITERATIONS = 1000


class Solution(NamedTuple):
    """The result of a solve, with a column for each right-hand side b."""

    x: Array
    residual: Array
    explained: Array  # 2 b'x - x'Cx, a lower bound on b' C^-1 b with an error of second order
    steps: Array  # (iterations, columns); zero once a column has converged
    energies: Array  # likewise, r' P^-1 r before each step

    def log_quadrature(self, column: int) -> float:
        """Return ``z' log(P^-1/2 C P^-1/2) z`` for ``b = P^1/2 z``, if the solve was cold and not deflated.

        The coefficients of conjugate gradients then define the Lanczos matrix of that start.
        """
        taken = self.steps[:, column] > 0
        if not taken.any():
            return 0.0
        steps, energies = self.steps[taken, column], self.energies[taken, column]
        ratios = energies[1:] / energies[:-1]
        nodes, vectors = eigh_tridiagonal(
            1 / steps + np.append(0, ratios / steps[:-1]), ratios**0.5 / steps[:-1]
        )
        return float(energies[0] * vectors[0] ** 2 @ np.log(nodes))


def dots(A: Array, B: Array) -> Array:
    """Return the inner product of each pair of columns."""
    return np.einsum("ij,ij->j", A, B)


def solve(
    system: System,
    subspace: Subspace,
    rhs: Array,
    allowed: Callable[[Array], Array | float],
    *,
    start: tuple[Array, Array] | None = None,
    recycle: bool = False,
    progress: Callable[[str], None] = lambda status: None,
) -> Solution:
    """Solve ``C x = rhs`` until each column's ``r' P^-1 r`` is within ``allowed(explained)``.

    The columns share each pass over the kernel and nothing else, so a column's result does not depend on the
    others. ``start`` is a guess and its product with C. With ``recycle``, the subspace learns from the solve.
    """
    x, residual = np.zeros_like(rhs), rhs.copy()
    if start is not None:
        scale = dots(start[0], rhs) / np.maximum(dots(*start), np.finfo(float).tiny)
        x, residual = scale * start[0], rhs - scale * start[1]
    known = subspace.basis.T @ residual
    x += subspace.basis @ known
    residual -= subspace.image @ known

    n_columns, sizes = rhs.shape[1], dots(rhs, rhs)
    active, direction, last_energy = np.arange(n_columns), np.zeros_like(rhs), np.ones(n_columns)
    history: list[Array] = []
    while True:
        left = residual[:, active]
        estimate = system.precondition(left)
        explained = dots(x, rhs + residual)
        error, limit = dots(left, estimate), np.broadcast_to(allowed(explained), n_columns)[active]
        going = error > limit
        if not going.any():
            break
        active, left = active[going], left[:, going]
        relative = float(np.sqrt((dots(left, left) / sizes[active]).max()))
        if len(history) == MAX_ITERATIONS:
            warnings.warn(
                f"solver='cg' did not converge in {MAX_ITERATIONS} iterations; the relative residual is "
                f"{relative:.2g}. Raise solver_size or noise_variance, or use solver='cholesky'.",
                ConvergenceWarning,
                stacklevel=2,
            )
            break
        progress(f"conjugate gradients, residual {relative:.2g}")
        estimate = subspace.correct(estimate[:, going], left)
        energy = dots(left, estimate)
        direction = estimate + energy / last_energy[going] * direction[:, going]
        image = system.multiply(direction)
        curvature = dots(direction, image)
        if not (curvature > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        step, last_energy = energy / curvature, energy
        x[:, active] += step * direction
        residual[:, active] = left - step * image
        history.append(np.zeros((2, n_columns)))
        history[-1][:, active] = step, energy
        if recycle:
            subspace.record(system, direction / np.sqrt(curvature), image / np.sqrt(curvature))
    if recycle:
        subspace.update(system)
    steps, energies = np.reshape(history, (-1, 2, n_columns)).swapaxes(0, 1)
    return Solution(x, residual, explained, steps, energies)
