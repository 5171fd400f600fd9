"""The model of one output: a component, a noise and a mean, joined into one space of hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.kernels.parameters import AMPLITUDES
from skbayes._gp.model.component import Component, Targets
from skbayes._gp.model.default import DefaultComponent
from skbayes._gp.model.given import GivenComponent
from skbayes._gp.model.linear import LinearComponent
from skbayes._gp.model.noise import TYPICAL_NOISE, White, noise_range, scaled_noise, split_noise
from skbayes._gp.prior import Prior
from skbayes._gp.settings import Settings
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Model:
    """It is built once a fit. Wherever a noise or a mean is passed, None means that it is learned."""

    settings: Settings
    component: Component
    white: White | None  # the white terms of the user's kernel
    space: HyperparameterSpace

    @staticmethod
    def build(
        settings: Settings,
        data: Data,
        noise: float | None,
        mean: float | None,
        warp: Warp | None = None,
        level: float = np.inf,
    ) -> Model:
        """Return the model that the settings ask for. ``Targets`` explains the last two arguments."""
        data = data.without_copies()
        component, white = _component(settings, data, targets_of(data, mean, warp, level))
        return Model(settings, component, white, _space(component, white, data, noise, mean))

    @staticmethod
    def of(settings: Settings, component: Component, data: Data) -> Model:
        """Return the model of a component. Its noise and its mean are learned."""
        return Model(settings, component, None, _space(component, None, data, None, None))

    def for_targets(
        self,
        data: Data,
        noise: float | None,
        mean: float | None,
        warp: Warp | None = None,
        level: float = np.inf,
    ) -> Model:
        """Return the same structure, with priors and bounds that suit other targets, or some of the rows."""
        data = data.without_copies()
        component = self.component.for_targets(data, targets_of(data, mean, warp, level))
        return Model(self.settings, component, self.white, _space(component, self.white, data, noise, mean))

    def with_detail(self, data: Data) -> Model:
        """Return the default model with a second Matérn kernel. Its noise and its mean are learned."""
        assert isinstance(self.component, DefaultComponent)
        component = self.component.with_detail(targets_of(data.without_copies(), None, None))
        return replace(self, component=component).for_targets(data, None, None)

    def to_sklearn(self, kernel: Kernel) -> Any:
        """Return a fitted kernel in scikit-learn's classes."""
        return self.component.to_sklearn(kernel)


def prior_before_data(
    X: Array, kernel: Any, mean: float, *, is_linear: bool, encoder: ColumnEncoder | None = None
) -> Prior:
    """Return the prior as given, with what is missing scaled to X and to a target of variance 1."""
    (data,), _ = merge_rows(X, np.zeros((len(X), 1)), np.ones(len(X)), np.ones(len(X)))
    settings = Settings(kernel, False, is_linear, encoder, "auto", None, 1, np.random.default_rng(0), print)
    return Prior(_component(settings, data, Targets(1.0, 1.0))[0].typical, TYPICAL_NOISE, mean)


def targets_of(data: Data, mean: float | None, warp: Warp | None, level: float = np.inf) -> Targets:
    """Return the size of the targets."""
    centre, variance = data.target_moments()
    return Targets(variance, variance + (0.0 if mean is None else centre - mean) ** 2, warp, level)


def _component(settings: Settings, data: Data, targets: Targets) -> tuple[Component, White | None]:
    if settings.kernel is None and settings.is_linear:
        return LinearComponent.build(data, targets, settings.optimize), None
    if settings.kernel is None:
        return DefaultComponent.build(settings, data, targets), None
    signal, terms = split_noise(settings.kernel)
    given = GivenComponent.build(signal, data, targets, settings.encoder, settings.optimize)
    if not terms:
        return given, None
    return given, noise_range(terms, signal, given.parameters, data.X.shape[1], settings.optimize)


def _space(
    signal: Component, white: White | None, data: Data, given_noise: float | None, mean: float | None
) -> HyperparameterSpace:
    (centre, variance), typical, roles = data.target_moments(), signal.typical, signal.roles
    noise = scaled_noise(given_noise, white, signal, data, variance)
    centre, least_mean, most_mean = (centre, -np.inf, np.inf) if mean is None else (mean, mean, mean)
    given = signal.given or (typical if white else None)  # The level of a white term is a start too.
    # Raising the amplitudes rescales the whole kernel only if every term has one.
    amplitudes, rows = np.isin(roles, AMPLITUDES).astype(float), evenly_spaced(data.X, 10)
    doubled = typical.with_theta(typical.theta + np.log(2) * amplitudes)(rows, rows)
    rescales = noise.noise_range is None and np.allclose(doubled, 2 * typical(rows, rows), 1e-9, 0)
    return HyperparameterSpace(
        typical=Prior(typical, noise.typical, centre),
        given=None if given is None else Prior(given, noise.given, centre),
        lower=np.append(signal.bounds[:, 0], [np.log(noise.low), least_mean]),
        upper=np.append(signal.bounds[:, 1], [np.log(noise.high), most_mean]),
        hyperprior_precision=block_diag(signal.precision, noise.prior_std**-2.0, 0.0),
        # A Wiener process has the variance t³, so dividing its time scale by e multiplies that by e³.
        inverse_length_direction=np.append(3.0 * (roles == "roughness") - (roles == "length"), [0, 0]),
        scale_direction=np.append(amplitudes, [1, 0]) * rescales,
        spread=float(np.sqrt(variance)),
        all_noise=noise.all_noise,
        max_log_ratio=np.log(signal.max_signal_to_noise * (variance / noise.all_noise)),
        smoothness=signal.smoothness,
        noise_range=noise.noise_range,
        has_length_per_column=signal.has_length_per_column,
        least_gain=signal.least_gain,
    )
