"""The noise of a model: its prior, and the bounds that the white terms of a user's kernel put on it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.data import Data
from skbayes._gp.fitting.hyperparameters import NoiseRange
from skbayes._gp.kernels.parameters import UNSET_BOUNDS, Parameter, describe, free_entries
from skbayes._gp.model.component import SAMPLE_ROWS, Component, check_log_variance
from skbayes._utils.blocks import evenly_spaced

# The least, the typical and the most noise variance, as shares of the variance of y.
NOISE_FLOOR, TYPICAL_NOISE, NOISE_CEILING = 1e-9, 0.1, 1e12
LOG_NOISE_PRIOR_STD = 3.0  # of the normal prior around the typical noise; a white term has a flat one
VARIANCE_PARAMETERS = {sk.WhiteKernel: "noise_level", sk.ConstantKernel: "constant_value"}
White = tuple[float, NoiseRange]  # the result of ``noise_range``


def _products(kernel: Any) -> list[list[Any]]:
    """Multiply the kernel out, and return the factors of each term."""
    if type(kernel) is sk.Sum:
        return _products(kernel.k1) + _products(kernel.k2)
    if type(kernel) is sk.Product:
        return [left + right for left in _products(kernel.k1) for right in _products(kernel.k2)]
    return [[kernel]]


def _signal(kernel: Any) -> Any:
    """Return the kernel without the terms that contain white noise; None if nothing is left."""
    if type(kernel) not in (sk.Sum, sk.Product):
        return None if type(kernel) is sk.WhiteKernel else kernel
    left, right = _signal(kernel.k1), _signal(kernel.k2)
    if left is not None and right is not None:
        return type(kernel)(left, right)
    return None if type(kernel) is sk.Product else right if left is None else left


def split_noise(kernel: Any) -> tuple[Any, list[list[Any]]]:
    """Return a copy of the kernel without its white noise, and the factors of each term of that noise."""
    kernel = clone(kernel)  # a part that is used twice becomes two parts, as in scikit-learn
    terms = [term for term in _products(kernel) if sk.WhiteKernel in map(type, term)]
    if not all(factor.is_stationary() for term in terms for factor in term):
        raise ValueError(
            f"kernel has white noise that differs from row to row: {kernel}. Add WhiteKernel at the top "
            "level, and pass the differences as noise_scale."
        )
    if (signal := _signal(kernel)) is None:
        raise ValueError("kernel is white noise alone; add a kernel for the signal, such as 1.0 * Matern().")
    return signal, terms


def _levels(factor: Any, n_columns: int, optimize: bool) -> list[float]:
    """Return a factor's variance: as given, at least and at most."""
    if type(factor) not in VARIANCE_PARAMETERS:
        return 3 * [float(factor.diag(np.zeros((1, n_columns)))[0])]
    name = VARIANCE_PARAMETERS[type(factor)]
    bounds, value = describe(factor, name, "other").bounds, getattr(factor, name)
    if bounds is None or not optimize:
        return 3 * [value]
    return [value, 0, np.inf] if (bounds == UNSET_BOUNDS).all() else [value, *bounds[0]]


def noise_range(
    terms: list[list[Any]], signal: Any, parameters: list[Parameter], n_columns: int, optimize: bool
) -> White:
    """Return the noise that the terms add up to as given, and its range; 0 and infinity mean no bound.

    A learned constant that multiplies the signal too, as in ``1.0 * (RBF() + WhiteKernel())``, moves the
    range along with it.
    """
    parts = signal.get_params()
    shared = {  # for each learned constant of the signal, its position in theta
        id(parts.get(parameter.path.removesuffix("__constant_value"))): entries.start
        for parameter, entries in free_entries(parameters)
    }
    levels, powers = np.ones((3, len(terms))), np.zeros((len(terms), sum(p.size for p in parameters)))
    for index, term in enumerate(terms):
        for factor in term:
            if id(factor) in shared:
                powers[index, shared[id(factor)]] = 1
                levels[0, index] *= factor.constant_value
            else:
                levels[:, index] *= _levels(factor, n_columns, optimize)
    return float(levels[0].sum()), NoiseRange(levels[1:], powers)


class Noise(NamedTuple):
    """The noise variance in the units of the data; ``HyperparameterSpace`` explains the fields."""

    typical: float
    given: float
    low: float
    high: float
    prior_std: float
    all_noise: float
    noise_range: NoiseRange | None


def scaled_noise(
    noise: float | None, white: White | None, signal: Component, data: Data, variance: float
) -> Noise:
    """Return the noise of targets with this variance.

    A given ``noise`` is added to the white terms, like scikit-learn's ``alpha``.
    """
    log_scale = data.log_scales.sum() / data.counts.sum()
    check_log_variance(np.log(variance) - log_scale, "noise_scale")
    all_noise = float((signal.noise_unit or variance) * np.exp(-log_scale))
    typical, usual = TYPICAL_NOISE * all_noise, np.array([NOISE_FLOOR, NOISE_CEILING]) * all_noise
    if white is None:
        if noise == 0:  # a small jitter keeps the covariance positive definite
            prior_variance = signal.typical.diagonal(evenly_spaced(data.X, SAMPLE_ROWS)).mean()
            noise = usual[0] / 10 * max(1, prior_variance / variance)
        level, (low, high) = noise or typical, usual if noise is None else (noise, noise)
        return Noise(level, level, low, high, LOG_NOISE_PRIOR_STD, all_noise, None)

    level, terms = white
    is_open = (terms.levels == 0) | (terms.levels == np.inf)
    levels = np.column_stack([np.where(is_open, 0, terms.levels), (noise or 0) + is_open.any(axis=1) * usual])
    levels[1] = levels.max(axis=0)  # An upper bound that was missing must not end up below the lower one.
    allowed = NoiseRange(levels, np.pad(terms.powers, [(0, 1), (0, 0)]) * levels[1, :, None].astype(bool))
    low, high = allowed.at(signal.bounds[:, 0])[0], allowed.at(signal.bounds[:, 1])[1]
    typical, tied = low if low == high else typical, allowed if allowed.powers.any() else None
    return Noise(typical, level + (noise or 0), low, high, np.inf, all_noise, tied)
