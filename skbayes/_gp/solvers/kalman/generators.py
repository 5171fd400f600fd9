"""A kernel as a state that carries everything which earlier rows share with later ones.

For a row s before a time a, and a row t after a time b, with ``a <= b``, the covariance is
``k(t, s) = reading(b, t) @ transition(a, b) @ writing(s, a)``. Matrices of this form are called
semiseparable, and the three factors are their generators.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.elementary import Linear, Ones
from skbayes._gp.kernels.season import Season
from skbayes._gp.solvers.kalman.states import MaternProcess, Process, as_process, is_markov
from skbayes._utils.typing import Array

DIFFERENCE_STEP = 1e-5  # the step in theta of the central differences in ``Generators.jacobians``


@dataclass
class _Part(ABC):
    """The entries of the state that belong to one term, ``variance * kernel``, on some columns."""

    variance: float
    kernel: Kernel
    columns: Array
    size: int  # the number of entries

    @abstractmethod
    def reading(self, start: Array, X: Array) -> Array:
        """Return the weights of the state at ``start`` in the expected value of each later row, (n, size)."""

    @abstractmethod
    def writing(self, X: Array, end: Array) -> Array:
        """Return the covariance of each row with the state at the later time ``end``, (n, size)."""

    @abstractmethod
    def transition(self, start: Array, end: Array) -> Array:
        """Return the matrices that take the state's mean from one time to another, (n, size, size)."""

    def fading(self) -> Array:
        """Return F such that ``-lag F transition`` is the transition's derivative in the log length scale."""
        return np.zeros((self.size, self.size))

    def log_scales(self) -> Array:
        """Return the log variance and the log length scale of each entry, (2, size)."""
        return np.outer([np.log(self.variance), self.kernel.theta.sum()], np.ones(self.size))

    def _times(self, X: Array) -> Array:
        return X[:, self.columns[0]]


@dataclass
class _MarkovPart(_Part):
    """One of the processes of ``states``."""

    process: Process

    def reading(self, start: Array, X: Array) -> Array:
        return self.transition(start, self._times(X))[:, 0]

    def writing(self, X: Array, end: Array) -> Array:
        times = self._times(X)
        return np.einsum("nij,jn->ni", self.transition(times, end), self.process.prior(times)[0])

    def transition(self, start: Array, end: Array) -> Array:
        return self.process.transition(start, end)[0].transpose(2, 0, 1)

    def fading(self) -> Array:
        return self.process.dynamics()[0] if isinstance(self.process, MaternProcess) else super().fading()


class _SeasonPart(_Part):
    """The coefficients of the waves, each of which is an Ornstein-Uhlenbeck process."""

    kernel: Season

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

    def fading(self) -> Array:
        return -self._rate * np.eye(self.size)

    def log_scales(self) -> Array:
        log_variances = np.log(self.variance) + np.log(self.kernel.shares)
        return np.array([log_variances, np.full(self.size, np.log(self.kernel.memory))])


class _WeightsPart(_Part):
    """The weights of a linear model, or a constant. They do not change with time."""

    def reading(self, start: Array, X: Array) -> Array:
        return np.ones((len(X), 1)) if isinstance(self.kernel, Ones) else X[:, self.columns]

    def writing(self, X: Array, end: Array) -> Array:
        return self.variance * self.reading(end, X)

    def transition(self, start: Array, end: Array) -> Array:
        return np.broadcast_to(np.eye(self.size), (len(start), self.size, self.size))


def _unwrap(term: Kernel, n_columns: int) -> tuple[Kernel, Array]:
    """Return a term without its selection of columns, and the columns that it sees."""
    return (term.kernel, term.columns) if isinstance(term, Selected) else (term, np.arange(n_columns))


def _part(variance: float, term: Kernel, columns: Array) -> _Part:
    if isinstance(term, Linear | Ones):
        return _WeightsPart(variance, term, columns, 1 if isinstance(term, Ones) else len(columns))
    if isinstance(term, Season):
        return _SeasonPart(variance, term, columns, 2 * term.n_harmonics)
    process = as_process(variance, term, unit=1.0)
    return _MarkovPart(variance, term, columns, process.size, process)


def time_column(kernel: Kernel, n_columns: int) -> int | None:
    """Return the one column on which all terms but the linear ones are Markov or seasons, if there is one."""
    used = set()
    for _, term in kernel.terms():
        inner, columns = _unwrap(term, n_columns)
        if not isinstance(inner, Linear | Ones):
            if not (isinstance(inner, Season) or is_markov(inner)):
                return None
            used.update(columns.tolist())
    return used.pop() if len(used) == 1 else None


class Generators:
    """The generators of a whole kernel, whose state is those of its terms side by side."""

    def __init__(self, kernel: Kernel, n_columns: int) -> None:
        self.kernel, self.n_columns = kernel, n_columns
        self.parts = [_part(variance, *_unwrap(term, n_columns)) for variance, term in kernel.terms()]
        self.size = sum(part.size for part in self.parts)

    def reading(self, start: Array, X: Array) -> Array:
        """Return the weights of the state at ``start`` in the expected value of each later row, (n, size)."""
        return np.hstack([part.reading(start, X) for part in self.parts])

    def writing(self, X: Array, end: Array) -> Array:
        """Return the covariance of each row with the state at the later time ``end``, (n, size)."""
        return np.hstack([part.writing(X, end) for part in self.parts])

    def transitions(self, times: Array) -> Array:
        """Return the transition from each time to the next, (n - 1, size, size)."""
        matrices, first = np.zeros((len(times) - 1, self.size, self.size)), 0
        for part in self.parts:
            entries = slice(first, first := first + part.size)
            matrices[:, entries, entries] = part.transition(times[:-1], times[1:])
        return matrices

    def fading(self) -> Array:
        """Return F such that ``-lag F transition`` is a transition's derivative in the log lengths."""
        return block_diag(*(part.fading() for part in self.parts))

    def jacobians(self) -> Array:
        """Return the derivatives in theta of each entry's log variance and log length, (2, size, p)."""

        def log_scales(theta: Array) -> Array:
            parts = Generators(self.kernel.with_theta(theta), self.n_columns).parts
            return np.hstack([part.log_scales() for part in parts])

        theta = self.kernel.theta
        jacobians = np.empty((2, self.size, len(theta)))
        for index, step in enumerate(DIFFERENCE_STEP * np.eye(len(theta))):
            jacobians[..., index] = log_scales(theta + step) - log_scales(theta - step)
        return jacobians / (2 * DIFFERENCE_STEP)

    def entries_of(self, summand: Kernel) -> Array:
        """Return which entries of the state belong to a summand of the kernel."""
        wanted = [_unwrap(term, self.n_columns)[0] for _, term in summand.terms()]
        is_wanted = [any(part.kernel is kernel for kernel in wanted) for part in self.parts]
        return np.repeat(is_wanted, [part.size for part in self.parts])
