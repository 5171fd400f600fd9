"""The centred, standardised least-squares problem that every prior starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from skbayes._linear.rows import HeldRows, QRTriangle, RowSummary
from skbayes._utils.blocks import blocks, dense
from skbayes._utils.extremes import check_overflow
from skbayes._utils.scaling import column_moments, mostly_filled, spread_from_scatter, subtract_sparsely
from skbayes._utils.typing import Array

EPS = np.finfo(float).eps
MAX_DENSE_VALUES = 4e8  # the most entries of a wide X that a prior may make dense
RESCALE = "The squares of X or y overflow; rescale values or weights beyond 1e150."
LEAST_SQUARE = 1e-200  # a floor under sums of squares, which keeps their logarithms finite


@dataclass(frozen=True)
class WideDesign:
    """The design ``sqrt(weight) * (X - mean) * inverse_scale``, where columns outnumber rows.

    It is formed one block of columns at a time. Subtracting the whole mean would fill a sparse X, so only
    its part ``shift`` is subtracted, and the products are then corrected for the ``remainder``.
    """

    rows: HeldRows
    shift: Array
    remainder: Array
    inverse_scale: Array

    def _parts(self, X: Any) -> Iterator[tuple[slice, Any]]:
        """Yield blocks of columns of ``(X - shift) * inverse_scale``, each with its slice."""
        if sparse.issparse(self.rows.X):
            yield slice(None), subtract_sparsely(X, self.shift) @ sparse.diags_array(self.inverse_scale)
            return
        for columns in blocks(len(self.shift), len(self.rows.Y)):
            part = dense(X[:, columns]) - self.shift[columns]
            part *= self.inverse_scale[columns]
            yield columns, part

    def inner(self, A: Any, B: Any) -> Array:
        """Return the inner products between the standardised rows of A and those of B."""
        offset = self.remainder * self.inverse_scale
        products = np.full((A.shape[0], B.shape[0]), offset @ offset)
        others = None if B is A else self._parts(B)
        for columns, a in self._parts(A):
            b = a if others is None else next(others)[1]
            products += dense(a @ b.T)
            if offset.any():
                products -= (a @ offset[columns])[:, None] + b @ offset[columns]
        return products

    def squared_norms(self, X: Any) -> Array:
        """Return the squared length of each standardised row of X."""
        offset = self.remainder * self.inverse_scale
        return offset @ offset + sum(
            (a * a).sum(axis=1) - 2 * (a @ offset[columns]) for columns, a in self._parts(X)
        )

    def combine(self, loadings: Array) -> Array:
        """Return ``design.T @ loadings``."""
        loadings = np.sqrt(self.rows.weights)[:, None] * loadings
        sums = np.vstack([part.T @ loadings for _, part in self._parts(self.rows.checked_X())])
        return sums - np.outer(self.remainder * self.inverse_scale, loadings.sum(axis=0))

    def to_dense(self) -> Array:
        n_rows, n_columns = self.rows.X.shape
        if n_rows * n_columns > MAX_DENSE_VALUES:
            raise ValueError(
                f"X has {n_rows} x {n_columns} entries, over this prior's limit of {MAX_DENSE_VALUES:.0e}; "
                "use prior='ridge' or fewer columns."
            )
        design = dense(self.rows.X) - (self.shift + self.remainder)
        design *= self.inverse_scale
        design *= np.sqrt(self.rows.weights)[:, None]
        return design


@dataclass(frozen=True)
class Problem:
    """``targets = design @ (coef / inverse_scale) + noise``, with the intercept integrated out.

    The design need not be the rows themselves: their QR triangle has the same sums of squares. A *misfit*
    is a sum of squared residuals, plus the prior's penalty if there is one.
    """

    design: Array | WideDesign  # (r, p)
    targets: Array  # (r, k)
    x_mean: Array  # zeros without an intercept, as is y_mean
    y_mean: Array
    x_std: Array  # zero for a constant column
    inverse_scale: Array  # what each column was multiplied by
    weight: float  # the sum of sample_weight / noise_scale²
    count: float  # the sum of sample_weight
    fit_intercept: bool
    log_noise_scale: float
    levels: Sequence[Array] = ()  # the columns of each category's levels, if they vary
    gap_marks: Any = ()  # the columns that mark gaps, if they vary
    # Each column's variance over that of a typical function, where the noise does not tell what is typical.
    variance_ratios: Array | None = None
    is_cautious: bool = False  # whether "ridge" takes its cautious prior
    last_penalties: Array | None = None  # of a like problem, from which a search may start

    @property
    def dof(self) -> float:
        """The number of observations that the intercept leaves."""
        return max(self.count - self.fit_intercept, 0.0)

    @property
    def balances(self) -> Array:
        """For each column, the penalty under which it alone explains as much variance as the noise does."""
        ratios = (
            self.x_std**2 * self.weight / self.count if self.variance_ratios is None else self.variance_ratios
        )
        return ratios * self.inverse_scale**2

    @property
    def least_misfit(self) -> Array:
        """The sum of squares that rounding alone explains; it keeps the noise of a constant y positive."""
        return EPS**2 * (self.weight * self.y_mean**2 + (self.targets**2).sum(axis=0)) + LEAST_SQUARE

    @property
    def total_misfit(self) -> Array:
        """The misfit when every coefficient is zero."""
        return (self.targets**2).sum(axis=0) + self.least_misfit

    def dense_design(self) -> Array:
        return self.design.to_dense() if isinstance(self.design, WideDesign) else self.design

    def rescaled(self, factors: Array) -> Self:
        """Return the problem with each column of the design multiplied by a factor."""
        scales = self.inverse_scale * factors
        if isinstance(self.design, WideDesign):
            return replace(self, design=replace(self.design, inverse_scale=scales), inverse_scale=scales)
        return replace(self, design=self.design * factors, inverse_scale=scales)

    def unscaled(self, groups: Sequence[Array]) -> Self:
        """Return the problem with some 0/1 columns as they are. Standardising would favour rare levels."""
        if not groups:
            return self
        columns, factors = np.concatenate(groups), np.ones(len(self.x_std))
        factors[columns] = 1 / self.inverse_scale[columns]
        return self.rescaled(factors)

    def log_flat_density(self, noise: Array | None) -> Array:
        """Return the height given to a flat prior: the peak of a Gaussian as wide as y."""
        variance = self.total_misfit + (0 if noise is None else noise)
        return -np.log(2 * np.pi * variance / self.weight) / 2

    def log_evidence_offset(self, noise: Array | None) -> Array:
        """Return the terms of the log evidence that the prior over coefficients has no part in."""
        intercept = self.log_flat_density(noise) - np.log(self.weight) / 2
        return self.fit_intercept * intercept - self.log_noise_scale


class TooFewRows(ValueError):
    """The rows so far do not define a posterior, but more of them may."""


def log_likelihood(misfit: Array, dof: float, noise: Array | float | None) -> Array:
    """Return the log density of ``dof`` independent residuals. An unknown noise gets Jeffreys' prior."""
    if noise is None:
        return gammaln(dof / 2) - dof / 2 * np.log(np.pi * misfit)
    return -(dof * np.log(2 * np.pi * noise) + misfit / noise) / 2


def noise_posterior(misfit: Array, dof: float, noise: Array | None) -> tuple[Array, Array]:
    """Return each output's noise and degrees of freedom, which are infinite if the noise is known."""
    if noise is None:
        return misfit / dof, np.full(len(misfit), dof)
    return noise, np.full(len(noise), np.inf)


def build_problem(summary: RowSummary, n_features: int, fit_intercept: bool, standardize: bool) -> Problem:
    """Centre and scale the summarised rows."""
    store = summary.store
    if isinstance(store, QRTriangle):
        weight, mean, root = store.weight, store.mean * fit_intercept, store.root[1:, 1:]
        if not fit_intercept:
            root = np.vstack([store.root[0, 0] * store.mean, root])
        x_mean, y_mean, targets = mean[:n_features], mean[n_features:], root[:, n_features:].copy()
        scatter = np.einsum("ij,ij->j", root[:, :n_features], root[:, :n_features])
    else:
        assert store is not None
        weight = store.weights.sum()
        x_mean, scatter = column_moments(store.X, store.weights, fit_intercept)
        y_mean = column_moments(store.Y, store.weights, fit_intercept)[0]
        targets = np.sqrt(store.weights)[:, None] * (store.Y - y_mean)
    check_overflow(RESCALE, scatter.sum() + (targets**2).sum() + weight * (y_mean @ y_mean))
    if (targets.any(axis=0) & ((targets**2).sum(axis=0) < 1e12 * LEAST_SQUARE)).any():
        raise ValueError("y, divided by noise_scale, varies by under 1e-94 and would be lost; rescale it.")
    x_std = spread_from_scatter(scatter, weight, x_mean)
    if standardize:
        inverse_scale = np.divide(1, x_std, out=np.zeros(n_features), where=x_std > 0)
    else:
        inverse_scale = np.full(n_features, 1 / (x_std.max() or 1))
    design: Array | WideDesign
    if isinstance(store, QRTriangle):
        design = root[:, :n_features] * (inverse_scale * (x_std > 0))
    else:
        shift = x_mean * mostly_filled(store.X, store.weights) if sparse.issparse(store.X) else x_mean
        design = WideDesign(store, shift, x_mean - shift, inverse_scale)
    count, log_noise_scale = summary.count, summary.log_noise_scale
    return Problem(
        design, targets, x_mean, y_mean, x_std, inverse_scale, weight, count, fit_intercept, log_noise_scale
    )
