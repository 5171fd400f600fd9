"""The parameters that are worth tuning in each family of models, with their ranges.

A family is a function of the model's parameters and the data's shape. It may name parameters that the user
has set, or that only some of its classes have; ``default_space`` drops those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from skbayes._optimize.space.dimensions import Integer, Real
from skbayes._search.libraries import LIGHTGBM_ROUNDS, lightgbm_kinds

Params: TypeAlias = Mapping[str, Any]


class Shape(NamedTuple):
    """What ranges depend on. The defaults describe a small, standardised table."""

    n_rows: int = 1500
    n_columns: int = 20
    has_categories: bool = True
    input_scale: float = 1.0  # the standard deviation of all the entries of X
    target_scale: float = 1.0  # the standard deviation of a numeric target
    is_classifier: bool = False
    mean_weight: float | None = None  # that of a row, with its class's weight; None if there are no weights
    n_fitted: float = math.inf  # the fewest rows that a fit gets
    balance: float = 1.0  # the size of the rarest class, over its mean with that of the commonest
    has_validation_rows: bool = False  # whether fit is given rows by which to stop early

    @property
    def weight(self) -> float:
        """The unit of a penalty that is set against a sum over the rows."""
        return self.mean_weight or 1.0

    def growing(self, size: int, power: float = 0.5) -> int:
        """Return the counterpart for this data of a size that suits the default number of rows."""
        return max(round(size * (self.n_rows / Shape().n_rows) ** power), 3)


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")


def _log(low: float, high: float, unit: float = 1) -> Real:
    return Real(_rounded(low * unit), _rounded(high * unit), "log-uniform")


def _log_integer(low: int, high: int) -> Integer:
    return Integer(low, high, "log-uniform")


def _boosting(shape: Shape) -> dict[str, Any]:
    return {"learning_rate": _log(0.02, 0.35)}


def _rounds(shape: Shape) -> Integer:
    return _log_integer(10, max(shape.growing(2000, 0.2), 1000))


def lightgbm(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {
        "n_estimators": _rounds(shape),
        "num_leaves": _log_integer(2, min(shape.growing(48), 1024)),
        "min_child_samples": _log_integer(1, shape.growing(30, 0.6)),
        "colsample_bytree": Real(0.3, 1.0),
        "reg_lambda": _log(0.01, 30, shape.weight),
        "extra_trees": [False, True],
    }
    if _rounded(shape.weight) != 1:  # Under small weights, the default would forbid every split.
        space["min_child_weight"] = [_rounded(1e-3 * shape.weight)]
    # GOSS samples the rows in its own way. Otherwise subsample acts only together with subsample_freq.
    if "goss" not in lightgbm_kinds(params):
        space |= {"subsample": Real(0.5, 1.0), "subsample_freq": [1]}
    # The defaults ignore any level with under ten rows, and split off up to 32 levels with 100 rows or more.
    if shape.has_categories:
        space |= {
            "min_data_per_group": _log_integer(1, shape.growing(50)),
            "cat_smooth": _log(0.1, 30, shape.weight),
            "cat_l2": [_rounded(shape.weight)],
            "max_cat_threshold": _log_integer(1, 32),
        }
    return space


def xgboost(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {"n_estimators": _rounds(shape)}
    if params.get("booster") == "gblinear":  # It scales its penalty by the weights itself.
        return space | {"reg_lambda": _log(0.01, 100)}
    # A row's weight is 1 in regression, and at most 1/4 in classification.
    weight = shape.weight * (0.1 if shape.is_classifier else 1)
    is_exact = params.get("tree_method") == "exact" or "grow_colmaker" in str(params.get("updater"))
    space |= {
        "reg_lambda": _log(0.01, 100, shape.weight),
        "max_depth": Integer(1, min(shape.growing(8, 0.1), 14)),
        "min_child_weight": _log(0.5, shape.growing(50), weight),
        "subsample": Real(0.5, 1.0),
        # The exact method cannot draw columns for each node.
        "colsample_bylevel" if is_exact else "colsample_bynode": Real(0.2, 1.0),
    }
    if shape.has_categories and params.get("enable_categorical"):
        space["max_cat_threshold"] = _log_integer(2, 64)  # A split takes off fewer levels than this.
    return space


def catboost(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {
        "iterations": _rounds(shape),
        "depth": Integer(2, min(shape.growing(7, 0.07), 10)),
        # CatBoost scales its penalty by the weights itself. Its noise outgrows the gains by their root.
        "l2_leaf_reg": _log(0.3, 30),
        "random_strength": _log(0.1, 10, shape.weight**-0.5),
        # CatBoost would choose these two by the number of rounds, and one fit could then not serve them all.
        "leaf_estimation_iterations": [1],
        "max_ctr_complexity": [1],
    }
    if (params.get("max_leaves") or params.get("num_leaves")) and params.get("grow_policy") != "Lossguide":
        del space["depth"]  # The number of leaves fixes it.
    if shrinkage := params.get("model_shrink_rate"):  # Its product with the learning rate must stay below 1.
        space["learning_rate"] = _log(0.02, 0.35, min(1, 2.5 / shrinkage))
    return space | ({"one_hot_max_size": [2, 16, 255]} if shape.has_categories else {})


def hist_gradient_boosting(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {
        "max_iter": _rounds(shape),
        "max_leaf_nodes": _log_integer(2, min(shape.growing(48), 1024)),
        "min_samples_leaf": _log_integer(1, shape.growing(50)),
        "max_features": Real(0.1, 1.0),
        "l2_regularization": _log(0.01, 30, shape.weight),
    }
    # The folds choose the rounds, so no rows need to be set aside for that.
    return space | ({} if shape.has_validation_rows else {"early_stopping": [False]})


def gradient_boosting(params: Params, shape: Shape) -> dict[str, Any]:
    return _boosting(shape) | {
        "n_estimators": _rounds(shape),
        "max_depth": Integer(1, min(shape.growing(7, 0.1), 12)),
        "min_samples_leaf": _log_integer(1, shape.growing(50)),
        "max_features": Real(0.1, 1.0),
        "subsample": Real(0.5, 1.0),
    }


def ada_boost(params: Params, shape: Shape) -> dict[str, Any]:
    return {"n_estimators": _log_integer(10, 400), "learning_rate": _log(0.01, 1.5)}


def forest(params: Params, shape: Shape) -> dict[str, Any]:
    """More trees are never worse, so their number is left to the user."""
    space: dict[str, Any] = {
        "max_features": Real(0.05, 1.0),
        "min_samples_leaf": _log_integer(1, shape.growing(20, 0.3)),
    }
    if shape.is_classifier:
        space["criterion"] = ["gini", "entropy"]
    # With weights, max_samples is a share of their sum, which may be one row or a million.
    has_share = params["bootstrap"] and shape.mean_weight is None
    return space | ({"max_samples": Real(0.3, 1.0)} if has_share else {})


def tree(params: Params, shape: Shape) -> dict[str, Any]:
    space = {
        "max_leaf_nodes": _log_integer(2, max(shape.n_rows // 2, 4)),
        "min_samples_leaf": _log_integer(1, shape.growing(60)),
    }
    return space | ({"criterion": ["gini", "entropy"]} if shape.is_classifier else {})


def kernel_machine(params: Params, shape: Shape) -> dict[str, Any]:
    """The weights of a regression are at most C, so C has the units of the target."""
    scale = shape.target_scale
    space = {
        "C": _log(0.03, 100, scale / shape.weight),
        "epsilon": _log(0.003 * scale, 0.5 * scale),
        # No nu above the balance is feasible, and that of a fold may be a little lower.
        "nu": Real(min(0.02, _rounded(shape.balance / 10)), min(0.8, _rounded(0.85 * shape.balance))),
        "alpha": _log(1e-4, 30, shape.weight),
    }
    if params["kernel"] in ("rbf", "poly", "sigmoid", "laplacian"):
        if not 1e-150 < shape.input_scale < 1e150:
            raise ValueError(
                f"X has a spread of {shape.input_scale:.2g}, so a kernel's gamma would not fit in a float. "
                "Scale X, as in make_pipeline(StandardScaler(), model)."
            )
        usual = 1 / (shape.n_columns * shape.input_scale ** (1 if params["kernel"] == "laplacian" else 2))
        space["gamma"] = _log(usual / 100, usual * 20)
    return space | ({"degree": Integer(2, 4)} if params["kernel"] == "poly" else {})


def linear_svm(params: Params, shape: Shape) -> dict[str, Any]:
    scale = shape.target_scale
    return {"C": _log(1e-4, 10, scale / shape.weight), "epsilon": _log(0.003 * scale, 0.5 * scale)}


def neighbors(params: Params, shape: Shape) -> dict[str, Any]:
    most = int(min(shape.growing(100), shape.n_rows // 3, shape.n_fitted))
    space = {
        "n_neighbors": _log_integer(1, max(most, 2)),
        "weights": ["uniform", "distance"],
    }
    return space | ({"p": [1, 2]} if params["metric"] == "minkowski" else {})


def logistic(params: Params, shape: Shape) -> dict[str, Any]:
    return {} if params.get("penalty", "l2") is None else {"C": _log(1e-4, 1e3, 1 / shape.weight)}


def ridge(params: Params, shape: Shape) -> dict[str, Any]:
    return {"alpha": _log(1e-3, 10 * shape.n_rows, shape.weight)}


def lasso(params: Params, shape: Shape) -> dict[str, Any]:
    """With standardised columns, an alpha above the spread of the target removes them all."""
    return {"alpha": _log(1e-4 * shape.target_scale, shape.target_scale), "l1_ratio": Real(0.05, 1.0)}


def penalized(params: Params, shape: Shape) -> dict[str, Any]:
    """Linear models whose alpha weighs against the mean loss of a row."""
    unit = shape.weight if "penalty" in params else 1  # Only SGD does not divide the weights by their mean.
    space = {} if params.get("penalty", "l2") is None else {"alpha": _log(1e-6, 10, unit)}
    return space | ({"l1_ratio": Real(0.0, 1.0)} if params.get("penalty") == "elasticnet" else {})


def mlp(params: Params, shape: Shape) -> dict[str, Any]:
    space = {
        "hidden_layer_sizes": [(16,), (64,), (200,), (32, 32), (100, 100)],
        "alpha": _log(1e-5, 10, shape.weight),
    }
    if params["solver"] == "sgd" and not shape.is_classifier:
        # Its steps grow with the units of the data, and too large a step overflows.
        scale = max(shape.input_scale, shape.target_scale)
        most = min(max(0.03 / scale / scale, 1e-3), 0.03)
        return space | {"learning_rate_init": _log(most / 100, most)}
    return space | ({} if params["solver"] == "lbfgs" else {"learning_rate_init": _log(3e-4, 0.03)})


def _both(*stems: str) -> list[str]:
    return [stem + task for stem in stems for task in ("Classifier", "Regressor")]


Family: TypeAlias = Callable[[Params, Shape], dict[str, Any]]
_CLASSES: dict[Family, list[str]] = {
    lightgbm: _both("LGBM"),
    xgboost: _both("XGB"),
    catboost: _both("CatBoost"),
    hist_gradient_boosting: _both("HistGradientBoosting"),
    gradient_boosting: _both("GradientBoosting"),
    ada_boost: _both("AdaBoost"),
    forest: _both("RandomForest", "ExtraTrees"),
    tree: _both("DecisionTree", "ExtraTree"),
    kernel_machine: ["SVC", "SVR", "NuSVC", "NuSVR", "KernelRidge"],
    linear_svm: ["LinearSVC", "LinearSVR"],
    neighbors: _both("KNeighbors"),
    logistic: ["LogisticRegression"],
    ridge: ["Ridge", "RidgeClassifier"],
    lasso: ["Lasso", "ElasticNet", "MultiTaskLasso", "MultiTaskElasticNet"],
    penalized: [*_both("SGD"), "PoissonRegressor", "GammaRegressor", "TweedieRegressor", "QuantileRegressor"],
    mlp: _both("MLP"),
}
FAMILIES: dict[str, Family] = {name: family for family, names in _CLASSES.items() for name in names}

# The other names under which a library takes a parameter. Setting any of them counts as setting it.
ALIASES: dict[Family, dict[str, str]] = {
    lightgbm: {
        "n_estimators": LIGHTGBM_ROUNDS,
        "learning_rate": "shrinkage_rate eta",
        "num_leaves": "num_leaf max_leaves max_leaf max_leaf_nodes",
        "min_child_samples": "min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
        "colsample_bytree": "feature_fraction sub_feature",
        "reg_lambda": "lambda_l2 lambda l2_regularization",
        "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian",
        "extra_trees": "extra_tree",
        "subsample": "bagging_fraction sub_row bagging",
        "subsample_freq": "bagging_freq",
    },
    xgboost: {"learning_rate": "eta", "reg_lambda": "lambda"},
    catboost: {
        "iterations": "n_estimators num_boost_round num_trees",
        "learning_rate": "eta",
        "depth": "max_depth",
        "l2_leaf_reg": "reg_lambda",
    },
}
