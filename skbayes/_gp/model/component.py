"""The contract of a component: a kernel scaled to the data, with the prior and the bounds of its theta."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.parameters import MAX_VARIANCE
from skbayes._utils.typing import Array

# How far the logarithm of a hyperparameter may move from its typical value, unless the user set bounds.
LOG_BOUND_WIDTH = {"length": 16.0, "amplitude": 25.0, "roughness": 50.0, "other": 12.0}
SAMPLE_ROWS = 1000  # enough rows to average a kernel's diagonal


class Targets(NamedTuple):
    """The size of the targets, to which a component scales its priors."""

    variance: float
    mean_square: float  # around the model's mean, which the user may have fixed far from them
    warp: Warp | None = None  # the transform that made them
    level: float = np.inf  # their mean, if they are a series that is never negative


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(ABC):
    """One kind of kernel. The arrays run along its theta; ``HyperparameterSpace`` explains the options."""

    typical: Kernel  # the centre of the prior, from which the search starts
    roles: Array  # a ``Role`` for each entry, or "fixed"
    bounds: Array  # (p, 2)
    precision: Array  # (p, p), of the normal prior
    given: Kernel | None = None  # a second start, from the user's values
    noise_unit: float | None = None  # stands in for the variance of y in the prior of the noise
    max_signal_to_noise: float = np.inf
    smoothness: tuple[float, ...] = ()
    has_length_per_column: bool = False
    least_gain: float = 0.0

    @abstractmethod
    def for_targets(self, data: Data, targets: Targets) -> Component:
        """Return the component scaled to other targets. Each entry of theta keeps its meaning."""

    @abstractmethod
    def to_sklearn(self, fitted: Kernel) -> Any:
        """Return a fitted kernel in scikit-learn's classes."""


def bounds_of(theta: Array, roles: Array) -> Array:
    """Return the usual bounds around theta, (p, 2). Those of a fixed entry are equal."""
    return theta[:, None] + np.outer([LOG_BOUND_WIDTH.get(role, 0.0) for role in roles], [-1, 1])


def check_log_variance(logs: Array | float, name: str) -> None:
    """Refuse a variance that would leave floating point; ``name`` is the input to blame besides y."""
    if np.any(np.abs(logs) > np.log(MAX_VARIANCE)):
        raise ValueError(f"The sizes of y and of {name} are too far apart to compute with; rescale them.")
