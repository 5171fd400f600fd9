"""``default_models``: the families that are worth trying on a raw table."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sklearn.pipeline import make_pipeline

from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._linear.classifier import BayesianLinearClassifier
from skbayes._linear.regressor import BayesianLinearRegressor
from skbayes._search.coded_labels import CodedLabels
from skbayes._utils.tables.transformer import TableEncoder

SUFFIXES = {"regression": "Regressor", "classification": "Classifier"}
FEW_LEVELS = 16  # Up to so many levels, trees gain from a column for each.
# Each family's library, the stem of its classes, and its options.
TREES: dict[str, tuple[str, dict[str, Any]]] = {
    "LGBM": ("lightgbm", {"verbose": -1, "n_jobs": 0}),  # With 0 it heeds the limit on OpenMP's threads.
    "CatBoost": ("catboost", {"verbose": 0, "allow_writing_files": False}),
    "XGB": ("xgboost", {}),
    "HistGradientBoosting": ("sklearn.ensemble", {}),
    "ExtraTrees": ("sklearn.ensemble", {}),
    "RandomForest": ("sklearn.ensemble", {}),
}


def default_models(task: str) -> list[Any]:
    """Return models of several families, each ready for a raw table, for ``BayesSearchCV`` to choose among.

    They are our GP and linear model, and scikit-learn's boosting, extra trees and random forest. LightGBM,
    CatBoost and XGBoost join if they are installed. The trees stand behind a :class:`TableEncoder`.

    Parameters
    ----------
    task : {"regression", "classification"}
        What the target is: an amount or a label.

    Returns
    -------
    list of estimators
        Unfitted, in the order in which the search starts them. Add or remove models as you like.

    Examples
    --------
    >>> from sklearn.svm import SVR
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skbayes import BayesSearchCV, TableEncoder, default_models
    >>> models = default_models("regression")
    >>> models[1]
    FeatureGPRegressor(random_state=0)
    >>> models.append(make_pipeline(TableEncoder(), StandardScaler(), SVR()))
    >>> search = BayesSearchCV(models, n_iter=None, max_time=60, ensemble=True)
    """
    if not isinstance(task, str) or task.lower() not in SUFFIXES:
        raise ValueError(f"task must be 'regression' or 'classification'; got {task!r}.")
    suffix = SUFFIXES[task.lower()]
    has_labels = suffix == "Classifier"
    trees = {}
    for stem, (library, options) in TREES.items():
        if find_spec(library) is not None:
            model = getattr(import_module(library), stem + suffix)(random_state=0, **options)
            pipeline = make_pipeline(TableEncoder(FEW_LEVELS, calendar=True), model)
            is_coded = has_labels and stem in ("CatBoost", "XGB")
            trees[stem] = CodedLabels(pipeline.steps) if is_coded else pipeline
    gp = (FeatureGPClassifier if has_labels else FeatureGPRegressor)(random_state=0)
    linear = (BayesianLinearClassifier if has_labels else BayesianLinearRegressor)()
    # A quick booster goes first, so that there is an answer if the GP takes too long. Then unlike models
    # come before like ones.
    quick = trees.pop("LGBM" if "LGBM" in trees else "HistGradientBoosting")
    unlike = [trees.pop(stem) for stem in ("CatBoost", "ExtraTrees") if stem in trees]
    return [quick, gp, *unlike, linear, *trees.values()]
