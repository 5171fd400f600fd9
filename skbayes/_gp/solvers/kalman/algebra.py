"""The steps of Kalman filtering and smoothing (Särkkä 2013), on many small states at once.

The batch is the last axis: a covariance is (p, p, n), and a mean is (p, k, n), usually with k = 1. No
covariance is ever inverted, so a state may be known exactly or hardly at all. Each row of the data measures
the first entry of the state.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from skbayes._utils.typing import Array

Batch = TypeVar("Batch", bound=tuple)


class StateMoments(NamedTuple):
    """The distribution N(mean, cov) of a state."""

    mean: Array
    cov: Array


class StateInformation(NamedTuple):
    """The likelihood of a state x in information form: ``exp(shift' x - x' precision x / 2)``."""

    shift: Array
    precision: Array


class FilteringElement(NamedTuple):
    """The effect of consecutive rows on the filter, as a function of the state x before them.

    Given x and the rows, the state after them is ``N(gain x + mean, cov)``. The last two fields are the rows'
    likelihood of x. These are A, b, C, eta and J of Särkkä and García-Fernández (2021).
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
    if len(cov) == 2:  # At this size, calling LAPACK costs more than the inversion.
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


def predict(state: StateMoments, A: Array, Q: Array) -> StateMoments:
    """Return the distribution of ``A x + N(0, Q)``: the filter's prediction step."""
    return StateMoments(product(A, state.mean), sandwich(A, state.cov) + Q)


def predict_backward(likelihood: StateInformation, A: Array, Q: Array) -> StateInformation:
    """Return the likelihood of x, given that of ``A x + N(0, Q)``."""
    back = transpose(product(shrinkage(Q, likelihood.precision), A))
    return StateInformation(product(back, likelihood.shift), product(back, product(likelihood.precision, A)))


def smooth(state: StateMoments, likelihood: StateInformation) -> StateMoments:
    """Multiply the forward filter's Gaussian by the backward filter's likelihood: the two-filter smoother."""
    shrink = shrinkage(state.cov, likelihood.precision)
    cov = product(shrink, state.cov)
    return StateMoments(product(shrink, state.mean) + product(cov, likelihood.shift), cov)


def update(state: StateMoments, target: Array, noise: Array) -> tuple[StateMoments, Array, Array]:
    """Do the filter's update step; return the new state, the innovation and the inverse of its variance.

    Further columns of the mean have the target zero. A row of infinite noise changes nothing.
    """
    cross = state.cov[0]
    weight = 1 / (cross[0] + noise)
    innovation = -state.mean[0]
    innovation[0] += target
    gain = (cross * weight)[:, None]
    cov = state.cov - gain * cross
    # The first row and column are computed again in a form that does not cancel under a vague prior.
    cov[0] = cov[:, 0] = cross / (1 + cross[0] / noise)
    return StateMoments(state.mean + gain * innovation, cov), innovation, weight


def update_information(likelihood: StateInformation, target: Array, noise: Array) -> StateInformation:
    """Multiply a likelihood by that of one more row."""
    shift, precision = likelihood.shift.copy(), likelihood.precision.copy()
    shift[0, 0] += target / noise
    precision[0, 0] += 1 / noise
    return StateInformation(shift, precision)


def join(first: FilteringElement, second: FilteringElement) -> FilteringElement:
    """Return the element for the rows of ``first`` followed by those of ``second``. This is associative."""
    shrink = shrinkage(first.cov, second.precision)
    onward, back = product(second.gain, shrink), transpose(product(shrink, first.gain))
    return FilteringElement(
        product(onward, first.gain),
        product(onward, first.mean + product(first.cov, second.shift)) + second.mean,
        product(product(onward, first.cov), transpose(second.gain)) + second.cov,
        product(back, second.shift - product(second.precision, first.mean)) + first.shift,
        product(back, product(second.precision, first.gain)) + first.precision,
    )


def take(batch: Batch, index: Array | slice) -> Batch:
    """Return some members of a batch."""
    return type(batch)(*(np.ascontiguousarray(field[..., index]) for field in batch))


def associative_scan(combine: Callable[[Batch, Batch], Batch], batch: Batch) -> Batch:
    """Return the prefix sums of an associative operation, in about 2 log2(n) vectorised calls."""
    n = batch[0].shape[-1]
    if n == 1:
        return batch
    odd = associative_scan(combine, combine(take(batch, slice(0, n - 1, 2)), take(batch, slice(1, n, 2))))
    even = combine(take(odd, slice((n - 1) // 2)), take(batch, slice(2, n, 2)))
    result = type(batch)(*(field.copy() for field in batch))
    for field, at_odd, at_even in zip(result, odd, even, strict=True):
        field[..., 1::2], field[..., 2::2] = at_odd, at_even
    return result
