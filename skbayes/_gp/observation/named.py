"""The likelihoods that a user can ask for by name."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skbayes._gaussian.likelihoods.base import Likelihood
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._utils.typing import Array

NAMED: dict[str, Likelihood] = {
    "auto": Warped(),
    "gaussian": Warped(),
    "student": Warped(dof=4.0),
    "lognormal": Warped(Warp.log()),
    "poisson": Poisson(),
}


def check_targets(name: str, y: Array, means: Sequence[float | None]) -> None:
    """Refuse targets, or given means, that the named likelihood cannot have produced."""
    likelihood = NAMED[name]
    if not np.isfinite(likelihood.warp(np.array([mean for mean in means if mean is not None]))).all():
        raise ValueError(
            f"mean is in the units of y, so likelihood={name!r} needs it to be positive or None."
        )
    if len(impossible := y[~likelihood.admits(y)]):
        raise ValueError(
            f"likelihood={name!r} needs {likelihood.targets}, but y has {impossible[0]:g}. "
            "Use likelihood='auto', which allows any numbers."
        )
