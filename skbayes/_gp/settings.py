"""What an estimator was told, in the form in which the layers below it read that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._utils.tables.encoder import ColumnEncoder


@dataclass(frozen=True)
class Settings:
    """The choices that hold for a whole fit."""

    kernel: Any  # in scikit-learn's classes; None is the default
    optimize: bool  # whether the kernel is learned
    is_linear: bool  # whether the default is a linear model, as it is on features
    encoder: ColumnEncoder | None  # what the columns of X are; without one they are plain numbers
    solver: str
    solver_size: int | None
    n_outputs: int  # the latent functions whose posteriors must fit in memory together
    rng: np.random.Generator
    progress: Callable[[str], None]
    has_learners: bool = False  # whether pooled effects and trees may stand beside the kernel
    is_rough: bool = False  # whether many rows get a rough kernel, until that proves to deserve more
