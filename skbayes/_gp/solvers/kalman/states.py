"""Kernels of one input as linear stochastic differential equations (Särkkä and Solin 2019, chapter 12).

From one time to a later one the state moves as ``x' = A x + N(0, Q)``, and the function is the first entry
of the state. Matrices have the shape (p, p, n): with the long axis last, NumPy's loops run over it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import comb

import numpy as np
from scipy.special import gammainc

from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.elementary import Line, Linear, Ones, RandomWalk, Wiener, shared_time
from skbayes._gp.kernels.stationary import Matern
from skbayes._utils.typing import Array

MARKOV_KINDS = (Matern, RandomWalk, Wiener, Linear, Line, Ones)  # from the briefest memory to the longest


class Process(ABC):
    """A Gauss-Markov process whose covariances are proportional to one variance."""

    size: int

    @abstractmethod
    def prior(self, times: Array) -> Array:
        """Return the covariance of the state at each time."""

    @abstractmethod
    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        """Return A and Q for each pair of times, with ``start <= end``."""


@dataclass
class MaternProcess(Process):
    """Matérn with ``nu = size - 1/2``: white noise sent through ``size`` equal low-pass filters in a row.

    With the outputs of those filters as the state, no entry of A or Q is a difference, so both keep their
    relative precision however close two times are.
    """

    variance: float
    length_scale: float
    size: int

    def __post_init__(self) -> None:
        self.rate = np.sqrt(2 * self.size - 1) / self.length_scale
        depths = range(self.size)[::-1]
        self.orders = np.add.outer(depths, depths)
        stationary = np.array([[comb(a + b, a) / 2 ** (a + b) for a in depths] for b in depths])
        self.stationary = self.variance / stationary[0, 0] * stationary

    def prior(self, times: Array) -> Array:
        return np.repeat(self.stationary[:, :, None], len(times), axis=2)

    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        lag = self.rate * (end - start)
        A = np.zeros((self.size, self.size, len(lag)))
        decay = term = np.exp(-lag)
        for offset in range(self.size):
            for row in range(self.size - offset):
                A[row, row + offset] = term
            term = term * lag / (offset + 1)

        # Q is the stationary covariance times gammainc(order + 1, 2 lag); lower orders add Poisson terms.
        top = 2 * self.size - 2
        shares = np.empty((top + 1, len(lag)))
        poisson = decay**2
        for order in range(top):
            poisson = shares[order] = poisson * lag * (2 / (order + 1))
        shares[top] = gammainc(top + 1, 2 * lag)
        for order in reversed(range(top)):
            shares[order] += shares[order + 1]
        return A, self.stationary[:, :, None] * shares[self.orders]

    def dynamics(self) -> tuple[Array, Array]:
        """Return F and W of ``dm/dt = F m`` and ``dP/dt = F P + P F' + W``."""
        drift = self.rate * (np.eye(self.size, k=1) - np.eye(self.size))
        return drift, -drift @ self.stationary - self.stationary @ drift.T


@dataclass
class WalkProcess(Process):
    """Two-sided Brownian motion. Left of the origin it is a bridge to the value 0 there."""

    variance: float
    origin: float
    size = 1

    def prior(self, times: Array) -> Array:
        return self.variance * abs(times - self.origin)[None, None]

    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        before, after = start - self.origin, end - self.origin
        kept = np.divide(shared_time(before, after), -before, out=np.ones(len(end)), where=before < 0)
        lag = np.where((before < 0) & (after > 0), after, kept * (end - start))
        return kept[None, None], self.variance * lag[None, None]


def _constant_velocity(lag: Array) -> Array:
    """Return A for a value that moves along its slope."""
    one = np.ones_like(lag)
    return np.array([[one, lag], [0 * one, one]])


@dataclass
class WienerProcess(Process):
    """The two-sided integrated Wiener process; the state is the value and the slope."""

    variance: float
    origin: float
    size = 2

    def prior(self, times: Array) -> Array:
        return self._process_noise(times - self.origin)

    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        lag = np.where(start < self.origin, np.maximum(end - self.origin, 0), end - start)
        A, Q = _constant_velocity(lag), self._process_noise(lag)
        A[..., start < self.origin] = 0
        left = end < self.origin
        if left.any():
            A[..., left], Q[..., left] = self._bridge(start[left], end[left])
        return A, Q

    def _process_noise(self, lag: Array) -> Array:
        rate = self.variance * np.abs(lag)
        return np.array([[rate * lag * lag / 3, rate * lag / 2], [rate * lag / 2, rate]])

    def _bridge(self, start: Array, end: Array) -> tuple[Array, Array]:
        """Return A and Q for a step towards the origin, where the state is zero. A is a Hermite cubic."""
        span = self.origin - start
        done, rest = (end - start) / span, (self.origin - end) / span
        both = done * rest
        A = [[rest**2 * (1 + 2 * done), span * both * rest], [-6 * both / span, rest * (1 - 3 * done)]]
        cross = (span * both) ** 2 * (rest - done) / 2
        Q = [[(span * both) ** 3 / 3, cross], [cross, span * both * (1 - 3 * both)]]
        return np.array(A), self.variance * np.array(Q)


@dataclass
class LineProcess(Process):
    """A line of unknown slope through the origin; the state is the value and the slope."""

    variance: float
    origin: float
    size = 2

    def prior(self, times: Array) -> Array:
        direction = np.array([times - self.origin, np.ones_like(times)])
        return self.variance * direction[:, None] * direction

    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        return _constant_velocity(end - start), np.zeros((2, 2, len(end)))


class StateSpace:
    """A sum of independent processes, with their states stacked.

    The first entry of each block holds the sum of that process and of all later ones, so the first entry of
    the whole state is the function. The data can determine a sum while its terms stay uncertain, as with a
    Wiener process plus a trend. Adding up the terms' large covariances afterwards would lose every digit.
    """

    def __init__(self, processes: list[Process]) -> None:
        self.processes = processes
        edges = np.cumsum([0] + [process.size for process in processes]).tolist()
        self.size = edges[-1]
        self.blocks = [slice(*pair) for pair in pairwise(edges)]
        self._links = list(pairwise(edges[:-1]))[::-1]
        self.basis = self._sum_rows(np.eye(self.size))  # takes the processes' own states to ours

    def prior(self, times: Array) -> Array:
        """Return the covariance of the state at each time."""
        return self._covariance([process.prior(times) for process in self.processes])

    def transition(self, start: Array, end: Array) -> tuple[Array, Array]:
        """Return A and Q for each pair of times, with ``start <= end``."""
        transitions, noises = zip(
            *(process.transition(start, end) for process in self.processes), strict=True
        )
        A = self._block_diagonal(transitions)
        for entry, following in self._links:
            A[:, following] -= A[:, entry]
        return self._sum_rows(A), self._covariance(noises)

    def _sum_rows(self, matrix: Array) -> Array:
        for entry, following in self._links:
            matrix[entry] += matrix[following]
        return matrix

    def _covariance(self, parts: Sequence[Array]) -> Array:
        return self._sum_rows(self._sum_rows(self._block_diagonal(parts).swapaxes(0, 1)).swapaxes(0, 1))

    def _block_diagonal(self, parts: Sequence[Array]) -> Array:
        if len(parts) == 1:
            return parts[0]
        whole = np.zeros((self.size, self.size, parts[0].shape[2]))
        for block, part in zip(self.blocks, parts, strict=True):
            whole[block, block] = part
        return whole


def is_markov(kernel: Kernel) -> bool:
    """Return whether the kernel, on one column, is a sum of Gauss-Markov processes."""
    terms = [term for _, term in kernel.terms()]
    return bool(terms) and all(type(t) in MARKOV_KINDS and getattr(t, "nu", 0) < np.inf for t in terms)


def _terms(kernel: Kernel) -> list[tuple[float, Kernel]]:
    # In this order the sums that ``StateSpace`` keeps are the ones that the data pin down.
    return sorted(kernel.terms(), key=lambda pair: MARKOV_KINDS.index(type(pair[1])))


def as_process(variance: float, term: Kernel, unit: float) -> Process:
    """Return the process with the covariance ``variance * term``, for times that are measured in ``unit``."""
    if isinstance(term, Matern):
        return MaternProcess(variance, float(term.length_scale[0]) / unit, round(term.nu + 0.5))
    if isinstance(term, Wiener):
        return WienerProcess(variance * unit**3, term.origin / unit)
    if isinstance(term, RandomWalk):
        return WalkProcess(variance * unit, term.origin / unit)
    if isinstance(term, Line | Linear):
        return LineProcess(variance * unit**2, getattr(term, "origin", 0.0) / unit)
    return MaternProcess(variance, np.inf, 1)  # A constant never forgets.


def state_space(kernel: Kernel, unit: float) -> StateSpace:
    """Return the Markov form, for times that are measured in ``unit``."""
    return StateSpace([as_process(variance, term, unit) for variance, term in _terms(kernel)])


def term_jacobian(kernel: Kernel) -> Array:
    """Return the derivatives of the processes' log variances and log length scales, (p, 2 n_processes)."""

    def logs(theta: Array) -> Array:
        terms = _terms(kernel.with_theta(theta))
        return np.append(np.log([variance for variance, _ in terms]), [term.theta.sum() for _, term in terms])

    # The logarithms are linear in theta, so their values at the unit vectors are the derivatives.
    return np.array([logs(row) for row in np.eye(len(kernel.theta))]).reshape(-1, 2 * len(kernel.terms()))
