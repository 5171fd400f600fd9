"""The evidence and its gradient from conjugate gradients, along one climb of the hyperparameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gp._cg_iterate import Solution, solve
from skbayes._gp._cg_recycle import Subspace
from skbayes._gp._cg_system import MAX_CONDITION, System
from skbayes._gp._data import Data
from skbayes._gp._exact import assemble_evidence
from skbayes._gp._pivots import pivoted_cholesky
from skbayes._gp._prior import Evidence, Prior
from skbayes._typing import Array

N_PROBES = 16
ALLOWED_ERROR = 0.1  # e' C e of a solution, against about n for the solution itself
INFORMATION_ERROR = 0.05  # relative
QUADRATURE_ERROR = 1e-3  # relative; the logarithm converges long before the inverse


class Climb:
    """Evaluations of one kernel's evidence at nearby hyperparameters, each helped by those before it.

    Pivots and probes stay fixed, so solutions change smoothly and the last ones make good starts. The
    Lanczos estimate of the log determinant needs a cold solve, and its noise would hide the gain of a small
    step. So only the first value comes from it; the others add the integral of the gradient from the best
    point so far, by the trapezoid rule.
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
        self.shocks = rng.normal(size=(len(data) + len(self.pivots), N_PROBES))
        self.subspace = Subspace(len(data), recycled)
        self.solutions = np.empty((len(data), 0))
        self.visited: list[tuple[float, Array, Evidence]] = []

    def system(self, prior: Prior) -> tuple[System, Array]:
        """Return the system, and its right-hand sides: the targets and the probes."""
        system = System(prior, self.data, self.pivots, self.shocks)
        return system, np.column_stack([self.data.y - prior.mean, system.probes])

    def solve(
        self,
        system: System,
        rhs: Array,
        allowed: Callable[[Array], Array | float],
        start: tuple[Array, Array] | None = None,
    ) -> Solution:
        """Solve, and keep what the solve learned for the next."""
        recycle = self.subspace.size > 0
        return solve(
            system, self.subspace, rhs, allowed, start=start, recycle=recycle, progress=self.progress
        )

    def solve_afresh(self, system: System, rhs: Array, allowed: Array | float) -> tuple[Solution, float]:
        """Return the solution, and the evidence by Lanczos quadrature, which needs a cold, undeflated start.

        Once the quadrature has settled, the solve restarts with the subspace that it has found so far.
        """
        n_rows = len(rhs)
        self.subspace = Subspace(n_rows, self.subspace.size)
        settled = np.maximum(allowed, QUADRATURE_ERROR * n_rows if self.subspace.size else 0)
        cold = self.solve(system, rhs, lambda _: settled)
        missed = np.mean([cold.log_quadrature(1 + probe) for probe in range(N_PROBES)])
        found = self.solve(system, rhs, lambda _: allowed, (cold.x, rhs - cold.residual))
        log_determinant = system.log_preconditioner + missed
        return found, -float(found.explained[0] + log_determinant + n_rows * np.log(2 * np.pi)) / 2

    def evidence(self, prior: Prior) -> Evidence:
        """Return estimates of what ``exact_evidence`` returns."""
        system, rhs = self.system(prior)
        if system.condition > MAX_CONDITION:
            raise np.linalg.LinAlgError("The noise is too small for conjugate gradients.")
        if self.visited:
            first_start, second_start = self._carry_over(system)
            first = self.solve(system, rhs, lambda _: ALLOWED_ERROR, first_start)
        else:
            (first, value), second_start = self.solve_afresh(system, rhs, ALLOWED_ERROR), None
        weights = first.x[:, 0]
        pushes, traces = system.derivatives(weights, first.x[:, 1:])
        pushes = np.column_stack([pushes, np.ones(len(pushes))])
        second = self.solve(system, pushes, lambda explained: INFORMATION_ERROR * explained, second_start)
        self.solutions = np.hstack([first.x, second.x])
        products = second.x.T @ (pushes - second.residual)  # as x' C x, to be semidefinite
        found = assemble_evidence(0.0, weights @ pushes, products, np.append(-traces / 2, 0))

        if self.visited:
            _, vector, best = max(self.visited, key=lambda visit: visit[0])
            value = best.value + float((best.gradient + found.gradient) @ (prior.vector - vector)) / 2
        # A rescaled point has an exact value, which the trapezoid rule would then contradict.
        found = found._replace(value=value, fit_gradient=None)
        self.visited.append((value + self.data.replicate_log_evidence(prior.noise), prior.vector, found))
        return found

    def _carry_over(self, system: System) -> list[tuple[Array, Array] | None]:
        """Move the subspace to a new system, and return both solves' starts, in one pass over the kernel."""
        n_solutions = self.solutions.shape[1]
        images = system.multiply(np.hstack([self.solutions, self.subspace.basis]))
        self.subspace.move_to(images[:, n_solutions:])
        parts = slice(1 + N_PROBES), slice(1 + N_PROBES, n_solutions)
        return [(self.solutions[:, part], images[:, part]) for part in parts]
