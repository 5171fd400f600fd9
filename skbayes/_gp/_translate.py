"""From scikit-learn's kernels to ours, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from skbayes._gp._elementary import Foreign, Linear, Ones, Wiener
from skbayes._gp._kernel import Kernel, Product, Scaled, Sum
from skbayes._gp._stationary import SMOOTHNESS, Matern, Periodic, RationalQuadratic
from skbayes._typing import Array
from skbayes.kernels import IntegratedWiener

UNSET_BOUNDS = (1e-5, 1e5)  # scikit-learn's default, which says nothing about the user's units

# An "amplitude" multiplies one whole term of the kernel; a "roughness" is that of a Wiener process.
Role = Literal["amplitude", "roughness", "length", "other"]


@dataclass(frozen=True)
class Parameter:
    """One hyperparameter of a scikit-learn kernel, of which our theta holds ``power * log(value)``."""

    path: str  # as ``set_params`` takes it
    role: Role
    bounds: Array | None  # (size, 2), of the value; None if it is fixed
    size: int = 1
    power: int = 1


def split_noise(kernel: Any) -> tuple[Any, Any]:
    """Return the kernel without its white noise, and one ``WhiteKernel`` for that; either may be None."""
    if type(kernel) is sk.WhiteKernel:
        return None, kernel
    if type(kernel) not in (sk.Sum, sk.Product):
        return kernel, None
    (left, left_white), (right, right_white) = split_noise(kernel.k1), split_noise(kernel.k2)
    if left_white is None and right_white is None:
        return kernel, None
    if type(kernel) is sk.Sum:
        rest = left if right is None else right if left is None else left + right
        whites = [white for white in (left_white, right_white) if white is not None]
        level = sum(white.noise_level for white in whites)
        is_fixed = all(white.hyperparameter_noise_level.fixed for white in whites)
        return rest, whites[0] if len(whites) == 1 else _white(level, is_fixed)
    if not kernel.is_stationary():
        return kernel, None  # this noise differs from row to row, and ``translate`` refuses it
    rest = None if left is None or right is None else left * right
    row = np.zeros((1, max(parameter.n_elements for parameter in kernel.hyperparameters)))
    return rest, _white(float((kernel(row) - kernel(row, row))[0, 0]), kernel.n_dims == 0)


def _white(level: float, is_fixed: bool) -> Any:
    return sk.WhiteKernel(level, "fixed") if is_fixed else sk.WhiteKernel(level)


def describe(kernel: Any, name: str, role: Role, prefix: str = "", power: int = 1) -> Parameter:
    """Return the description of one hyperparameter, after a check of its value and bounds."""
    hyperparameter = next(h for h in kernel.hyperparameters if h.name == name)
    value = np.asarray(kernel.get_params()[name], dtype=float)
    if not (np.isfinite(value) & (value > 0)).all():
        raise ValueError(f"kernel: {name} of {type(kernel).__name__} must be positive; got {value}.")
    bounds = None if hyperparameter.fixed else np.asarray(hyperparameter.bounds, dtype=float)
    if bounds is not None and not ((bounds[:, 0] >= 0) & (bounds[:, 0] <= bounds[:, 1])).all():
        raise ValueError(f"kernel: {name}_bounds must be 'fixed' or (low, high) with 0 <= low <= high.")
    return Parameter(prefix + name, role, bounds, value.size, power)


def _translate_product(kernel: Any, n_columns: int, prefix: str) -> tuple[Kernel, list[Parameter]]:
    names = ["k2", "k1"] if type(kernel.k2) is sk.ConstantKernel else ["k1", "k2"]
    (left, first), (right, second) = (
        _translate(getattr(kernel, name), n_columns, f"{prefix}{name}__") for name in names
    )
    amplitudes = ("amplitude", "roughness")
    if any(p.role in amplitudes and p.bounds is not None for p in first):
        second = [replace(p, role="other") if p.role in amplitudes else p for p in second]
    if isinstance(left, Scaled) and isinstance(left.kernel, Ones):
        return Scaled(left.variance, right), first + second
    return Product(left, right), first + second


def _translate(kernel: Any, n_columns: int, prefix: str) -> tuple[Kernel, list[Parameter]]:
    kind = type(kernel)  # exact, as a subclass may compute anything

    def parameter(name: str, role: Role, power: int = 1) -> Parameter:
        return describe(kernel, name, role, prefix, power)

    if kind is sk.Sum:
        left, first = _translate(kernel.k1, n_columns, f"{prefix}k1__")
        right, second = _translate(kernel.k2, n_columns, f"{prefix}k2__")
        return Sum(left, right), first + second
    if kind is sk.Product:
        return _translate_product(kernel, n_columns, prefix)
    if kind is sk.ConstantKernel:
        return Scaled(float(kernel.constant_value), Ones()), [parameter("constant_value", "amplitude")]
    if kind is sk.DotProduct:
        if kernel.sigma_0 == 0:
            return Linear(), []
        offset = Scaled(float(kernel.sigma_0) ** 2, Ones())
        return Sum(offset, Linear()), [parameter("sigma_0", "other", power=2)]
    if kind is IntegratedWiener:
        wiener = Scaled(float(kernel.amplitude) ** 2, Wiener(float(kernel.origin or 0)))
        return wiener, [parameter("amplitude", "roughness", power=2)]
    if kind is sk.RationalQuadratic:
        parameters = [parameter("length_scale", "length"), parameter("alpha", "other")]
        return RationalQuadratic(float(kernel.length_scale), float(kernel.alpha)), parameters
    if kind is sk.ExpSineSquared:
        parameters = [parameter("length_scale", "other"), parameter("periodicity", "other")]
        return Periodic(float(kernel.length_scale), float(kernel.periodicity)), parameters
    if kind in (sk.RBF, sk.Matern):
        length_scale = np.array(kernel.length_scale, dtype=float).ravel()
        if len(length_scale) not in (1, n_columns):
            raise ValueError(
                f"kernel: length_scale has {len(length_scale)} values, but the kernel acts on {n_columns} "
                f"columns. Give one value, or {n_columns}."
            )
        nu = getattr(kernel, "nu", np.inf)
        fast = Matern(length_scale, float(nu)) if nu in SMOOTHNESS else Foreign(kernel)
        is_in_theta = nu in SMOOTHNESS or kernel.n_dims > 0
        return fast, [parameter("length_scale", "length")] if is_in_theta else []
    free = [h for h in kernel.hyperparameters if not h.fixed]
    lengths = [h.name for h in free if h.name.endswith("length_scale") and h.n_elements in (1, n_columns)]
    return Foreign(kernel), [parameter(h.name, "length" if h.name in lengths else "other") for h in free]


def translate(kernel: Any, X: Array) -> tuple[Kernel, list[Parameter]]:
    """Return the fast form of a kernel without white noise, and what the entries of its theta mean."""
    fast, parameters = _translate(kernel, X.shape[1], "")
    rows = X[:3]
    if not np.allclose(kernel(rows).diagonal(), kernel(rows, rows).diagonal(), rtol=1e-12, atol=0):
        raise ValueError(
            f"kernel has white noise inside another kernel: {kernel}. Add WhiteKernel at the top level or "
            "leave it out, as the noise is learned anyway; pass noise that differs by row as noise_scale."
        )
    return fast, parameters


def bounds_around(values: Array | float) -> tuple[float, float]:
    """Return scikit-learn's default bounds, or wider ones if the values lie outside them."""
    least, most = float(np.min(values)), float(np.max(values))
    low, high = UNSET_BOUNDS
    return low if least > low else least * low, high if most < high else most * high


def write_back(kernel: Any, parameters: list[Parameter], theta: Array) -> Any:
    """Return a copy of the scikit-learn kernel in which the free hyperparameters take their new values."""
    given, start = kernel.get_params(), 0
    values: dict[str, Any] = {}
    for parameter in parameters:
        value = np.exp(theta[start : start + parameter.size] / parameter.power)
        start += parameter.size
        if parameter.bounds is None:
            continue
        values[parameter.path] = value if np.ndim(given[parameter.path]) else float(value[0])
        low, high = parameter.bounds.T
        was_widened = (value < low * (1 - 1e-9)).any() or (value > high * (1 + 1e-9)).any()
        if was_widened and f"{parameter.path}_bounds" in given:
            values[f"{parameter.path}_bounds"] = bounds_around(value)
    return clone(kernel).set_params(**values)


def place_origins(kernel: Any, X: Array) -> Any:
    """Return a copy in which each Wiener process without an origin starts left of the data."""
    origin = float(X[:, 0].min() - (np.ptp(X[:, 0]) or 1))
    kernel = clone(kernel)
    for part in [kernel, *kernel.get_params().values()]:
        if isinstance(part, IntegratedWiener) and part.origin is None:
            part.origin = origin
    return kernel
