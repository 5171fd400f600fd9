"""A kernel on some of the columns: as users write it, and in the form that solvers compute with."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._gp.kernels.parameters import parts_of
from skbayes._utils.stored import Stored
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Selected(Kernel):
    """A kernel that sees only these columns of the array."""

    kernel: Kernel
    columns: Array

    @property
    def theta(self) -> Array:
        return self.kernel.theta

    def with_theta(self, theta: Array) -> Kernel:
        return Selected(self.kernel.with_theta(theta), self.columns)

    def _of(self, A: Array) -> Array:
        return A.take(self.columns, axis=-1)

    def __call__(self, A: Array, B: Array) -> Array:
        return self.kernel(self._of(A), self._of(B))

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        return self.kernel.differentiate(self._of(A), self._of(B))

    def diagonal(self, A: Array) -> Array:
        return self.kernel.diagonal(self._of(A))

    def terms(self) -> list[tuple[float, Kernel]]:
        return [(variance, select(term, self.columns)) for variance, term in self.kernel.terms()]

    def metric(self, n_columns: int) -> Array:
        return np.bincount(self.columns, self.kernel.metric(len(self.columns)), n_columns)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        if not self._of(V).any():  # Along other columns even a rough kernel has a slope, of 0.
            return np.zeros((*A.shape[:-1], B.shape[-2]))
        return self.kernel.slope(self._of(A), self._of(V), self._of(B))

    def slope_variance(self, A: Array, V: Array) -> Array:
        if not self._of(V).any():
            return np.zeros(len(A))
        return self.kernel.slope_variance(self._of(A), self._of(V))


def select(kernel: Kernel, columns: Array) -> Selected:
    """Return the kernel on these columns, with a selection within a selection merged into one."""
    if isinstance(kernel, Selected):
        return Selected(kernel.kernel, columns[kernel.columns])
    return Selected(kernel, columns)


class OnColumns(Stored, sk.Kernel):
    """A kernel that sees only some columns of X.

    Add such kernels for separate effects, and multiply them for an interaction. Under
    :class:`~skbayes.FeatureGPRegressor` a category brings one 0/1 column for each of its levels, and a
    column of numbers with gaps brings a second one that marks them.

    Parameters
    ----------
    kernel : scikit-learn kernel
        The kernel to apply.
    columns : str, int or a list of them
        The names or the positions of its columns. An integer is always a position.

    Examples
    --------
    >>> from sklearn.gaussian_process.kernels import RBF, DotProduct
    >>> from skbayes.kernels import OnColumns, Trend
    >>> kernel = OnColumns(Trend(), "date") + OnColumns(1.0 * RBF(), "price")
    >>> OnColumns(DotProduct(0.0), 1)([[7.0, 1.0], [9.0, 2.0]]).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """

    def __init__(self, kernel: Any, columns: Any) -> None:
        self.kernel = kernel
        self.columns = columns

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name.

        Parameters
        ----------
        deep : bool, default=True
            Also return those of the inner kernel, under the prefix ``kernel__``.

        Returns
        -------
        dict
            The parameters.
        """
        inner = self.kernel.get_params() if deep and isinstance(self.kernel, sk.Kernel) else {}
        return super().get_params() | {f"kernel__{name}": value for name, value in inner.items()}

    @property
    def hyperparameters(self) -> list[sk.Hyperparameter]:
        """The descriptions of the inner kernel's hyperparameters."""
        return [h._replace(name=f"kernel__{h.name}") for h in self.kernel.hyperparameters]

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """Return the kernel matrix and, on request, its gradient.

        Parameters
        ----------
        X : array-like of shape (n_samples_X, n_features)
            The left argument; a frame, if the columns are named.
        Y : array-like of shape (n_samples_Y, n_features), default=None
            The right argument; X if None.
        eval_gradient : bool, default=False
            Also return the gradient with respect to the logs of the hyperparameters. Y must be None.

        Returns
        -------
        K : ndarray of shape (n_samples_X, n_samples_Y)
            The covariances.
        K_gradient : ndarray of shape (n_samples_X, n_samples_X, n_dims)
            Only with ``eval_gradient``.
        """
        return self.kernel(self._select(X), None if Y is None else self._select(Y), eval_gradient)

    def diag(self, X: Any) -> Array:
        """Return the prior variance of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The diagonal of ``self(X)``.
        """
        return self.kernel.diag(self._select(X))

    def is_stationary(self) -> bool:
        """Return whether the inner kernel is stationary."""
        return self.kernel.is_stationary()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kernel!r}, {self.columns!r})"

    def _select(self, X: Any) -> Array:
        numbers = np.asarray(times_as_seconds(X))
        encoder = ColumnEncoder.for_numbers(numbers.shape[1], column_names(X) or None)
        return numbers[:, narrow(encoder, self)[0]].astype(np.float64)


def chosen_columns(kernel: OnColumns) -> list[Any]:
    """Return the names or positions in an ``OnColumns`` as a list, after a check of its arguments."""
    if not isinstance(kernel.kernel, sk.Kernel):
        raise TypeError(
            f"OnColumns takes a kernel first and its columns second; got {kernel.kernel!r} first."
        )
    columns = list(kernel.columns) if np.iterable(kernel.columns) else [kernel.columns]
    columns = [kernel.columns] if isinstance(kernel.columns, str) else columns
    if not columns or not all(isinstance(c, str | Integral) and not isinstance(c, bool) for c in columns):
        raise ValueError(
            f"columns of OnColumns must be a name, a position or a list of them; got {kernel.columns!r}."
        )
    return columns


def named_columns(kernel: sk.Kernel | None) -> list[Any]:
    """Return the names and positions in every ``OnColumns`` of a kernel."""
    return [c for part in parts_of(kernel) if isinstance(part, OnColumns) for c in chosen_columns(part)]


def narrow(encoder: ColumnEncoder, kernel: OnColumns) -> tuple[Array, ColumnEncoder]:
    """Return the columns of the array that an ``OnColumns`` takes, and an encoder that describes them."""
    sources = [encoder.index(column) for column in chosen_columns(kernel)]
    if len(set(sources)) < len(sources):
        raise ValueError(f"columns of OnColumns holds the same column twice: {kernel.columns!r}.")
    positions = np.concatenate([encoder.positions(source) for source in sources])
    slots = [encoder.slots[position] for position in positions]
    return positions, replace(
        encoder,
        columns=tuple(encoder.columns[source] for source in sources),
        slots=tuple(slot._replace(source=sources.index(slot.source)) for slot in slots),
    )
