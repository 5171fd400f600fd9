"""The likelihood that "auto" gives a kernel of trends and seasons, and the risk of a trend in logarithms."""

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.kernels.structural import Trend, scales_itself
from skbayes._gp.observation.output import Output
from skbayes._gp.observation.start import MIN_ROWS, interpolates, wild_examples
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.warps import power_warp
from skbayes._gp.series.adapt import log_unit
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

# The log evidence that each power must gain. The log extrapolates badly, so it must win clearly.
POWER_PENALTIES = {1.0: 0.0, 0.5: 2.0, 0.0: 6.0}
REACH = 2.0  # A transform goes straight beyond this multiple of the largest target.
WARM_EVALUATIONS = 15  # the most evaluations of the evidence under each transform
MIN_DOF, ROWS_PER_DOF = 4.0, 100
OUTLIER_SHARE = (
    0.1  # of the squared errors. A series weights no rows, so a smaller error than usual misleads.
)
N_NEIGHBORS = 4  # So many of the rows that are most like an outlier must all be far from it.
MAX_INFLATION = 3.0  # A forecast warns if the doubt about its logarithm multiplies its mean by more.


def _transforms(y: Array) -> list[Warped]:
    """Return the square root and the log, as far as y allows them."""
    if y.min() < 0 or np.ptp(y) == 0:
        return []
    # Zeros need a shift, or the slope of the transform would be infinite there.
    powers, scale = ([0.5, 0.0], None) if y.min() > 0 else ([0.5], float(y[y > 0].min()))
    return [Warped(power_warp(y, power, REACH, scale=scale), support=Support(0.0)) for power in powers]


def _best_transform(task: Task, aside: Array) -> Fit:
    """Fit the target, its square root and its log, and keep the one with the highest evidence."""
    y, counts = task.examples.y[~aside], task.examples.counts[~aside]

    def score(fit: Fit) -> float:
        warp = fit.likelihood.warp
        return fit.latent.log_evidence + counts @ warp.log_slope(y) - POWER_PENALTIES[warp.power]

    fit = task.search(Warped(), aside)
    for likelihood in _transforms(y):
        # A transform keeps the units of y, so the last fit is a close start, and its periods still hold.
        rival = task.climb(likelihood, aside, fit.latent, WARM_EVALUATIONS)
        # The evidence has one peak in the power. Once it falls, a stronger transform will not do better.
        if score(rival) < score(fit) - POWER_PENALTIES[likelihood.warp.power]:
            break
        fit = max(fit, rival, key=score)
    return fit


def _outliers(fit: Fit) -> Array:
    """Return the wild examples, but for those that may be the start of a new level."""
    X, values = fit.examples.X, fit.sites.values
    if len(X) < MIN_ROWS or interpolates(fit):
        return np.zeros(len(X), bool)
    # The latest time is a column's largest, and few rows share it.
    is_largest, errors = X.max(axis=0) == X, abs(values - fit.cavity.mean)
    is_outlier = wild_examples(fit, OUTLIER_SHARE) & ~is_largest[:, is_largest.mean(axis=0) < 0.1].any(axis=1)

    # The rows on both sides of a break are badly predicted too, but each agrees with its own side.
    kernel, others = fit.latent.posterior.prior.kernel, np.flatnonzero(~is_outlier)
    for row in np.flatnonzero(is_outlier):
        distances = kernel.diagonal(X[others]) - 2 * kernel.matrix(X[[row]], X[others])[0]  # plus a constant
        nearest = others[distances.argsort()[:N_NEIGHBORS]]
        is_outlier[row] = abs(values[nearest] - values[row]).min() > errors[row] / 2
    return is_outlier


def fit_series(task: Task) -> Fit:
    """Fit the target under its best transform, and without gross outliers.

    Forecasts get Student's tails, because the variances of a trend are learned from few independent rows.
    Counts are not given Poisson's likelihood: under its logarithm, an uncertain slope makes the mean explode.
    """
    fit = _best_transform(task, np.zeros(len(task.examples), bool))
    if (outliers := _outliers(fit)).any():
        fit = _best_transform(task, outliers)
    dof = max(MIN_DOF, len(task.examples) / ROWS_PER_DOF)
    student = Shape.student(dof)
    shape = replace(student, errors=student.errors * (1 + 0.5 / dof))
    return fit.with_likelihood(shape=shape, dof=dof)


def warn_of_runaway_mean(kernel: Any, outputs: list[Output], X: Array) -> None:
    """Warn if a trend is so uncertain at some rows that the mean of its exponential says little."""
    for output in outputs if scales_itself(kernel, Trend) else []:
        if output.is_gaussian or np.isinf(unit := log_unit(output.likelihood.warp)):
            continue
        # The mean of exp(f) is exp(variance / 2) times its median.
        if n_rows := np.count_nonzero(output.latent(X).variance > 2 * np.log(MAX_INFLATION) * unit**2):
            warn_user(
                f"The forecast runs away at {n_rows} of {len(X)} rows: this likelihood takes the exponential "
                f"of Trend, which is so uncertain there that the mean is inflated more than "
                f"{MAX_INFLATION:g} times. Forecast less far ahead, use likelihood='auto', or keep the level "
                "flat with Trend(slope=0, slope_drift=0)."
            )
            return
