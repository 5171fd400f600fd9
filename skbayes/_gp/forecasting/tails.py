"""How the errors of forecasts differ from those of the fit: in their size, and in their tails."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

from skbayes._gaussian.likelihoods.mistakes import ordinary_log_density
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._utils.typing import Array

LEAD = 7  # rows ahead, at which a forecast is typical
# The variances of a trend come from few independent rows. So its errors exceed the fitted ones by this share
# over the root of the number of rows, and have Student's tails, which thin out beyond so many rows.
WIDENING, TREND_DOF, TREND_ROWS = 2.2, 3.0, 400
NOISE_ROWS = 10  # The fit uses up about so many rows, whose errors are then missing from the noise.
NOISE_DOFS = np.array([np.inf, 20, 10, 6.5, 5, 4, 3.3])  # Their reciprocals lie about evenly.
GAUSSIAN_ODDS = (
    2.5  # The log prior odds of the first. Needless tails would inflate the mean under a logarithm.
)
VOLATILITY_MEMORIES = (24, 72, 200)  # in rows


class Tails(NamedTuple):
    """The factors on the variances of a forecast, and the degrees of freedom of its errors."""

    of_trend: float
    of_noise: float
    dof: float

    @staticmethod
    def of(scores: Array, trend_share: float, n_rows: float) -> Tails:
        """Return them from the fit's standardised errors, and the trend's share in a typical forecast's."""
        scores = scores / (np.sqrt(np.mean(scores**2)) or 1)
        evidences = np.array([ordinary_log_density(scores[-5000:], dof).sum() for dof in NOISE_DOFS])
        noise = softmax(evidences + GAUSSIAN_ODDS * np.isinf(NOISE_DOFS)) @ (1 / NOISE_DOFS)
        n_rows = max(n_rows, NOISE_ROWS)  # With fewer, the priors decide.
        trend = max(min(1, TREND_ROWS / n_rows) / TREND_DOF, noise)
        dof, volatility = 1 / max(trend_share * trend + (1 - trend_share) * noise, 1e-3), _volatility(scores)
        return Tails(
            volatility * (1 + WIDENING / np.sqrt(n_rows)) ** 2,
            volatility * (1 + NOISE_ROWS / n_rows),
            round(float(dof), 2),
        )

    def likelihood(self, warp: Warp, support: Support) -> Warped:
        """Return the likelihood of forecasts."""
        return Warped(warp, Shape.student(self.dof), self.dof, support)


def _volatility(scores: Array) -> float:
    """Average constant noise with moving means of the squared errors, as each has foretold later ones."""
    squares, lead = np.minimum(scores**2, 9), LEAD
    if len(squares) < 2.5 * min(VOLATILITY_MEMORIES) or not squares.any():
        return 1.0
    squares, gains, latest = squares / squares.mean(), [0.0], [1.0]
    for memory in VOLATILITY_MEMORIES:
        sums, counts = lfilter([1], [1, -np.exp(-1 / memory)], [squares, np.ones(len(squares))]) + memory / 4
        variances = sums / counts
        gains.append(-np.sum(np.log(variances[:-lead]) + squares[lead:] * (1 / variances[:-lead] - 1)) / 2)
        latest.append(variances[-1])
    return float(softmax(np.array(gains) / 2) @ latest)  # Neighbouring errors are alike, so two count as one.
