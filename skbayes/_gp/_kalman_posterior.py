"""The posterior of a Markov process: the belief from the left times the likelihood from the right."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._gp._blocks import map_blocks, row_blocks
from skbayes._gp._data import Data
from skbayes._gp._kalman_algebra import (
    Belief,
    Likelihood,
    absorb_row,
    add_row,
    advance,
    condition,
    lower_root,
    product,
    retreat,
    scan,
    shrinkage,
    take,
)
from skbayes._gp._kalman_states import StateSpace
from skbayes._gp._kalman_terms import state_space
from skbayes._gp._prior import Prior
from skbayes._gp._solver import Posterior
from skbayes._typing import Array


class Link(NamedTuple):
    """A step of a Markov chain: given the state x before it, the next is ``N(gain x + mean, cov)``."""

    gain: Array
    mean: Array
    cov: Array


def _follow(first: Link, second: Link) -> Link:
    mean, cov = advance(Belief(first.mean, first.cov), second.gain, second.cov)
    return Link(product(second.gain, first.gain), mean + second.mean, cov)


@dataclass(eq=False)
class KalmanPosterior(Posterior):
    """Exact. A prediction needs only the training rows on either side of it."""

    prior: Prior
    log_evidence: float
    unit: float  # of time
    times: Array
    targets: Array  # less the prior's mean
    row_noise: Array
    before: Belief  # about each row's state, from the earlier rows
    after: Likelihood  # of each row's state, from the later rows

    def mean(self, X: Array) -> Array:
        return self.marginals(X)[0]  # the variance is a by-product

    def marginals(self, X: Array) -> tuple[Array, Array]:
        times = X[:, 0] / self.unit
        blocks = row_blocks(len(X), len(self.before.cov) ** 2)
        mean, variance = np.hstack(
            list(map_blocks(lambda rows: self._function(self._states(times[rows])), blocks))
        )
        return mean, variance

    def leave_one_out(self, data: Data) -> tuple[Array, Array]:
        def block(rows: slice) -> Array:
            return self._function(condition(take(self.before, rows), take(self.after, rows)))

        mean, variance = np.hstack(list(map(block, row_blocks(len(data), len(self.before.cov) ** 2))))
        return mean, variance

    def covariance(self, X: Array) -> Array:
        times, rank = np.unique(X[:, 0] / self.unit, return_inverse=True)
        gains = self._chain(times).gain
        crosses = self._states(times).cov[:, 0]  # column j: of the current state with the function at j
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
            shocks = rng.normal(size=(samples.stop - samples.start, len(cov), len(times))).swapaxes(0, 1)
            paths = scan(_follow, Link(gain, product(roots, shocks), np.zeros_like(cov)))
            deviations[samples] = paths.mean[0]
        return self.mean(X)[:, None] + deviations.T[rank]

    @property
    def _model(self) -> StateSpace:
        return state_space(self.prior.kernel, self.unit)

    def _function(self, states: Belief) -> Array:
        return np.array([self.prior.mean + states.mean[0, 0], states.cov[0, 0].clip(0)])

    def _states(self, times: Array) -> Belief:
        return condition(self._from_left(times), self._from_right(times))

    def _from_left(self, times: Array) -> Belief:
        """Return the belief given the rows that are strictly earlier."""
        rows = np.searchsorted(self.times, times) - 1
        none, rows = rows < 0, rows.clip(0)
        belief = absorb_row(take(self.before, rows), self.targets[rows], self.row_noise[rows])[0]
        belief = advance(belief, *self._model.transition(np.minimum(self.times[rows], times), times))
        belief.mean[..., none], belief.cov[..., none] = 0, self._model.prior(times[none])
        return belief

    def _from_right(self, times: Array) -> Likelihood:
        """Return the likelihood of the rows that are not earlier."""
        rows = np.searchsorted(self.times, times)
        none, rows = rows == len(self.times), rows.clip(max=len(self.times) - 1)
        noise = np.where(none, np.inf, self.row_noise[rows])
        likelihood = add_row(take(self.after, rows), self.targets[rows], noise)
        return retreat(likelihood, *self._model.transition(times, np.maximum(self.times[rows], times)))

    def _chain(self, times: Array) -> Link:
        """Return the posterior, less its mean, as a Markov chain over distinct sorted times."""
        first, last = np.searchsorted(self.times, times[[0, -1]])
        stops = np.union1d(times, self.times[first:last])
        A, Q = self._model.transition(np.append(stops[0], stops[:-1]), stops)
        shrink = shrinkage(Q, self._from_right(stops).precision)
        steps = Link(product(shrink, A), np.empty((len(A), 0, len(stops))), product(shrink, Q))
        steps.gain[..., 0], steps.cov[..., :1] = 0, self._states(times[:1]).cov
        # Halve each run of steps between two of the times, until one step is left of it.
        run = np.searchsorted(times, stops)
        while len(run) > len(times):
            is_second = (np.arange(len(run)) - np.searchsorted(run, run)) % 2 == 1
            seconds = np.flatnonzero(is_second)
            for field, joined in zip(
                steps, _follow(take(steps, seconds - 1), take(steps, seconds)), strict=True
            ):
                field[..., seconds - 1] = joined
            steps, run = take(steps, ~is_second), run[~is_second]
        return steps
