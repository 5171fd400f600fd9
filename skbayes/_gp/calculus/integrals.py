"""Bayesian quadrature (O'Hagan 1991): the mean of the predicted function under a measure.

The Matérn and the rational quadratic kernels are mixtures of RBF kernels of different widths (Rasmussen and
Williams 2006, section 4.2.1). Their means are therefore sums of the RBF kernel's, in any number of columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.calculus.measures import Measure
from skbayes._gp.calculus.slopes import link_slope
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.elementary import Linear, Ones
from skbayes._gp.kernels.stationary import Matern, RationalQuadratic
from skbayes._gp.observation.output import Output
from skbayes._gp.solvers.functional import Functional, Stencil
from skbayes._gp.stack import StackedPosterior
from skbayes._utils.typing import Array

STENCIL_NODES = 4096  # Without a closed form, the variance is that of a mean over this many points.
MIXTURE_NODES = 512  # So many of them serve where only their whole covariance is known.
TAIL = 1e-16  # the probability of a gamma distribution that is cut off at either end
SMALLEST_NODE = 1e-35  # An RBF kernel this much wider or narrower than the nominal one has reached its limit.
ROUNDING = 1e-14  # A variance is the difference of two numbers, and is known to this share of their size.
N_SCRAMBLINGS = 8  # the independent sets of points whose scatter gives the numerical error
NODE_COUNTS = (512, 2048, 8192)  # The points in each set grow through these numbers,
NEGLIGIBLE_ERROR = 0.05  # until the numerical error is this share of the posterior standard deviation.


def has_kernel_mean(kernel: Kernel) -> bool:
    """Return whether ``KernelMean`` knows every term of the kernel."""
    return all(isinstance(term, Ones | Linear | Matern | RationalQuadratic) for _, term in kernel.terms())


def _gamma_quadrature(shape: float) -> tuple[Array, Array]:
    """Return nodes and weights for a mean over the gamma distribution of this shape and of mean 1.

    It is the trapezoidal rule in the logarithm, whose error at this step is below rounding.
    """
    gamma, step = stats.gamma(shape, scale=1 / shape), min(0.25, 0.5 / np.sqrt(shape))
    lowest, highest = np.log([max(gamma.ppf(TAIL), SMALLEST_NODE), gamma.isf(TAIL)])
    nodes = np.exp(np.arange(lowest, highest + step, step))
    weights = step * nodes * gamma.pdf(nodes)
    weights[0] += 1 - weights.sum()
    return nodes, weights


def _rbf_mixture(term: Kernel, n_columns: int) -> Iterator[tuple[float, Array]]:
    """Yield the weight and the precisions of each RBF kernel in a stationary term."""
    if isinstance(term, RationalQuadratic):
        factors, weights = _gamma_quadrature(term.alpha)
    elif isinstance(term, Matern) and term.nu < np.inf:
        squared_widths, weights = _gamma_quadrature(term.nu)
        factors = 1 / squared_widths
    else:  # An RBF kernel is its own mixture, and a constant is one whose precisions are 0.
        factors = weights = np.ones(1)
    return zip(weights, np.outer(factors, term.metric(n_columns)), strict=True)


@dataclass(frozen=True, eq=False)
class KernelMean(Functional):
    """The one map from f to its mean under the measure."""

    measure: Measure

    def of_one(self) -> Array:
        return np.ones(1)

    def cross(self, kernel: Kernel, B: Array) -> Array:
        total = np.zeros((1, len(B)))
        for variance, term in kernel.terms():
            if isinstance(term, Linear):
                total += variance * B @ self.measure.center
                continue
            for weight, precision in _rbf_mixture(term, B.shape[1]):
                total += variance * weight * self.measure.rbf_mean(precision, B)
        return total

    def variance(self, kernel: Kernel) -> Array:
        total, center = np.zeros(1), self.measure.center
        for variance, term in kernel.terms():
            if isinstance(term, Linear):
                total += variance * center @ center
                continue
            for weight, precision in _rbf_mixture(term, len(center)):
                total += variance * weight * self.measure.rbf_double_mean(precision)
        return total

    def stencil(self, kernel: Kernel) -> Stencil:
        nodes = self.measure.sobol_nodes(STENCIL_NODES, np.random.default_rng(0))
        return Stencil(nodes[None], np.full((1, len(nodes)), 1 / len(nodes)))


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
        weights = weights * link_slope(output, X, Latent(*output.complete.marginals_with_noise(X)))
    posterior_variance = 0.0
    if isinstance(output.complete, StackedPosterior):
        _, factors, loadings = output.complete.loadings(X)
        weights, posterior_variance = weights * factors, np.square(weights @ loadings).sum()
    if output.is_mixture:
        posterior_variance = output.covariance(X[:MIXTURE_NODES], include_noise=False).mean()
    else:
        posterior_variance += posterior.apply(Stencil(X[None], weights))[1].item()

    rng = np.random.default_rng(0)
    for n_nodes in NODE_COUNTS:
        means = [
            output.mean(to_inputs(measure.sobol_nodes(n_nodes, rng))).mean() for _ in range(N_SCRAMBLINGS)
        ]
        numerical_variance = float(np.var(means, ddof=1)) / N_SCRAMBLINGS
        if numerical_variance <= NEGLIGIBLE_ERROR**2 * posterior_variance:
            break
    return float(np.mean(means)), posterior_variance + numerical_variance
