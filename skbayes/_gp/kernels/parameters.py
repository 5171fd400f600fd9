"""What each entry of a kernel's theta stands for in the user's kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._utils.typing import Array

UNSET_BOUNDS = (1e-5, 1e5)  # scikit-learn's default, which says nothing about the user's units
# Beyond these, and their inverses, the squares and the ratios of hyperparameters leave floating point.
MAX_VARIANCE, MAX_SCALE = 1e250, 1e125

# What a hyperparameter does, which decides how it is scaled to the data. An "amplitude" multiplies one whole
# term of the kernel, a "roughness" is the amplitude of a Wiener process, and a "length" is in units of X.
Role = Literal["amplitude", "roughness", "length", "other"]
AMPLITUDES = ("amplitude", "roughness")


@dataclass(frozen=True)
class Parameter:
    """One hyperparameter of a scikit-learn kernel. Our theta holds ``power * log(unit * value)``."""

    path: str  # as ``set_params`` takes it
    role: Role
    bounds: Array | None  # (size, 2), of the value; None if it is fixed
    size: int = 1
    power: int = 1
    unit: float = 1.0
    columns: Array | None = None  # the columns of X that its kernel sees, if not all
    suggested: float | None = None  # a value that the data suggest, where the role's rule would not do
    prior_std: float = np.inf  # of a normal prior on theta, around the suggested value

    def to_theta(self, value: Array | float) -> Array:
        """Return the entries of theta for a value."""
        return self.power * np.log(self.unit * value)

    def from_theta(self, theta: Array) -> Array:
        """Return the value for the entries of theta."""
        return np.exp(theta / self.power) / self.unit


def describe(kernel: Any, name: str, role: Role, power: int = 1) -> Parameter:
    """Return the description of one hyperparameter, after a check of its value and bounds."""
    hyperparameter = next(h for h in kernel.hyperparameters if h.name == name)
    value = np.asarray(kernel.get_params()[name], dtype=float)
    if not (np.isfinite(value) & (value > 0)).all():
        raise ValueError(f"kernel: {name} of {type(kernel).__name__} must be positive; got {value}.")
    limit = MAX_VARIANCE if name.endswith(("constant_value", "noise_level")) else MAX_SCALE
    if value.max() > limit or value.min() < 1 / limit:
        raise ValueError(
            f"kernel: {name} of {type(kernel).__name__} must lie between {1 / limit:g} and {limit:g}; "
            f"got {value}. Rescale the data."
        )
    bounds = None if hyperparameter.fixed else np.asarray(hyperparameter.bounds, dtype=float)
    if bounds is not None and not ((bounds[:, 0] >= 0) & (bounds[:, 0] <= bounds[:, 1])).all():
        raise ValueError(f"kernel: {name}_bounds must be 'fixed' or (low, high) with 0 <= low <= high.")
    return Parameter(name, role, bounds, value.size, power)


def parts_of(kernel: Any) -> list[Any]:
    """Return a scikit-learn kernel with all the kernels and settings within it; nothing for None."""
    return [kernel, *kernel.get_params().values()] if isinstance(kernel, sk.Kernel) else []


def free_entries(parameters: list[Parameter]) -> Iterator[tuple[Any, slice]]:
    """Yield each parameter that is learned, with its entries in theta."""
    stop = 0
    for parameter in parameters:
        stop += parameter.size
        if parameter.bounds is not None:
            yield parameter, slice(stop - parameter.size, stop)
