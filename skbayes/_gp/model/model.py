"""From the estimator's arguments to a space of hyperparameters, and back to a scikit-learn kernel."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace, NoiseRange
from skbayes._gp.kernels.base import Kernel, Product
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.defaults import (
    check_log_variance,
    column_spreads,
    default_kernel,
    default_to_sklearn,
    linear_kernel,
)
from skbayes._gp.kernels.elementary import Linear, is_weight_space
from skbayes._gp.kernels.parameters import AMPLITUDES, MAX_VARIANCE, UNSET_BOUNDS, Parameter, free_entries
from skbayes._gp.kernels.stationary import SMOOTHNESS
from skbayes._gp.kernels.structural import scales_itself, with_seasons_of
from skbayes._gp.kernels.translate import translate, write_back
from skbayes._gp.model.white import noise_range, split_noise
from skbayes._gp.prior import NOISE, Prior
from skbayes._gp.series.adapt import adapt_kernel
from skbayes._gp.settings import Settings
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

# The least, the typical and the most noise variance, as shares of the variance of y.
NOISE_FLOOR, TYPICAL_NOISE, NOISE_CEILING = 1e-9, 0.1, 1e12
TREND_NOISE = 2.5  # Under a Trend, this multiple of the variance of one step stands in for that of y.
MAX_SIGNAL_TO_NOISE = 1e12  # of the default kernel: beyond it, the noise is lost in the rounding
LOG_NOISE_PRIOR_STD = 3.0  # the standard deviation of the normal prior on the log of the noise
# How far the logarithm of a hyperparameter may move from its typical value, unless the user set bounds.
LOG_BOUND_WIDTH = {"length": 16.0, "amplitude": 25.0, "roughness": 50.0, "other": 12.0}
WEIGHT_SPACE_EXTRA_WIDTH = 25.0  # added upwards for a linear model, whose solver stays accurate there
MAX_LINEAR_OFFSET = 100.0  # a linear kernel warns of a column that lies this many spreads from 0
SAMPLE_ROWS = 1000  # enough rows to average a kernel's diagonal


@dataclass(frozen=True)
class Model:
    """The hyperparameters to search, and a function that turns a fitted kernel into scikit-learn's."""

    settings: Settings
    space: HyperparameterSpace
    to_sklearn: Callable[[Kernel], Any]

    @staticmethod
    def build(
        settings: Settings,
        data: Data,
        noise: float | None,
        mean: float | None,
        warp: Warp | None = None,
        flexible: bool | None = None,
    ) -> Model:
        """Return the model of one output. A noise or a mean of None is learned. ``warp`` made the targets."""
        if flexible is None:
            flexible = len(data) >= 100 and data.X.shape[1] > 1 and settings.solver != "fourier"
        return _build(settings, data.without_copies(), settings.kernel, noise, mean, flexible, None, warp)

    def for_targets(
        self, data: Data, noise: float | None, mean: float | None, warp: Warp | None = None
    ) -> Model:
        """Return the same structure, with priors and bounds that suit other targets or other rows."""
        like = self.space.typical.kernel
        kernel = with_seasons_of(self.settings.kernel, self.to_sklearn(like))
        return _build(self.settings, data.without_copies(), kernel, noise, mean, False, like, warp)


def _scale_to_data(
    kernel: Kernel, parameters: list[Parameter], X: Array, spreads: Array, variance: float
) -> Kernel:
    """Return the kernel with lengths that suit X, and terms that share the variance of y equally."""
    theta, is_amplitude = kernel.theta, np.zeros(len(kernel.theta), bool)
    for parameter, entries in free_entries(parameters):
        if parameter.suggested is not None:
            theta[entries] = parameter.to_theta(parameter.suggested)
        elif parameter.role in AMPLITUDES:
            is_amplitude[entries] = True
        elif parameter.role == "length":
            own = spreads if parameter.columns is None else spreads[parameter.columns]
            lengths = np.linalg.norm(own) if parameter.size == 1 else own * len(own) ** 0.5
            theta[entries] = np.log(np.where(lengths > 0, lengths, np.exp(theta[entries])))
    # The variance is linear in an amplitude, so its derivative is that term's share.
    shares = kernel.diagonal_gradient(evenly_spaced(X, SAMPLE_ROWS)).mean(axis=0)
    is_amplitude &= shares > 0
    theta[is_amplitude] += np.log(variance) - np.log(is_amplitude.sum() * shares[is_amplitude])
    check_log_variance(theta[is_amplitude], "X under this kernel")
    return kernel.with_theta(theta)


def _bounds(parameters: list[Parameter], given: Array, typical: Array) -> Array:
    """Return the bounds of theta, (p, 2); those that the user left alone are widened to suit the data."""
    bounds = np.column_stack([given, given])
    for parameter, entries in free_entries(parameters):
        bounds[entries] = parameter.power * np.log(parameter.bounds.clip(1 / MAX_VARIANCE, MAX_VARIANCE))
        if (parameter.bounds == UNSET_BOUNDS).all():
            # Lengths and amplitudes follow the units of the data; the others keep scikit-learn's range too.
            low, high = bounds[entries].T.copy() if parameter.role == "other" else (np.inf, -np.inf)
            width = LOG_BOUND_WIDTH[parameter.role]
            bounds[entries, 0] = np.minimum(given[entries], typical[entries] - width).clip(max=low)
            bounds[entries, 1] = np.maximum(given[entries], typical[entries] + width).clip(min=high)
    return bounds


def _close_range(white: NoiseRange, noise: float | None, all_noise: float) -> NoiseRange:
    """Add ``noise`` to the white terms, like scikit-learn's ``alpha``, and fill in missing bounds."""
    is_open = (white.levels == 0) | (white.levels == np.inf)
    is_free = is_open.any(axis=1) | (noise is None and not len(white.powers))
    base = (noise or 0) + is_free * np.array([NOISE_FLOOR, NOISE_CEILING]) * all_noise
    levels = np.column_stack([np.where(is_open, 0, white.levels), base])
    # An upper bound that was missing must not end up below the lower one.
    levels[1] = levels.max(axis=0)
    return NoiseRange(levels, np.pad(white.powers, [(0, 1), (0, 0)]) * levels[1, :, None].astype(bool))


def _warn_of_fixed_scale(kernel: Kernel, X: Array, variance: float) -> None:
    prior_variance = kernel.diagonal(evenly_spaced(X, SAMPLE_ROWS)).mean()
    if variance > 100 * prior_variance:
        warnings.warn(
            f"The kernel's variance is {prior_variance:.3g} and cannot be learned, while that of y is "
            f"{variance:.3g}: most of y will pass for noise. Write 1.0 * kernel to learn its scale.",
            UserWarning,
            stacklevel=5,
        )


def _linear_columns(kernel: Kernel, columns: Array) -> list[int]:
    """Return those of the columns on which a linear kernel acts."""
    found = []
    for _, term in kernel.terms():
        if isinstance(term, Linear):
            found += columns.tolist()
        elif isinstance(term, Selected):
            found += _linear_columns(term.kernel, columns[term.columns])
        elif isinstance(term, Product):
            found += _linear_columns(term.left, columns) + _linear_columns(term.right, columns)
    return found


def _warn_of_distant_origin(kernel: Kernel, X: Array, spreads: Array, encoder: ColumnEncoder | None) -> None:
    columns = np.arange(X.shape[1])
    is_linear = np.isin(columns, _linear_columns(kernel, columns))
    distances = abs(X.mean(axis=0)) / np.where(is_linear & (spreads > 0), spreads, np.inf)
    if distances.max() > MAX_LINEAR_OFFSET:
        name = int(distances.argmax()) if encoder is None else encoder.names[distances.argmax()]
        warnings.warn(
            f"A linear kernel such as DotProduct measures from 0, and column {name!r} lies "
            f"{distances.max():,.0f} times its spread from there: its slope may go unlearned. Centre it.",
            UserWarning,
            stacklevel=5,
        )


def _scale_direction(kernel: Kernel, roles: Array, X: Array) -> Array:
    """Return the change that multiplies kernel and noise by e, or zeros if some term has no amplitude."""
    amplitudes, rows = np.isin(roles, AMPLITUDES).astype(float), evenly_spaced(X, 10)
    scaled = kernel.with_theta(kernel.theta + amplitudes)
    return np.append(amplitudes, [1, 0]) * np.allclose(
        scaled(rows, rows), math.e * kernel(rows, rows), 1e-9, 0
    )


def _build(
    settings: Settings,
    data: Data,
    kernel: Any,
    noise: float | None,
    mean: float | None,
    flexible: bool,
    like: Kernel | None,
    warp: Warp | None,
) -> Model:
    optimize, is_linear, encoder = settings.optimize, settings.is_linear, settings.encoder
    X, spreads = data.X, column_spreads(data.X)
    centre, variance = data.target_moments()
    is_default = kernel is None and not is_linear
    signal_kernel, whites = (None, []) if kernel is None else split_noise(kernel)
    offset, default, step_variance = 0.0 if mean is None else centre - mean, None, None
    # ``source`` is the kernel in scikit-learn's classes, and ``fast`` is the same in ours.
    fast: Kernel
    if is_default:
        default = default_kernel(X, data.y, variance + offset**2, encoder, flexible, like)
        source, fast, parameters = default_to_sklearn(default.kernel), default.kernel, default.parameters
    elif kernel is None:
        source = linear_kernel(X, variance + offset**2)
        fast, parameters = translate(source, X)
    else:
        source, fast, parameters, step_variance = adapt_kernel(
            signal_kernel, data, encoder, variance=variance, offset=offset, optimize=optimize, warp=warp
        )
    if not optimize:
        parameters = [replace(parameter, bounds=None) for parameter in parameters]
    roles = np.array(
        [p.role if p.bounds is not None else "fixed" for p in parameters for _ in range(p.size)], str
    )
    if optimize and not np.isin(roles, [*AMPLITUDES, "other"]).any():
        _warn_of_fixed_scale(fast, X, variance)

    typical = fast if kernel is None else _scale_to_data(fast, parameters, X, spreads, variance)
    bounds = _bounds(parameters, fast.theta, typical.theta)
    if is_weight_space(fast, X):
        bounds[:, 1] += WEIGHT_SPACE_EXTRA_WIDTH * (kernel is None and optimize)
    elif optimize and not is_default:
        _warn_of_distant_origin(fast, X, spreads, encoder)
    check_memory(
        4 * len(roles) ** 2, "kernel has too many hyperparameters; let columns share a length scale."
    )
    prior_stds = np.repeat([p.prior_std for p in parameters], [p.size for p in parameters])
    precision = np.diag(np.append(prior_stds, [np.inf if whites else LOG_NOISE_PRIOR_STD, np.inf]) ** -2.0)
    # A start from the user's values is pointless if the data have suggested all that is learned.
    is_suggested = scales_itself(kernel) and not whites and np.isfinite(prior_stds[roles != "fixed"]).all()
    if default is not None:
        precision[:NOISE, :NOISE] = default.precision
        bounds[~default.is_learned] = fast.theta[~default.is_learned, None]
    n_lengths = np.count_nonzero(roles == "length")
    # The default kernel of a table has further length scales, after those of the columns.
    has_length_per_column = n_lengths >= X.shape[1] > 1 if is_default else n_lengths == X.shape[1] > 1

    # The noise variance at which a typical row, with its noise_scale, is all noise.
    log_scale = data.log_scales.sum() / data.counts.sum()
    check_log_variance(np.log(variance) - log_scale, "noise_scale")
    all_noise = (variance if step_variance is None else TREND_NOISE * step_variance) * np.exp(-log_scale)
    if noise == 0 and not whites:  # a small jitter keeps the covariance positive definite
        prior_variance = typical.diagonal(evenly_spaced(X, SAMPLE_ROWS)).mean()
        noise = NOISE_FLOOR / 10 * all_noise * max(1, prior_variance / variance)
    level, white = noise_range(whites, signal_kernel or source, parameters, X.shape[1], optimize)
    level, allowed = level + (noise or 0) or TYPICAL_NOISE * all_noise, _close_range(white, noise, all_noise)
    low, high, is_tied = allowed.at(bounds[:, 0])[0], allowed.at(bounds[:, 1])[1], allowed.powers.any()
    centre = centre if mean is None else mean
    space = HyperparameterSpace(
        typical=Prior(typical, low if low == high else TYPICAL_NOISE * all_noise, centre),
        given=None if kernel is None or is_suggested else Prior(fast, level, centre),
        lower=np.append(bounds[:, 0], [np.log(low), -np.inf if mean is None else mean]),
        upper=np.append(bounds[:, 1], [np.log(high), np.inf if mean is None else mean]),
        hyperprior_precision=precision,
        # A Wiener process has the variance t³, so dividing its time scale by e multiplies that by e³.
        inverse_length_direction=np.append(3.0 * (roles == "roughness") - (roles == "length"), [0, 0]),
        scale_direction=_scale_direction(typical, roles, X) * (not is_tied),
        spread=float(np.sqrt(variance)),
        all_noise=float(all_noise),
        max_log_ratio=np.log(MAX_SIGNAL_TO_NOISE * variance / all_noise) if is_default else np.inf,
        smoothness=SMOOTHNESS if is_default and optimize else (),
        noise_range=allowed if is_tied else None,
        has_length_per_column=has_length_per_column,
        least_gain=0.0 if default is None else default.least_gain,
    )
    return Model(
        settings, space, default_to_sklearn if is_default else partial(write_back, source, parameters)
    )


def prior_before_data(
    X: Array, kernel: Any, mean: float, *, is_linear: bool, encoder: ColumnEncoder | None = None
) -> Prior:
    """Return the prior as given, with what is missing scaled to X and to a target of variance 1."""
    if kernel is not None:
        (data,), _ = merge_rows(X, np.zeros((len(X), 1)), np.ones(len(X)), np.ones(len(X)))
        fast = adapt_kernel(split_noise(kernel)[0], data, encoder, variance=1, offset=0, optimize=False).fast
    elif is_linear:
        fast = translate(linear_kernel(X, 1.0), X)[0]
    else:
        fast = default_kernel(X, np.zeros(len(X)), 1.0).kernel
    return Prior(fast, TYPICAL_NOISE, mean)
