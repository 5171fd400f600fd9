"""A kernel that the user gave, scaled to the data. ``series`` fills in its trends and seasons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import DotProduct

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.kernels.embedding import column_spreads
from skbayes._gp.kernels.parameters import AMPLITUDES, MAX_VARIANCE, UNSET_BOUNDS, Parameter, free_entries
from skbayes._gp.kernels.structural import scales_itself
from skbayes._gp.kernels.translate import translate, write_back
from skbayes._gp.model.component import SAMPLE_ROWS, Component, Targets, bounds_of, check_log_variance
from skbayes._gp.series.adapt import adapt_kernel, with_suggestion
from skbayes._gp.series.leaves import Leaf, leaves_of
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

MAX_LINEAR_OFFSET = 100.0  # a linear kernel warns of a column that lies this many spreads from 0


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenComponent(Component):
    """Only what a ``Trend`` or a ``Seasonal`` leaves open has a prior; all else has just its bounds."""

    source: Any  # in scikit-learn's classes, with nothing left open
    parameters: list[Parameter]
    encoder: ColumnEncoder | None
    optimize: bool

    @classmethod
    def build(
        cls, kernel: Any, data: Data, targets: Targets, encoder: ColumnEncoder | None, optimize: bool
    ) -> GivenComponent:
        """Return the component of a kernel without white noise."""
        X, encoder = data.X, encoder or ColumnEncoder.for_numbers(data.X.shape[1])
        root = Leaf(clone(kernel), encoder, np.arange(X.shape[1]))
        source, suggested, noise_unit = adapt_kernel(root, data, optimize, *targets)
        fast, parameters = translate(source, X, encoder)
        parameters = [with_suggestion(parameter, suggested.get(parameter.path)) for parameter in parameters]
        if not optimize:
            parameters = [replace(parameter, bounds=None) for parameter in parameters]
        sizes = [p.size for p in parameters]
        check_memory(
            4 * sum(sizes) ** 2, "kernel has too many hyperparameters; let columns share a length scale."
        )
        roles = np.repeat(np.array(["fixed" if p.bounds is None else p.role for p in parameters], str), sizes)
        if optimize and not np.isin(roles, [*AMPLITUDES, "other"]).any():
            _warn_of_fixed_scale(fast, X, targets.variance)
        if optimize and not is_weight_space(fast, X):
            _warn_of_distant_origin(root, X)
        typical = _scale_to_data(fast, parameters, X, targets.variance)
        prior_stds = np.repeat([p.prior_std for p in parameters], sizes)
        # A start from the user's values is pointless if the data have suggested all that is learned.
        is_suggested = scales_itself(kernel) and np.isfinite(prior_stds[roles != "fixed"]).all()
        return cls(
            typical=typical,
            roles=roles,
            bounds=_bounds(parameters, roles, fast.theta, typical.theta),
            precision=np.diag(prior_stds**-2.0),
            given=None if is_suggested else fast,
            noise_unit=noise_unit,
            has_length_per_column=np.count_nonzero(roles == "length") == X.shape[1] > 1,
            source=source,
            parameters=parameters,
            encoder=encoder,
            optimize=optimize,
        )

    def for_targets(self, data: Data, targets: Targets) -> Component:
        # The periods, the harmonics and the origins stay. The sizes that were filled in are opened again.
        sizes = {p.path: None for p in self.parameters if np.isfinite(p.prior_std)}
        return self.build(clone(self.source).set_params(**sizes), data, targets, self.encoder, self.optimize)

    def to_sklearn(self, fitted: Kernel) -> Any:
        return write_back(self.source, self.parameters, fitted)


def _scale_to_data(kernel: Kernel, parameters: list[Parameter], X: Array, variance: float) -> Kernel:
    """Return the kernel with lengths that suit X, and terms that share the variance of y equally."""
    theta, is_amplitude, spreads = kernel.theta, np.zeros(len(kernel.theta), bool), column_spreads(X)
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


def _bounds(parameters: list[Parameter], roles: Array, given: Array, typical: Array) -> Array:
    """Return the bounds of theta, (p, 2); those that the user left alone are widened to suit the data."""
    bounds = bounds_of(typical, roles)
    for parameter, entries in free_entries(parameters):
        own = parameter.power * np.log(parameter.bounds.clip(1 / MAX_VARIANCE, MAX_VARIANCE))
        if (parameter.bounds == UNSET_BOUNDS).all():
            # Lengths and amplitudes follow the units of the data; the others keep scikit-learn's range too.
            ends = np.column_stack([bounds[entries], given[entries]])
            low, high = own.T if parameter.role == "other" else (np.inf, -np.inf)
            own = np.column_stack([ends.min(axis=1).clip(max=low), ends.max(axis=1).clip(min=high)])
        bounds[entries] = own
    return bounds


def _warn_of_fixed_scale(kernel: Kernel, X: Array, variance: float) -> None:
    prior_variance = kernel.diagonal(evenly_spaced(X, SAMPLE_ROWS)).mean()
    if variance > 100 * prior_variance:
        warn_user(
            f"The kernel's variance is {prior_variance:.3g} and cannot be learned, while that of y is "
            f"{variance:.3g}: most of y will pass for noise. Write 1.0 * kernel to learn its scale."
        )


def _warn_of_distant_origin(root: Leaf, X: Array) -> None:
    linear = [c for leaf in leaves_of(root) if type(leaf.kernel) is DotProduct for c in leaf.positions]
    if not linear:
        return
    is_linear, spreads = np.isin(root.positions, linear), column_spreads(X)
    distances = abs(X.mean(axis=0)) / np.where(is_linear & (spreads > 0), spreads, np.inf)
    if distances.max() > MAX_LINEAR_OFFSET:
        name = root.encoder.names[distances.argmax()]
        warn_user(
            f"A linear kernel such as DotProduct measures from 0, and column {name!r} lies "
            f"{distances.max():,.0f} times its spread from there: its slope may go unlearned. Centre it."
        )
