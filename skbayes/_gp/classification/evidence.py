"""Maximise the evidence of the labels over the kernel.

Once the sites have converged, it has the same gradient as the Gaussian evidence of the sites (Seeger 2005).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skbayes._gp.classification.labels import LabelledRows, as_data
from skbayes._gp.data import Data
from skbayes._gp.exact import exact_evidence
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.maximize import maximize
from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.prior import MEAN, Evidence, Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.weight_space import WeightSpaceSolver
from skbayes._utils.typing import Array

Progress = Callable[[str], None]

MEAN_VARIANCE = 9.0  # of the normal prior on the constant mean of a latent function
TOLERANCE = 5e-5  # of the sweeps; see ``LabelledRows.converge``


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
    """Return the log evidence, the priors with learned means, and a function for their sites' evidence."""
    if is_weight_space(prior.kernel, rows.X):
        solver, evidences = WeightSpaceSolver(np.random.default_rng(0)), {}  # It never draws.

        def condition(function: int, data: Data) -> Posterior:
            at_zero = solver.evidence(prior, data)
            best = replace(prior, mean=float(at_zero.gradient[MEAN] / at_zero.information[MEAN, MEAN]))
            evidences[function] = solver.evidence(best, data)
            return solver.condition(best, data)

        posteriors, value = rows.converge(condition, tolerance)
        return value, [posterior.prior for posterior in posteriors], lambda: list(evidences.values())
    shared = replace(prior, kernel=SharedKernel(prior.kernel))
    # A block has few rows, and the search needs less than settled marginals.
    _, value = rows.converge(lambda _, data: CholeskyPosterior.given(shared, data), tolerance, jointly=False)
    (values, precisions), belief, sites = rows.sites.merged(), rows.without_row, rows.sites
    means = MEAN_VARIANCE * ((values - belief.mean) / (belief.variance + 1 / precisions)).sum(axis=0)
    # One more move costs nothing, and makes the gradient more accurate.
    pseudo = rows.likelihood.pseudo_observations(sites.y, sites.cavity(belief))
    rows.sites = sites.toward(pseudo, step=rows.likelihood.step)
    priors = [replace(prior, mean=mean) for mean in means.ravel().tolist()]
    return value, priors, lambda: [exact_evidence(shared, data) for data in rows.data()]


def search(
    space: HyperparameterSpace, start: Prior, blocks: list[LabelledRows], gain: float, progress: Progress
) -> tuple[list[Prior], LabelledRows]:
    """Climb the blocks' summed evidence while steps promise this ``gain``. Return the last one's state."""
    best, best_priors = -np.inf, list[Prior]()

    def objective(prior: Prior, _: Data) -> Evidence:
        nonlocal best, best_priors, blocks
        value, parts, trials = 0.0, list[Evidence](), [replace(block) for block in blocks]
        for block in trials:
            log_evidence, priors, of_sites = condition_exactly(prior, block, TOLERANCE)
            value, parts = value + log_evidence + block.likelihood.log_prior(), parts + of_sites()
        if (penalized := value + space.log_hyperprior(prior.vector)[0]) > best:
            best, best_priors, blocks = penalized, priors, trials
        gradients, informations = list(zip(*parts, strict=True))[1:3]
        return Evidence(value, np.sum(gradients, axis=0), np.sum(informations, axis=0))

    unused = as_data(blocks[0].X[:1], np.zeros(1), np.ones(1))
    maximize(objective, replace(space, least_gain=0), start, unused, tolerance=gain, progress=progress)
    if not best_priors:
        raise np.linalg.LinAlgError("The kernel is not positive definite on X, or is far too large there.")
    return best_priors, blocks[-1]
