"""The parameters that are worth tuning in each family of models, with their ranges.

A family is a function of the model's parameters and the data's shape. It may name parameters that the user
has set, or that only some of its classes have; ``default_space`` drops those.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from skbayes._optimize.space.dimensions import Integer, Real
from skbayes._search.libraries import LIGHTGBM_ROUNDS

Params: TypeAlias = Mapping[str, Any]


class Shape(NamedTuple):
    """What ranges depend on. The defaults describe a small, standardised table."""

    n_rows: int = 1500
    n_columns: int = 20
    has_categories: bool = True
    input_scale: float = 1.0  # the standard deviation of all the entries of X
    target_scale: float = 1.0  # the standard deviation of a numeric target
    is_classifier: bool = False

    def growing(self, size: int, power: float = 0.5) -> int:
        """Return the counterpart for this data of a size that suits the default number of rows."""
        return max(round(size * (self.n_rows / Shape().n_rows) ** power), 3)


def _log(low: float, high: float) -> Real:
    return Real(float(f"{low:.2g}"), float(f"{high:.2g}"), "log-uniform")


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
        "reg_lambda": _log(0.01, 30),
        "extra_trees": [False, True],
    }
    # GOSS samples the rows in its own way. Otherwise subsample acts only together with subsample_freq.
    if "goss" not in [params.get(name) for name in ("boosting_type", "boosting", "data_sample_strategy")]:
        space |= {"subsample": Real(0.5, 1.0), "subsample_freq": [1]}
    # The defaults ignore any level with under ten rows, and split off up to 32 levels with 100 rows or more.
    if shape.has_categories:
        space |= {
            "min_data_per_group": _log_integer(1, shape.growing(50)),
            "cat_smooth": _log(0.1, 30),
            "cat_l2": [1.0],
            "max_cat_threshold": _log_integer(1, 32),
        }
    return space


def xgboost(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {"n_estimators": _rounds(shape), "reg_lambda": _log(0.01, 100)}
    if params.get("booster") == "gblinear":
        return space
    # A row's weight is 1 in regression, and at most 1/4 in classification.
    weight = 0.1 if shape.is_classifier else 1
    space |= {
        "max_depth": Integer(1, min(shape.growing(8, 0.1), 14)),
        "min_child_weight": _log(weight / 2, weight * shape.growing(50)),
        "subsample": Real(0.5, 1.0),
        "colsample_bynode": Real(0.2, 1.0),
    }
    if shape.has_categories and params.get("enable_categorical"):
        space["max_cat_threshold"] = _log_integer(2, 64)  # A split takes off fewer levels than this.
    return space


def catboost(params: Params, shape: Shape) -> dict[str, Any]:
    space = _boosting(shape) | {
        "iterations": _rounds(shape),
        "depth": Integer(2, min(shape.growing(7, 0.07), 10)),
        "l2_leaf_reg": _log(0.3, 30),
        "random_strength": _log(0.1, 10),
        # CatBoost would choose these two by the number of rounds, and one fit could then not serve them all.
        "leaf_estimation_iterations": [1],
        "max_ctr_complexity": [1],
    }
    return space | ({"one_hot_max_size": [2, 16, 255]} if shape.has_categories else {})


def hist_gradient_boosting(params: Params, shape: Shape) -> dict[str, Any]:
    return _boosting(shape) | {
        "max_iter": _rounds(shape),
        "early_stopping": [False],  # The folds choose the rounds, so no rows need to be set aside for that.
        "max_leaf_nodes": _log_integer(2, min(shape.growing(48), 1024)),
        "min_samples_leaf": _log_integer(1, shape.growing(50)),
        "max_features": Real(0.1, 1.0),
        "l2_regularization": _log(0.01, 30),
    }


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
    return space | ({"max_samples": Real(0.3, 1.0)} if params["bootstrap"] else {})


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
        "C": _log(0.03 * scale, 100 * scale),
        "epsilon": _log(0.003 * scale, 0.5 * scale),
        "nu": Real(0.02, 0.8),
        "alpha": _log(1e-4, 30),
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
    return {"C": _log(1e-4 * scale, 10 * scale), "epsilon": _log(0.003 * scale, 0.5 * scale)}


def neighbors(params: Params, shape: Shape) -> dict[str, Any]:
    space = {
        "n_neighbors": _log_integer(1, max(min(shape.growing(100), shape.n_rows // 3), 2)),
        "weights": ["uniform", "distance"],
    }
    return space | ({"p": [1, 2]} if params["metric"] == "minkowski" else {})


def logistic(params: Params, shape: Shape) -> dict[str, Any]:
    return {} if params.get("penalty", "l2") is None else {"C": _log(1e-4, 1e3)}


def ridge(params: Params, shape: Shape) -> dict[str, Any]:
    return {"alpha": _log(1e-3, 10 * shape.n_rows)}


def lasso(params: Params, shape: Shape) -> dict[str, Any]:
    """With standardised columns, an alpha above the spread of the target removes them all."""
    return {"alpha": _log(1e-4 * shape.target_scale, shape.target_scale), "l1_ratio": Real(0.05, 1.0)}


def penalized(params: Params, shape: Shape) -> dict[str, Any]:
    """Linear models whose alpha weighs against the mean loss of a row."""
    space = {} if params.get("penalty", "l2") is None else {"alpha": _log(1e-6, 10)}
    return space | ({"l1_ratio": Real(0.0, 1.0)} if params.get("penalty") == "elasticnet" else {})


def mlp(params: Params, shape: Shape) -> dict[str, Any]:
    space = {
        "hidden_layer_sizes": [(16,), (64,), (200,), (32, 32), (100, 100)],
        "alpha": _log(1e-5, 10),
    }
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
