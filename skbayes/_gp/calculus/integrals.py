"""Bayesian quadrature (O'Hagan 1991): the mean of the predicted function under a measure."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.calculus.kernel_means import KernelMean, has_kernel_mean
from skbayes._gp.calculus.link import link_slope
from skbayes._gp.calculus.measures import Measure
from skbayes._gp.observation.output import Output
from skbayes._gp.solvers.functional import Stencil
from skbayes._utils.typing import Array

ROUNDING = 1e-14  # A variance is the difference of two numbers, and is known to this share of their size.
N_SCRAMBLINGS = 8  # the independent sets of points whose scatter gives the numerical error
NODE_COUNTS = (512, 2048, 8192)  # The points in each set grow through these numbers,
NEGLIGIBLE_ERROR = 0.05  # until the numerical error is this share of the posterior standard deviation.


def predict_integral(
    output: Output, measure: Measure, to_features: Callable[[Array], Array] | None
) -> tuple[float, float]:
    """Return the mean of the integral, and a variance that includes the numerical error.

    The kernel acts on the measure's points or, if there is ``to_features``, on what that makes of them.
    """
    posterior, kernel, integral = output.posterior, output.posterior.prior.kernel, KernelMean(measure)
    is_direct = output.is_gaussian and to_features is None
    if is_direct and posterior.applies_exactly and has_kernel_mean(kernel):
        mean, variance = posterior.apply(integral)
        return mean.item(), (variance + ROUNDING * integral.variance(kernel)).item()

    to_inputs = to_features or (lambda points: points)
    stencil = integral.stencil(kernel)
    X, weights = to_inputs(stencil.points[0]), stencil.weights
    if not output.is_gaussian:
        weights = weights * link_slope(output, X, Latent(*posterior.marginals_with_noise(X)))
    posterior_variance = posterior.apply(Stencil(X[None], weights))[1].item()

    rng = np.random.default_rng(0)
    for n_nodes in NODE_COUNTS:
        means = [
            output.mean(to_inputs(measure.sobol_nodes(n_nodes, rng))).mean() for _ in range(N_SCRAMBLINGS)
        ]
        numerical_variance = float(np.var(means, ddof=1)) / N_SCRAMBLINGS
        if numerical_variance <= NEGLIGIBLE_ERROR**2 * posterior_variance:
            break
    return float(np.mean(means)), posterior_variance + numerical_variance
