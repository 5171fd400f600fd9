"""The values that a target can take: between a floor and a ceiling, and perhaps only on a lattice."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr

from skbayes._utils.typing import Array

ROUNDING = 1e-3  # A target within this share of the spacing lies on the lattice.


@dataclass(frozen=True)
class Support:
    """Says how a continuous value becomes a target: it is rounded to the lattice, and clipped to the bounds.

    A target then stands for an interval of values. That one idea covers counts (Kowal and Canale 2020),
    ratings, 0 or 1, and piles at a floor or a ceiling (Tobin 1958).
    """

    floor: float = -np.inf
    ceiling: float = np.inf
    spacing: float = 0.0  # of the lattice; 0 if there is none
    origin: float = 0.0  # the least point of the lattice that the data have shown
    seen: Array = field(default_factory=lambda: np.empty(0), compare=False)  # the points that they have shown

    def __call__(self, values: Array) -> Array:
        if self.spacing:
            values = self.origin + self.spacing * np.round((values - self.origin) / self.spacing)
        if len(self.seen):  # A point must equal the user's own number, to the last digit.
            nearest = self.seen[np.searchsorted(self.seen[:-1], values - self.spacing / 2)]
            values = np.where(abs(nearest - values) < self.spacing / 2, nearest, values)
        return np.clip(values, self.floor, self.ceiling)

    def holds(self, y: Array) -> Array:
        """Return which targets are possible."""
        return abs(self(y) - y) <= ROUNDING * self.spacing

    def limits(self, y: Array) -> tuple[Array, Array]:
        """Return the least and the greatest value that give each target."""
        low, high = y - self.spacing / 2, y + self.spacing / 2
        is_held = self.holds(y)
        return np.where(is_held & (low <= self.floor), -np.inf, low), np.where(
            is_held & (high >= self.ceiling), np.inf, high
        )

    def describe(self) -> list[str]:
        """Say what is special about the values."""
        bounds = [("floor", self.floor), ("ceiling", self.ceiling)]
        words = [f"a {name} at {value + 0:g}" for name, value in bounds if np.isfinite(value)]
        return words + [f"steps of {self.spacing:.4g}"] * bool(self.spacing)


def log_normal_mass(low: Array, high: Array) -> Array:
    """Return the log of a standard normal's probability between the ends, however far out they lie."""
    is_upper = low > -high
    near, far = log_ndtr(np.where(is_upper, -low, high)), log_ndtr(np.where(is_upper, -high, low))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))


def truncated_normal(low: Array, high: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of a standard normal between the ends, which may be equal."""
    mean, variance = np.clip(0, low, high), np.zeros(np.shape(low))
    # In a narrower interval, or one farther out, the formulas lose their digits and the nearest end will do.
    wide = (high - low > 1e-4) & (abs(mean) < 100)
    ends = np.clip([low[wide], high[wide]], -200, 200)
    heights = np.exp(-(ends**2 + np.log(2 * np.pi)) / 2 - log_normal_mass(*ends))
    mean[wide] = heights[0] - heights[1]
    variance[wide] = np.clip(1 + ends[0] * heights[0] - ends[1] * heights[1] - mean[wide] ** 2, 0, 1)
    return mean, variance
