"""The contract of a solver, and of the posterior that it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from skbayes._gaussian._factorize import square_root
from skbayes._gp._data import Data
from skbayes._gp._kernel import Kernel
from skbayes._gp._prior import NOISE, Prior
from skbayes._gp._space import Space
from skbayes._typing import Array

MAX_DENSE_ROWS = 30_000  # one n x n array of 7.2 GB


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


def remove_own_row(prior: Prior, data: Data, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Divide each row's own likelihood out of its marginal posterior."""
    rest = np.maximum(1 - variance * data.precision / prior.noise, 1e-12)
    return data.y - (data.y - mean) / rest, variance / rest


class Posterior(ABC):
    """The noise-free function given the data, with the prior's mean included.

    It is pickled with the estimator, and takes any number of rows, in blocks if need be.
    """

    prior: Prior
    log_evidence: float  # of the merged rows, as in ``Evidence``

    @abstractmethod
    def mean(self, X: Array) -> Array:
        """Return the mean, (n,), without paying for a variance."""

    @abstractmethod
    def marginals(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance, both (n,). The variance is never negative."""

    @abstractmethod
    def covariance(self, X: Array) -> Array:
        """Return the covariance, (n, n), whose diagonal is the variance of ``marginals``."""

    def noise(self, X: Array) -> Array:
        """Return the noise variance of a new observation at each row."""
        return np.full(len(X), self.prior.noise)

    def predictive(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of a new observation at each row."""
        mean, variance = self.marginals(X)
        return mean, variance + self.noise(X)

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Return joint draws, (n, n_samples)."""
        check_joint_size(len(X))
        return draw_jointly(self.mean(X), self.covariance(X), n_samples, rng)

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        """Return the mean and the variance at each row of the training data, given the other rows."""
        return remove_own_row(self.prior, data, *self.marginals(data.X))

    def leave_one_out_with_noise(self, data: Data) -> tuple[Array, Array, Array]:
        """Return that mean and variance, and the noise variance."""
        return *self.leave_one_out(data), self.noise(data.X)


class Solver(ABC):
    """One way to do the algebra. An instance serves one fit of one output, so it may keep state.

    Parameters
    ----------
    rng : Generator
        The source of all its randomness.
    size : int or None
        The user's ``solver_size``; more is closer to exact. None leaves it to the solver.
    progress : callable
        Takes a short status, once per step of long work.
    """

    name: ClassVar[str]
    handles: ClassVar[str] = "any kernel"  # completes "solver=... needs", for the error message

    def __init__(
        self,
        rng: np.random.Generator,
        size: int | None = None,
        progress: Callable[[str], None] = lambda status: None,
    ) -> None:
        self.rng = rng
        self.size = size
        self.progress = progress

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        """Return whether the solver can handle this kernel."""
        return True

    @abstractmethod
    def learn(self, space: Space, data: Data) -> Prior:
        """Return the hyperparameters that fit best.

        As a rule, this hands the solver's own ``Evidence`` to ``_learn.refine``, from a cheap start.
        """

    @abstractmethod
    def condition(self, prior: Prior, data: Data) -> Posterior:
        """Return the posterior."""

    def condition_within(self, space: Space, prior: Prior, data: Data) -> Posterior:
        """Condition on the data; a learned noise that is lost in the rounding of all rows is raised."""
        while True:
            try:
                return self.condition(prior, data)
            except np.linalg.LinAlgError as error:
                if 10 * prior.noise > min(np.exp(space.upper[NOISE]), 1e-3 * space.all_noise):
                    raise np.linalg.LinAlgError(
                        "The covariance of the rows is not positive definite with a noise variance of "
                        f"{prior.noise:.3g}. Raise noise_variance or leave it at None, and check that the "
                        "kernel is valid on these columns: ExpSineSquared is on one column only."
                    ) from error
                prior = replace(prior, noise=10 * prior.noise)
