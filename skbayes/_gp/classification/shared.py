"""Exact algebra for several latent functions that have the same rows and the same kernel.

Only their means and their sites differ, and on a wide table the kernel costs far more than a factorisation.
So each block of it is computed once for all classes, and for all sweeps until the kernel changes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from skbayes._gp.classification.sites import Condition
from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class CachedKernel(Kernel):
    """A kernel that keeps its results, for as long as it lives. The rows must not be changed meanwhile."""

    kernel: Kernel
    results: dict[Any, Any] = field(default_factory=dict)

    @property
    def theta(self) -> Array:
        return self.kernel.theta

    def with_theta(self, theta: Array) -> Kernel:
        return CachedKernel(self.kernel.with_theta(theta))

    def _result(self, method: Callable[[Array, Array], Any], A: Array, B: Array) -> Any:
        # Rows are known by their place in memory. Keeping them stops other rows from taking that place.
        key = method.__name__, *((rows.ctypes.data, rows.shape, rows.strides) for rows in (A, B))
        if key not in self.results:
            self.results[key] = method(A, B), A, B
        return self.results[key][0]

    def __call__(self, A: Array, B: Array) -> Array:
        return self._result(self.kernel.__call__, A, B).copy()

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        return self._result(self.kernel.differentiate, A, B)


def exact_conditioner(cached: CachedKernel) -> Condition:
    """Return Cholesky's ``condition`` for priors with this kernel. The posteriors do not hold the cache."""

    def condition(prior: Prior, data: Data) -> Posterior:
        return replace(CholeskyPosterior.given(replace(prior, kernel=cached), data), prior=prior)

    return condition
