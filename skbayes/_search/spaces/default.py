"""``default_space``: find the models inside an estimator, and join their spaces and their portfolios."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight

from skbayes._optimize.space.axes import identity
from skbayes._optimize.space.notation import make_axis
from skbayes._search.libraries import final_step, known_class
from skbayes._search.sklearn_private import BaseSearchCV, n_rows, take_rows
from skbayes._search.spaces.families import ALIASES, FAMILIES, Family, Shape, kernel_machine
from skbayes._search.spaces.portfolios import PORTFOLIOS
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

MAX_ROWS_READ = 1000  # The spread of the inputs is measured on at most this many rows.
NOT_TUNED = "tol", "copy", "verbose", "warm_start"  # Parameters that begin so make poor examples.


class Part(NamedTuple):
    """A model of a known family inside an estimator. ``prefix`` leads to its parameters."""

    prefix: str
    model: Any
    cls: type
    shape: Shape

    @property
    def family(self) -> Family:
        return FAMILIES[self.cls.__name__]

    def space(self) -> dict[str, Any]:
        """Return the family's space, without what the user has set or the class does not have."""
        params, defaults = self.model.get_params(deep=False), self.cls().get_params(deep=False)
        changed = {name for name in params if identity(params[name]) != identity(defaults.get(name))}
        aliases = ALIASES.get(self.family)  # The libraries with aliases take names that get_params omits.
        return {
            name: values
            for name, values in self.family(defaults | params, self.shape).items()
            if (name in params or aliases is not None)
            and changed.isdisjoint([name, *(aliases or {}).get(name, "").split()])
        }

    def portfolio(self) -> list[dict[str, Any]]:
        """Return the family's portfolio. Each value keeps its place in its range, which suits the data."""
        defaults = self.cls().get_params(deep=False)
        usual: dict[str, Any] = {}
        # The stored values are those of a regressor, except where only classifiers have the parameter.
        # They lie in the ranges of the default settings, except where only the user's have the parameter.
        for params in (defaults | self.model.get_params(deep=False), defaults):
            usual |= self.family(params, Shape(is_classifier=True)) | self.family(params, Shape())
        space, (names, rows) = self.space(), PORTFOLIOS.get(self.family.__name__, ("", []))
        settings: list[dict[str, Any]] = [{} for _ in rows]
        for name, values in zip(names.split(), zip(*rows, strict=True), strict=True):
            if name in space:
                source, target = make_axis(name, usual[name]), make_axis(name, space[name])
                codes = target.from_unit(source.to_unit(np.array(list(map(source.code, values)))))
                for setting, code in zip(settings, codes, strict=True):
                    value = target.value(code)
                    setting[self.prefix + name] = float(f"{value:.3g}") if isinstance(value, float) else value
        return settings


def _spread(values: Any) -> float:
    """Return the standard deviation of all finite entries, or 1 if they are not numbers or do not vary."""
    if sparse.issparse(values):
        values = sparse.csr_array(values, dtype=float)
        return float(np.sqrt(max((values * values).mean() - values.mean() ** 2, 0))) or 1.0
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        return 1.0
    numbers = numbers[np.isfinite(numbers)]
    spread = center_and_spread(numbers[:, None])[1][0] if numbers.size else 0
    return float(spread) or 1.0


def _some_rows(X: Any) -> Array:
    return np.arange(0, n_rows(X), 1 + n_rows(X) // MAX_ROWS_READ)


def _has_categories(X: Any) -> bool:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return any(kind in (nw.Categorical, nw.Enum, nw.String, nw.Object) for kind in frame.schema.dtypes())
    return any(kind in str(getattr(X, "dtype", "")).lower() for kind in ("categor", "object", "str", "enum"))


def _shape_of(X: Any, y: Any) -> Shape:
    shape = Shape() if y is None else Shape(target_scale=_spread(y))
    if X is None:
        return shape
    size = X.shape if hasattr(X, "shape") else np.shape(np.asarray(X[:1], dtype=object))
    return shape._replace(
        n_rows=n_rows(X),
        n_columns=max(size[1], 1) if len(size) > 1 else shape.n_columns,
        has_categories=_has_categories(X),
        input_scale=_spread(X if sparse.issparse(X) else take_rows(X, _some_rows(X))),
    )


def _with_fit_params(part: Part, y: Any, fit_params: Mapping[str, Any]) -> Part:
    """Return a part whose shape tells of the weights and the other arguments that its ``fit`` gets."""
    # An argument is meant for a step and all that is inside it, or else is routed by its name alone.
    paths = {name: name.rpartition("__") for name, value in fit_params.items() if value is not None}
    given = {
        key: fit_params[name]
        for name, (step, mark, key) in paths.items()
        if part.prefix.startswith(step + mark)
    }
    shape, weights = part.shape._replace(has_validation_rows="X_val" in given), given.get("sample_weight")
    class_weight = getattr(part.model, "class_weight", None)
    # If the weights or y are amiss, the search's own fits will say why.
    with suppress(TypeError, ValueError):
        if isinstance(class_weight, dict | list) and y is not None:
            weights = compute_sample_weight(class_weight, y) * (1 if weights is None else np.asarray(weights))
        if weights is not None and shape.mean_weight is None:
            mean = float(np.asarray(weights, dtype=float).mean())
            shape = shape._replace(mean_weight=mean if 0 < mean < math.inf else 1.0)
        if part.cls.__name__ == "NuSVC" and y is not None:
            sizes = np.bincount(np.unique(np.ravel(y), return_inverse=True)[1], given.get("sample_weight"))
            shape = shape._replace(balance=float(2 * sizes.min() / (sizes.min() + sizes.max())) or 1.0)
    return part._replace(shape=shape)


def find_parts(
    estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any] | None = None, n_fitted: float = math.inf
) -> list[Part]:
    """Return the models inside an estimator that make its predictions, and whose families we know.

    ``n_fitted`` is the fewest rows that a fit will get.
    """
    shape, (_, last, pipelines) = _shape_of(X, y)._replace(n_fitted=n_fitted), final_step(estimator)
    parts = [_with_fit_params(part, y, fit_params or {}) for part in _parts("", estimator, shape)]
    # A kernel's width depends on the columns that reach it, so the earlier steps are tried on some rows.
    if X is not None and pipelines and parts and parts[0].model is last and parts[0].family is kernel_machine:
        parts[0] = parts[0]._replace(shape=_after_steps(parts[0].shape, pipelines, X, y))
    return parts


def _after_steps(shape: Shape, pipelines: list[Any], X: Any, y: Any) -> Shape:
    """Return the shape with the columns that the last step of a pipeline gets."""
    rows = _some_rows(X)
    X, y = take_rows(X, rows), None if y is None else take_rows(y, rows)
    # If a step fails here, the search's own fits will say why.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        for pipeline in pipelines:
            X = clone(pipeline[:-1]).fit_transform(X, y) if len(pipeline) > 1 else X
        # The scale is rounded, so that a step that draws random numbers seldom changes the space.
        return shape._replace(n_columns=X.shape[1], input_scale=2 ** (round(2 * np.log2(_spread(X))) / 2))
    return shape


def _parts(prefix: str, model: Any, shape: Shape) -> Iterator[Part]:
    if isinstance(model, type | FrozenEstimator | BaseSearchCV) or not hasattr(model, "get_params"):
        return
    if cls := known_class(model, FAMILIES):
        has_classes = is_classifier(model)
        target_scale = 1.0 if has_classes else shape.target_scale
        yield Part(prefix, model, cls, shape._replace(is_classifier=has_classes, target_scale=target_scale))
    children = {name: child for name, child in model.get_params().items() if "__" not in name}
    if isinstance(model, Pipeline):
        # Until they have been tried, the earlier steps are taken to standardise the columns.
        children = dict(model.steps[-1:])
        shape = shape._replace(input_scale=1.0) if len(model.steps) > 1 else shape
    elif isinstance(model, TransformedTargetRegressor):
        shape = shape._replace(target_scale=1.0)
    elif isinstance(model, AdaBoostClassifier | AdaBoostRegressor):
        # The classifier passes on weights that add up to 1. The regressor draws rows by them.
        shape = shape._replace(mean_weight=1 / shape.n_rows if is_classifier(model) else 1.0)
    elif isinstance(model, BaggingClassifier | BaggingRegressor):
        size = model.max_samples or 1.0
        n_drawn = size if isinstance(size, Integral) else size * min(shape.n_fitted, shape.n_rows)
        shape = shape._replace(mean_weight=1.0, n_fitted=float(n_drawn))
    for name, child in children.items():
        yield from _parts(f"{prefix}{name}__", child, shape)


def joint_space(estimator: Any, parts: list[Part], may_be_fixed: bool = False) -> dict[str, Any]:
    """Return the spaces of all parts as one, or say why there is none."""
    space = {part.prefix + name: values for part in parts for name, values in part.space().items()}
    if may_be_fixed or any(not isinstance(values, list) or len(values) > 1 for values in space.values()):
        return space
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance, such as {estimator.__name__}(), and not a class.")
    name = type(estimator).__name__
    reason = f"There is no default space for {name}, nor for a model inside it."
    if parts:
        reason = f"This {name} leaves nothing to tune, since its default space keeps what you have set."
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    raise ValueError(
        f"{reason} Write a space with a range or a list for each parameter to tune, as in "
        f"BayesSearchCV(estimator, param_grid={{{_example(params)}}}). Its parameters are {list(params)}."
    )


def _example(params: dict[str, Any]) -> str:
    """Return an entry of a space as text, if possible for a parameter that changes the model."""
    tunable = {name: v for name, v in params.items() if not name.rpartition("__")[2].startswith(NOT_TUNED)}
    for name, value in tunable.items():
        if isinstance(value, float) and 0 < value < np.inf:
            high = value * 100 if value > 1 else min(value * 100, 1)  # It may be a share.
            return f"{name!r}: Real({value / 100:g}, {high:g}, prior='log-uniform')"
    switches = (f"{name!r}: [False, True]" for name, value in tunable.items() if isinstance(value, bool))
    return next(switches, "'name': [1, 2, 4]")


def joint_portfolio(parts: list[Part]) -> list[dict[str, Any]]:
    """Return settings that join the parts' first entries, then their second ones, and so on."""
    portfolios = [portfolio for part in parts if (portfolio := part.portfolio())]
    return [
        {name: value for portfolio in portfolios for name, value in portfolio[i % len(portfolio)].items()}
        for i in range(max(map(len, portfolios), default=0))
    ]


def default_space(
    estimator: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None
) -> dict[str, Any]:
    """Return the space that ``BayesSearchCV`` searches when it is given none, to read or to edit.

    It knows scikit-learn's boosting, forests, trees, SVMs, neighbours, linear models and MLPs, and LightGBM,
    XGBoost and CatBoost. It looks at the last step of a pipeline, and inside meta-estimators. A parameter
    that differs from its default is one that you have set, and is left out.

    Parameters
    ----------
    estimator : estimator
        The model to tune.
    X, y : array-like, default=None
        The data, to whose size and units some ranges are fitted. Without it they suit a standardised table
        of 1,500 rows.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that the model will be fitted with, to whose scale the ranges of penalties are fitted.

    Returns
    -------
    dict
        A range or a list for each parameter, as ``param_grid`` takes it.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from skbayes import default_space
    >>> space = default_space(RandomForestRegressor(max_features=0.5))
    >>> sorted(space)
    ['max_samples', 'min_samples_leaf']
    >>> space["max_samples"]
    Real(low=0.3, high=1.0, prior='uniform')
    """
    return joint_space(estimator, find_parts(estimator, X, y, {"sample_weight": sample_weight}))
