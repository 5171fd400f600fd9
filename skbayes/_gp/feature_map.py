"""The transformer behind ``features=``: fit it, apply it, and ask which rows it never trained on."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter

from skbayes._utils.blocks import dense
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import seeded_clone
from skbayes._utils.tables.frames import index_rows
from skbayes._utils.typing import Array


def as_features(transformed: Any) -> Array:
    """Return a transformer's output as a dense table of finite floats."""
    if sparse.issparse(transformed):
        n_rows, n_columns = map(int, transformed.shape)
        check_memory(n_rows * n_columns, "The output of features is made dense; let it give fewer columns.")
    return check_array(dense(transformed), dtype=np.float64, order="C", input_name="the output of features")


def fit_features(features: Any, X: Any, y: Any, counts: Array, rng: np.random.Generator) -> tuple[Any, Array]:
    """Return a fitted copy of the transformer, and the features of X. Rows of weight 0 take no part."""
    if not (hasattr(features, "fit") and hasattr(features, "transform")):
        raise TypeError(f"features must be a transformer, with fit and transform; got {features!r}.")
    features = seeded_clone(features, rng)
    kept = np.flatnonzero(counts)
    is_weighted = (counts[kept] != 1).any() and has_fit_parameter(features, "sample_weight")
    weights = {"sample_weight": counts[kept]} if is_weighted else {}
    used = (X, y) if len(kept) == len(counts) else (index_rows(X, kept), y[kept])
    if not hasattr(features, "fit_transform"):
        features.fit(*used, **weights)
        return features, as_features(features.transform(X))
    # A transformer that learns from y may give the rows of its fit other features than it gives new ones.
    of_kept = as_features(features.fit_transform(*used, **weights))
    if len(kept) == len(counts):
        return features, of_kept
    of_all = as_features(features.transform(X)).copy()
    of_all[kept] = of_kept
    return features, of_all


def unseen_rows(features: Any) -> Array:
    """Return the rows that a transformer held out of training, as positions among those that its fit saw."""
    if isinstance(features, Pipeline | FeatureUnion):
        parts = features.steps if isinstance(features, Pipeline) else features.transformer_list
        return max((unseen_rows(part) for _, part in parts), key=len)
    return getattr(features, "validation_rows_", np.empty(0, int))
