"""One prior variance per column, with the useless columns pruned (automatic relevance determination).

The search maximises the evidence less a cost for each column kept. The evidence alone would keep a
third of the useless columns, and with more columns than rows would go on until it interpolates.
The levels of a category share a variance, and are kept or pruned together.
"""

import numpy as np
from scipy.linalg import blas

from skbayes._gaussian.factorize import cholesky, inverse_root, log_determinant, whiten
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.priors.pooled import next_penalty, typical_penalty
from skbayes._linear.priors.ridge import RESOLUTION
from skbayes._linear.problem import Problem, log_likelihood
from skbayes._utils.typing import Array

TOLERANCE = 1e-7  # The search ends once no log penalty changes by more than this.
ADD_TOLERANCE = 0.3  # Another column may enter once no log penalty changes by more than this.


def ard_posterior(problem: Problem, noise: Array | None) -> CoefficientPosterior:
    """Return the posterior under ``coef[j] ~ N(0, noise / penalty[j])``, each output on its own."""
    problem = problem.unscaled(problem.levels)
    design, n_outputs = problem.dense_design(), problem.targets.shape[1]
    gram = design.T @ design if len(design) >= design.shape[1] else None
    coef, prior_variance, doubt = np.zeros((3, design.shape[1], n_outputs))
    variance, dof, log_evidence = np.full((3, n_outputs), np.inf)
    roots = []
    for j in range(n_outputs):
        search = _RelevanceSearch(problem, design, gram, j, None if noise is None else noise[j])
        search.run()
        kept, inverse_scale = search.kept, problem.inverse_scale[search.kept]
        variance[j], log_evidence[j] = search.variance, search.log_evidence
        if noise is None:  # each kept column with its own prior variance costs a degree of freedom
            dof[j] = problem.dof - len(search.singles)
            variance[j] = search.misfit / dof[j]
        coef[kept, j] = inverse_scale * search.mean
        prior_variance[kept, j] = inverse_scale**2 * search.variance / search.penalty
        doubt[:, j] = problem.inverse_scale**2 * search.doubt(variance[j])
        roots.append(np.zeros((len(coef), len(kept))))
        roots[j][kept] = np.sqrt(variance[j]) * inverse_scale[:, None] * search.root
    return CoefficientPosterior(
        GaussianWeights.from_roots(coef.T, roots), variance, dof, prior_variance, log_evidence, doubt=doubt
    )


class _RelevanceSearch:
    """Alternates MacKay's update of the penalties with exact moves that drop or add one column.

    For one column, with all others held, ``s`` is the part of its squared length that they do not
    explain and ``q`` its product with their residual (Tipping and Faul, 2003).
    """

    def __init__(
        self, problem: Problem, design: Array, gram: Array | None, output: int, noise: float | None
    ) -> None:
        self.design, self.gram, self.noise, self.dof = design, gram, noise, problem.dof
        self.y, self.least_misfit = problem.targets[:, output], problem.least_misfit[output]
        self.squared_norms = np.einsum("ij,ij->j", design, design)
        self.category = np.full(design.shape[1], -1)  # -1 marks a single column
        self.n_categories = len(problem.levels)
        # One for each column that is a category's level; 0 for the others.
        self.typical_penalty = np.zeros(design.shape[1])
        for category, columns in enumerate(problem.levels):
            self.category[columns] = category
            self.typical_penalty[columns] = typical_penalty(problem.balances[columns], self.n_categories)
        self.candidates = np.flatnonzero(self.squared_norms * (self.category < 0))
        self.n_candidates = len(self.candidates)
        self.least_penalty = RESOLUTION * self.squared_norms.sum()
        # Starting from all columns finds pairs that only help together, but needs rows to spare.
        starts_full = self.dof >= 1.5 * self.n_candidates
        self.kept = np.flatnonzero(self.squared_norms * (starts_full | (self.category >= 0)))
        self.penalty = np.maximum(1e-3 * self.squared_norms[self.kept] / problem.count, self.least_penalty)
        self.penalty = np.maximum(self.penalty, self.typical_penalty[self.kept])
        self.gram_rows = self._gram_rows(self.kept)

    @property
    def singles(self) -> Array:
        """The places in ``kept`` of the columns that have a variance of their own."""
        return np.flatnonzero(self.category[self.kept] < 0)

    @property
    def categories(self) -> list[Array]:
        """The places in ``kept`` of each category's levels."""
        if not self.n_categories:
            return []
        categories = self.category[self.kept]
        return [np.flatnonzero(categories == category) for category in np.unique(categories[categories >= 0])]

    def _gram_rows(self, columns: Array) -> Array:
        """Return the rows of the Gram matrix that belong to these columns."""
        return self.design[:, columns].T @ self.design if self.gram is None else self.gram[columns]

    def _cost(self, n_kept: int) -> float:
        """Return the log prior odds against one more column.

        They fall as more columns are kept, unless rows are scarce: then each costs as much as the first.
        """
        scarcity = min(self.n_candidates / self.dof, 1.0)
        return 0.5 + max(np.log((self.n_candidates - n_kept) / (1 + n_kept * (1 - scarcity))), 0.0)

    def run(self) -> None:
        self._solve()
        for _ in range(1000 + 10 * min(self.design.shape)):
            if self._prune():
                self._solve()
            # MacKay (1992): the share of each coefficient that the rows determine, rather than the prior.
            determined = 1 - self.penalty * (self.root**2).sum(axis=1)
            penalty, singles = np.empty(len(self.kept)), self.singles
            penalty[singles] = determined[singles] * self.variance / self.mean[singles] ** 2
            for levels in self.categories:
                signal = (self.mean[levels] ** 2).sum() / self.variance
                typical = self.typical_penalty[self.kept[levels]]
                penalty[levels] = next_penalty(
                    self.penalty[levels], determined[levels].sum(), signal, typical
                )
            penalty = np.maximum(penalty, self.least_penalty)
            change = abs(np.log(penalty / self.penalty)).max(initial=0)
            self.penalty = penalty
            self._solve()
            if change < ADD_TOLERANCE and (self._add() or self._prune_category()):
                self._solve()
            elif change < TOLERANCE:
                break

    def _solve(self) -> None:
        """Set the mean, a root of the covariance at unit noise, the residual and the evidence."""
        self.root, log_volume = np.zeros((0, 0)), 0.0
        if len(self.kept):
            factor = cholesky(self.gram_rows[:, self.kept] + np.diag(self.penalty), overwrite=True)
            log_volume = log_determinant(factor) - np.log(self.penalty).sum()
            self.root = inverse_root(factor)
        columns = self.design[:, self.kept]
        self.mean = self.root @ (self.root.T @ (columns.T @ self.y))
        self.residual = self.y - columns @ self.mean
        self.misfit = self.residual @ self.residual + self.penalty @ self.mean**2 + self.least_misfit
        self.variance = self.misfit / self.dof if self.noise is None else self.noise
        self.log_evidence = log_likelihood(self.misfit, self.dof, self.noise) - log_volume / 2

    def _evidence_gain(self, s: Array, q: Array, misfit_without: Array) -> tuple[Array, Array, Array]:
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
        alive = singles = self.singles
        while len(alive):
            precision = 1 / np.maximum(
                cov.diagonal()[alive], 1 / (self.squared_norms[self.kept] + self.penalty)[alive]
            )
            s = np.maximum(precision - self.penalty[alive], 1e-12 * precision)
            without = misfit + mean[alive] ** 2 * precision
            gain, _, t_squared = self._evidence_gain(s, mean[alive] * precision, without)
            weakest = _first_largest(-t_squared)
            if gain[weakest] >= self._cost(len(alive) - 1) - 1e-3:
                break
            # Conditioning on a zero coefficient is a rank-one update of the others.
            column, misfit = cov[:, alive[weakest]].copy(), without[weakest]
            mean -= column * mean[alive[weakest]] * precision[weakest]
            cov = blas.dger(-precision[weakest], column, column, a=cov, overwrite_a=True)
            alive = np.delete(alive, weakest)
        return len(alive) < len(singles) and self._drop(np.setdiff1d(singles, alive))

    def _prune_category(self) -> bool:
        """Drop the weakest category, if the evidence is higher without it."""
        categories, gains = self.categories, []
        for levels in categories:
            # The Bayes factor is the density of zero effects under the prior over that under the posterior.
            factor = cholesky(self.root[levels] @ self.root[levels].T)
            without = self.misfit + (whiten(factor, self.mean[levels]) ** 2).sum()
            fits = log_likelihood(np.array([self.misfit, without]), self.dof, self.noise)
            gains.append(
                fits[0] - fits[1] + (log_determinant(factor) + np.log(self.penalty[levels]).sum()) / 2
            )
        return min(gains, default=np.inf) < 0 and self._drop(categories[np.argmin(gains)])

    def _drop(self, places: Array) -> bool:
        """Drop some of the kept columns, and return True."""
        self.kept, self.penalty = np.delete(self.kept, places), np.delete(self.penalty, places)
        self.gram_rows = np.delete(self.gram_rows, places, axis=0)
        return True

    def _unexplained(self, columns: Array) -> Array:
        """Return ``s`` for columns that are not kept."""
        return self.squared_norms[columns] - ((self.root.T @ self.gram_rows[:, columns]) ** 2).sum(axis=0)

    def doubt(self, noise: float) -> Array:
        """Return the mean square of each pruned coefficient, were it added alone and without a prior."""
        doubt = np.zeros(len(self.category))
        pruned = np.setdiff1d(np.flatnonzero(self.squared_norms), self.kept)
        s = np.maximum(self._unexplained(pruned), RESOLUTION * self.squared_norms[pruned])
        doubt[pruned] = ((self.residual @ self.design)[pruned] / s) ** 2 + noise / s
        # That is one level against the others. Independent effects give it if each has this share.
        for category in range(self.n_categories):
            is_level = self.category == category
            doubt[is_level] *= 1 - 1 / is_level.sum()
        return doubt

    def _add(self) -> bool:
        """Add the best column that is left, if it is worth its cost."""
        outside = np.setdiff1d(self.candidates, self.kept)
        s = self._unexplained(outside)
        distinct = s > 1e-10 * self.squared_norms[outside]
        if not distinct.any() or (self.noise is None and len(self.singles) >= self.dof - 1):
            return False
        outside, s = outside[distinct], s[distinct]
        gain, penalty, _ = self._evidence_gain(s, (self.residual @ self.design)[outside], self.misfit)
        best = _first_largest(gain)
        if gain[best] <= self._cost(len(self.singles)):
            return False
        self.kept, self.penalty = np.append(self.kept, outside[best]), np.append(self.penalty, penalty[best])
        self.gram_rows = np.vstack([self.gram_rows, self._gram_rows(outside[[best]])])
        return True


def _first_largest(values: Array) -> int:
    """Break near ties by position, so that rounding does not choose among repeated columns."""
    top = values.max()
    return int(np.argmax(values >= top - 1e-5 * (1 + abs(top))))
