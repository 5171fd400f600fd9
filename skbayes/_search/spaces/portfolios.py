"""Good, cheap settings to start from, best first. benchmarks/portfolios.py writes this file."""

from typing import Any

# For each family, the names of its parameters, and a row of values for each setting.
PORTFOLIOS: dict[str, tuple[str, list[tuple[Any, ...]]]] = {
    "lightgbm": (
        "learning_rate n_estimators num_leaves min_child_samples colsample_bytree reg_lambda "
        "extra_trees subsample subsample_freq min_data_per_group cat_smooth cat_l2 "
        "max_cat_threshold",
        [
            (0.089, 135, 8, 2, 0.69, 0.5, True, 1.0, 1, 2, 0.8, 1.0, 32),
            (0.2, 38, 10, 2, 0.45, 0.7, False, 0.9, 1, 2, 30.0, 1.0, 1),
            (0.2, 367, 2, 5, 0.45, 0.095, True, 1.0, 1, 2, 29.0, 1.0, 9),
            (0.24, 87, 3, 5, 0.7, 0.41, False, 0.74, 1, 12, 1.3, 1.0, 32),
            (0.048, 103, 17, 3, 0.56, 0.01, False, 0.78, 1, 1, 7.4, 1.0, 3),
            (0.069, 193, 8, 2, 0.69, 0.5, True, 1.0, 1, 1, 0.1, 1.0, 32),
            (0.33, 149, 2, 10, 0.75, 0.5, True, 0.53, 1, 18, 0.23, 1.0, 1),
            (0.24, 68, 3, 5, 0.72, 0.26, False, 0.61, 1, 14, 1.3, 1.0, 32),
        ],
    ),
    "xgboost": (
        "learning_rate n_estimators reg_lambda max_depth min_child_weight subsample "
        "colsample_bynode max_cat_threshold",
        [
            (0.078, 86, 4.4, 5, 0.5, 0.94, 0.77, 58),
            (0.11, 111, 6.4, 4, 2.8, 0.63, 0.44, 3),
            (0.23, 60, 1.0, 2, 1.8, 0.51, 0.39, 7),
            (0.35, 12, 0.047, 6, 9.8, 0.84, 0.51, 2),
            (0.061, 123, 1.1, 4, 2.8, 0.6, 0.44, 2),
            (0.19, 50, 3.0, 5, 2.2, 0.57, 0.3, 24),
            (0.1, 50, 4.4, 8, 1.9, 0.94, 0.77, 13),
            (0.16, 66, 0.11, 3, 35.0, 0.55, 0.96, 30),
        ],
    ),
    "catboost": (
        "learning_rate iterations depth l2_leaf_reg random_strength leaf_estimation_iterations "
        "max_ctr_complexity one_hot_max_size",
        [
            (0.16, 100, 3, 1.4, 6.9, 1, 1, 255),
            (0.23, 24, 5, 0.7, 0.37, 1, 1, 16),
            (0.33, 83, 2, 8.9, 2.0, 1, 1, 2),
            (0.054, 345, 2, 0.36, 1.3, 1, 1, 2),
            (0.027, 345, 3, 9.7, 0.85, 1, 1, 2),
        ],
    ),
    "hist_gradient_boosting": (
        "learning_rate max_iter early_stopping max_leaf_nodes min_samples_leaf max_features "
        "l2_regularization",
        [
            (0.19, 29, False, 12, 5, 0.26, 0.026),
            (0.11, 79, False, 8, 3, 0.33, 0.11),
            (0.33, 15, False, 19, 10, 0.54, 4.7),
            (0.23, 133, False, 3, 2, 0.12, 0.068),
            (0.16, 123, False, 5, 35, 0.19, 19.0),
            (0.093, 147, False, 2, 1, 0.47, 0.45),
        ],
    ),
    "gradient_boosting": (
        "learning_rate n_estimators max_depth min_samples_leaf max_features subsample",
        [
            (0.16, 49, 2, 2, 0.93, 0.55),
            (0.23, 17, 4, 1, 0.36, 0.51),
            (0.078, 84, 5, 32, 0.19, 0.94),
            (0.054, 142, 1, 1, 0.6, 0.97),
        ],
    ),
    "ada_boost": (
        "n_estimators learning_rate",
        [(35, 0.07), (14, 0.013), (22, 0.65), (89, 0.37), (143, 0.12)],
    ),
    "forest": (
        "max_features min_samples_leaf criterion max_samples",
        [
            (0.62, 7, "entropy", 0.63),
            (0.14, 1, "gini", 0.83),
            (0.5, 1, "entropy", 0.93),
            (0.26, 11, "entropy", 0.73),
            (0.085, 5, "gini", 0.61),
            (0.86, 1, "entropy", 0.43),
            (0.74, 3, "gini", 0.53),
        ],
    ),
    "tree": (
        "max_leaf_nodes min_samples_leaf criterion",
        [
            (9, 13, "gini"),
            (29, 2, "entropy"),
            (294, 1, "entropy"),
            (2, 9, "gini"),
            (92, 23, "gini"),
            (639, 46, "gini"),
            (433, 2, "gini"),
            (6, 27, "entropy"),
        ],
    ),
    "kernel_machine": (
        "C gamma epsilon",
        [
            (3.9, 0.0086, 0.12),
            (81.0, 0.069, 0.37),
            (6.4, 0.05, 0.17),
            (29.0, 0.0043, 0.007),
            (11.0, 0.55, 0.038),
            (18.0, 0.025, 0.018),
            (49.0, 0.2, 0.01),
        ],
    ),
    "linear_svm": ("C epsilon", [(0.099, 0.12), (0.048, 0.0033), (0.42, 0.038), (0.023, 0.012), (7.4, 0.37)]),
    "neighbors": (
        "n_neighbors weights p",
        [
            (32, "uniform", 2),
            (2, "distance", 2),
            (12, "distance", 2),
            (45, "uniform", 2),
            (17, "distance", 1),
            (2, "distance", 1),
            (63, "uniform", 1),
            (23, "uniform", 1),
        ],
    ),
    "logistic": ("C", [(0.57,), (660.0,), (0.01,), (0.21,), (12.0,)]),
    "ridge": ("alpha", [(0.041,), (9800.0,), (7.1,), (20.0,), (160.0,)]),
    "lasso": (
        "alpha l1_ratio",
        [
            (0.0025, 0.42),
            (0.25, 0.21),
            (0.00044, 0.17),
            (0.044, 0.8),
            (0.0079, 0.31),
            (0.00014, 0.63),
            (0.0014, 0.7),
        ],
    ),
    "penalized": ("alpha", [(0.0021,), (0.88,), (1.8e-06,), (0.00028,), (0.0057,), (3.7e-05,)]),
    "mlp": (
        "hidden_layer_sizes alpha learning_rate_init",
        [
            ((16,), 0.045, 0.0025),
            ((64,), 0.98, 0.019),
            ((64,), 0.0021, 0.00048),
            ((32, 32), 0.0098, 0.001),
            ((100, 100), 4.5, 0.0004),
            ((16,), 2.1e-05, 0.0012),
            ((100, 100), 9.8e-05, 0.003),
            ((200,), 0.00045, 0.0063),
        ],
    ),
}
