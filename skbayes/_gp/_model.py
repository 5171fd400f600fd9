"""From the estimator's arguments to a space of hyperparameters, and back to a scikit-learn kernel."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp._data import Data
from skbayes._gp._defaults import column_spreads, default_belief, default_kernel, is_too_wide, linear_kernel
from skbayes._gp._elementary import Linear
from skbayes._gp._kernel import Kernel, Scaled
from skbayes._gp._prior import Prior
from skbayes._gp._space import Space
from skbayes._gp._stationary import SMOOTHNESS, Matern
from skbayes._gp._translate import (
    UNSET_BOUNDS,
    Parameter,
    bounds_around,
    describe,
    place_origins,
    split_noise,
    translate,
    write_back,
)
from skbayes._gp._weight_space import is_weight_space
from skbayes._typing import Array

NOISE_FLOOR = 1e-9  # as a share of the variance of y
TYPICAL_NOISE = 0.1  # likewise
MAX_SIGNAL_TO_NOISE = 1e12  # of the default kernel: beyond it, the noise is lost in the rounding
NOISE_DOUBT = 3.0  # the standard deviation of the weak prior on the log of the noise
REACH = {"length": 16.0, "amplitude": 25.0, "roughness": 50.0, "other": 12.0}  # of the search, in logarithms
WEIGHT_SPACE_REACH = 25.0  # further up: that solver keeps its digits under a far wider prior
MAX_LINEAR_OFFSET = 100.0  # in spreads of the column
SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Model:
    """A space, and the scikit-learn kernel that describes its points."""

    space: Space
    source: Any
    parameters: list[Parameter] | None  # None for the default kernel

    def kernel_of(self, prior: Prior) -> Any:
        """Return the prior's kernel in scikit-learn's classes."""
        if self.parameters is not None:
            return write_back(self.source, self.parameters, prior.kernel.theta)
        ((variance, matern),) = prior.kernel.terms()
        assert isinstance(matern, Matern)
        lengths = matern.length_scale * matern.column_units
        return sk.ConstantKernel(variance, bounds_around(variance)) * sk.Matern(
            lengths, bounds_around(lengths), matern.nu
        )


def _sample(X: Array, size: int = SAMPLE_ROWS) -> Array:
    return X[:: -(-len(X) // size)]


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
    shares = kernel.diagonal_gradient(_sample(X)).mean(axis=0)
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
        return (TYPICAL_NOISE * variance, floor, ceiling) if noise is None else (noise, noise, noise)
    bounds = describe(white, "noise_level", "other").bounds
    level = white.noise_level + (noise or 0)
    if bounds is None or not optimize:
        return level, level, level
    low, high = (floor, ceiling) if (bounds == UNSET_BOUNDS).all() else bounds[0].clip(1e-100, 1e100)
    return level, low + (noise or 0), high + (noise or 0)


def _warn_of_fixed_scale(kernel: Kernel, X: Array, variance: float) -> None:
    prior_variance = kernel.diagonal(_sample(X)).mean()
    if variance > 100 * prior_variance:
        warnings.warn(
            f"The kernel's variance is {prior_variance:.3g} and cannot be learned, while that of y is "
            f"{variance:.3g}: most of y will pass for noise. Write 1.0 * kernel to learn its scale.",
            UserWarning,
            stacklevel=5,
        )


def _warn_of_distant_origin(X: Array, spreads: Array) -> None:
    distances = abs(X.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)
    if distances.max() > MAX_LINEAR_OFFSET:
        warnings.warn(
            f"A linear kernel such as DotProduct measures from 0, and column {distances.argmax()} lies "
            f"{distances.max():,.0f} times its spread from there: its slope may go unlearned. Centre it.",
            UserWarning,
            stacklevel=5,
        )


def _scaling(kernel: Kernel, roles: Array, X: Array) -> Array:
    """Return the change that multiplies kernel and noise by e, or zeros if some term has no amplitude."""
    amplitudes, rows = np.isin(roles, ["amplitude", "roughness"]).astype(float), _sample(X, 10)
    scaled = kernel.with_theta(kernel.theta + amplitudes)
    return np.append(amplitudes, [1, 0]) * np.allclose(scaled(rows, rows), np.e * kernel(rows, rows), 1e-9, 0)


def build_model(
    data: Data, kernel: Any, noise: float | None, mean: float | None, *, optimize: bool, is_linear: bool
) -> Model:
    """Return the model for one output. With ``is_linear``, the default kernel is that of a linear model."""
    X, spreads = data.X, column_spreads(data.X)
    centre, variance = data.target_moments()
    is_default = kernel is None and not is_linear
    source, white = split_noise(kernel)
    if kernel is None:
        signal = variance if mean is None else variance + (centre - mean) ** 2
        source = linear_kernel(X, signal) if is_linear else default_kernel(X, spreads, signal)
    elif source is None:
        raise ValueError("kernel is white noise alone; add a kernel for the signal, such as 1.0 * Matern().")
    elif optimize:
        source = place_origins(source, X)

    fast, parameters = translate(source, X)
    if is_default and is_too_wide(X):
        fast = Scaled(source.k1.constant_value, Matern(np.ones(1), source.k2.nu, source.k2.length_scale))
        parameters[1] = replace(parameters[1], size=1, bounds=np.array([UNSET_BOUNDS]))
    if not optimize:
        parameters = [replace(parameter, bounds=None) for parameter in parameters]
    roles = np.array(
        [p.role if p.bounds is not None else "fixed" for p in parameters for _ in range(p.size)], str
    )
    if optimize and not np.isin(roles, ["amplitude", "roughness", "other"]).any():
        _warn_of_fixed_scale(fast, X, variance)

    typical = fast if kernel is None else _scale_to_data(fast, parameters, X, spreads, variance)
    bounds = _bounds(parameters, fast.theta, typical.theta)
    if is_weight_space(fast, X):
        bounds[:, 1] += WEIGHT_SPACE_REACH * (kernel is None and optimize)
    elif optimize and any(isinstance(term, Linear) for _, term in fast.terms()):
        _warn_of_distant_origin(X, spreads)
    belief = np.diag(np.append(np.zeros(len(roles)), [NOISE_DOUBT**-2 if white is None else 0, 0]))
    if is_default:
        learned = np.flatnonzero(np.append(True, is_too_wide(X) or spreads > 0))
        belief[np.ix_(learned, learned)] = default_belief(len(learned) - 1)
        constant = np.setdiff1d(np.arange(len(roles)), learned)
        bounds[constant] = fast.theta[constant, None]

    # The noise variance at which a typical row, with its noise_scale, is all noise.
    all_noise = variance * np.exp(-data.log_scales.sum() / data.counts.sum())
    if noise == 0 and white is None:
        noise = NOISE_FLOOR / 10 * all_noise * max(1, typical.diagonal(_sample(X)).mean() / variance)
    level, low, high = _noise_range(white, noise, all_noise, optimize)
    centre = centre if mean is None else mean
    space = Space(
        typical=Prior(typical, level if low == high else TYPICAL_NOISE * all_noise, centre),
        given=None if kernel is None else Prior(fast, level, centre),
        lower=np.append(bounds[:, 0], [np.log(low), -np.inf if mean is None else mean]),
        upper=np.append(bounds[:, 1], [np.log(high), np.inf if mean is None else mean]),
        belief=belief,
        shortening=np.append(3.0 * (roles == "roughness") - (roles == "length"), [0, 0]),
        scaling=_scaling(typical, roles, X),
        spread=float(np.sqrt(variance)),
        all_noise=float(all_noise),
        max_log_ratio=np.log(MAX_SIGNAL_TO_NOISE * variance / all_noise) if is_default else np.inf,
        smoothness=SMOOTHNESS if is_default and optimize else (),
    )
    return Model(space, source, None if is_default else parameters)


def prior_before_data(X: Array, kernel: Any, mean: float, *, is_linear: bool) -> Prior:
    """Return the prior as given, with what is missing scaled to X and to a target of variance 1."""
    source = split_noise(kernel)[0]
    if source is None:
        source = linear_kernel(X, 1.0) if is_linear else default_kernel(X, column_spreads(X), 1.0)
    return Prior(translate(source, X)[0], TYPICAL_NOISE, mean)
