"""From scikit-learn's kernels to ours, and back."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Power, Product, Scaled, Sum
from skbayes._gp.kernels.calendar import Calendar, CalendarSeason
from skbayes._gp.kernels.columns import OnColumns, narrow, select
from skbayes._gp.kernels.elementary import Foreign, Linear, Ones, Wiener
from skbayes._gp.kernels.parameters import AMPLITUDES, UNSET_BOUNDS, Parameter, describe, free_entries
from skbayes._gp.kernels.stationary import SMOOTHNESS, BesselMatern, Matern, Periodic, RationalQuadratic
from skbayes._gp.kernels.structural import IntegratedWiener, StructuralKernel
from skbayes._gp.kernels.table import TableMatern
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


def _translate_part(kernel: Any, name: str, encoder: ColumnEncoder) -> tuple[Kernel, list[Parameter]]:
    fast, parameters = _translate(getattr(kernel, name), encoder)
    return fast, [replace(p, path=f"{name}__{p.path}") for p in parameters]


def _translate_product(kernel: Any, encoder: ColumnEncoder) -> tuple[Kernel, list[Parameter]]:
    names = ["k2", "k1"] if type(kernel.k2) is sk.ConstantKernel else ["k1", "k2"]
    (left, first), (right, second) = (_translate_part(kernel, name, encoder) for name in names)
    # A product needs only one amplitude, so a second one is not scaled to the data.
    if any(p.role in AMPLITUDES and p.bounds is not None for p in first):
        second = [replace(p, role="other") if p.role in AMPLITUDES else p for p in second]
    if isinstance(left, Scaled) and isinstance(left.kernel, Ones):
        return Scaled(left.variance, right), first + second
    return Product(left, right), first + second


def _translate(kernel: Any, encoder: ColumnEncoder) -> tuple[Kernel, list[Parameter]]:
    kind = type(kernel)  # not isinstance, because a subclass may compute anything
    n_columns, parameter = len(encoder.slots), partial(describe, kernel)
    if kind is sk.Sum:
        (left, first), (right, second) = (_translate_part(kernel, name, encoder) for name in ("k1", "k2"))
        return Sum(left, right), first + second
    if kind is sk.Product:
        return _translate_product(kernel, encoder)
    if kind is sk.Exponentiation and kernel.exponent >= 1:
        base, parameters = _translate_part(kernel, "kernel", encoder)
        parameters = [p if p.role == "length" else replace(p, role="other") for p in parameters]
        return Power(base, kernel.exponent), parameters
    if kind is OnColumns:
        positions, narrowed = narrow(encoder, kernel)
        inner, parameters = _translate_part(kernel, "kernel", narrowed)
        if np.array_equal(positions, np.arange(n_columns)):
            return inner, parameters
        return select(inner, positions), [
            replace(p, columns=positions if p.columns is None else positions[p.columns]) for p in parameters
        ]
    if isinstance(kernel, StructuralKernel):
        return kernel._translate()
    if kind is sk.ConstantKernel:
        return Scaled(float(kernel.constant_value), Ones()), [parameter("constant_value", "amplitude")]
    if kind is sk.DotProduct:
        if kernel.sigma_0 == 0:
            return Linear(), []
        parameters = [parameter("sigma_0", "other", power=2)]
        return Sum(Scaled(float(kernel.sigma_0) ** 2, Ones()), Linear()), parameters
    if kind is IntegratedWiener:
        parameters = [parameter("amplitude", "roughness", power=2)]
        return Scaled(float(kernel.amplitude) ** 2, Wiener(float(kernel.origin or 0))), parameters
    if kind is sk.RationalQuadratic:
        parameters = [parameter("length_scale", "length"), parameter("alpha", "other")]
        return RationalQuadratic(float(kernel.length_scale), float(kernel.alpha)), parameters
    if kind is sk.ExpSineSquared:
        parameters = [parameter("length_scale", "other"), parameter("periodicity", "other")]
        return Periodic(float(kernel.length_scale), float(kernel.periodicity)), parameters
    if kind is TableMatern:
        if not np.array_equal(kernel.fitted.embedding.n_levels > 0, encoder.is_code[~encoder.is_word]):
            raise ValueError("kernel was fitted to a table with other columns or gaps; use kernel=None here.")
        return kernel.to_fast(), [parameter("length_scale", "length")]
    if kind is Calendar:
        return CalendarSeason(kernel.column, kernel.cycle), []
    if kind in (sk.RBF, sk.Matern):
        length_scale = np.array(kernel.length_scale, dtype=float).ravel()
        if len(length_scale) not in (1, n_columns):
            which = "" if encoder.is_plain else f", with one for each level and gap: {encoder.names[:20]}"
            raise ValueError(
                f"kernel: length_scale has {len(length_scale)} values, but the kernel acts on {n_columns} "
                f"columns{which}. Give one value, or {n_columns}."
            )
        nu = getattr(kernel, "nu", np.inf)
        if not (isinstance(nu, Real) and float(nu) > 0):
            raise ValueError(f"kernel: nu of Matern must be a positive number or np.inf; got {nu!r}.")
        matern = Matern if nu in SMOOTHNESS else BesselMatern
        return matern(length_scale, float(nu)), [parameter("length_scale", "length")]
    free = [h for h in kernel.hyperparameters if not h.fixed]
    lengths = [h.name for h in free if h.name.endswith("length_scale") and h.n_elements in (1, n_columns)]
    return Foreign(kernel), [parameter(h.name, "length" if h.name in lengths else "other") for h in free]


def _has_white_noise(kernel: Any, rows: Array, encoder: ColumnEncoder) -> bool:
    """Return whether some part gives a row more variance than covariance with a copy of itself."""
    if type(kernel) in (sk.Sum, sk.Product):
        return _has_white_noise(kernel.k1, rows, encoder) or _has_white_noise(kernel.k2, rows, encoder)
    if type(kernel) is sk.Exponentiation:
        return _has_white_noise(kernel.kernel, rows, encoder)
    if type(kernel) is OnColumns:
        positions, narrowed = narrow(encoder, kernel)
        return _has_white_noise(kernel.kernel, rows[:, positions], narrowed)
    if isinstance(kernel, sk.Matern):  # scikit-learn adds a tiny distance, which at a small nu looks white
        return False
    with np.errstate(all="ignore"):
        alone, paired = kernel(rows).diagonal(), kernel(rows, rows).diagonal()
    return not np.allclose(alone, paired, rtol=1e-12, atol=0, equal_nan=True)


def translate(kernel: Any, X: Array, encoder: ColumnEncoder | None = None) -> tuple[Kernel, list[Parameter]]:
    """Return the fast form of a kernel without white noise, and what the entries of its theta mean."""
    encoder = encoder or ColumnEncoder.for_numbers(X.shape[1])
    fast, parameters = _translate(kernel, encoder)
    if _has_white_noise(kernel, X[:3], encoder):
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


def write_back(kernel: Any, parameters: list[Parameter], fitted: Kernel) -> Any:
    """Return a copy of the scikit-learn kernel in which the free hyperparameters take their new values."""
    given = kernel.get_params()
    values: dict[str, Any] = {}
    for parameter, entries in free_entries(parameters):
        value = parameter.from_theta(fitted.theta[entries])
        values[parameter.path] = value if np.ndim(given[parameter.path]) else float(value[0])
        low, high = parameter.bounds.T
        was_widened = (value < low * (1 - 1e-9)).any() or (value > high * (1 + 1e-9)).any()
        if was_widened and f"{parameter.path}_bounds" in given:
            values[f"{parameter.path}_bounds"] = bounds_around(value)
    return clone(kernel).set_params(**values)
