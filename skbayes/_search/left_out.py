"""One fit of our GP to all rows, whose left-out predictions can stand in for its fits to the folds.

The result has the key "left_out", with a result for each fold. Each of those is marked "is_left_out".
"""

from __future__ import annotations

import time
import traceback
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier

from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._search.ensemble import blended_rows, for_all_classes, response_method
from skbayes._search.folds import Split, Workload
from skbayes._search.ledger import FoldResult
from skbayes._search.predictions import PredictionScorer
from skbayes._search.sklearn_private import check_method_params, reads_only, take_rows
from skbayes._utils.hurry import time_allowed

SHUFFLING = "ShuffleSplit StratifiedShuffleSplit RepeatedKFold RepeatedStratifiedKFold"


def draws_rows_at_random(splitter: Any) -> bool:
    """Tell whether folds test on rows like those they train on, as leaving one out does."""
    if type(splitter) in (model_selection.KFold, model_selection.StratifiedKFold):
        return bool(splitter.shuffle)
    return any(type(splitter) is getattr(model_selection, name) for name in SHUFFLING.split())


def can_leave_out(workload: Workload, params: dict[str, Any]) -> bool:
    """Tell whether a candidate's left-out predictions give all that a fold's result must hold."""
    model, arguments = workload.configured(params), workload.of(params).arguments
    if type(model) not in (FeatureGPClassifier, FeatureGPRegressor) or model.features is not None:
        return False
    fit_params = arguments["fit_params"]
    return (
        np.ndim(workload.y) == 1
        and model.kernel is None
        and not arguments["return_train_score"]
        and fit_params.keys() <= {"sample_weight"}
        and bool(np.all(np.asarray(fit_params.get("sample_weight", 1)) > 0))
        and reads_only(arguments["scorer"], {"predict", response_method(model)})
    )


def run_whole(workload: Workload, *splits: Split, parameters: dict[str, Any], seconds: float) -> FoldResult:
    """Fit to all rows, if possible within so many seconds, and score each fold's rows as left out."""
    arguments, model, start = workload.arguments, workload.configured(parameters), time.monotonic()
    result: FoldResult = {"score_time": 0.0, "fit_error": None, "test_scores": np.nan}
    with workload.context():
        try:
            with time_allowed(seconds):
                workload.of(parameters).fit_whole(model)
            predictions = model._predict_left_out()
        except Exception:  # The folds then run, and report what is wrong.
            return result | {"fit_time": time.monotonic() - start, "fit_error": traceback.format_exc()}
        result["fit_time"] = time.monotonic() - start
        classes, method, folds = model.classes_ if is_classifier(model) else None, response_method(model), []
        for split in splits:
            score_params = check_method_params(
                workload.X, params=arguments["score_params"], indices=split.test
            )
            y_test, tested = take_rows(workload.y, split.test), predictions[split.test]
            score = PredictionScorer(
                arguments["scorer"], y_test, classes, method, score_params, arguments["error_score"]
            )
            kept = for_all_classes(tested[blended_rows(len(tested))], classes, np.unique(workload.y))
            fold = {"test_scores": score(tested), "predictions": kept, "method": method, "is_left_out": True}
            folds.append(result | fold | {"fit_time": result["fit_time"] / len(splits)})
    return result | {"left_out": folds, "model": model}
