"""The Kalman filter and its adjoint, without a Python loop over rows.

The sorted series is cut into segments of consecutive rows, and each step of a loop advances all segments at
once. A first sweep reduces each segment to one filtering element. A parallel scan over the elements gives
the true state at the start of each segment, and the later sweeps run from there.
"""

import numpy as np

from skbayes._gp.solvers.kalman.algebra import (
    FilteringElement,
    StateInformation,
    StateMoments,
    associative_scan,
    join,
    predict,
    predict_backward,
    product,
    sandwich,
    shrinkage,
    take,
    transpose,
    update,
    update_information,
)
from skbayes._gp.solvers.kalman.states import MaternProcess, StateSpace
from skbayes._utils.typing import Array


class KalmanFilter:
    """The forward pass over sorted ``times``, with a target of mean zero and a noise variance for each.

    ``innovations`` and ``precisions``, of shape (steps, segments), are the errors of predicting each row from
    the earlier ones, and their inverse variances. The last segment is padded with rows of infinite noise.
    """

    def __init__(self, model: StateSpace, times: Array, targets: Array, noise: Array) -> None:
        self.model, self.n_rows = model, len(times)
        # This balances the interpreter's cost per step against the scan's cost per segment.
        self.n_steps = int(np.ceil(np.sqrt(self.n_rows) / 4))
        self.ends = self._to_segments(times, times[-1])
        self.starts = self._to_segments(np.append(times[0], times[:-1]), times[-1])
        self.targets, self.noise = self._to_segments(targets, 0.0), self._to_segments(noise, np.inf)
        # The steps share a few large arrays, which are much faster to allocate than many small ones.
        p, n_segments = model.size, self.ends.shape[1]
        self.transitions = np.empty((self.n_steps, 2, p, p, n_segments))
        self.predictions = np.empty((self.n_steps, p, 1 + p, n_segments))  # the mean, then the covariance
        for pair, start, end in zip(self.transitions, self.starts, self.ends, strict=True):
            pair[0], pair[1] = model.transition(start, end)
        self.initial = model.prior(times[:1])
        self.innovations, self.precisions = np.empty((2, *self.targets.shape))
        with np.errstate(all="ignore"):
            self.segments = self._reduce_segments()
            state = self._segment_starts()
            for i, (A, Q) in enumerate(self.transitions):
                state = predict(state, A, Q)
                np.concatenate(state, axis=1, out=self.predictions[i])
                state, self.innovations[i], self.precisions[i] = update(state, self.targets[i], self.noise[i])
            self.last = state
            log_weights = np.log(self.precisions[self.noise < np.inf] / (2 * np.pi)).sum()
            self.log_evidence = float(log_weights - (self.precisions * self.innovations**2).sum()) / 2
        # The first update subtracts from the prior variances of all processes but the first. If the rounding
        # error of that subtraction exceeds an innovation's variance, the result means nothing.
        vaguest = max((self.initial[b.start, b.start, 0] for b in model.blocks[1:]), default=0.0)
        if not np.isfinite(self.log_evidence) or np.finfo(float).eps * vaguest * self.precisions.max() > 1:
            raise np.linalg.LinAlgError("The noise is lost in the rounding of the kernel's variance.")

    def gradient(self) -> Array:
        """Return the gradient of the evidence, by running the filter's adjoint backwards.

        Its entries are for the processes' log variances, their log length scales, the log noise and the mean.
        The derivative with respect to a predicted mean m is r, and to its covariance P it is
        G = (r r' - N) / 2, with r and N of Durbin and Koopman's (2012) disturbance smoother. Each ``by_x``
        sums the derivative with respect to x over the rows.
        """
        model, after = self.model, self._segment_ends()
        shrink = transpose(shrinkage(self.last.cov, after.precision))
        r = product(shrink, after.shift - product(after.precision, self.last.mean))[:, 0]
        N = product(shrink, after.precision)

        by_noise, by_mean = 0.0, 0.0
        by_variance, by_drift, by_diffusion = np.zeros((3, model.size, model.size))
        for i in reversed(range(self.n_steps)):
            (A, Q), weight = self.transitions[i], self.precisions[i]
            mean, cov = self.predictions[i, :, 0], self.predictions[i, :, 1:]
            gain = cov[0] * weight
            N_gain = np.einsum("ijn,jn->in", N, gain)
            alpha = self.innovations[i] * weight - np.einsum("in,in->n", gain, r)  # this row of C^-1 y
            diagonal = weight + np.einsum("in,in->n", gain, N_gain)  # this row's diagonal entry of C^-1
            by_noise += (alpha**2 - diagonal) @ np.where(weight > 0, self.noise[i], 0) / 2
            by_mean += alpha.sum()
            r[0] += alpha
            N[0] -= N_gain
            N[:, 0] -= N_gain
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

        # Change the basis from the sums that ``StateSpace`` keeps back to each process's own state.
        left, right = model.basis.T, np.linalg.inv(model.basis).T
        by_variance, by_drift = left @ by_variance @ right, left @ by_drift @ right
        by_diffusion = left @ by_diffusion @ model.basis
        by_length = np.zeros(len(model.processes))
        for index, (process, block) in enumerate(zip(model.processes, model.blocks, strict=True)):
            if isinstance(process, MaternProcess):
                F, W = process.dynamics()
                by_length[index] = -(F * by_drift[block, block] + W * by_diffusion[block, block]).sum()
        by_process = [by_variance[block, block].trace() for block in model.blocks]
        return np.array([*by_process, *by_length, by_noise, by_mean])

    def before_each_row(self) -> StateMoments:
        """Return the distribution of each row's state, given the earlier rows."""
        return StateMoments(*self._to_rows(self.predictions))

    def after_each_row(self) -> StateInformation:
        """Return the later rows' likelihood of each row's state."""
        steps, after = np.empty_like(self.predictions), self._segment_ends()
        for i in reversed(range(self.n_steps)):
            np.concatenate(after, axis=1, out=steps[i])
            after = predict_backward(
                update_information(after, self.targets[i], self.noise[i]), *self.transitions[i]
            )
        return StateInformation(*self._to_rows(steps))

    def _reduce_segments(self) -> FilteringElement:
        """Return each segment's element. Its mean is affine in the first state: p columns carry the gain."""
        n_segments, p = self.targets.shape[1], self.model.size
        state = StateMoments(
            np.repeat(np.eye(p, p + 1, 1)[..., None], n_segments, axis=2), np.zeros((p, p, n_segments))
        )
        state.mean[..., 0], state.cov[..., :1] = 0, self.initial
        gram = np.zeros((p, p + 1, n_segments))
        for (A, Q), target, noise in zip(self.transitions, self.targets, self.noise, strict=True):
            state, innovation, weight = update(predict(state, A, Q), target, noise)
            gram += (innovation[1:] * weight)[:, None] * innovation
        return FilteringElement(state.mean[:, 1:], state.mean[:, :1], state.cov, -gram[:, :1], gram[:, 1:])

    def _segment_starts(self) -> StateMoments:
        """Return the state before each segment, given all earlier rows."""
        so_far = associative_scan(join, self.segments)
        mean, cov = np.roll(so_far.mean, 1, axis=2), np.roll(so_far.cov, 1, axis=2)
        mean[..., 0], cov[..., :1] = 0, self.initial
        return StateMoments(mean, cov)

    def _segment_ends(self) -> StateInformation:
        """Return the later rows' likelihood of the state at the end of each segment."""
        backwards = slice(None, None, -1)
        rest = take(
            associative_scan(lambda later, earlier: join(earlier, later), take(self.segments, backwards)),
            backwards,
        )
        shift, precision = np.roll(rest.shift, -1, axis=2), np.roll(rest.precision, -1, axis=2)
        shift[..., -1], precision[..., -1] = 0, 0
        return StateInformation(shift, precision)

    def _to_segments(self, values: Array, padding: float) -> Array:
        padded = np.append(values, np.full(-self.n_rows % self.n_steps, padding))
        return np.ascontiguousarray(padded.reshape(-1, self.n_steps).T)

    def _to_rows(self, steps: Array) -> tuple[Array, Array]:
        rows = np.moveaxis(steps, 0, -1).reshape(*steps.shape[1:3], -1)[..., : self.n_rows]
        return rows[:, :1], rows[:, 1:]
