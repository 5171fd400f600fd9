"""Estimates of the evidence and its gradient from conjugate gradients (Gardner et al. 2018)."""

from collections.abc import Callable

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.exact import assemble_evidence
from skbayes._gp.prior import Evidence, Prior
from skbayes._gp.solvers.cg.iterate import Solution, conjugate_gradients
from skbayes._gp.solvers.cg.recycle import DeflationSpace
from skbayes._gp.solvers.cg.system import MAX_CONDITION, KernelSystem
from skbayes._gp.solvers.pivots import pivoted_cholesky
from skbayes._utils.typing import Array

N_PROBES = 16  # the number of random vectors that estimate the log determinant and the traces
GRADIENT_ERROR = 0.1  # the error e' C e allowed in the solves for the gradient, where x' C x is about n
INFORMATION_ERROR = 0.05  # the relative error allowed in the solves for the information matrix
QUADRATURE_ERROR = 1e-3  # the same for the log determinant, which converges long before the solution


class StochasticEvidence:
    """Evaluations of one kernel's evidence at nearby hyperparameters, each helped by those before it.

    The pivots and the probes stay fixed, so the solutions change smoothly and the last ones make good starts.
    Stochastic Lanczos quadrature estimates the log determinant, but it needs a solve from zero, and its noise
    would hide the gain of a small step. So only the first value comes from it. Each later value adds the
    integral of the gradient from the best point so far, by the trapezoid rule.
    """

    def __init__(
        self,
        prior: Prior,
        data: Data,
        rank: int,
        recycled: int,
        rng: np.random.Generator,
        progress: Callable[[str], None],
    ) -> None:
        self.data, self.progress = data, progress
        self.pivots = data.X[pivoted_cholesky(prior.kernel, data.X, rank)[0]]
        self.normals = rng.normal(size=(len(data) + len(self.pivots), N_PROBES))
        self.subspace = DeflationSpace(len(data), recycled)
        self.solutions = np.empty((len(data), 0))
        self.visited: list[tuple[float, Array, Evidence]] = []

    def system(self, prior: Prior) -> tuple[KernelSystem, Array]:
        """Return the system, and its right-hand sides: the targets and the probes."""
        system = KernelSystem(prior, self.data, self.pivots, self.normals)
        return system, np.column_stack([self.data.y - prior.mean, system.probes])

    def solve(
        self,
        system: KernelSystem,
        rhs: Array,
        tolerance: Callable[[Array], Array | float],
        start: tuple[Array, Array] | None = None,
    ) -> Solution:
        """Solve, and keep what the solve learned for the next."""
        return conjugate_gradients(
            system,
            self.subspace,
            rhs,
            tolerance,
            start=start,
            recycle=self.subspace.size > 0,
            progress=self.progress,
        )

    def solve_from_zero(
        self, system: KernelSystem, rhs: Array, tolerance: Array | float
    ) -> tuple[Solution, float]:
        """Return the solution, and the evidence by Lanczos quadrature, from zero and without deflation.

        Once the quadrature has settled, the solve restarts with the subspace that it has found so far.
        """
        n_rows = len(rhs)
        self.subspace = DeflationSpace(n_rows, self.subspace.size)
        settled = np.maximum(tolerance, QUADRATURE_ERROR * n_rows if self.subspace.size else 0)
        cold = self.solve(system, rhs, lambda _: settled)
        log_ratio = np.mean([cold.log_quadrature(1 + probe) for probe in range(N_PROBES)])
        found = self.solve(system, rhs, lambda _: tolerance, (cold.x, rhs - cold.residual))
        log_determinant = system.log_preconditioner + log_ratio
        return found, -float(found.quadratic_form[0] + log_determinant + n_rows * np.log(2 * np.pi)) / 2

    def evidence(self, prior: Prior) -> Evidence:
        """Return estimates of what ``exact_evidence`` returns."""
        system, rhs = self.system(prior)
        if system.condition > MAX_CONDITION:
            raise np.linalg.LinAlgError("The noise is too small for conjugate gradients.")
        if self.visited:
            first_start, second_start = self._carry_over(system)
            first = self.solve(system, rhs, lambda _: GRADIENT_ERROR, first_start)
        else:
            (first, value), second_start = self.solve_from_zero(system, rhs, GRADIENT_ERROR), None
        weights = first.x[:, 0]
        variates, traces = system.derivatives(weights, first.x[:, 1:])
        variates = np.column_stack([variates, np.ones(len(variates))])
        second = self.solve(
            system, variates, lambda quadratic_form: INFORMATION_ERROR * quadratic_form, second_start
        )
        self.solutions = np.hstack([first.x, second.x])
        products = second.x.T @ (variates - second.residual)  # x' C x is always semi-definite.
        found = assemble_evidence(0.0, weights @ variates, products, np.append(-traces / 2, 0))

        if self.visited:
            _, vector, best = max(self.visited, key=lambda visit: visit[0])
            value = best.value + float((best.gradient + found.gradient) @ (prior.vector - vector)) / 2
        # With fit_gradient the search would rescale the point and compute its value exactly, and the
        # trapezoid rule would later contradict that value.
        found = found._replace(value=value, fit_gradient=None)
        self.visited.append((value + self.data.replicate_log_evidence(prior.noise), prior.vector, found))
        return found

    def _carry_over(self, system: KernelSystem) -> list[tuple[Array, Array] | None]:
        """Move the subspace to a new system, and return both solves' starts, in one pass over the kernel."""
        n_solutions = self.solutions.shape[1]
        images = system.multiply(np.hstack([self.solutions, self.subspace.basis]))
        self.subspace.move_to(images[:, n_solutions:])
        parts = slice(1 + N_PROBES), slice(1 + N_PROBES, n_solutions)
        return [(self.solutions[:, part], images[:, part]) for part in parts]
