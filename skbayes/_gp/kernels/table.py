"""The default kernel of a raw table: a Matérn kernel on the table's ``Embedding``."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Pullback, Scaled
from skbayes._gp.kernels.embedding import Embedding
from skbayes._gp.kernels.parameters import parts_of
from skbayes._gp.kernels.stationary import MAX_EXPANDED_NORM, Matern, _squared_distances
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

# A level's code times each of these is an angle. They are irrational turns, so no two levels meet.
LEVEL_ANGLES = 2 * np.pi * np.sqrt([2.0, 3.0, 5.0])
FEW_LEVELS = 5  # so many levels lie well apart on the first circle alone
LEVEL_KEY = 2.0**32  # more than any code
FEW_ROWS = 8  # For so many rows, comparing levels is quicker than a product of their coordinates.


def _unseen_stretch(n_levels: Array) -> Array:
    """Return how much farther out than the known levels an unseen one lies.

    The spread among levels is estimated from k of them, so a new one follows Student's t with k - 1 degrees
    of freedom. This widens its Gaussian to the same 95% interval.
    """
    k = np.maximum(n_levels, 4)  # with fewer, the stretch would undo what the other columns say
    return special.stdtrit(k - 1, 0.975) / special.ndtri(0.975) * np.sqrt((k + 1) / (k - 1))


@dataclass(frozen=True, eq=False)
class EmbeddedMatern(Kernel):
    """The Matérn correlation between embedded rows.

    View v has the length scale ``length_scale[groups[v]] * units[v]``, so that views can share one.
    A category counts as one-hot coordinates, but only those of the levels among the rows of A are formed. So
    the cost of a block of rows does not grow with the number of levels.
    """

    length_scale: Array
    nu: float
    embedding: Embedding
    groups: Array
    units: Array

    @property
    def theta(self) -> Array:
        return np.log(self.length_scale)

    def with_theta(self, theta: Array) -> Kernel:
        return replace(self, length_scale=np.exp(theta))

    @property
    def view_lengths(self) -> Array:
        """The length scale of each view."""
        return self.length_scale[self.groups] * self.units

    @property
    def arrays(self) -> list[Array]:
        """Every array that defines the kernel."""
        *views, coordinates = astuple(self.embedding)
        return [self.view_lengths, *views, *coordinates]

    @cached_property
    def isotropic(self) -> Matern:
        """The kernel that this one is on the result of ``coordinates``."""
        return Matern(1 / Matern(np.ones(1), self.nu)._unit, self.nu)

    def metric(self, n_columns: int) -> Array:
        return np.bincount(self.embedding.columns, self.view_lengths**-2.0, n_columns)

    @cached_property
    def _categories(self) -> Array:
        return np.flatnonzero(self.embedding.n_levels)

    @cached_property
    def _stretch(self) -> Array:
        """For each category, how much farther out an unseen level lies. Its code is negative."""
        return _unseen_stretch(self.embedding.n_levels[self._categories])

    @cached_property
    def _inverse_lengths(self) -> Array:
        return self.isotropic.length_scale / self.view_lengths

    def coordinates(self, X: Array, levels: tuple[Array, Array]) -> Array:
        """Return the embedded rows. All levels of a column that ``levels`` lacks share one coordinate."""
        numbers, (columns, codes) = self.embedding.numbers(X, self._inverse_lengths), levels
        if not len(codes):
            return numbers
        # A level's key orders it by its column, and then by its code.
        categories, values = self._categories, X[..., self._categories].reshape(-1, len(self._categories))
        keys, wanted = columns * LEVEL_KEY + codes, categories * LEVEL_KEY + values
        places = np.searchsorted(keys[:-1], wanted)
        places = np.where(keys[places] == wanted, places, len(keys) + np.arange(len(categories)))
        heights = self._inverse_lengths[categories] / np.sqrt(2) * np.where(values < 0, self._stretch, 1.0)
        embedded = np.zeros((len(values), numbers.shape[-1] + len(keys) + len(categories)))
        embedded[:, : numbers.shape[-1]] = numbers.reshape(len(values), -1)
        embedded[np.arange(len(values))[:, None], numbers.shape[-1] + places] = heights
        return embedded.reshape(*X.shape[:-1], -1)

    def _inputs(self, A: Array, B: Array) -> tuple[Array, Array, Array]:
        """Return the coordinates of A and of B, and the view to which each coordinate belongs."""
        levels = self.embedding.levels_in(A)
        views = np.concatenate([self.embedding.coordinates.views, levels[0], self._categories])
        embedded = self.coordinates(A, levels)
        return embedded, embedded if B is A else self.coordinates(B, levels), views

    def __call__(self, A: Array, B: Array) -> Array:
        return self.isotropic._profile(_squared_distances(*self._inputs(A, B)[:2]))

    def against(self, B: Array) -> Callable[[Array], Array]:
        embedding, inverse_lengths, isotropic = self.embedding, self._inverse_lengths, self.isotropic
        categories, numbers = self._categories, embedding.numbers(B, inverse_lengths)
        codes, squares = B[:, categories].T.copy(), inverse_lengths[categories] ** 2
        right, norms = -2 * numbers.T.copy(), np.square(numbers).sum(axis=1)
        further = squares * (self._stretch**2 - 1) / 2
        # A rough kernel is so steep at a distance of 0 that it needs the care of ``_squared_distances``.
        if self.nu < 1 or (codes < 0).any() or norms.max() > MAX_EXPANDED_NORM:
            return super().against(B)

        def cross(A: Array) -> Array:
            if len(A) > FEW_ROWS and len(categories):
                return self(A, B)
            left, levels = embedding.numbers(A, inverse_lengths), A[:, categories]
            squared = left @ right + norms
            squared += (np.square(left).sum(axis=1) + (levels < 0) @ further)[:, None]
            if len(categories):
                squared += squares @ (levels[..., None] != codes)
            return isotropic._profile(squared)

        return cross

    def diagonal(self, A: Array) -> Array:
        return np.ones(A.shape[:-1])

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        A, B, views = self._inputs(A, B)
        K, slope = self.isotropic._correlation(_squared_distances(A, B), with_slope=True)
        n, p = len(views), len(self.length_scale)
        members = sparse.csr_array((np.ones(n), (self.groups[views], np.arange(n))), shape=(p, n))

        def by_group(values: Array) -> Array:
            return (members @ values.reshape(-1, n).T).T.reshape(*values.shape[:-1], p)

        powers = np.concatenate([B, by_group(B * B), np.ones_like(B[..., :1])], axis=-1)

        def pullback(W: Array) -> Array:
            # sum_j W_ij slope_ij (a_ic - b_jc)², expanded as in Matern and summed over each group's c
            sums = (W * slope) @ powers
            return by_group(A * (A * sums[..., -1:] - 2 * sums[..., :n])) + sums[..., n:-1]

        return K, pullback

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        both, B, views = self._inputs(np.vstack([A, donors]), B)
        squared = _squared_distances(both[: len(A)], B)
        for column in range(A.shape[1]):
            own = self.embedding.columns[views] == column
            before, after = np.split(_squared_distances(both[:, own], B[:, own]), 2)
            yield self.isotropic._profile(squared - before + after)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        moves = self.embedding.slopes(A, V, self._inverse_lengths)
        A, B, _ = self._inputs(A, B)
        padding = [(0, 0)] * (A.ndim - 1) + [(0, A.shape[-1] - moves.shape[-1])]  # Levels do not move.
        return self.isotropic.slope(A, np.pad(moves, padding), B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return self.isotropic.slope_variance(A, self.embedding.slopes(A, V, self._inverse_lengths))

    def sketch(self, X: Array) -> Array:
        """Return a few coordinates for each column, in which near rows are those that are correlated."""
        embedding, lengths = self.embedding, self.view_lengths
        views = embedding.coordinates.views
        # The sum of a view's n ramps spans about the square root of n times their distance.
        shares = 1 / np.sqrt(np.bincount(views)[views])
        to_columns = shares[:, None] * (
            embedding.columns[views, None] == np.flatnonzero(embedding.n_levels == 0)
        )
        blocks = row_blocks(len(X), len(views), BLAS_SIZED // 8)
        parts = [np.vstack([embedding.numbers(X[rows], 1 / lengths) @ to_columns for rows in blocks])]
        for column in np.flatnonzero(embedding.n_levels):
            angles = X[:, [column]] * LEVEL_ANGLES[: 1 if embedding.n_levels[column] <= FEW_LEVELS else None]
            radius = 1 / (lengths[column] * np.sqrt(2 * angles.shape[1]))
            parts += [radius * np.cos(angles), radius * np.sin(angles)]
        return np.hstack(parts)


def as_euclidean(kernel: Kernel, X: Array) -> tuple[Kernel, Callable[[Array], Array]]:
    """Return a kernel of plain distances and a map of rows, which together equal ``kernel`` on X."""
    if not (isinstance(kernel, Scaled) and isinstance(matern := kernel.kernel, EmbeddedMatern)):
        return kernel, lambda rows: rows
    return Scaled(kernel.variance, matern.isotropic), partial(
        matern.coordinates, levels=matern.embedding.levels_in(X)
    )


class TableMatern(sk.NormalizedKernelMixin, sk.Kernel):
    """The Matérn kernel that ``kernel=None`` fitted to a table, as ``kernel_`` shows it.

    Parameters
    ----------
    length_scale : ndarray of shape (n_columns,)
        Each column's length scale, in its own units. Two levels of a category are a distance of 1 apart.
        The indicators of gaps follow the table's own columns.
    length_scale_bounds : pair of floats or "fixed"
        The bounds of the length scales.
    nu : float
        The smoothness.
    fitted : object
        The fitted state, which says how each column's length scale is shared among its views.
    """

    def __init__(
        self, length_scale: Any, length_scale_bounds: Any, nu: float, fitted: EmbeddedMatern
    ) -> None:
        self.length_scale = length_scale
        self.length_scale_bounds = length_scale_bounds
        self.nu = nu
        self.fitted = fitted

    @property
    def hyperparameter_length_scale(self) -> Any:
        return sk.Hyperparameter(
            "length_scale", "numeric", self.length_scale_bounds, np.size(self.length_scale)
        )

    def to_fast(self) -> EmbeddedMatern:
        """Return the same kernel in our classes, with one hyperparameter for each column."""
        embedding, lengths = self.fitted.embedding, np.array(self.length_scale, dtype=float).ravel()
        units = self.fitted.view_lengths * np.sqrt(self.fitted.metric(len(lengths)))[embedding.columns]
        return EmbeddedMatern(lengths, self.nu, embedding, embedding.columns, units)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        fast, X = self.to_fast(), np.atleast_2d(X).astype(float)
        Y = X if Y is None else np.atleast_2d(Y).astype(float)
        if not eval_gradient:
            return fast.matrix(X, Y)
        gradient = np.stack([fast.differentiate(X, row[None])[1](np.ones((1, 1))) for row in Y], axis=1)
        return fast.matrix(X, Y), gradient[..., : self.n_dims]

    def __eq__(self, other: object) -> bool:
        # scikit-learn would compare the fitted states by identity, which a copy or a clone does not keep.
        if not isinstance(other, TableMatern):
            return False
        mine, theirs = (
            [each.length_scale, each.length_scale_bounds, each.nu, *each.to_fast().arrays]
            for each in (self, other)
        )
        return all(map(np.array_equal, mine, theirs))

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        lengths = ", ".join(f"{length:.3g}" for length in np.ravel(self.length_scale))
        return f"TableMatern(length_scale=[{lengths}], nu={self.nu:.3g})"


def takes_codes(kernel: Any) -> bool:
    """Return whether an estimator's ``kernel`` reads categories as codes: the default, fitted or not."""
    return kernel is None or any(isinstance(part, TableMatern) for part in parts_of(kernel))
