"""The migration of the GP classifier, whose scores held the classes' shares in format 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from skbayes._compat.classes import gone
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.softmax import Softmax
from skbayes._gp.classification.fit import FittedClasses
from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._utils.stored import migration

gone(
    "_gp.classification.fit:ClassFit",
    "posteriors kernel solver log_evidence X left_out prior_variance temperature",
)


@migration(FeatureGPClassifier, from_format=2)
def _add_likelihood(model: Any) -> None:
    """The likelihood was always the softmax. Equal shares add nothing to the scores."""
    if "_fit" not in vars(model):
        return
    old, n_classes, offsets = model._fit, len(model.classes_), vars(model).pop("_class_offsets")
    likelihood = Softmax(np.full(n_classes, 1 / n_classes), old.prior_variance, old.temperature)
    mean, variance = old.left_out.mean, old.left_out.variance
    if n_classes == 2:
        left_out, offsets = Latent(mean[:, 0], variance[:, 0]), np.append(0, offsets)
    else:  # It was stored with the doubled precision that ``log_probabilities`` now gives it.
        left_out = Latent(mean, 2 * variance / (1 + np.minimum(variance / old.prior_variance, 1)))
    model.likelihood_, model._log_class_weights = likelihood.describe(), offsets
    reported = old.kernel, model.likelihood_, old.solver, old.log_evidence
    model._fit = FittedClasses(likelihood, old.posteriors, old.X, left_out, *reported)
