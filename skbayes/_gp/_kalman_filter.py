"""The Kalman filter and its adjoint, without a Python loop over rows.

The sorted series is cut into lanes of consecutive rows, and every step of a loop advances all lanes at
once. A first sweep reduces each lane to a function of the state before it, a scan over those functions
gives each lane its true start and end, and later sweeps run from there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._gp._kalman_algebra import (
    Belief,
    Likelihood,
    Stretch,
    absorb_row,
    add_row,
    advance,
    join,
    product,
    retreat,
    sandwich,
    scan,
    shrinkage,
    take,
    transpose,
)
from skbayes._gp._kalman_states import MaternProcess, StateSpace
from skbayes._typing import Array


class Gradient(NamedTuple):
    """The derivatives of the log evidence."""

    log_variances: Array  # per process
    log_length_scales: Array  # per process; zero where it has none
    log_noise: float
    mean: float


class Filter:
    """The forward pass over sorted ``times``, with a target of mean zero and a noise variance for each.

    ``innovations`` and ``weights``, of shape (steps, lanes), are the errors of predicting each row from the
    earlier ones, and their inverse variances. The last lane is padded with rows of weight zero.
    """

    def __init__(self, model: StateSpace, times: Array, targets: Array, noise: Array) -> None:
        self.model, self.n_rows = model, len(times)
        # This balances the interpreter's cost per step against the scan's cost per lane.
        self.n_steps = int(np.ceil(np.sqrt(self.n_rows) / 4))
        self.ends = self._to_lanes(times, times[-1])
        self.starts = self._to_lanes(np.append(times[0], times[:-1]), times[-1])
        self.targets, self.noise = self._to_lanes(targets, 0.0), self._to_lanes(noise, np.inf)
        # A few large arrays, as the system maps them in far fewer pages than many small ones.
        p, n_lanes = model.size, self.ends.shape[1]
        self.transitions = np.empty((self.n_steps, 2, p, p, n_lanes))
        self.predictions = np.empty((self.n_steps, p, 1 + p, n_lanes))  # the mean, then the covariance
        for pair, start, end in zip(self.transitions, self.starts, self.ends, strict=True):
            pair[0], pair[1] = model.transition(start, end)
        self.initial = model.prior(times[:1])
        self.innovations, self.weights = np.empty((2, *self.targets.shape))
        with np.errstate(all="ignore"):
            self.lanes = self._reduce_lanes()
            belief = self._lane_starts()
            for i, (A, Q) in enumerate(self.transitions):
                belief = advance(belief, A, Q)
                np.concatenate(belief, axis=1, out=self.predictions[i])
                belief, self.innovations[i], self.weights[i] = absorb_row(
                    belief, self.targets[i], self.noise[i]
                )
            self.last = belief
            log_weights = np.log(self.weights[self.noise < np.inf] / (2 * np.pi)).sum()
            self.log_evidence = float(log_weights - (self.weights * self.innovations**2).sum()) / 2
        # The first row shrinks the later processes' variances by subtraction, which leaves their rounding.
        vaguest = max((self.initial[b.start, b.start, 0] for b in model.blocks[1:]), default=0.0)
        if not np.isfinite(self.log_evidence) or np.finfo(float).eps * vaguest * self.weights.max() > 1:
            raise np.linalg.LinAlgError("The noise is lost in the rounding of the kernel's variance.")

    def gradient(self) -> Gradient:
        """Return the gradient of the evidence, by running the filter's adjoint backwards.

        The derivative with respect to a predicted mean m is r, and to its covariance P it is
        G = (r r' - N) / 2 (Durbin and Koopman's r and N).
        """
        model, after = self.model, self._lane_ends()
        shrink = transpose(shrinkage(self.last.cov, after.precision))
        r = product(shrink, after.shift - product(after.precision, self.last.mean))[:, 0]
        N = product(shrink, after.precision)

        by_noise, by_mean = 0.0, 0.0
        by_variance, by_drift, by_diffusion = np.zeros((3, model.size, model.size))
        for i in reversed(range(self.n_steps)):
            (A, Q), weight = self.transitions[i], self.weights[i]
            mean, cov = self.predictions[i, :, 0], self.predictions[i, :, 1:]
            gain = cov[0] * weight
            pull = np.einsum("ijn,jn->in", N, gain)
            alpha = self.innovations[i] * weight - np.einsum("in,in->n", gain, r)  # of C^-1 y
            diagonal = weight + np.einsum("in,in->n", gain, pull)  # of C^-1
            by_noise += (alpha**2 - diagonal) @ np.where(weight > 0, self.noise[i], 0) / 2
            by_mean += alpha.sum()
            r[0] += alpha
            N[0] -= pull
            N[:, 0] -= pull
            N[0, 0] += diagonal

            G = (r[:, None] * r - N) / 2
            by_variance += np.einsum("ijn,jkn->ik", G, Q)
            # A shorter length scale acts as a longer step, along dm = F m dt and dP = (F P + P F' + W) dt.
            lag = self.ends[i] - self.starts[i]
            G *= lag
            by_drift += (r * lag) @ mean.T + 2 * np.einsum("ijn,jkn->ik", G, cov)
            by_diffusion += G.sum(axis=2)
            r, N = np.einsum("jin,jn->in", A, r), sandwich(transpose(A), N)
        by_variance += (np.outer(r[:, 0], r[:, 0]) - N[..., 0]) @ self.initial[..., 0] / 2

        # Back to the processes' own states.
        left, right = model.basis.T, np.linalg.inv(model.basis).T
        by_variance, by_drift = left @ by_variance @ right, left @ by_drift @ right
        by_diffusion = left @ by_diffusion @ model.basis
        by_length = np.zeros(len(model.processes))
        for index, (process, block) in enumerate(zip(model.processes, model.blocks, strict=True)):
            if isinstance(process, MaternProcess):
                F, W = process.dynamics()
                by_length[index] = -(F * by_drift[block, block] + W * by_diffusion[block, block]).sum()
        return Gradient(
            np.array([by_variance[b, b].trace() for b in model.blocks]), by_length, by_noise, by_mean
        )

    def before_each_row(self) -> Belief:
        """Return the belief about each row's state, given the earlier rows."""
        return Belief(*self._to_rows(self.predictions))

    def after_each_row(self) -> Likelihood:
        """Return the later rows' likelihood of each row's state."""
        steps, after = np.empty_like(self.predictions), self._lane_ends()
        for i in reversed(range(self.n_steps)):
            np.concatenate(after, axis=1, out=steps[i])
            after = retreat(add_row(after, self.targets[i], self.noise[i]), *self.transitions[i])
        return Likelihood(*self._to_rows(steps))

    def _reduce_lanes(self) -> Stretch:
        # The mean is affine in the unknown first state, so p more columns carry its gain.
        n_lanes, p = self.targets.shape[1], self.model.size
        belief = Belief(np.repeat(np.eye(p, p + 1, 1)[..., None], n_lanes, axis=2), np.zeros((p, p, n_lanes)))
        belief.mean[..., 0], belief.cov[..., :1] = 0, self.initial
        gram = np.zeros((p, p + 1, n_lanes))
        for (A, Q), target, noise in zip(self.transitions, self.targets, self.noise, strict=True):
            belief, innovation, weight = absorb_row(advance(belief, A, Q), target, noise)
            gram += (innovation[1:] * weight)[:, None] * innovation
        return Stretch(belief.mean[:, 1:], belief.mean[:, :1], belief.cov, -gram[:, :1], gram[:, 1:])

    def _lane_starts(self) -> Belief:
        so_far = scan(join, self.lanes)
        mean, cov = np.roll(so_far.mean, 1, axis=2), np.roll(so_far.cov, 1, axis=2)
        mean[..., 0], cov[..., :1] = 0, self.initial
        return Belief(mean, cov)

    def _lane_ends(self) -> Likelihood:
        backwards = slice(None, None, -1)
        rest = take(scan(lambda later, earlier: join(earlier, later), take(self.lanes, backwards)), backwards)
        shift, precision = np.roll(rest.shift, -1, axis=2), np.roll(rest.precision, -1, axis=2)
        shift[..., -1], precision[..., -1] = 0, 0
        return Likelihood(shift, precision)

    def _to_lanes(self, values: Array, padding: float) -> Array:
        padded = np.append(values, np.full(-self.n_rows % self.n_steps, padding))
        return np.ascontiguousarray(padded.reshape(-1, self.n_steps).T)

    def _to_rows(self, steps: Array) -> tuple[Array, Array]:
        rows = np.moveaxis(steps, 0, -1).reshape(*steps.shape[1:3], -1)[..., : self.n_rows]
        return rows[:, :1], rows[:, 1:]
