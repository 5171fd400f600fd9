"""Each training row predicted from all the others, from its leverage and without a refit."""

from typing import Any

import numpy as np

from skbayes._linear._blocks import weighted_sum
from skbayes._linear._posterior import Posterior
from skbayes._linear._rows import RowSummary
from skbayes._typing import Array


def leave_one_out(
    y: Array, mean: Array, spread: Array, posterior: Posterior, counts: Array, scales: Array
) -> tuple[Array, Array]:
    """Return means and standard deviations, from the fit's noise-free ``mean`` and ``spread``; all (n, k)."""
    noise, weights, residual = posterior.noise, counts / scales**2, y - mean
    unexplained = 1 - weights * spread / noise  # one less the leverage
    alone = ~(unexplained > 1e-12)  # no other row speaks for this one
    unexplained[alone] = 1
    # Taking the row out also takes its share from the estimate of the noise.
    finite_dof = np.minimum(posterior.dof, 1e30)
    dof_without = finite_dof - counts
    misfit = np.maximum(finite_dof - weights * residual**2 / unexplained / noise, 1e-15 * finite_dof)
    variance = (spread / unexplained + scales**2 * noise) * misfit / np.maximum(dof_without - 2, 1e-30)
    std = np.where(alone | (dof_without <= 2), np.inf, np.sqrt(variance))
    return np.where(alone, np.nan, y - residual / unexplained), std


def training_weights(
    rows: RowSummary, row_weights: Array | None, x_std: Array, X: Any, y: Array
) -> tuple[Array, Array]:
    """Return the counts and noise scales as columns, once X and y prove to be the training rows.

    ``row_weights`` is (2, n), ``None`` if all are one, or empty if they were not kept.
    """
    if row_weights is not None and not row_weights.size:
        raise ValueError("predict_loo needs each row's weight, which partial_fit does not keep; use fit.")
    counts, scales = np.ones((2, rows.n_rows)) if row_weights is None else row_weights
    if len(y) == len(counts):
        shares = counts / scales**2 / (counts / scales**2).sum()
        means = np.concatenate([weighted_sum(X, shares), shares @ y])
        tolerance = 1e-9 * abs(rows.mean) + 1e-6 * np.append(x_std, np.ptp(y, axis=0))
        if (abs(means - rows.mean) <= tolerance).all():
            return counts[:, None], scales[:, None]
    raise ValueError("predict_loo takes the X and y that the model was fitted on; these differ.")
