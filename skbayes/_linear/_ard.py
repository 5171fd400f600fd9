"""One prior variance per column, with the useless columns pruned (automatic relevance determination).

The search maximises the evidence less a cost for each column kept. The evidence alone would keep a
third of the useless columns, and with more columns than rows would go on until it interpolates.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from skbayes._gaussian._factorize import cholesky, log_determinant
from skbayes._linear._posterior import FactoredSpread, Posterior
from skbayes._linear._problem import Problem, log_likelihood
from skbayes._linear._ridge import RESOLUTION
from skbayes._typing import Array

TOLERANCE = 1e-7  # on the change of the log penalties
ADD_TOLERANCE = 0.3  # the same, below which another column may enter


def ard_posterior(problem: Problem, noise: Array | None) -> Posterior:
    """Return the posterior under ``coef[j] ~ N(0, noise / penalty[j])``, each output on its own."""
    design, n_outputs = problem.dense_design(), problem.targets.shape[1]
    gram = design.T @ design if len(design) >= design.shape[1] else None
    coef, prior_variance = np.zeros((2, design.shape[1], n_outputs))
    variance, dof, log_evidence = np.full((3, n_outputs), np.inf)
    roots = []
    for j in range(n_outputs):
        search = _Search(problem, design, gram, j, None if noise is None else noise[j])
        search.run()
        kept, inverse_scale = search.kept, problem.inverse_scale[search.kept]
        variance[j], log_evidence[j] = search.variance, search.log_evidence
        if noise is None:  # each variance that was fitted costs a degree of freedom
            dof[j] = problem.dof - len(kept)
            variance[j] = search.misfit / dof[j]
        coef[kept, j] = inverse_scale * search.mean
        prior_variance[kept, j] = inverse_scale**2 * search.variance / search.penalty
        roots.append(np.zeros((len(coef), len(kept))))
        roots[j][kept] = np.sqrt(variance[j]) * inverse_scale[:, None] * search.root
    return Posterior(
        coef, FactoredSpread.from_roots(problem.x_mean, roots), variance, dof, prior_variance, log_evidence
    )


class _Search:
    """Alternates MacKay's update of the penalties with exact moves that drop or add one column.

    For one column, with all others held, ``s`` is the part of its squared length that they do not
    explain and ``q`` its product with their residual (Tipping and Faul, 2003).
    """

    def __init__(
        self, problem: Problem, design: Array, gram: Array | None, output: int, noise: float | None
    ) -> None:
        self.design, self.gram, self.noise, self.dof = design, gram, noise, problem.dof
        self.y, self.least_misfit = problem.targets[:, output], problem.least_misfit[output]
        self.lengths = np.einsum("ij,ij->j", design, design)
        self.n_candidates = int(np.count_nonzero(self.lengths))
        self.least_penalty = RESOLUTION * self.lengths.sum()
        # Starting from all columns finds pairs that only help together, but needs rows to spare.
        self.kept = np.flatnonzero(self.lengths * (self.dof >= 1.5 * self.n_candidates))
        self.penalty = np.maximum(1e-3 * self.lengths[self.kept] / problem.count, self.least_penalty)
        self.products = self._products(self.kept)

    def _products(self, columns: Array) -> Array:
        return self.design[:, columns].T @ self.design if self.gram is None else self.gram[columns]

    def _cost(self, n_kept: int) -> float:
        """The log prior odds against one more column; with scarce rows, each costs as much as the first."""
        scarcity = min(self.n_candidates / self.dof, 1.0)
        return 0.5 + max(np.log((self.n_candidates - n_kept) / (1 + n_kept * (1 - scarcity))), 0.0)

    def run(self) -> None:
        self._solve()
        for _ in range(1000 + 10 * min(self.design.shape)):
            if self._prune():
                self._solve()
            fitted = 1 - self.penalty * (self.root**2).sum(axis=1)
            penalty = np.maximum(fitted * self.variance / self.mean**2, self.least_penalty)
            change = abs(np.log(penalty / self.penalty)).max(initial=0)
            self.penalty = penalty
            self._solve()
            if change < ADD_TOLERANCE and self._add():
                self._solve()
            elif change < TOLERANCE:
                break

    def _solve(self) -> None:
        """Set the mean, a root of the covariance at unit noise, the residual and the evidence."""
        self.root, log_volume = np.zeros((0, 0)), 0.0
        if len(self.kept):
            factor = cholesky(self.products[:, self.kept] + np.diag(self.penalty), overwrite=True)
            log_volume = log_determinant(factor) - np.log(self.penalty).sum()
            self.root = lapack.dtrtri(factor, lower=1, overwrite_c=True)[0].T
        columns = self.design[:, self.kept]
        self.mean = self.root @ (self.root.T @ (columns.T @ self.y))
        self.residual = self.y - columns @ self.mean
        self.misfit = self.residual @ self.residual + self.penalty @ self.mean**2 + self.least_misfit
        self.variance = self.misfit / self.dof if self.noise is None else self.noise
        self.log_evidence = log_likelihood(self.misfit, self.dof, self.noise) - log_volume / 2

    def _worth(self, s: Array, q: Array, misfit_without: Array) -> tuple[Array, Array, Array]:
        """Return each column's best gain in log evidence, its penalty then, and its squared t-statistic."""
        least = 1e-15 * misfit_without
        explained = q**2 / s
        if self.noise is None:
            t_squared = explained * max(self.dof - 1, 0) / np.maximum(misfit_without - explained, least)
        else:
            t_squared = explained / self.noise
        penalty = np.maximum(s / np.maximum(t_squared - 1, 1e-12), self.least_penalty)
        misfit = np.maximum(misfit_without - q**2 / (s + penalty), least)
        gain = log_likelihood(misfit, self.dof, self.noise) - log_likelihood(
            misfit_without, self.dof, self.noise
        )
        return gain - np.log1p(s / penalty) / 2, penalty, t_squared

    def _prune(self) -> bool:
        """Drop the weakest columns one by one, for as long as they are not worth their cost."""
        cov, mean, misfit = np.asfortranarray(self.root @ self.root.T), self.mean.copy(), self.misfit
        alive = np.arange(len(mean))
        while len(alive):
            precision = 1 / np.maximum(
                cov.diagonal()[alive], 1 / (self.lengths[self.kept] + self.penalty)[alive]
            )
            s = np.maximum(precision - self.penalty[alive], 1e-12 * precision)
            without = misfit + mean[alive] ** 2 * precision
            gain, _, t_squared = self._worth(s, mean[alive] * precision, without)
            weakest = _first_largest(-t_squared)
            if gain[weakest] >= self._cost(len(alive) - 1) - 1e-3:
                break
            column, misfit = cov[:, alive[weakest]].copy(), without[weakest]
            mean -= column * mean[alive[weakest]] * precision[weakest]
            cov = blas.dger(-precision[weakest], column, column, a=cov, overwrite_a=True)
            alive = np.delete(alive, weakest)
        if len(alive) == len(mean):
            return False
        self.kept, self.penalty, self.products = self.kept[alive], self.penalty[alive], self.products[alive]
        return True

    def _add(self) -> bool:
        """Add the best column that is left, if it is worth its cost."""
        outside = np.setdiff1d(np.flatnonzero(self.lengths), self.kept)
        s = self.lengths[outside] - ((self.root.T @ self.products[:, outside]) ** 2).sum(axis=0)
        distinct = s > 1e-10 * self.lengths[outside]
        if not distinct.any() or (self.noise is None and len(self.kept) >= self.dof - 1):
            return False
        outside, s = outside[distinct], s[distinct]
        gain, penalty, _ = self._worth(s, (self.residual @ self.design)[outside], self.misfit)
        best = _first_largest(gain)
        if gain[best] <= self._cost(len(self.kept)):
            return False
        self.kept, self.penalty = np.append(self.kept, outside[best]), np.append(self.penalty, penalty[best])
        self.products = np.vstack([self.products, self._products(outside[[best]])])
        return True


def _first_largest(values: Array) -> int:
    """Break near ties by position, so that rounding does not choose among repeated columns."""
    top = values.max()
    return int(np.argmax(values >= top - 1e-5 * (1 + abs(top))))
