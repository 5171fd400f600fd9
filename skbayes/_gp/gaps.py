"""Predict rows with a gap in a column that had none in training, by multiple imputation (Rubin 1987).

Each gap is filled in turn with values that span its column. The prediction has the mean and the variance of
that mixture, so it is wider by as much as the column matters. Among 0/1 columns, an unseen level is a gap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior, check_joint_size, draw_jointly
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

N_IMPUTATIONS = 16
MAX_QUANTILE_ROWS = 5000  # the most training rows from which the imputed values are taken


def over_gaps(posterior: Posterior, training_X: Array) -> ImputingPosterior:
    """Return a posterior that takes NaN in its inputs, and equals ``posterior`` on rows without."""
    return ImputingPosterior(posterior.prior, posterior.log_evidence, posterior, training_X)


def fill_gaps(X: Array, training_X: Array) -> Array:
    """Return X with each NaN replaced by its column's median, for uses that need one value."""
    gaps = np.isnan(X)
    if not gaps.any():
        return X
    return np.where(gaps, np.median(evenly_spaced(training_X, MAX_QUANTILE_ROWS), axis=0), X)


def _imputations(X: Array, training_X: Array) -> Array:
    """Return the rows ``N_IMPUTATIONS`` times over, with a Latin hypercube of quantiles in their gaps."""
    levels = (np.arange(N_IMPUTATIONS) + 0.5) / N_IMPUTATIONS
    sample = evenly_spaced(training_X, MAX_QUANTILE_ROWS)
    quantiles = np.quantile(sample, levels, axis=0, method="inverted_cdf")
    donors = np.random.default_rng(0).permuted(quantiles, axis=0)
    filled = np.where(np.isnan(X), donors[:, None], X)
    # The 0/1 columns of a category mark one level at a time, so they come from one row together.
    marks = np.isnan(X) & ((sample == 0) | (sample == 1)).all(axis=0)
    for columns in np.unique(marks[marks.sum(axis=1) > 1], axis=0):
        known, rows = sample[:, columns], np.flatnonzero((marks == columns).all(axis=1))
        spanning = np.lexsort(known.T)[(levels * len(known)).astype(int)]
        filled[:, rows[:, None], np.flatnonzero(columns)] = known[spanning, None]
    return filled.reshape(-1, X.shape[1])


def mean_over_gaps(function: Callable[[Array], Array], X: Array, training_X: Array) -> Array:
    """Return a function of finite rows, averaged over the imputations where a row has a gap."""
    if not (has_gap := np.isnan(X).any(axis=1)).any():
        return function(X)
    values, imputed = function(fill_gaps(X, training_X)), function(_imputations(X[has_gap], training_X))
    values[has_gap] = imputed.reshape(N_IMPUTATIONS, -1, *values.shape[1:]).mean(axis=0)
    return values


@dataclass(eq=False)
class ImputingPosterior(Posterior):
    """The mixture of a posterior over the imputations. The gaps of different rows are independent."""

    prior: Prior
    log_evidence: float
    complete: Posterior
    training_X: Array

    def imputed_means(self, X: Array) -> Array:
        """Return the mean under each imputation, (N_IMPUTATIONS, n)."""
        return self.complete.mean(_imputations(X, self.training_X)).reshape(N_IMPUTATIONS, -1)

    def mean(self, X: Array) -> Array:
        return mean_over_gaps(self.complete.mean, X, self.training_X)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.marginals_with_noise(X)[:2]

    def marginals_with_noise(self, X: Array) -> tuple[Array, Array, Array]:
        mean, variance, noise = self.complete.marginals_with_noise(fill_gaps(X, self.training_X))
        if (has_gap := np.isnan(X).any(axis=1)).any():
            moments = self.complete.marginals(_imputations(X[has_gap], self.training_X))
            means, variances = np.reshape(moments, (2, N_IMPUTATIONS, -1))
            mean[has_gap], variance[has_gap] = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
        return mean, variance, noise

    def covariance(self, X: Array) -> Array:
        covariance, has_gap = self.complete.covariance(fill_gaps(X, self.training_X)), np.isnan(X).any(axis=1)
        if has_gap.any():
            # Such a row covaries as it would at the medians, scaled down if its variance is now lower.
            filled, mixed = covariance.diagonal()[has_gap], self.marginals(X[has_gap])[1]
            factors = np.ones(len(X))
            factors[has_gap] = np.sqrt(mixed / np.maximum(filled, mixed).clip(np.finfo(float).tiny))
            covariance *= np.outer(factors, factors)
            covariance[has_gap, has_gap] = mixed
        return covariance

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        if not np.isnan(X).any():
            return self.complete.draw(X, n_samples, rng)
        check_joint_size(len(X))
        return draw_jointly(self.marginals(X)[0], self.covariance(X), n_samples, rng)
