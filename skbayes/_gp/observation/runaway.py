"""The risk of a trend in logarithms."""

from typing import Any

import numpy as np

from skbayes._gp.kernels.structural import Trend, scales_itself
from skbayes._gp.observation.output import Output
from skbayes._gp.series.adapt import log_unit
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

MAX_INFLATION = 3.0  # A forecast warns if the doubt about its logarithm multiplies its mean by more.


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
