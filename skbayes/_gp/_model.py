"""From the estimator's arguments to a space of hyperparameters, and back to a scikit-learn kernel."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp._data import Data
from skbayes._gp._kernel import Kernel
from skbayes._gp._prior import Prior
from skbayes._gp._space import Space, smoothness_of
from skbayes._gp._stationary import SMOOTHNESS
from skbayes._gp._translate import Parameter, describe, place_origins, split_noise, translate, write_back
from skbayes._typing import Array

UNSET_BOUNDS = (1e-5, 1e5)  # scikit-learn's default, which says nothing about the user's units
NOISE_FLOOR = 1e-9  # as a share of the variance of y
TYPICAL_NOISE = 0.1  # likewise
# Standard deviations of the weak priors, and the reach of the search, in natural logarithms.
LENGTH_DOUBT, AMPLITUDE_DOUBT, NOISE_DOUBT = 2.0, 2.0, 3.0
REACH = {"length": 16.0, "amplitude": 25.0, "roughness": 50.0, "other": 12.0}
SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Model:
    """A space, and the scikit-learn kernel that describes its points."""

    space: Space
    source: Any
    parameters: list[Parameter]

    def kernel_of(self, prior: Prior) -> Any:
        """Return the prior's kernel in scikit-learn's classes."""
        kernel = write_back(self.source, self.parameters, prior.kernel.theta)
        return kernel.set_params(k2__nu=smoothness_of(prior)) if self.space.smoothness else kernel


def column_spreads(X: Array) -> Array:
    """Return the scale of each column; 0 if it is constant up to rounding."""
    low, high = X.min(axis=0), X.max(axis=0)
    spreads = np.array([column.std() for column in X.T])
    # The standard deviation of a rare indicator would put its few rows out of everyone's reach.
    is_indicator = ((low == X) | (high == X)).all(axis=0)
    spreads = np.where(is_indicator, (high - low) / 2, spreads)
    return np.where(high - low > 1e-14 * np.maximum(abs(low), abs(high)), spreads, 0)


def default_kernel(X: Array, spreads: Array, variance: float) -> Any:
    """Return a Matérn kernel under which two rows are, on average, a good length scale apart."""
    # A constant column teaches nothing, so a new value in it must change nothing.
    lengths = np.where(spreads > 0, spreads * np.sqrt(np.count_nonzero(spreads)), 1e12 * (1 + abs(X[0])))
    return sk.ConstantKernel(variance) * sk.Matern(lengths, nu=2.5)


def linear_kernel(X: Array, variance: float) -> Any:
    """Return the kernel of a linear model whose weights share one prior variance."""
    mean_square = np.einsum("ij,ij->", X, X) / len(X)
    return sk.ConstantKernel(variance / (mean_square or 1)) * sk.DotProduct(0.0, "fixed")


def _scale_to_data(
    kernel: Kernel, parameters: list[Parameter], X: Array, spreads: Array, variance: float
) -> Kernel:
    """Return the kernel with lengths that suit X, and terms that share the variance of y equally."""
    theta, is_amplitude, start = kernel.theta, np.zeros(len(kernel.theta), bool), 0
    for parameter in parameters:
        entries = slice(start, start := start + parameter.size)
        if parameter.bounds is None:
            continue
        is_amplitude[entries] = parameter.role in ("amplitude", "roughness")
        if parameter.role == "length":
            lengths = np.linalg.norm(spreads) if parameter.size == 1 else spreads * len(spreads) ** 0.5
            theta[entries] = np.log(np.where(lengths > 0, lengths, np.exp(theta[entries])))
    # The variance is linear in an amplitude, so its derivative is that term's share.
    shares = kernel.diagonal_gradient(X[:: -(-len(X) // SAMPLE_ROWS)]).mean(axis=0)
    is_amplitude &= shares > 0
    theta[is_amplitude] += np.log(variance / (is_amplitude.sum() * shares[is_amplitude]))
    return kernel.with_theta(theta)


def _bounds(parameters: list[Parameter], given: Array, typical: Array) -> Array:
    """Return the bounds of theta, (p, 2); those that the user left alone are widened to suit the data."""
    bounds, start = np.column_stack([given, given]), 0
    for parameter in parameters:
        entries = slice(start, start := start + parameter.size)
        if parameter.bounds is None:
            continue
        bounds[entries] = parameter.power * np.log(parameter.bounds.clip(1e-100, 1e100))
        if (parameter.bounds == UNSET_BOUNDS).all():
            bounds[entries, 0] = np.minimum(given[entries], typical[entries] - REACH[parameter.role])
            bounds[entries, 1] = np.maximum(given[entries], typical[entries] + REACH[parameter.role])
    return bounds


def _noise_range(
    white: Any, noise: float | None, variance: float, optimize: bool
) -> tuple[float, float, float]:
    """Return the start and the bounds of the noise. A ``WhiteKernel`` adds to ``noise``, as to ``alpha``."""
    floor, ceiling = NOISE_FLOOR * variance, 1e12 * variance
    if white is None:
        return (TYPICAL_NOISE * variance, floor, ceiling) if noise is None else (noise or floor,) * 3
    bounds = describe(white, "noise_level", "other").bounds
    level = white.noise_level + (noise or 0)
    if bounds is None or not optimize:
        return level, level, level
    low, high = (floor, ceiling) if (bounds == UNSET_BOUNDS).all() else bounds[0].clip(1e-100, 1e100)
    return level, low + (noise or 0), high + (noise or 0)


def _warn_of_fixed_scale(kernel: Kernel, X: Array, variance: float) -> None:
    prior_variance = kernel.diagonal(X[:: -(-len(X) // SAMPLE_ROWS)]).mean()
    if variance > 100 * prior_variance:
        warnings.warn(
            f"The kernel's variance is {prior_variance:.3g} and cannot be learned, while that of y is "
            f"{variance:.3g}: most of y will pass for noise. Write 1.0 * kernel to learn its scale.",
            UserWarning,
            stacklevel=5,
        )


def build_model(
    data: Data, kernel: Any, noise: float | None, mean: float | None, *, optimize: bool, is_linear: bool
) -> Model:
    """Return the model for one output. With ``is_linear``, the default kernel is that of a linear model."""
    centre, variance = data.target_moments()
    spreads = column_spreads(data.X)
    source, white = split_noise(kernel)
    if kernel is None:
        signal = variance if mean is None else variance + (centre - mean) ** 2
        source = linear_kernel(data.X, signal) if is_linear else default_kernel(data.X, spreads, signal)
    elif source is None:
        raise ValueError("kernel is white noise alone; add a kernel for the signal, such as 1.0 * Matern().")
    elif optimize:
        source = place_origins(source, data.X)
    fast, parameters = translate(source, data.X)
    if not optimize:
        parameters = [replace(parameter, bounds=None) for parameter in parameters]
    roles = np.array(
        [p.role if p.bounds is not None else "fixed" for p in parameters for _ in range(p.size)], str
    )
    typical = fast if kernel is None else _scale_to_data(fast, parameters, data.X, spreads, variance)
    bounds = _bounds(parameters, fast.theta, typical.theta)
    belief = np.zeros(len(roles))
    is_default = kernel is None and not is_linear
    if is_default:
        belief = np.where(roles == "length", LENGTH_DOUBT**-2, AMPLITUDE_DOUBT**-2)
        constant = 1 + np.flatnonzero(spreads == 0)
        bounds[constant] = fast.theta[constant, None]
    if optimize and not np.isin(roles, ["amplitude", "roughness", "other"]).any():
        _warn_of_fixed_scale(fast, data.X, variance)
    level, low, high = _noise_range(white, noise, variance, optimize)
    centre = centre if mean is None else mean
    amplitudes = np.isin(roles, ["amplitude", "roughness"]).astype(float)
    rows = data.X[:: -(-len(data) // 10)]
    is_scalable = np.allclose(
        typical.with_theta(typical.theta + amplitudes)(rows, rows), np.e * typical(rows, rows), 1e-9, 0
    )
    space = Space(
        typical=Prior(typical, TYPICAL_NOISE * variance, centre),
        given=None if kernel is None else Prior(fast, level, centre),
        lower=np.append(bounds[:, 0], [np.log(low), -np.inf if mean is None else mean]),
        upper=np.append(bounds[:, 1], [np.log(high), np.inf if mean is None else mean]),
        belief=np.append(belief, [NOISE_DOUBT**-2 if white is None else 0, 0]),
        shortening=np.append(3.0 * (roles == "roughness") - (roles == "length"), [0, 0]),
        scaling=np.append(amplitudes, [1, 0]) * float(is_scalable),
        spread=float(np.sqrt(variance)),
        smoothness=SMOOTHNESS if is_default and optimize else (),
    )
    return Model(space, source, parameters)


def prior_before_data(X: Array, kernel: Any, mean: float, *, is_linear: bool) -> Prior:
    """Return the prior as given, with what is missing scaled to X and to a target of variance 1."""
    source = split_noise(kernel)[0]
    if source is None:
        source = linear_kernel(X, 1.0) if is_linear else default_kernel(X, column_spreads(X), 1.0)
    return Prior(translate(source, X)[0], TYPICAL_NOISE, mean)
