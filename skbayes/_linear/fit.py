"""What an estimator asks a fit for, and what it gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Likelihood
from skbayes._linear.doubt import shrinkage_doubt
from skbayes._linear.functions import Functions
from skbayes._linear.gaps import Block
from skbayes._linear.memory import Batch, Memory
from skbayes._linear.rows import RowSummary
from skbayes._linear.solution import Settings, Solution
from skbayes._linear.terms import Terms
from skbayes._utils.typing import Array


class Targets(NamedTuple):
    """One output's targets, with their likelihood and a first guess of the latent function."""

    y: Array
    likelihood: Likelihood
    center: Any  # of f; one number, or one for each function
    variance: float  # of a typical f
    is_open: Any = False  # which rows alone would let f run to infinity, as a label or a count of 0 does
    is_cautious: bool = True  # as in ``Problem``
    noise: float | None = 1.0  # of a ``Normal`` likelihood, where None is unknown


class Outputs(NamedTuple):
    """How an estimator's targets are observed."""

    targets: Callable[[Batch, Memory, bool], list[Targets]]  # of rows with some weight, which may have gaps
    is_gaussian: bool = False  # whether a complete row that is not censored can go into a summary
    noise: Array | None = None  # of such rows, if it is known


@dataclass(frozen=True, eq=False)
class Fit:
    """The fitted state of a linear model."""

    settings: Settings
    terms: Terms
    solution: Solution
    likelihoods: tuple[Any, ...] = ()  # one for each output, unless all have Gaussian noise alone
    blocks: dict[int, Block] = field(default_factory=dict)  # those that filled the training rows' gaps
    summary: RowSummary | None = None  # of all rows, if the fit is in closed form

    @property
    def mixing(self) -> Array | None:
        """With a function for each class, the matrix that takes out their mean, which labels leave open."""
        size = len(self.solution.noise)
        return np.eye(size) - 1 / size if self.likelihoods and len(self.likelihoods) < size else None

    @cached_property
    def functions(self) -> Functions:
        """The functions that the user sees."""
        return self.solution.functions if self.mixing is None else self.solution.functions.mixed(self.mixing)

    @cached_property
    def shrinkage_doubt(self) -> Functions | None:
        """See ``doubt.py``."""
        return shrinkage_doubt(self.solution)

    @cached_property
    def known_blocks(self) -> dict[int, Block]:
        """The training rows' blocks, to which new rows add those that they need."""
        return dict(self.blocks)

    @cached_property
    def level_dispersions(self) -> dict[int, Array]:
        """For each category, the dispersion of each level's effect less the mean effect, (levels, k)."""
        dispersion = self.functions.level_dispersion
        return {j: dispersion(a, np.full(len(a), 1 / len(a))) for j, a in self.terms.levels.items()}
