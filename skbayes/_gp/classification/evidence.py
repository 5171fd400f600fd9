"""The evidence of the labels as an objective for ``maximize``.

Once the sites have converged, it has the same gradient as the Gaussian evidence of the sites (Seeger 2005).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skbayes._gp.classification.labels import LabelledRows
from skbayes._gp.data import Data
from skbayes._gp.exact import exact_evidence
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.prior import MEAN, Evidence, Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.weight_space import WeightSpaceSolver
from skbayes._utils.typing import Array

MEAN_VARIANCE = 9.0  # of the normal prior on the constant mean of a latent function
TOLERANCE = 5e-5  # of the sweeps; see ``LabelledRows.converge``
# The sites follow the kernel, so the evidence is flatter than it looks with them held still.
FLATNESS = 0.5


@dataclass(frozen=True, eq=False)
class SharedKernel(Kernel):
    """A kernel plus the variance of the mean, whose blocks are computed once for all classes and sweeps.

    On a wide table they cost far more than a factorisation. The rows must not change while it lives.
    """

    kernel: Kernel
    results: dict[Any, Any] = field(default_factory=dict)

    @property
    def theta(self) -> Array:
        return self.kernel.theta

    def with_theta(self, theta: Array) -> Kernel:
        return SharedKernel(self.kernel.with_theta(theta))

    def _result(self, method: Callable[[Array, Array], Any], A: Array, B: Array) -> Any:
        # Rows are known by their place in memory. Keeping them stops other rows from taking that place.
        key = method.__name__, *((rows.ctypes.data, rows.shape, rows.strides) for rows in (A, B))
        if key not in self.results:
            self.results[key] = method(A, B), A, B
        return self.results[key][0]

    def __call__(self, A: Array, B: Array) -> Array:
        return self._result(self.kernel.__call__, A, B) + MEAN_VARIANCE

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        covariance, pullback = self._result(self.kernel.differentiate, A, B)
        return covariance + MEAN_VARIANCE, pullback


def condition_exactly(
    prior: Prior, rows: LabelledRows, tolerance: float
) -> tuple[float, list[Prior], Callable[[], list[Evidence]]]:
    """Converge the sites, with a constant mean to be learned for each latent function.

    Return the log evidence, the priors with those means, and a function for the evidence of their sites.
    """
    if is_weight_space(prior.kernel, rows.X):
        solver, evidences = WeightSpaceSolver(np.random.default_rng(0)), {}  # It never draws.

        def condition(function: int, data: Data) -> Posterior:
            at_zero = solver.evidence(prior, data)
            best = replace(prior, mean=float(at_zero.gradient[MEAN] / at_zero.information[MEAN, MEAN]))
            evidences[function] = solver.evidence(best, data)
            return solver.condition(best, data)

        posteriors, _, value = rows.converge(condition, tolerance)
        return value, [posterior.prior for posterior in posteriors], lambda: list(evidences.values())
    shared = replace(prior, kernel=SharedKernel(prior.kernel))
    # A block has few rows, and the search needs less than settled marginals.
    _, belief, value = rows.converge(
        lambda _, data: CholeskyPosterior.given(shared, data), tolerance, jointly=False
    )
    values, precisions = rows.sites.merged()
    means = MEAN_VARIANCE * ((values - belief.mean) / (belief.variance + 1 / precisions)).sum(axis=0)
    rows.advance(belief)  # This costs nothing, and makes the gradient more accurate.
    priors = [replace(prior, mean=mean) for mean in means.ravel().tolist()]
    return value, priors, lambda: [exact_evidence(shared, data) for data in rows.data()]


@dataclass(eq=False)
class LabelEvidence:
    """The evidence as if the blocks were independent. It keeps the sites and means of its best call."""

    space: HyperparameterSpace
    blocks: list[LabelledRows]
    priors: list[Prior] = field(default_factory=list)  # with the means of the last block
    best: float = -np.inf

    def __call__(self, prior: Prior, _: Data) -> Evidence:
        value, parts, blocks = 0.0, [], [replace(block) for block in self.blocks]
        for block in blocks:
            log_evidence, priors, of_sites = condition_exactly(prior, block, TOLERANCE)
            value += log_evidence + block.likelihood.log_prior()
            parts += of_sites()
        if (penalized := value + self.space.log_hyperprior(prior.vector)[0]) > self.best:
            self.blocks, self.priors, self.best = blocks, priors, penalized
        gradient = np.sum([part.gradient for part in parts], axis=0)
        return Evidence(value, gradient, FLATNESS * np.sum([part.information for part in parts], axis=0))
