"""Leave-one-out predictions from each row's leverage, without a refit (Allen's PRESS residuals, 1974)."""

from typing import Any

import numpy as np

from skbayes._gaussian.student import GAUSSIAN_DOF, variance_ratio
from skbayes._linear.posterior import CoefficientPosterior
from skbayes._linear.rows import RowSummary, column_sums
from skbayes._utils.typing import Array


def leave_one_out(
    residual: Array,
    dispersion: Array,
    posterior: CoefficientPosterior,
    counts: Array,
    scales: Array,
    misfit: Array | None = None,
    refit_noise: bool = True,
) -> tuple[Array, Array]:
    """Return each row's residual and standard deviation when the fit leaves it out, both (n, k).

    ``residual`` and the noise-free ``dispersion`` are those of the whole fit. ``misfit`` is its penalised sum
    of squares divided by the noise. By default that equals the degrees of freedom, as for a conjugate prior.
    """
    noise, weights = posterior.noise, counts / scales**2
    slack = 1 - weights * dispersion / noise  # one minus the leverage
    alone = ~(slack > 1e-12)  # The other rows say nothing about such a row.
    slack[alone] = 1
    # Taking a row out also takes its share of the misfit out of the estimate of the noise.
    dof = np.minimum(posterior.dof, GAUSSIAN_DOF)
    misfit = dof if misfit is None else np.where(np.isinf(posterior.dof), dof, misfit)
    share = weights * residual**2 / slack / noise / np.where(misfit > 0, misfit, 1)
    # Where the other rows leave no degree of freedom, the noise of the whole fit stands in.
    noise_ratio, refitted = np.ones_like(share), refit_noise & (dof > counts)
    np.divide(np.maximum(1 - share, 1e-15) * dof, dof - counts, out=noise_ratio, where=refitted)
    variance = (dispersion / slack + scales**2 * noise) * noise_ratio * variance_ratio(dof - counts)
    return np.where(alone, np.nan, residual / slack), np.where(alone, np.inf, np.sqrt(variance))


def training_weights(
    rows: RowSummary, row_weights: Array | None, x_std: Array, X: Any, y: Array
) -> tuple[Array, Array]:
    """Return the counts and noise scales as columns. Refuse an X or y whose means are not those of fit.

    ``row_weights`` is (2, n), ``None`` if all are one, or empty if they were not kept.
    """
    if row_weights is not None and not row_weights.size:
        raise ValueError("predict_loo needs each row's weight, which partial_fit does not keep; use fit.")
    counts, scales = np.ones((2, rows.n_rows)) if row_weights is None else row_weights
    if rows.store is not None and len(y) == len(counts):
        shares = counts / scales**2 / (counts / scales**2).sum()
        tolerance = 1e-9 * abs(rows.store.mean) + 1e-6 * np.append(x_std, np.ptp(y, axis=0))
        if (abs(column_sums(X, y, shares) - rows.store.mean) <= tolerance).all():
            return counts[:, None], scales[:, None]
    raise ValueError("predict_loo takes the X and y that the model was fitted on; these differ.")
