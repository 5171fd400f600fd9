"""Leave-one-out predictions from each row's leverage (Allen's PRESS residuals, 1974)."""

from typing import Any

import numpy as np

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.student import GAUSSIAN_DOF, variance_ratio
from skbayes._linear.coefficients import is_unconstrained
from skbayes._linear.fit import Fit, Outputs
from skbayes._linear.memory import Batch, Memory
from skbayes._linear.priors.gaussian import hold_noise
from skbayes._linear.rows import column_sums
from skbayes._linear.sites.held import sweep_outputs
from skbayes._linear.solution import Settings, pose
from skbayes._utils.blocks import matmul
from skbayes._utils.typing import Array

OTHER_ROWS = "predict_loo takes the X and y that the model was fitted on; these differ."
AGREEMENT = 0.01  # The same rows give each term the same mean, to within so many standard deviations.


def _press(
    residual: Array,
    dispersion: Array,
    noise: Array,
    dof: Array,
    counts: Array,
    scales: Array,
    misfit: Array | None = None,
    refit_noise: bool = True,
) -> tuple[Array, Array]:
    """Return each row's residual and standard deviation when the fit leaves it out, both (n, k).

    ``residual`` and the noise-free ``dispersion`` are those of the whole fit. ``misfit`` is its penalised sum
    of squares divided by the noise. By default that equals the degrees of freedom, as for a conjugate prior.
    """
    weights = counts / scales**2
    slack = 1 - weights * dispersion / noise  # one minus the leverage
    alone = ~(slack > 1e-12)  # The other rows say nothing about such a row.
    slack[alone] = 1
    # Taking a row out also takes its share of the misfit out of the estimate of the noise.
    is_known, dof = np.isinf(dof), np.minimum(dof, GAUSSIAN_DOF)
    misfit = dof if misfit is None else np.where(is_known, dof, misfit)
    share = weights * residual**2 / slack / noise / np.where(misfit > 0, misfit, 1)
    # Where the other rows leave no degree of freedom, the noise of the whole fit stands in.
    noise_ratio, refitted = np.ones_like(share), refit_noise & (dof > counts)
    np.divide(np.maximum(1 - share, 1e-15) * dof, dof - counts, out=noise_ratio, where=refitted)
    variance = (dispersion / slack + scales**2 * noise) * noise_ratio * variance_ratio(dof - counts)
    return np.where(alone, np.nan, residual / slack), np.where(alone, np.inf, np.sqrt(variance))


def from_summary(fit: Fit, X: Any, rows: Batch) -> tuple[Array, Array]:
    """Return each left-out row's mean and standard deviation under a fit in closed form, both (n, k)."""
    y, summary, solution, prior = rows.Y, fit.summary, fit.solution, fit.settings.prior
    assert summary is not None and summary.store is not None
    weights = rows.counts / rows.scales**2
    tolerance = 1e-9 * abs(summary.store.mean) + 1e-6 * np.append(fit.terms.std, np.ptp(y, axis=0))
    if not (abs(column_sums(X, y, weights / weights.sum()) - summary.store.mean) <= tolerance).all():
        raise ValueError(OTHER_ROWS)
    row_weights = rows.counts[:, None], rows.scales[:, None]
    if not isinstance(prior, Gaussian) or np.isinf(solution.dof).all():
        dispersion = np.where(is_unconstrained(fit, X)[:, None], np.inf, fit.functions.dispersion(X))
        residual, std = _press(
            y - fit.functions.mean(X), dispersion, solution.noise, solution.dof, *row_weights
        )
        return y - residual, std
    problem = pose(fit.settings, summary, X.shape[1])
    held = hold_noise(problem, solution.noise, prior)
    dispersion = (
        held.weights.variance(X, problem.x_mean) + held.noise * problem.fit_intercept / problem.weight
    )
    residual, prior_residual = (
        y - problem.y_mean - (matmul(X, coef) - problem.x_mean @ coef)
        for coef in (held.weights.mean.T, prior.mean[:, None])
    )
    misfit = weights @ (residual * prior_residual) / held.noise
    refit_noise = problem.dof - rows.counts.max() > X.shape[1]  # Fewer rows could be fitted exactly.
    residual, std = _press(residual, dispersion, held.noise, solution.dof, *row_weights, misfit, refit_noise)
    return y - residual, std


def from_sites(fit: Fit, settings: Settings, rows: Batch, outputs: Outputs, y_total: Array) -> list[Latent]:
    """Return the belief about each output at each row with some weight, without that row."""
    memory = Memory(rows.Y.shape[1]).holding(rows)
    if not (abs(memory.y_total - y_total) <= 1e-9 * abs(rows.Y).sum(axis=0)).all():
        raise ValueError(OTHER_ROWS)
    fits, _ = sweep_outputs(settings, fit.terms.encoder, memory, outputs)
    if not (
        abs(fits[0].terms.mean - fit.terms.mean) <= AGREEMENT * fit.terms.std + 1e-9 * abs(fit.terms.mean)
    ).all():
        raise ValueError(OTHER_ROWS)
    return [each.likelihood.seen(each.without_row) for each in fits]
