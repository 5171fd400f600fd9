"""One latent function on a fixed design, conditioned again and again on values with changing weights."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._gaussian.effects import Effects, Levels
from skbayes._linear.functions import Joint
from skbayes._linear.priors.pooled import LEAST_PENALTY, next_penalty, typical_penalty
from skbayes._linear.rows import QRTriangle, RowSummary
from skbayes._linear.solution import Settings, Solution, pose, solve, with_groups
from skbayes._linear.terms import Terms
from skbayes._utils.blocks import dense
from skbayes._utils.memory import check_memory
from skbayes._utils.scaling import mostly_filled, subtract_sparsely
from skbayes._utils.typing import Array

TOLERANCE, MAX_STEPS = 1e-3, 100  # The search ends once no log penalty changes by more than this.
GRAM_ROUNDING = 1e-12  # of the Gram matrix from which the levels' effects were taken out
DENSE_SHARE = 0.15  # Columns with a larger share of non-zeros are quicker as an array.


class DenseModel:
    """A function whose terms the priors take all at once. Each solve starts from the last one's penalties."""

    solution: Solution

    def __init__(self, settings: Settings, terms: Terms, design: Any, is_cautious: bool) -> None:
        self.settings, self.terms, self.design, self.is_cautious = settings, terms, design, is_cautious
        self.kept = np.arange(design.shape[1])
        self.last_penalties: Array | None = None

    def condition(
        self, y: Array, weights: Array, totals: RowSummary, noise: float | None, typical: float
    ) -> Array:
        """Set the ``solution``, and return its dispersion at each row.

        ``totals`` has the count and the noise scales of the rows. A typical function has ``typical`` times
        the variance of the noise.
        """
        ones, is_precise = np.ones(len(y)), self.settings.is_precise
        with np.errstate(over="ignore", invalid="ignore"):
            store = RowSummary().extended(self.design, y[:, None], weights, ones, is_precise).store
        self.solution = self._solve(replace(totals, store=store), noise, typical)
        return self.solution.functions.dispersion(self.design)[:, 0]

    def _solve(self, summary: RowSummary, noise: float | None, typical: float) -> Solution:
        # The prior must not follow the weights, so the columns are measured as the rows themselves show them.
        std, problem = self.terms.std[self.kept], pose(self.settings, summary, len(self.kept))
        if self.settings.standardize:
            problem = problem.rescaled(np.divide(problem.x_std, std, out=np.zeros(len(std)), where=std > 0))
        x_std = problem.x_std * (std > 0)
        problem = with_groups(
            replace(problem, x_std=x_std, is_cautious=self.is_cautious), self.terms, self.kept
        )
        problem = replace(problem, variance_ratios=std**2 / typical, last_penalties=self.last_penalties)
        solution = solve(self.settings.prior, problem, None if noise is None else np.array([noise]))
        self.last_penalties = solution.penalties
        return solution


class GroupedModel(DenseModel):
    """A function with categories of many levels, which are integrated out before the priors see the rest.

    Each such category has a prior variance of its own, as in ``priors/pooled.py``.
    """

    def __init__(self, settings: Settings, terms: Terms, design: Any, is_cautious: bool) -> None:
        super().__init__(settings, terms, design := sparse.csr_array(design), is_cautious)
        assert terms.encoder is not None
        groups = [terms.levels[j] for j in terms.grouped]
        self.level_terms, self.sizes = np.concatenate(groups), np.array(list(map(len, groups)))
        self.levels = Levels(design[:, self.level_terms], np.repeat(np.arange(len(groups)), self.sizes))
        self.placing = sparse.eye_array(design.shape[1], format="csc")[:, self.level_terms]
        is_kept = ~np.isin(terms.encoder.sources, terms.grouped)
        is_kept[list(terms.marks.values())] = True
        # The priors need a column, if only one that says nothing.
        self.is_empty = not is_kept.any()
        self.kept = groups[0][:1] if self.is_empty else np.flatnonzero(is_kept)
        check_memory(8 * design.shape[1] * (len(self.kept) + 2), "Merge rare levels, or drop some columns.")
        columns, varies = design[:, self.kept], (terms.std[self.kept] > 0) & (not self.is_empty)
        is_dense = columns.nnz > DENSE_SHARE * columns.shape[0] * columns.shape[1]
        is_shifted = is_dense | ~varies | mostly_filled(columns, np.ones(columns.shape[0]))
        self.origin = terms.mean[self.kept] * is_shifted * settings.fit_intercept * (not self.is_empty)
        ones = np.ones((design.shape[0], 1))
        if is_dense:
            self.columns = np.hstack([ones, (dense(columns) - self.origin) * varies])
        else:
            columns = subtract_sparsely(columns, self.origin) @ sparse.diags_array(1.0 * varies)
            self.columns = sparse.hstack([ones, columns], format="csr")
        n_groups = len(terms.levels) + 1 + bool(terms.marks)
        self.typical = np.array([typical_penalty(terms.std[group] ** 2, n_groups) for group in groups])
        self.penalties: Array | None = None

    def condition(
        self, y: Array, weights: Array, totals: RowSummary, noise: float | None, typical: float
    ) -> Array:
        height = weights @ y / weights.sum() * self.settings.fit_intercept
        stack = sparse.hstack if sparse.issparse(self.columns) else np.hstack
        self.levels.observe(stack([self.columns, (y - height)[:, None]]), weights)
        usual, starts = self.typical / typical, np.cumsum(self.sizes) - self.sizes
        penalties = usual if self.penalties is None else self.penalties
        for _ in range(MAX_STEPS):
            each = np.repeat(penalties, self.sizes)
            effects = self.levels.solve(each)
            self._solve_given(effects, each, height, totals, noise, typical)
            functions, variance = self.solution.functions, self.solution.noise[0]
            dispersion = functions.coef_dispersion()[self.level_terms, 0]
            determined = np.add.reduceat(1 - each * dispersion / variance, starts).clip(0)
            signal = np.add.reduceat(functions.coef[self.level_terms, 0] ** 2, starts) / variance
            last, penalties = penalties, next_penalty(penalties, determined, signal, usual)
            penalties = np.maximum(penalties, LEAST_PENALTY * weights.sum())
            if abs(np.log(penalties / last)).max() < TOLERANCE:
                break
        self.penalties = penalties
        assert isinstance(functions, Joint)
        return functions.shared_dispersion(self.design)[:, 0] + variance * self.levels.row_variances(effects)

    def _solve_given(
        self,
        effects: Effects,
        penalties: Array,
        height: float,
        totals: RowSummary,
        noise: float | None,
        typical: float,
    ) -> None:
        """Set the ``solution``, given the levels' penalties and the effects that follow from those."""
        store = QRTriangle.from_gram(np.append(self.origin, height), effects.gram, GRAM_ROUNDING)
        log_noise_scale = totals.log_noise_scale + effects.log_determinant / 2
        rest = self._solve(replace(totals, store=store, log_noise_scale=log_noise_scale), noise, typical)
        others, variance = rest.functions.as_joints()[0], rest.noise[0]
        assert others is not None

        def widened(values: Array, of_levels: Any = 0.0) -> Array:
            """Return an array with a row for each term."""
            whole = np.zeros((self.design.shape[1], values.shape[1]))
            whole[self.kept] = values
            whole[self.level_terms] = of_levels
            return whole

        # The effects fit what the other terms leave of y.
        origin = self.origin[None]
        mean = np.vstack([others.mean(origin) - height, others.coef, [-1]])
        root = np.vstack([others.loadings(origin), others.root[0]])
        functions = Joint(
            widened(others.coef, -effects.fits @ mean),
            others.intercept,
            widened(others.root[0], -effects.fits[:, :-1] @ root)[None],
            others.intercept_root,
            widened(others.own, variance * effects.variances[:, None]),
            sparse.csr_array(self.placing @ effects.links @ self.placing.T),
        )
        doubt = rest.doubt and Joint.independent(widened(rest.doubt.coef_dispersion()))
        self.solution = replace(
            rest,
            functions=functions,
            prior_variance=widened(rest.prior_variance, variance / penalties[:, None]),
            null_space=None if rest.null_space is None or self.is_empty else widened(rest.null_space),
            doubt=doubt,
        )
