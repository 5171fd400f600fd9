"""The effects of many levels, integrated out by sparse algebra (the mixed model of Henderson 1950).

Each row has one level of each category, and ``y = C w + Z u + e`` with ``u ~ N(0, 1 / penalty)`` and
``e ~ N(0, 1 / weight)``. Given w, the effects u have the sparse precision ``M = Z' diag(weight) Z + diag(
penalty)``. Its Cholesky factor would fill up where categories cross, so M is never factorised: conjugate
gradients give the means, and Gaussian belief propagation (Weiss and Freeman 2001) the variances and the
determinant. Those two are exact for one category and for two nested ones, and close for two crossed ones.
Among three or more, short loops would mislead it, and the variances come from draws.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from skbayes._utils.blocks import blocks, dense
from skbayes._utils.typing import Array

MEAN_TOLERANCE, MAX_ITERATIONS = 1e-6, 1000  # of conjugate gradients
VARIANCE_TOLERANCE, MAX_PASSES = 1e-5, 50  # of belief propagation
N_DRAWS, DRAW_TOLERANCE = 32, 1e-4


class Effects(NamedTuple):
    """The effects of L levels, given the weights w of d other columns."""

    fits: Array  # (L, d): the effects that fit each column of C; those of y - C w follow by linearity
    gram: Array  # (d, d): ``C' V^-1 C``, where V is the covariance of ``Z u + e``
    # The effects less their means are ``links @ v``, for independent v with these variances.
    links: Any  # sparse (L, L)
    variances: Array
    cell_variances: Array  # of the sum of each combination of levels that occurs
    log_determinant: float  # of V, less that of the noise alone


class Levels:
    """The levels of the rows. Successive solves start from the last one's result."""

    def __init__(self, design: Any, categories: Array) -> None:
        """Take Z, and the category of each of its columns, counted from 0.

        A row may also mix several levels of a category, as one that summarises others does. It then counts
        in full for the means, and as an observation of each level alone for the variances.
        """
        self.design, n_levels = sparse.csr_array(design, dtype=float), design.shape[1]
        places = np.arange(n_levels), categories
        filled = self.design != 0
        sizes, codes = (
            dense(filled @ sparse.csr_array((values, places)))
            for values in (np.ones(n_levels, int), places[0] + 1)
        )
        self.is_plain = (sizes <= 1).all(axis=1) & (self.design.sum(axis=1) == sizes.sum(axis=1))
        # Rows with the same levels form one cell. Its levels count from 1, and 0 stands for none.
        codes, self.cell_of_row = codes * self.is_plain[:, None], np.zeros(len(codes), int)
        for column in codes.T:
            keys = self.cell_of_row * (n_levels + 1) + column
            _, firsts, self.cell_of_row = np.unique(keys, return_index=True, return_inverse=True)
        self.cells = np.ascontiguousarray(codes[firsts].T)  # (categories, cells)
        self.cell_design = sparse.diags_array(1.0 * self.is_plain[firsts]) @ self.design[firsts]
        self.mixed = self.design[~self.is_plain]
        self.is_finest = categories == np.bincount(categories).argmax()
        self.fits: Array | None = None
        self.draws: Array | None = None
        self.messages = np.zeros(self.cells.shape)  # the precision that each cell adds to each of its levels

    def observe(self, columns: Any, weights: Array) -> None:
        """Set C, which is (n, d) and may be sparse, and the weights of the rows."""
        self.cell_weights = np.bincount(self.cell_of_row, weights * self.is_plain)
        mixed_weights = weights[~self.is_plain]
        self.mixed_weights = mixed_weights @ (self.mixed * self.mixed)
        self.precision = _gram(self.cell_design, self.cell_weights) + _gram(self.mixed, mixed_weights)
        self.meetings = self.precision @ sparse.diags_array(1.0 * ~self.is_finest)
        weighted = sparse.diags_array(weights) @ columns
        self.products, self.gram = dense(self.design.T @ weighted), dense(columns.T @ weighted)

    def solve(self, penalties: Array) -> Effects:
        """Integrate out the effects, which have these prior precisions."""
        precision = self.precision + sparse.diags_array(penalties, format="csr")
        self.fits = fits = _solve(precision, self.products, self.fits, MEAN_TOLERANCE)
        # In this form the error of the Gram matrix is the square of that of the fits.
        explained = fits.T @ (2 * self.products - precision @ fits)
        variances, cell_variances, log_determinant = self._propagate(penalties + self.mixed_weights)
        if len(self.cells) > 2:
            variances = self._drawn_variances(precision, penalties)
        # Given all others, the levels of one category are independent, and each follows those that it meets.
        own = self.is_finest / precision.diagonal()
        links = sparse.eye_array(len(own)) - sparse.diags_array(own) @ self.meetings
        return Effects(
            fits,
            self.gram - (explained + explained.T) / 2,
            sparse.csr_array(links),
            np.where(self.is_finest, own, variances),
            cell_variances,
            log_determinant - np.log(penalties).sum(),
        )

    def row_variances(self, effects: Effects) -> Array:
        """Return the variance of each row's sum of effects."""
        variances = effects.cell_variances[self.cell_of_row]
        variances[~self.is_plain] = np.inf
        doubtful = np.flatnonzero(~self.is_plain | (len(self.cells) > 2))
        for rows in (doubtful[some] for some in blocks(len(doubtful), 4)):
            loadings = self.design[rows] @ effects.links
            variances[rows] = np.minimum(variances[rows], (loadings * loadings) @ effects.variances)
        return variances

    def _drawn_variances(self, precision: Any, penalties: Array) -> Array:
        """Return each level's variance given the others, plus that of its mean over draws."""
        rng, cells = np.random.default_rng(0), self.cells  # The same draws each time let a search settle.
        noise = np.sqrt(penalties + self.mixed_weights)[:, None] * rng.standard_normal(
            (len(penalties), N_DRAWS)
        )
        for column in noise.T:
            errors = np.sqrt(self.cell_weights) * rng.standard_normal(cells.shape[1])
            column += np.bincount(cells.ravel(), np.tile(errors, len(cells)), len(penalties) + 1)[1:]
        self.draws = _solve(precision, noise, self.draws, DRAW_TOLERANCE)
        diagonal = precision.diagonal()
        return 1 / diagonal + np.square(self.draws - noise / diagonal[:, None]).mean(axis=1)

    def _propagate(self, own: Array) -> tuple[Array, Array, float]:
        """Return the variance of each level and of each cell's sum, and Bethe's ``log |M|``."""
        cells, weights, own = self.cells, self.cell_weights, np.append(np.inf, own)
        least, totals = own[cells], np.zeros(len(own) - 1)
        for _ in range(MAX_PASSES):
            beliefs = own + np.bincount(cells.ravel(), self.messages.ravel(), len(own))
            cavities = 1 / np.maximum(beliefs[cells] - self.messages, least)
            total = cavities.sum(axis=0)
            if abs(totals / beliefs[1:] - 1).max() < VARIANCE_TOLERANCE:
                break
            self.messages, totals = weights / (1 + weights * (total - cavities)), beliefs[1:]
        overlap = np.log1p(weights * total).sum() - np.log1p(self.messages * cavities).sum()
        return 1 / beliefs[1:], total / (1 + weights * total), float(np.log(beliefs[1:]).sum() + overlap)


def _gram(design: Any, weights: Array) -> Any:
    return sparse.csr_array(design.T) @ (sparse.diags_array(weights) @ design)


def _solve(matrix: Any, columns: Array, start: Array | None, tolerance: float) -> Array:
    """Return ``matrix^-1 columns``."""
    diagonal = matrix.diagonal()[:, None]
    if matrix.nnz == len(diagonal):
        return columns / diagonal
    return solve_jointly(matrix.dot, diagonal, columns, start, tolerance, MAX_ITERATIONS)


def solve_jointly(
    times: Callable[[Array], Array],
    diagonal: Array,
    columns: Array,
    start: Array | None,
    tolerance: float,
    steps: int,
) -> Array:
    """Return x with ``times(x) = columns``, by at most so many steps of conjugate gradients.

    Each column may have a matrix of its own. All form one system, which keeps linear relations among them.
    """
    scales = diagonal**-0.5
    sizes = np.linalg.norm(columns * scales, axis=0)
    sizes[sizes == 0] = 1
    shape = (columns.size, columns.size)
    operator = LinearOperator(
        shape, lambda x: (scales * times(scales * x.reshape(columns.shape))).ravel(), dtype=float
    )
    guess = None if start is None else (start / scales / sizes).ravel()
    rhs = (columns * scales / sizes).ravel()
    solution = cg(operator, rhs, guess, rtol=tolerance, maxiter=steps)[0]
    return solution.reshape(columns.shape) * scales * sizes
