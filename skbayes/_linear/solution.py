"""Condition the prior on a summary of rows with Gaussian noise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skbayes._gaussian.distribution import Gaussian
from skbayes._linear.functions import Centred, Functions, Joint, Stacked
from skbayes._linear.priors.choose import GRAM_PRIORS, condition
from skbayes._linear.problem import Problem, build_problem
from skbayes._linear.rows import RowSummary
from skbayes._linear.terms import Terms
from skbayes._utils.typing import Array


class Settings(NamedTuple):
    """The parameters that the regressor and the classifier share."""

    prior: str | Gaussian
    fit_intercept: bool
    standardize: bool  # Only "ridge" can do without.

    @property
    def is_precise(self) -> bool:
        """Whether the prior can use the digits that a Gram matrix would lose."""
        return self.prior not in GRAM_PRIORS

    @property
    def scales_columns(self) -> bool:
        """Whether the prior measures each column in its own standard deviations."""
        return self.standardize and isinstance(self.prior, str)

    def for_terms(self, terms: Terms, variance: float) -> Settings:
        """Return the settings with a ``Gaussian`` prior for all terms, in which a mark has this variance."""
        if not isinstance(prior := self.prior, Gaussian) or terms.encoder is None:
            return self
        others = np.setdiff1d(np.arange(len(terms.mean)), terms.shown)
        order, mean = np.argsort(np.append(terms.shown, others)), np.pad(prior.mean, (0, len(others)))
        root = block_diag(prior._root, np.sqrt(variance) * np.eye(len(others)))
        return self._replace(prior=Gaussian._from_root(mean[order], root[order]))


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior of k functions, with the fields of ``CoefficientPosterior``."""

    functions: Functions
    noise: Array
    dof: Array
    prior_variance: Array
    log_evidence: Array
    null_space: Array | None = None
    doubt: Functions | None = None  # Its dispersion adds to that of the coefficients, but not of predictions.
    penalties: Array | None = None
    weak_variance: Array | None = None  # see ``doubt.py``

    @classmethod
    def side_by_side(cls, parts: list[Solution]) -> Solution:
        """Return independent solutions for the same rows as one."""
        if len(parts) == 1:
            return parts[0]
        names = ["noise", "dof", "prior_variance", "log_evidence"]
        names += ["weak_variance"] * (parts[0].weak_variance is not None)
        joined = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names}
        doubts = [part.doubt for part in parts if part.doubt is not None]
        functions = Stacked([part.functions for part in parts])
        return cls(
            functions, null_space=parts[0].null_space, doubt=Stacked(doubts) if doubts else None, **joined
        )


def pose(settings: Settings, summary: RowSummary, n_terms: int) -> Problem:
    """Return the least-squares problem of the summarised rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        return build_problem(summary, n_terms, settings.fit_intercept, settings.standardize)


def with_groups(problem: Problem, terms: Terms, kept: Array | None = None) -> Problem:
    """Tell the problem which of its columns are levels, and which mark gaps. It holds the ``kept`` terms."""
    if terms.encoder is None:
        return problem
    groups = [each for j, each in terms.levels.items() if j not in terms.grouped]
    groups.append(np.array(list(terms.marks.values()), int))
    *levels, marks = groups if kept is None else [np.searchsorted(kept, each) for each in groups]
    varies = problem.x_std * problem.inverse_scale > 0
    return replace(problem, levels=[a for a in levels if varies[a].all()], gap_marks=marks[varies[marks]])


def solve(prior: str | Gaussian, problem: Problem, noise: Array | None) -> Solution:
    """Return the posterior; a ``noise`` of None is integrated out."""
    try:
        with np.errstate(over="raise"):
            found = condition(prior, problem, noise)
    except FloatingPointError:
        raise ValueError(
            "The posterior overflows float64. Bring X, y, sample_weight, noise_variance and prior to "
            "units nearer 1."
        ) from None
    height_dispersion = found.noise * problem.fit_intercept / problem.weight
    functions = Centred(found.weights, problem.x_mean, problem.y_mean, height_dispersion)
    log_evidence = found.log_evidence + problem.log_evidence_offset(noise)
    doubt = None if found.doubt is None else Joint.independent(found.doubt)
    return Solution(
        functions,
        found.noise,
        found.dof,
        found.prior_variance,
        log_evidence,
        found.null_space,
        doubt,
        found.penalties,
    )
