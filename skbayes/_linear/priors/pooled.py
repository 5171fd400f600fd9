"""Pool the levels of each category: their effects share a prior variance, which the evidence sets.

A level with few rows is then drawn towards the others, and a useless category shrinks as a whole. This is
the random effect of a mixed model.
"""

from dataclasses import replace

import numpy as np

from skbayes._gaussian.factorize import cholesky, compress_root, inverse_root
from skbayes._linear.posterior import CoefficientPosterior, SeparateWeights
from skbayes._linear.priors.ridge import ridge_posterior
from skbayes._linear.problem import Problem
from skbayes._utils.typing import Array

LEAST_PENALTY = 1e-10  # as a share of a group's sum of squares, which keeps collinear levels solvable
TOLERANCE, MAX_STEPS = 0.01, 100  # The search ends once no log penalty changes by more than this.
PRIOR_SHAPE = 2  # The share of variance that a group explains has a Beta prior with both shapes this large.


def typical_penalty(balances: Array, n_groups: int) -> float:
    """Return a group's penalty under which all groups together explain as much as the noise does."""
    return balances.sum() * n_groups


def next_penalty(penalty: Array, determined: Array, signal: Array, typical: Array) -> Array:
    """Return MacKay's (1992) update of each group's penalty, under a prior around the ``typical`` one.

    ``determined`` is how many of a group's coefficients the rows determine, and ``signal`` their sum of
    squares over the noise. Without the prior, many small groups would overfit a short table.
    """
    return (determined + 2 * PRIOR_SHAPE) / (signal + 4 * PRIOR_SHAPE / (penalty + typical))


def pooled_ridge_posterior(problem: Problem, noise: Array | None) -> CoefficientPosterior:
    """Return the ridge posterior with a variance for each category, the marks of gaps and the rest."""
    groups = [*problem.levels, problem.gap_marks] if len(problem.gap_marks) else list(problem.levels)
    if not groups:
        return ridge_posterior(problem, noise)
    problem = problem.unscaled(groups)
    groups.append(np.setdiff1d(np.flatnonzero(problem.x_std), np.concatenate(groups)))
    groups = [group for group in groups if len(group)]
    # Only the inner products of a group's rows matter, so a wide group needs no more columns than rows.
    design = problem.dense_design()
    typical = np.array([typical_penalty(problem.balances[group], len(groups)) for group in groups])
    parts = [compress_root(design[:, group]) for group in groups]
    starts, design = np.cumsum([0] + [part.shape[1] for part in parts[:-1]]), np.hstack(parts)
    gram, outputs = design.T @ design, []
    for j in range(problem.targets.shape[1]):
        single = replace(problem, targets=problem.targets[:, [j]], y_mean=problem.y_mean[[j]])
        known, factors = None if noise is None else noise[[j]], np.ones(len(problem.x_std))
        penalties = _group_penalties(single, known, design, gram, starts, typical)
        for group, penalty in zip(groups, penalties, strict=True):
            factors[group] = np.sqrt(penalties[-1] / penalty)
        outputs.append(ridge_posterior(single.rescaled(factors), known))
    names = "noise", "dof", "prior_variance", "log_evidence"
    joined = {name: np.concatenate([getattr(each, name) for each in outputs], axis=-1) for name in names}
    weights = SeparateWeights([output.weights for output in outputs])
    return CoefficientPosterior(weights, penalties=penalties, **joined)


def _group_penalties(
    problem: Problem, noise: Array | None, design: Array, gram: Array, starts: Array, typical: Array
) -> Array:
    """Return the penalty of each group for one output. The groups' columns begin at ``starts``."""
    y, sizes = problem.targets[:, 0], np.diff(starts, append=len(gram))
    squares, products = np.add.reduceat(gram.diagonal(), starts), design.T @ y
    penalties = typical if problem.last_penalties is None else problem.last_penalties
    for _ in range(MAX_STEPS):
        each, precision = np.repeat(penalties, sizes), gram.copy()
        precision[np.diag_indices(len(gram))] += each
        root = inverse_root(cholesky(precision, overwrite=True))
        mean = root @ (products @ root)
        misfit = ((y - design @ mean) ** 2).sum() + each @ mean**2 + problem.least_misfit
        determined = np.add.reduceat(1 - each * np.einsum("ij,ij->i", root, root), starts)
        signal = np.add.reduceat(mean**2, starts) / (misfit / problem.dof if noise is None else noise)
        last, penalties = penalties, next_penalty(penalties, determined, signal, typical)
        penalties = np.maximum(penalties, LEAST_PENALTY * squares)
        if abs(np.log(penalties / last)).max() < TOLERANCE:
            break
    return penalties
