"""Increasing transforms of the target, from the identity to the logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import boxcox1p, inv_boxcox1p

from skbayes._utils.typing import Array

MAX_EXPONENT = 300.0  # larger exponents are cut, so that even the square of the result is finite
N_KNOTS = 200  # of a blend, for each transform in it


def extrapolate(x: Array, knots: Array, values: Array) -> Array:
    """Interpolate linearly, and continue the outermost segments."""
    first, last = (values[[1, -1]] - values[[0, -2]]) / (knots[[1, -1]] - knots[[0, -2]])
    return (
        np.interp(x, knots, values)
        + first * np.minimum(x - knots[0], 0)
        + last * np.maximum(x - knots[-1], 0)
    )


@dataclass(frozen=True)
class Warp:
    """The modulus transform of John and Draper (1980): Box and Cox's, mirrored to cover all numbers.

    With ``t = (y - centre) / scale``, it is ``g = sign(t) ((1 + |t|)^power - 1) / power``, which at the power
    0 is ``sign(t) log(1 + |t|)``. A scale of 0 stands for the plain ``log(y - centre)``. The latent value is
    ``intercept + unit * g``. The defaults give the identity.
    """

    power: float = 1.0
    centre: float = 0.0
    scale: float = 1.0
    # Beyond this |t| the transform goes on as a straight line. Data say nothing of it far outside their own
    # range, and an exponential there would let a wide belief about f blow up the mean of y.
    reach: float = np.inf
    intercept: float = 0.0
    unit: float = 1.0
    is_shifted: bool = False  # whether the scale is large enough to matter; for the description alone

    @classmethod
    def log(cls) -> Warp:
        """Return the natural logarithm."""
        return cls(power=0.0, scale=0.0)

    @property
    def is_identity(self) -> bool:
        """Whether the transform leaves y as it is."""
        return self.power == 1

    def anchored(self, typical: float) -> Warp:
        """Return the transform that touches the identity at ``typical``, so that f has the units of y."""
        bare, at = replace(self, intercept=0.0, unit=1.0), np.array(typical)
        unit = float(np.exp(-bare.log_slope(at)))
        return replace(self, intercept=typical - unit * float(bare(at)), unit=unit)

    def __call__(self, y: Array) -> Array:
        if self.is_identity:
            return y
        if not self.scale:
            with np.errstate(divide="ignore"):
                return self.intercept + self.unit * np.log(np.maximum(y - self.centre, 0))
        size = abs(y - self.centre) / self.scale
        curved = np.minimum(size, self.reach)
        magnitude = boxcox1p(curved, self.power) + (size - curved) * (1 + curved) ** (self.power - 1)
        return self.intercept + self.unit * np.copysign(magnitude, y - self.centre)

    def inverse(self, latent: Array) -> Array:
        """Return the y that has this latent value."""
        if self.is_identity:
            return latent
        g = (latent - self.intercept) / self.unit
        if not self.scale:
            return self.centre + np.exp(np.minimum(g, MAX_EXPONENT))
        bend = min(boxcox1p(self.reach, self.power), MAX_EXPONENT if self.power == 0 else np.inf)
        curved = np.minimum(abs(g), bend)
        size = np.expm1(curved) if self.power == 0 else inv_boxcox1p(curved, self.power)
        if np.isfinite(self.reach):
            size += (abs(g) - curved) * (1 + self.reach) ** (1 - self.power)
        return self.centre + self.scale * np.copysign(size, g)

    def log_slope(self, y: Array) -> Array:
        """Return the log of the derivative at y, which turns a density of the latent value into one of y."""
        if self.is_identity:
            return np.zeros(np.shape(y))
        if not self.scale:
            return np.log(self.unit) - np.log(np.where(y > self.centre, y - self.centre, np.inf))
        size = np.minimum(abs(y - self.centre) / self.scale, self.reach)
        return np.log(self.unit / self.scale) + (self.power - 1) * np.log1p(size)

    def describe(self) -> str:
        """Say what the transformed target is."""
        name = {0.0: "log", 0.5: "square root"}.get(self.power, f"power {self.power:.2g}")
        return f"{'a shifted' if self.is_shifted else 'the'} {name} of the target"


@dataclass(frozen=True, eq=False)
class Blend(Warp):
    """A weighted mean of transforms, as a table. The fields of a ``Warp`` are those of its heaviest part."""

    knots: Array = field(default_factory=lambda: np.arange(2.0))
    values: Array = field(default_factory=lambda: np.arange(2.0))

    @staticmethod
    def of(warps: Sequence[Warp], weights: Array, low: float, high: float) -> Warp:
        """Return the mean of transforms that are anchored alike. Beyond the two ends it is straight."""
        kept = [(weight, warp) for weight, warp in zip(weights, warps, strict=True) if weight > 0]
        if len(kept) == 1:
            return kept[0][1]
        grids = [
            warp.inverse(np.linspace(warp(np.array(low)), warp(np.array(high)), N_KNOTS)[1:-1])
            for _, warp in kept
        ]
        knots = np.unique([low, *np.concatenate(grids), high])
        values = np.sum([weight * warp(knots) for weight, warp in kept], axis=0)
        is_apart = np.append(True, np.diff(values) > 1e-7 * np.ptp(values))
        heaviest = max(kept, key=lambda part: part[0] * (not part[1].is_identity))[1]
        return Blend(**vars(heaviest) | {"knots": knots[is_apart], "values": values[is_apart]})

    def __call__(self, y: Array) -> Array:
        return extrapolate(y, self.knots, self.values)

    def inverse(self, latent: Array) -> Array:
        return extrapolate(latent, self.values, self.knots)

    def log_slope(self, y: Array) -> Array:
        return np.log(np.diff(self.values) / np.diff(self.knots))[np.searchsorted(self.knots[1:-1], y)]

    def describe(self) -> str:
        return f"a blend of transforms, led by {super().describe()}"
