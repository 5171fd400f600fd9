"""What both estimators' ``explain`` share: the rows that are walked, in the user's columns."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skbayes._gp.estimator import BaseFeatureGP
from skbayes._gp.shapley import Explainer, Function
from skbayes._utils.tables.sample import Cells
from skbayes._utils.typing import Array

# The cache lives outside the fits, so that explaining changes neither a model nor its pickle.
_explainers: WeakKeyDictionary[Any, Explainer] = WeakKeyDictionary()


def contributions(
    model: BaseFeatureGP,
    fit: Any,
    X: Any,
    read: Callable[[Any], Array],
    functions: tuple[Function, list[Function]],
    training: tuple[Array, Array],
) -> Array:
    """Return the result of ``Explainer.explain`` for the user's rows, which ``read`` encodes.

    ``training`` holds such rows and their counts. ``fit`` is an object that lives as long as the present fit.
    """
    rows = read(X)
    if model._encoder is not None:
        if fit not in _explainers:
            _explainers[fit] = Explainer.of(*functions, *training, model._encoder.sources)
        return _explainers[fit].explain(*functions, rows)

    # A transformer takes raw rows, so their cells are mixed by their places.
    if model._sample is None or (new := Cells.of(X)) is None:
        raise ValueError(
            "With features, explain needs X as a frame or a dense table of rows and columns, in fit too. "
            "A model that skbayes 0.2.0 has fitted must be fitted again."
        )
    (cells, places), size = model._sample.followed_by(new).ordered(), len(model._sample.columns[0])

    def on_places(function: Function) -> Function:
        return lambda mixed: function(read(cells.table(mixed, X)))

    predict, quick = on_places(functions[0]), list(map(on_places, functions[1]))
    explainer = Explainer.of(predict, quick, places[:size], np.ones(size), np.arange(places.shape[1]))
    return explainer.explain(predict, quick, places[size:])
