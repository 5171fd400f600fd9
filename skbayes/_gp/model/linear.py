"""The default on features: a linear model whose weights share one prior variance."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel, Scaled
from skbayes._gp.kernels.elementary import Linear, is_weight_space
from skbayes._gp.kernels.translate import bounds_around
from skbayes._gp.model.component import Component, Targets, bounds_of, check_log_variance

WEIGHT_SPACE_EXTRA_WIDTH = 25.0  # is added to the upper log bound, because that solver stays accurate there


class LinearComponent(Component):
    """Its one hyperparameter has a flat prior, because features may come in any units."""

    @classmethod
    def build(cls, data: Data, targets: Targets, optimize: bool) -> LinearComponent:
        """Return the model under which the features explain the variance of the targets."""
        mean_square = np.einsum("ij,ij->", data.X, data.X) / len(data) or 1.0
        check_log_variance(np.log(targets.mean_square) - np.log(mean_square), "the output of features")
        kernel = Scaled(float(targets.mean_square / mean_square), Linear())
        roles = np.array(["amplitude" if optimize else "fixed"])
        bounds = bounds_of(kernel.theta, roles)
        bounds[:, 1] += WEIGHT_SPACE_EXTRA_WIDTH * (optimize and is_weight_space(kernel, data.X))
        return cls(typical=kernel, roles=roles, bounds=bounds, precision=np.zeros((1, 1)))

    def for_targets(self, data: Data, targets: Targets) -> Component:
        return self.build(data, targets, optimize=self.roles[0] != "fixed")

    def to_sklearn(self, fitted: Kernel) -> Any:
        ((variance, _),) = fitted.terms()
        return sk.ConstantKernel(variance, bounds_around(variance)) * sk.DotProduct(0.0, "fixed")
