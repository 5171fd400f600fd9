"""Which reward model serves a likelihood, with or without context."""

import numpy as np

from skbayes._bandit._beta import BetaModel
from skbayes._bandit._logistic import LogisticModel
from skbayes._bandit._model import RewardModel
from skbayes._bandit._normal import NormalModel
from skbayes._bandit._weights import ContextScale
from skbayes._typing import Array


def blank_model(
    likelihood: str, priors: Array, context: Array | None = None, per_column: bool = True
) -> RewardModel:
    """Return a model without data, for contexts like the one given."""
    if likelihood == "bernoulli" and context is None:
        return BetaModel.blank(priors)
    scale = ContextScale.blank(np.empty(0) if context is None else context, len(priors), per_column)
    if likelihood == "bernoulli":
        return LogisticModel.blank(scale, priors)
    return NormalModel.blank(scale, len(priors))
