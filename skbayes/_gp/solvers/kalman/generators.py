"""A kernel as a state that carries what earlier rows share with later ones, plus weights that never change.

For a row s before a time a, and a row t after a time b, with ``a <= b``, the state's covariance is
``k(t, s) = reading(b, t) @ transition(a, b) @ writing(s, a)``. Matrices of this form are called
semiseparable, and the three factors are their generators.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._gp.kernels.base import Kernel, Pullback, Scaled, Sum, row_sums
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.elementary import Line, Linear, Ones, Zero
from skbayes._gp.kernels.season import FIXED_MEMORY, Season
from skbayes._gp.kernels.steps import Steps
from skbayes._gp.solvers.kalman.states import MaternProcess, Process, as_process, is_markov
from skbayes._utils.typing import Array


@dataclass
class _Term:
    """One term, ``variance * kernel``, on some columns."""

    variance: float
    kernel: Kernel
    columns: Array
    scales: tuple[int, ...]  # the entries of theta that add up to the log variance
    first: int  # the entry at which the kernel's own theta starts

    def variance_slopes(self, size: int, n_parameters: int) -> Array:
        """Return the derivatives in theta of the log variance of each of its entries, (size, p)."""
        slopes = np.zeros((size, n_parameters))
        slopes[:, self.scales] = 1
        if isinstance(self.kernel, Season):
            slopes[:, self.first] = self.kernel.share_slopes
        return slopes

    def _times(self, X: Array) -> Array:
        return X[:, self.columns[0]]


class _Weights(_Term):
    """A linear model, whose weights do not change with time."""

    @property
    def size(self) -> int:
        """The number of weights."""
        if isinstance(self.kernel, Season | Steps):
            return len(self.kernel.shares if isinstance(self.kernel, Season) else self.kernel.times)
        return len(self.columns) if isinstance(self.kernel, Linear) else 1

    def features(self, X: Array) -> Array:
        """Return the columns whose weights have a variance of 1, (n, size)."""
        kernel, std = self.kernel, np.sqrt(self.variance)
        if isinstance(kernel, Season):
            return kernel.waves(self._times(X)) * (std * np.sqrt(kernel.shares))
        if isinstance(kernel, Ones):
            return np.full((len(X), 1), std)
        A = X[:, self.columns]
        return std * (kernel.features(A) if isinstance(kernel, Steps) else A - getattr(kernel, "origin", 0))


class _State(_Term, ABC):
    """Some entries of the state."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of entries."""

    @abstractmethod
    def reading(self, start: Array, X: Array) -> Array:
        """Return the weights of the state at ``start`` in the expected value of each later row, (n, size)."""

    @abstractmethod
    def writing(self, X: Array, end: Array) -> Array:
        """Return the covariance of each row with the state at the later time ``end``, (n, size)."""

    @abstractmethod
    def transition(self, start: Array, end: Array) -> Array:
        """Return the matrices that take the state's mean from one time to another, (n, size, size)."""

    @abstractmethod
    def fading(self) -> tuple[Array, int] | None:
        """Return F and the entry of theta in which a transition's derivative is ``-lag F transition``."""


class _MarkovState(_State):
    """One of the processes of ``states``."""

    @cached_property
    def process(self) -> Process:
        return as_process(self.variance, self.kernel, unit=1.0)

    @property
    def size(self) -> int:
        return self.process.size

    def reading(self, start: Array, X: Array) -> Array:
        return self.transition(start, self._times(X))[:, 0]

    def writing(self, X: Array, end: Array) -> Array:
        times = self._times(X)
        return np.einsum("nij,jn->ni", self.transition(times, end), self.process.prior(times)[0])

    def transition(self, start: Array, end: Array) -> Array:
        return self.process.transition(start, end)[0].transpose(2, 0, 1)

    def fading(self) -> tuple[Array, int] | None:
        return (self.process.dynamics()[0], self.first) if isinstance(self.process, MaternProcess) else None


class _SeasonState(_State):
    """The coefficients of the waves, each of which is an Ornstein-Uhlenbeck process."""

    kernel: Season

    @property
    def size(self) -> int:
        return len(self.kernel.shares)

    @property
    def _rate(self) -> float:
        return 1 / (self.kernel.memory * self.kernel.period)

    def _decay(self, lags: Array) -> Array:
        return np.exp(-self._rate * lags)[:, None]

    def reading(self, start: Array, X: Array) -> Array:
        times = self._times(X)
        return self.kernel.waves(times) * self._decay(times - start)

    def writing(self, X: Array, end: Array) -> Array:
        times = self._times(X)
        return self.kernel.waves(times) * self._decay(end - times) * (self.variance * self.kernel.shares)

    def transition(self, start: Array, end: Array) -> Array:
        return self._decay(end - start)[..., None] * np.eye(self.size)

    def fading(self) -> tuple[Array, int]:
        return -self._rate * np.eye(self.size), self.first + 1


def _terms(kernel: Kernel, n_columns: int) -> Iterator[_Term]:
    """Yield the terms of the kernel's sum, each with its place in theta."""
    position = 0

    def walk(part: Kernel, variance: float, columns: Array, scales: tuple[int, ...]) -> Iterator[_Term]:
        nonlocal position
        if isinstance(part, Sum):
            yield from walk(part.left, variance, columns, scales)
            yield from walk(part.right, variance, columns, scales)
        elif isinstance(part, Scaled):
            position += 1
            yield from walk(part.kernel, variance * part.variance, columns, (*scales, position - 1))
        elif isinstance(part, Selected):
            yield from walk(part.kernel, variance, columns[part.columns], scales)
        elif not isinstance(part, Zero):
            is_season = isinstance(part, Season)
            is_fixed = isinstance(part, Linear | Line | Ones | Steps)
            is_fixed |= isinstance(part, Season) and part.memory >= FIXED_MEMORY
            kind = _Weights if is_fixed else _SeasonState if is_season else _MarkovState
            yield kind(variance, part, columns, scales, position)
            position += 0 if isinstance(part, Linear) else len(part.theta)

    return walk(kernel, 1.0, np.arange(n_columns), ())


def time_column(kernel: Kernel, n_columns: int) -> int | None:
    """Return the one column on which all terms but the linear ones are Markov or seasons, if there is one."""
    used = set()
    for term in _terms(kernel, n_columns):
        if not isinstance(term.kernel, Linear | Ones):
            if not (isinstance(term.kernel, Season | Steps) or is_markov(term.kernel)):
                return None
            used.update(term.columns.tolist())
    return used.pop() if len(used) == 1 else None


class Generators:
    """The generators of a whole kernel, whose state is those of its terms side by side, and its features."""

    def __init__(self, kernel: Kernel, n_columns: int) -> None:
        self.n_columns, self.n_parameters = n_columns, len(kernel.theta)
        terms = list(_terms(kernel, n_columns))
        self.states = [term for term in terms if isinstance(term, _State)]
        self.weights = [term for term in terms if isinstance(term, _Weights)]
        edges = np.cumsum([0] + [state.size for state in self.states]).tolist()
        self.size, self.entries = edges[-1], list(map(slice, edges, edges[1:]))

    def features(self, X: Array) -> Array:
        """Return the columns whose weights have a variance of 1, (n, q)."""
        return np.hstack([X[:, :0], *(term.features(X) for term in self.weights)])

    def reading(self, start: Array, X: Array) -> Array:
        """Return the weights of the state at ``start`` in the expected value of each later row, (n, size)."""
        return np.hstack([X[:, :0], *(state.reading(start, X) for state in self.states)])

    def writing(self, X: Array, end: Array) -> Array:
        """Return the covariance of each row with the state at the later time ``end``, (n, size)."""
        return np.hstack([X[:, :0], *(state.writing(X, end) for state in self.states)])

    def transitions(self, times: Array) -> Array:
        """Return the transition from each time to the next, (n - 1, size, size)."""
        matrices = np.zeros((len(times) - 1, self.size, self.size))
        for state, entries in zip(self.states, self.entries, strict=True):
            matrices[:, entries, entries] = state.transition(times[:-1], times[1:])
        return matrices

    def covariance(self, A: Array, B: Array, wanted: Array | None = None) -> Array:
        """Return the covariances of the ``wanted`` entries of the state, between columns of times."""
        K = np.zeros((*A.shape[:-1], B.shape[-2]))
        for state, entries in zip(self.states, self.entries, strict=True):
            if wanted is None or wanted[entries.start]:
                K += state.variance * state.kernel(A, B)
        return K

    def differentiate(self, A: Array) -> tuple[Array, Pullback]:
        """Return ``covariance(A, A)`` and its pullback."""
        K, parts = np.zeros((*A.shape[:-1], A.shape[-2])), [s.kernel.differentiate(A, A) for s in self.states]
        for state, (own, _) in zip(self.states, parts, strict=True):
            K += state.variance * own

        def pullback(W: Array) -> Array:
            sums = np.zeros((*A.shape[:-1], self.n_parameters))
            for state, (own, pull) in zip(self.states, parts, strict=True):
                sums[..., state.scales] += state.variance * row_sums(W, own)
                inner = pull(W)
                sums[..., state.first : state.first + inner.shape[-1]] = state.variance * inner
            return sums

        return K, pullback

    def fading(self) -> tuple[Array, Array]:
        """Return F of all entries, and the derivatives of their log lengths in theta, (size, p)."""
        F, slopes = np.zeros((self.size, self.size)), np.zeros((self.size, self.n_parameters))
        for state, entries in zip(self.states, self.entries, strict=True):
            if (found := state.fading()) is not None:
                F[entries, entries], slopes[entries, found[1]] = found[0], 1
        return F, slopes

    def variance_slopes(self) -> tuple[Array, Array]:
        """Return the derivatives in theta of the log variances of the entries, and of the weights."""
        none, p = np.empty((0, self.n_parameters)), self.n_parameters
        of_state = np.vstack([none, *(term.variance_slopes(term.size, p) for term in self.states)])
        return of_state, np.vstack([none, *(term.variance_slopes(term.size, p) for term in self.weights)])

    def entries_of(self, summand: Kernel) -> tuple[Array, Array]:
        """Return which entries of the state, and which weights, belong to a summand of the kernel."""
        wanted = {id(term.kernel) for term in _terms(summand, self.n_columns)}

        def mask(terms: list[_State] | list[_Weights]) -> Array:
            return np.array([id(term.kernel) in wanted for term in terms for _ in range(term.size)], bool)

        return mask(self.states), mask(self.weights)
