"""The solvers' posteriors of formats 1 and 2, which held their factors but not what these are built from."""

from __future__ import annotations

from typing import Any

import numpy as np

from skbayes._compat.classes import moved
from skbayes._gp.data import Data
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.cg.solver import CGPosterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.kalman.posterior import KalmanPosterior
from skbayes._gp.solvers.low_rank import LowRankPosterior
from skbayes._utils.typing import Array

moved("_gp.solvers.cholesky:ExtendedPosterior", "_gp.solvers.cholesky:CholeskyPosterior")


def upgrade_posterior(part: Any) -> None:
    """Bring a posterior up to format 3, in place. Anything else stays as it is."""
    state = getattr(part, "__dict__", {})
    if isinstance(part, CholeskyPosterior) and "factor" in state:
        factor = state["_factor"] = state.pop("factor")
        part.precision = _precision(part.prior, part.X, factor)
    elif isinstance(part, CholeskyPosterior) and "base" in state:  # Rows were added to another posterior.
        base, border, corner, innovations = map(state.pop, ("base", "border", "corner", "innovations"))
        upgrade_posterior(base)
        added = _precision(part.prior, part.X[len(base.X) :], np.hstack([border, corner]))
        part.precision = np.append(base.precision, added)
        state.update(weights=base.weights, _factor=base.factor, _added=(border, corner, innovations))
    elif isinstance(part, CGPosterior) and "system" in state:
        system, ones = state.pop("system"), np.ones(len(part.weights))
        y = part.prior.mean + system.multiply(part.weights[:, None])[:, 0]
        data = Data(system.X, y, part.prior.noise / system.noise, ones, 0 * ones, 0 * ones)
        state.update(data=data, size=system.correction.shape[1], seed=0)
        state["_operators"] = system, state.pop("subspace")
    elif isinstance(part, KalmanPosterior) and "before" in state:
        state["_passes"] = state.pop("before"), state.pop("after"), part.log_evidence
    elif isinstance(part, LowRankPosterior) and "weights" in state:
        state["_weights"] = state.pop("weights")


def _precision(prior: Prior, X: Array, factor: Array) -> Array:
    """Return the precisions of some rows, given their rows of the Cholesky factor."""
    variance = np.einsum("ij,ij->i", factor, factor)
    return prior.noise / np.maximum(variance - prior.kernel.diagonal(X), np.finfo(float).eps * variance)
