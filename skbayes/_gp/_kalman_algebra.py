"""Gaussian algebra on many small states at once, with the batch on the last axis.

Means are matrices, (p, k, n), as a rule of one column. No covariance is ever inverted, so a state may be
known exactly or hardly at all. A row observes the first entry of the state.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from skbayes._typing import Array

Batch = TypeVar("Batch", bound=tuple)


class Belief(NamedTuple):
    """The distribution N(mean, cov) of a state."""

    mean: Array
    cov: Array


class Likelihood(NamedTuple):
    """What some rows say about a state x: ``exp(shift' x - x' precision x / 2)``."""

    shift: Array
    precision: Array


class Stretch(NamedTuple):
    """A run of rows as a function of the state x before it.

    Given x and the rows, the state after it is ``N(gain x + mean, cov)``; the last two fields are the rows'
    likelihood of x. Stretches join associatively (Särkkä and García-Fernández 2021).
    """

    gain: Array
    mean: Array
    cov: Array
    shift: Array
    precision: Array


def product(A: Array, B: Array) -> Array:
    """Return ``A B``."""
    return np.einsum("ijn,jkn->ikn", A, B)


def transpose(A: Array) -> Array:
    """Return ``A'``."""
    return A.swapaxes(0, 1)


def sandwich(A: Array, B: Array) -> Array:
    """Return ``A B A'``."""
    return product(product(A, B), transpose(A))


def shrinkage(cov: Array, precision: Array) -> Array:
    """Return ``(I + cov precision)^-1``, which turns a prior covariance into the posterior's."""
    matrices = product(cov, precision) + np.eye(len(cov))[..., None]
    if len(cov) == 1:
        return 1 / matrices
    if len(cov) == 2:  # LAPACK takes far longer to be called than to invert these
        (a, b), (c, d) = matrices
        return np.array([[d, -b], [-c, a]]) / (a * d - b * c)
    return np.ascontiguousarray(np.linalg.inv(matrices.transpose(2, 0, 1)).transpose(1, 2, 0))


def lower_root(cov: Array) -> Array:
    """Return a triangular L with ``L L' = cov``, where cov may be singular."""
    root, rest = np.zeros_like(cov), cov.copy()
    for j in range(len(cov)):
        spreads = np.sqrt(np.einsum("iin->in", rest)[j:].clip(0))
        # No correlation exceeds one, even where the pivot is mere rounding.
        root[j:, j] = np.clip(rest[j:, j] / np.where(spreads[0] > 0, spreads[0], np.inf), -spreads, spreads)
        rest -= root[:, j, None] * root[:, j]
    return root


def advance(belief: Belief, A: Array, Q: Array) -> Belief:
    """Return the belief about ``A x + N(0, Q)``."""
    return Belief(product(A, belief.mean), sandwich(A, belief.cov) + Q)


def retreat(likelihood: Likelihood, A: Array, Q: Array) -> Likelihood:
    """Return the likelihood of x, given that of ``A x + N(0, Q)``."""
    back = transpose(product(shrinkage(Q, likelihood.precision), A))
    return Likelihood(product(back, likelihood.shift), product(back, product(likelihood.precision, A)))


def condition(belief: Belief, likelihood: Likelihood) -> Belief:
    """Return the posterior."""
    shrink = shrinkage(belief.cov, likelihood.precision)
    cov = product(shrink, belief.cov)
    return Belief(product(shrink, belief.mean) + product(cov, likelihood.shift), cov)


def absorb_row(belief: Belief, target: Array, noise: Array) -> tuple[Belief, Array, Array]:
    """Return the belief given one more row, the innovation, and the inverse of its variance.

    Further columns of the mean have the target zero. A row of infinite noise changes nothing.
    """
    cross = belief.cov[0]
    weight = 1 / (cross[0] + noise)
    innovation = -belief.mean[0]
    innovation[0] += target
    gain = (cross * weight)[:, None]
    cov = belief.cov - gain * cross
    cov[0] = cov[:, 0] = cross / (1 + cross[0] / noise)  # the same, without cancellation under a vague prior
    return Belief(belief.mean + gain * innovation, cov), innovation, weight


def add_row(likelihood: Likelihood, target: Array, noise: Array) -> Likelihood:
    """Multiply a likelihood by that of one more row."""
    shift, precision = likelihood.shift.copy(), likelihood.precision.copy()
    shift[0, 0] += target / noise
    precision[0, 0] += 1 / noise
    return Likelihood(shift, precision)


def join(first: Stretch, second: Stretch) -> Stretch:
    """Return the stretch of ``first`` followed by ``second``."""
    shrink = shrinkage(first.cov, second.precision)
    onward, back = product(second.gain, shrink), transpose(product(shrink, first.gain))
    return Stretch(
        product(onward, first.gain),
        product(onward, first.mean + product(first.cov, second.shift)) + second.mean,
        product(product(onward, first.cov), transpose(second.gain)) + second.cov,
        product(back, second.shift - product(second.precision, first.mean)) + first.shift,
        product(back, product(second.precision, first.gain)) + first.precision,
    )


def take(batch: Batch, index: Array | slice) -> Batch:
    """Return some members of a batch."""
    return type(batch)(*(np.ascontiguousarray(field[..., index]) for field in batch))


def scan(combine: Callable[[Batch, Batch], Batch], batch: Batch) -> Batch:
    """Return the running results of an associative operation, in about 2 log2(n) vectorised calls."""
    n = batch[0].shape[-1]
    if n == 1:
        return batch
    odd = scan(combine, combine(take(batch, slice(0, n - 1, 2)), take(batch, slice(1, n, 2))))
    even = combine(take(odd, slice((n - 1) // 2)), take(batch, slice(2, n, 2)))
    result = type(batch)(*(field.copy() for field in batch))
    for field, at_odd, at_even in zip(result, odd, even, strict=True):
        field[..., 1::2], field[..., 2::2] = at_odd, at_even
    return result
