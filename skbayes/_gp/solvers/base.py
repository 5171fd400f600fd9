"""The contract of a solver, and of the posterior that it returns.

To add a solver, subclass ``Solver`` and ``Posterior`` and list the solver in ``choose.SOLVERS``. The suite in
``tests/_gp/solvers/test_solvers.py`` then asks for its tolerances, and compares it with the Cholesky solver.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from skbayes._gaussian.factorize import square_root
from skbayes._gp.data import Data
from skbayes._gp.exact import Expansion, block_evidence, exact_evidence
from skbayes._gp.fitting.composite import BLOCK_ROWS, learn_from_blocks, local_blocks
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.maximize import Objective, maximize
from skbayes._gp.kernels.base import Kernel, swap_columns
from skbayes._gp.prior import NOISE, Prior
from skbayes._gp.solvers.functional import Functional
from skbayes._utils.blocks import BLAS_SIZED, map_blocks, row_blocks
from skbayes._utils.typing import Array

ALL_ROWS = slice(None)
MAX_DENSE_ROWS = 30_000  # No larger n x n array is built; this one takes 7.2 GB.
STENCIL_ROWS = 512  # The covariance of the points of stencils is computed for about this many at a time.
WARM_TOLERANCE = 1.0  # ``relearn`` stops when a step promises less log evidence than this.
WARM_BLOCKS = 16  # So many blocks of neighbouring rows stand in for more rows there.


def check_joint_size(n_rows: int) -> None:
    """Refuse a covariance between more rows than memory can be expected to hold."""
    if n_rows > MAX_DENSE_ROWS:
        raise ValueError(
            f"A joint distribution over {n_rows:,} rows needs a {8 * n_rows**2 / 1e9:,.0f} GB covariance; "
            f"the limit is {MAX_DENSE_ROWS:,} rows. Pass fewer rows, or use return_std=True."
        )


def draw_jointly(mean: Array, covariance: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """Return draws from a Gaussian, (n, n_samples)."""
    return mean[:, None] + square_root(covariance) @ rng.normal(size=(len(mean), n_samples))


def judged_order(n_rows: int) -> Array:
    """Return the order in which rows are sampled to be left out. It is fixed, so results can be reused."""
    return np.random.default_rng(0).permutation(n_rows)


def remove_own_row(prior: Prior, data: Data, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Divide each row's own likelihood out of its marginal posterior, which leaves that row out."""
    rest = np.maximum(1 - variance * data.precision / prior.noise, 1e-12)
    return data.y - (data.y - mean) / rest, variance / rest


class Posterior(ABC):
    """The noise-free function given the data, with the prior's mean included.

    X is always a validated float array, (n, d), and results are in the units of y. ``mean`` and ``marginals``
    must take any number of rows, in blocks if need be. A posterior is pickled with the estimator, so a change
    to its fields needs a migration in ``skbayes._compat``.
    """

    prior: Prior
    log_evidence: float  # of the merged rows, or the solver's estimate of it; see ``Evidence``
    applies_exactly: ClassVar[bool] = False  # whether ``apply`` uses closed forms, and no stencil
    follows_noise: ClassVar[bool] = False  # whether its variances follow the errors of nearby rows

    @property
    def rows_to_leave_out(self) -> float:
        """How many rows ``leave_one_out_with_noise`` can take at about the cost of a fit."""
        return np.inf

    def mean(self, X: Array) -> Array:
        """Return the mean, (n,). Override this where the variance costs extra."""
        return self.marginals(X)[0]

    @abstractmethod
    def marginals(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance, both (n,). The variance is never negative."""

    @abstractmethod
    def covariance(self, X: Array) -> Array:
        """Return the covariance, (n, n), whose diagonal is the variance of ``marginals``."""

    def swap_effects(self, X: Array, donors: Array) -> Array:
        """Return how far the mean moves when one column at a time is taken from the donors, (n, d)."""
        return (np.array([self.mean(rows) for rows in swap_columns(X, donors)]) - self.mean(X)).T

    def marginals_with_noise(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the results of ``marginals``, and the noise variance of a new observation at each row."""
        return *self.marginals(X), np.full(len(X), self.prior.noise)

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Return joint draws, (n, n_samples)."""
        check_joint_size(len(X))
        return draw_jointly(self.mean(X), self.covariance(X), n_samples, rng)

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        """Return the mean and the variance at each row, given the others. ``data`` is the training data."""
        return remove_own_row(self.prior, data, *self.marginals(data.X))

    def leave_one_out_with_noise(self, data: Data, rows: Array | slice = ALL_ROWS) -> Array:
        """Return ``leave_one_out`` and the noise variance, (3, n). Some solvers save time on few ``rows``."""
        return np.array([*self.leave_one_out(data), np.full(len(data), self.prior.noise)])[:, rows]

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        """Return the mean and the variance of ``L f``, both (q,). A variance that is not wanted is 0."""
        stencil = functional.stencil(self.prior.kernel)
        n_maps, n_points, n_columns = stencil.points.shape
        values = self.mean(stencil.points.reshape(-1, n_columns)).reshape(n_maps, n_points)
        variance = np.zeros(n_maps)
        for maps in row_blocks(n_maps, n_points, STENCIL_ROWS) if with_variance else []:
            weights = stencil.weights[maps]
            covariance = self.covariance(stencil.points[maps].reshape(-1, n_columns))
            variance[maps] = np.einsum(
                "is,isit,it->i", weights, covariance.reshape(2 * weights.shape), weights
            )
        return (stencil.weights * values).sum(axis=1), variance.clip(0)

    def extend(self, new: Data, everything: Data) -> Posterior | None:
        """Return the posterior with more rows, or None if the solver has to condition on all of them again.

        ``everything`` holds the old and the new rows, merged. The evidence grows by that of ``new`` given
        the old rows.
        """
        return None


class KernelExpansion(Posterior):
    """A posterior whose mean is ``prior.mean + K(X, centres) @ coefficients``."""

    applies_exactly = True
    block_elements: ClassVar[int] = BLAS_SIZED // 4  # the covariances with the centres that are held at once

    @abstractmethod
    def _expansion(self) -> tuple[Array, Array]:
        """Return the centres and their coefficients."""

    @abstractmethod
    def _remaining_variance(self, cross: Array, prior_variance: Array) -> Array:
        """Return the posterior variances of quantities with these prior covariances with the centres."""

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        centres, coefficients = self._expansion()
        cross = functional.cross(self.prior.kernel, centres)
        mean = self.prior.mean * functional.of_one() + cross @ coefficients
        if not with_variance:
            return mean, np.zeros_like(mean)
        return mean, self._remaining_variance(cross, functional.variance(self.prior.kernel))

    @cached_property
    def expansion(self) -> Expansion:
        """The mean, ready for many calls."""
        return Expansion(self.prior.kernel, *self._expansion(), self.prior.mean)

    def mean(self, X: Array) -> Array:
        return self.expansion(X)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        kernel, (centres, coefficients) = self.prior.kernel, self._expansion()
        mean, variance = np.empty((2, len(X)))
        for rows in row_blocks(len(X), len(centres), self.block_elements, min_rows=256):
            cross = kernel.matrix(X[rows], centres)
            mean[rows] = np.einsum("ij,j->i", cross, coefficients)
            variance[rows] = self._remaining_variance(cross, kernel.diagonal(X[rows]))
        return self.prior.mean + mean, variance

    def swap_effects(self, X: Array, donors: Array) -> Array:
        kernel, (centres, coefficients) = self.prior.kernel, self._expansion()

        def effects(rows: slice) -> Array:
            means = [K @ coefficients for K in kernel.swapped(X[rows], donors[rows], centres)]
            return (means - kernel(X[rows], centres) @ coefficients).T

        return np.vstack(list(map_blocks(effects, row_blocks(len(X), len(centres), min_rows=8))))


@dataclass(eq=False)
class Solver(ABC):
    """One way to learn the hyperparameters and to condition on the data.

    An instance serves one fit of one output, so ``learn`` may leave state on it for ``condition``. Both get
    ``Data``: distinct rows, with a target and a relative precision for each. The estimator sorts the rows.
    """

    rng: np.random.Generator  # the source of all its randomness
    size: int | None = None  # the user's ``solver_size``; None leaves the choice to the solver
    progress: Callable[[str], None] = lambda status: None  # gets a short status at each step of long work
    start: Prior | None = None  # where a rough search has ended, from which ``learn`` may go on

    name: ClassVar[str]  # the value of the estimator's ``solver`` and ``solver_``
    handles: ClassVar[str] = "any kernel"  # completes the error message "solver=... needs"
    max_whole_rows: ClassVar[int] = BLOCK_ROWS  # With more rows, ``quick_evidence`` is that of blocks.

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        """Return whether the solver can handle this kernel."""
        return True

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        """Return the hyperparameters in ``space`` with the highest evidence, or an approximation to them.

        It is not called if no hyperparameter is free. A solver that can compute an ``Evidence`` passes that
        function to ``fitting.learn.refine``. The default needs nothing of the solver.
        """
        return learn_from_blocks(space, data, self.rng, self.progress, self.start)

    @abstractmethod
    def condition(self, prior: Prior, data: Data) -> Posterior:
        """Return the posterior under ``prior``, whose hyperparameters stay as they are.

        It must work without a call of ``learn``, and may be called more than once. If the covariance is not
        positive definite in floating point, raise ``LinAlgError``: the caller may retry with more noise.
        """

    def fit(self, space: HyperparameterSpace, data: Data) -> tuple[Solver, Posterior]:
        """Learn and condition. Return the solver that later refits are to use, and the posterior."""
        prior = self.learn(space, data.without_copies()) if space.free.any() else space.clip(space.typical)
        return self, self.condition_within(space, prior, data)

    def quick_evidence(self, start: Prior, data: Data) -> tuple[Objective, Data]:
        """Return an evidence that is cheap to climb near ``start``, and the rows that it takes."""
        if len(data) <= self.max_whole_rows:
            return exact_evidence, data
        blocks = local_blocks(start.kernel, data, BLOCK_ROWS, WARM_BLOCKS, self.rng)
        blocks.append(data.sample(BLOCK_ROWS, self.rng))  # A random block sees across the others' borders.
        return partial(block_evidence, blocks), Data.join(blocks)

    def relearn(self, space: HyperparameterSpace, start: Prior, data: Data, evaluations: int) -> Prior:
        """Climb from ``start`` for at most so many evaluations of the evidence, with no restarts."""
        objective, data = self.quick_evidence(start, data)
        climb = partial(
            maximize, tolerance=WARM_TOLERANCE, max_evaluations=evaluations, progress=self.progress
        )
        return climb(objective, space, start, data).prior

    def condition_within(self, space: HyperparameterSpace, prior: Prior, data: Data) -> Posterior:
        """Call ``condition``. While it fails, raise the noise tenfold, as far as ``space`` allows."""
        while True:
            try:
                return self.condition(prior, data)
            except np.linalg.LinAlgError as error:
                upper_bound = np.exp(space.limits(prior.vector)[1][NOISE])
                if 10 * prior.noise > min(upper_bound, 1e-3 * space.all_noise):
                    raise np.linalg.LinAlgError(
                        "The covariance of the rows is not positive definite with a noise variance of "
                        f"{prior.noise:.3g}. Raise noise_variance or leave it at None, and check that the "
                        "kernel is valid on these columns: ExpSineSquared is on one column only."
                    ) from error
                prior = replace(prior, noise=10 * prior.noise)
