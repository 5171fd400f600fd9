"""The posterior of a Markov process, by the two-filter smoother (Fraser and Potter 1969)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.functional import Component, Functional
from skbayes._gp.solvers.kalman.algebra import (
    StateInformation,
    StateMoments,
    associative_scan,
    lower_root,
    predict,
    predict_backward,
    product,
    shrinkage,
    smooth,
    take,
    update,
    update_information,
)
from skbayes._gp.solvers.kalman.block_posterior import BlockPosterior
from skbayes._gp.solvers.kalman.filter import KalmanFilter
from skbayes._gp.solvers.kalman.states import StateSpace, state_space
from skbayes._utils.blocks import for_each_block, row_blocks
from skbayes._utils.typing import Array


class Transition(NamedTuple):
    """A step of a Markov chain: given the state x before it, the next is ``N(gain x + mean, cov)``."""

    gain: Array
    mean: Array
    cov: Array


def _compose(first: Transition, second: Transition) -> Transition:
    """Return the one step that does ``first`` and then ``second``."""
    mean, cov = predict(StateMoments(first.mean, first.cov), second.gain, second.cov)
    return Transition(product(second.gain, first.gain), mean + second.mean, cov)


@dataclass(eq=False)
class KalmanPosterior(Posterior):
    """An exact posterior in which a prediction needs only the training rows on either side of it."""

    prior: Prior
    log_evidence: float
    unit: float  # the length in X of one unit of ``times``
    times: Array
    targets: Array  # y minus the prior's mean
    row_noise: Array

    @classmethod
    def given(cls, prior: Prior, unit: float, data: Data) -> KalmanPosterior:
        """Condition the prior on sorted rows."""
        rows = data.X[:, 0] / unit, data.y - prior.mean, prior.noise / data.precision
        posterior = cls(prior, np.nan, unit, *rows)
        posterior.log_evidence = posterior._passes[2]
        return posterior

    @cached_property
    def _passes(self) -> tuple[StateMoments, StateInformation, float]:
        """Each row's state given the earlier rows, the later rows' likelihood of it, and the evidence."""
        forward = KalmanFilter(self._model, self.times, self.targets, self.row_noise)
        return forward.before_each_row(), forward.after_each_row(), forward.log_evidence

    def marginals(self, X: Array) -> tuple[Array, Array]:
        times = X[:, 0] / self.unit
        return self._function_moments(lambda rows: self._states(times[rows]), len(X))

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        before, after, _ = self._passes
        return self._function_moments(lambda rows: smooth(take(before, rows), take(after, rows)), len(data))

    def covariance(self, X: Array) -> Array:
        times, rank = np.unique(X[:, 0] / self.unit, return_inverse=True)
        gains = self._chain(times).gain
        # Column j is the covariance of the current state with the function at time j.
        crosses = self._states(times).cov[:, 0]
        covariance = np.diag(crosses[0].clip(0))
        for i in range(1, len(times)):
            crosses[:, :i] = gains[..., i] @ crosses[:, :i]
            covariance[i, :i] = covariance[:i, i] = crosses[0, :i]
        return covariance[np.ix_(rank, rank)]

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        times, rank = np.unique(X[:, 0] / self.unit, return_inverse=True)
        gain, _, cov = self._chain(times)
        roots = lower_root(cov)
        deviations = np.empty((n_samples, len(times)))
        for samples in row_blocks(n_samples, len(cov) * len(times), 2**22):
            normals = rng.normal(size=(samples.stop - samples.start, len(cov), len(times))).swapaxes(0, 1)
            paths = associative_scan(_compose, Transition(gain, product(roots, normals), np.zeros_like(cov)))
            deviations[samples] = paths.mean[0]
        return self.mean(X)[:, None] + deviations.T[rank]

    def apply(self, functional: Functional, with_variance: bool = True) -> tuple[Array, Array]:
        if isinstance(functional, Component):
            return self._in_blocks.apply(functional)
        return super().apply(functional, with_variance)

    @cached_property
    def _in_blocks(self) -> BlockPosterior:
        """The same posterior with a state that keeps the terms apart, whereas ours holds their sums."""
        X = self.unit * self.times[:, None]
        return BlockPosterior(self.prior, self.log_evidence, X, 0, self.targets, self.row_noise)

    @property
    def _model(self) -> StateSpace:
        return state_space(self.prior.kernel, self.unit)

    def _function_moments(self, states_at: Callable[[slice], StateMoments], n: int) -> tuple[Array, Array]:
        """Return the mean and the variance of the first entry of n states, which are computed in blocks."""
        mean, variance = np.empty((2, n))

        def fill(rows: slice) -> None:
            states = states_at(rows)
            mean[rows], variance[rows] = states.mean[0, 0], states.cov[0, 0]

        for_each_block(fill, row_blocks(n, len(self._passes[0].cov) ** 2))
        return self.prior.mean + mean, variance.clip(0)

    def _states(self, times: Array) -> StateMoments:
        return smooth(self._from_left(times), self._from_right(times))

    def _from_left(self, times: Array) -> StateMoments:
        """Return the state at each time, given the rows that are strictly earlier."""
        rows = np.searchsorted(self.times, times) - 1
        outside, rows = rows < 0, rows.clip(0)
        state = update(take(self._passes[0], rows), self.targets[rows], self.row_noise[rows])[0]
        state = predict(state, *self._model.transition(np.minimum(self.times[rows], times), times))
        state.mean[..., outside], state.cov[..., outside] = 0, self._model.prior(times[outside])
        return state

    def _from_right(self, times: Array) -> StateInformation:
        """Return the likelihood of the rows that are not earlier."""
        rows = np.searchsorted(self.times, times)
        outside, rows = rows == len(self.times), rows.clip(max=len(self.times) - 1)
        noise = np.where(outside, np.inf, self.row_noise[rows])
        likelihood = update_information(take(self._passes[1], rows), self.targets[rows], noise)
        return predict_backward(
            likelihood, *self._model.transition(times, np.maximum(self.times[rows], times))
        )

    def _chain(self, times: Array) -> Transition:
        """Return the posterior, less its mean, as a Markov chain over distinct sorted times."""
        first, last = np.searchsorted(self.times, times[[0, -1]])
        stops = np.union1d(times, self.times[first:last])
        A, Q = self._model.transition(np.append(stops[0], stops[:-1]), stops)
        shrink = shrinkage(Q, self._from_right(stops).precision)
        steps = Transition(product(shrink, A), np.empty((len(A), 0, len(stops))), product(shrink, Q))
        steps.gain[..., 0], steps.cov[..., :1] = 0, self._states(times[:1]).cov
        # Training rows add steps between two of the times. Compose them in pairs until one step is left.
        run = np.searchsorted(times, stops)
        while len(run) > len(times):
            is_second = (np.arange(len(run)) - np.searchsorted(run, run)) % 2 == 1
            seconds = np.flatnonzero(is_second)
            composed = _compose(take(steps, seconds - 1), take(steps, seconds))
            for field, joined in zip(steps, composed, strict=True):
                field[..., seconds - 1] = joined
            steps, run = take(steps, ~is_second), run[~is_second]
        return steps
