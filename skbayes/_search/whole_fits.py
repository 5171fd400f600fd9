"""One fit of our GP to all rows, whose left-out predictions can stand in for its fits to the folds.

The result has the key "left_out", with a result for each fold. Each of those is marked "is_left_out".
"""

from __future__ import annotations

import math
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
from skbayes._search.ledger import FoldResult, Job, Ledger, seconds_of, whole_job
from skbayes._search.predictions import PredictionScorer
from skbayes._search.sklearn_private import check_method_params, n_rows, reads_only, take_rows
from skbayes._utils.hurry import time_allowed

FOLDS_SHARE = 0.45  # The real folds run too, if they take no more than this share of the time that is left.
FOLD_POWER = 2  # A GP's fit takes about this power of its number of rows.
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


class WholeFits:
    """Reads the fits to all rows in a search's ledger."""

    def __init__(self, ledger: Ledger, splits: list[Split], X: Any) -> None:
        self.results, self.n_folds = ledger.results, len(splits)
        self.training_share = len(splits[0].train) / n_rows(X)

    def candidates(self) -> list[int]:
        return [job.candidate for job, result in self.results.items() if "left_out" in result]

    def _of(self, job: Job) -> FoldResult:
        return self.results.get(whole_job(job.candidate, self.n_folds), {})

    def stand_in(self, job: Job, seconds_left: float, n_workers: int) -> FoldResult | None:
        """Return a fold's result from the fit to all rows, if there is one and no time for the real folds."""
        if "left_out" not in (whole := self._of(job)):
            return None
        jobs = (Job(job.candidate, fold) for fold in range(self.n_folds))
        done = [self.results[other] for other in jobs if other in self.results]
        seconds = (
            np.mean(list(map(seconds_of, done)))
            if done
            else seconds_of(whole) * self.training_share**FOLD_POWER
        )
        has_time = seconds * math.ceil((self.n_folds - len(done)) / n_workers) < seconds_left * (
            1 if done else FOLDS_SHARE
        )
        is_real = has_time and not any("is_left_out" in result for result in done)
        return None if is_real else whole["left_out"][job.fold]

    def for_blend(self, job: Job, result: FoldResult) -> FoldResult:
        """Return a fold's result with the predictions by which to weigh the fit to all rows.

        A fold's model understates that fit. Its own left-out predictions flatter it, since its
        hyperparameters have seen the rows. So it gets the mean of the two.
        """
        if "left_out" not in (whole := self._of(job)) or "predictions" not in result:
            return result
        return result | {
            "predictions": (result["predictions"] + whole["left_out"][job.fold]["predictions"]) / 2
        }
