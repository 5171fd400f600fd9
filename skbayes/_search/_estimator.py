"""``BayesSearchCV``: arguments in, fitted attributes out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from skbayes._optimize._acquisition import ACQUISITIONS, DEFAULT_ACQUISITION
from skbayes._search._folds import Split, Workload
from skbayes._search._history import History, record_history
from skbayes._search._results import ResultTable
from skbayes._search._run import Run
from skbayes._search._sklearn import (
    BaseSearchCV,
    FitTasks,
    Interval,
    StrOptions,
    check_method_params,
    fit_context,
    named_scorers,
    report_fit_failures,
)
from skbayes._search._summary import SearchSummary, summarize
from skbayes._typing import Seed

MAX_N_ITER = 1_000_000


class BayesSearchCV(BaseSearchCV):
    """Search an estimator's parameters by Bayesian optimisation, in the place of ``GridSearchCV``.

    A grid of at most ``n_iter`` points is run whole, exactly as ``GridSearchCV`` runs it. In a larger
    space a Gaussian process proposes ``n_iter`` candidates, and those that fall behind on their first
    folds are stopped. The winner is always scored on every fold.

    Parameters
    ----------
    estimator : estimator
        The model to tune.
    param_grid : dict or list of dicts
        Each dict is a branch, and maps a parameter's name to a list, tuple, range or array of choices,
        a frozen ``scipy.stats`` distribution, or a :class:`Real`, :class:`Integer` or
        :class:`Categorical`.
    n_iter : int, default=50
        The number of candidates, at most a million.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the proposals. With the same number of workers, a seed gives the same search.
    scoring : str, callable, list, tuple, dict or None, default=None
        As in ``GridSearchCV``. Of several metrics, the search follows the one that ``refit`` names, or
        else the first.
    n_jobs : int or None, default=None
        The number of fits that run at once, through joblib.
    refit : bool, str or callable, default=True
        As in ``GridSearchCV``. If a callable picks a stopped candidate, that one is scored on its other
        folds and the callable is asked again. See :func:`simplest_tied`.
    cv : int, splitter, iterable or None, default=None
        As in ``GridSearchCV``. The folds are drawn once.
    verbose : int, default=0
        1 shows a progress bar with the best score so far; 2 and above print each fit.
    pre_dispatch : int or str, default="2*n_jobs"
        The most fits that are handed to the workers at once.
    error_score : "raise" or float, default=np.nan
        The score of a fit that fails, or whose score is not finite.
    return_train_score : bool, default=False
        Add the training scores to ``cv_results_``.
    racing : bool, default=True
        Stop candidates that are unlikely to win. If False, each runs on every fold.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        How the next candidate is chosen: by expected improvement, probability of improvement, an
        upper confidence bound, or a draw from the surrogate.
    initial_params : dict or list of dicts, default=None
        Settings to try first. They must lie in the space; a parameter that is left out has the
        estimator's own value.
    tol : float, default=None
        End the search once no setting can plausibly gain more than this, in units of the score.
    max_time : float, default=None
        Start no fit after this many seconds, except to complete a winner and to refit it. The search
        then favours cheap candidates, so ``random_state`` no longer fixes it.
    callback : callable, default=None
        Called for each finished candidate with a dict of ``params``, ``score``, ``status`` ("complete",
        "stopped" or "failed"), ``n_splits_evaluated``, ``n_finished``, ``best_score``, ``best_params``
        and ``seconds``. Returning True ends the search.
    checkpoint : path, default=None
        A file that gets each result at once, and from which the same search goes on. In a folder, each
        search keeps a file of its own.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in ``GridSearchCV``. Unless the grid ran whole, ``n_splits_evaluated`` counts each candidate's
        folds. A stopped candidate has NaN in the splits that did not run, and its means are estimates
        that stay below the winner's.
    best_estimator_ : estimator
        The winner, fitted on all the data. Only with ``refit``.
    best_score_ : float
        The winner's mean score over all folds. Selection makes it too high: see :meth:`summary`.
    best_params_ : dict
        The winner's parameters.
    best_index_ : int
        The winner's row in ``cv_results_``.
    share_in_play_ : float
        The share of the space that confidence bounds have not ruled out. Not for a grid that ran whole.
    scorer_ : callable or dict
        The scorer, or one per metric.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that refitting took.
    multimetric_ : bool
        Whether there are several metrics.
    feature_names_in_ : ndarray of str
        The column names, where ``best_estimator_`` has them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skbayes import BayesSearchCV, Real
    >>> X, y = load_iris(return_X_y=True)
    >>> space = {"C": Real(0.01, 100, prior="log-uniform"), "kernel": ["linear", "rbf"]}
    >>> search = BayesSearchCV(SVC(), space, n_iter=15, random_state=0).fit(X, y)
    >>> bool(search.best_score_ > 0.97)
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "param_grid": [dict, list],
        "n_iter": [Interval(Integral, 1, MAX_N_ITER, closed="both")],
        "random_state": ["random_state", np.random.Generator],
        "racing": ["boolean"],
        "acquisition": [StrOptions(set(ACQUISITIONS))],
        "initial_params": [dict, list, tuple, None],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "callback": [callable, None],
        "checkpoint": [str, os.PathLike, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        n_iter: int = 50,
        random_state: Seed = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        racing: bool = True,
        acquisition: str = DEFAULT_ACQUISITION,
        initial_params: Any = None,
        tol: float | None = None,
        max_time: float | None = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(
            estimator=estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_grid = param_grid
        self.n_iter = n_iter
        self.random_state = random_state
        self.racing = racing
        self.acquisition = acquisition
        self.initial_params = initial_params
        self.tol = tol
        self.max_time = max_time
        self.callback = callback
        self.checkpoint = checkpoint

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> BayesSearchCV:
        """Run the search, and refit the winner.

        After Ctrl-C, ``cv_results_`` and ``best_params_`` describe the work that was finished.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like, default=None
            The targets.
        **params : dict
            Passed on to the estimator, the scorer and the splitter, as ``GridSearchCV`` does.

        Returns
        -------
        BayesSearchCV
            This search.
        """
        scorer, _ = self._get_scorers()
        X, y = indexable(X, y)
        params = check_method_params(X, params=params)
        routed = self._get_routed_params_for_fit(params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        workload = Workload(
            clone(self.estimator),
            X,
            y,
            routed.splitter.split,
            scorer=scorer,
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
            return_train_score=self.return_train_score,
            error_score=self.error_score,
            verbose=self.verbose,
        )
        tasks = FitTasks(self, X, y, params.get("sample_weight"))
        run = Run(self, workload, splitter, _draw_folds(splitter, X, y, routed.splitter.split), tasks)
        try:
            with run.searching():
                report_fit_failures(run.table().fits, self.error_score)
                self._store(run, *self._choose(run, can_finish=not run.scheduler.halted))
        except KeyboardInterrupt:
            if run.ledger.results:
                self._store(run, *self._choose(run, can_finish=False))
            raise
        if self.refit:
            self._refit(workload, tasks)
        tasks.end()
        return self

    def _choose(self, run: Run, can_finish: bool) -> tuple[ResultTable, dict[str, Any], int | None]:
        """Return the results and the row of the winner, which is a complete candidate."""
        while True:
            table = run.table()
            results = run.cv_results(table)
            if (table.is_multimetric and not self.refit) or not table.is_complete.any():
                return table, results, None
            metric = self.refit if table.is_multimetric else "score"
            index = self._select_best_index(self.refit, metric, results)
            if table.is_complete[index]:
                return table, results, index
            if not can_finish:
                index = self._select_best_index(
                    self.refit, metric, run.cv_results(run.table(complete_only=True))
                )
                return table, results, np.flatnonzero(table.is_complete)[index]
            run.scheduler.finish([table.candidates[index]])

    def _store(self, run: Run, table: ResultTable, results: dict[str, Any], index: int | None) -> None:
        # An earlier fit's winner must not outlive its results.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.n_splits_ = len(run.splits)
        self.multimetric_ = table.is_multimetric
        self.scorer_ = named_scorers(run.workload.arguments["scorer"])
        self.cv_results_ = results
        self._history = record_history(run, table)
        if index is not None:
            self.best_index_ = index
            self.best_params_ = results["params"][index]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{self._history['metric']}"][index]
        if not run.is_whole_grid:
            self.share_in_play_ = self._read_history().share_in_play()

    def _refit(self, workload: Workload, tasks: FitTasks) -> None:
        estimator = clone(workload.estimator).set_params(**clone(self.best_params_, safe=False))
        data = (workload.X,) if workload.y is None else (workload.X, workload.y)
        start = time.time()
        with tasks.refit(estimator):
            estimator.fit(*data, **workload.arguments["fit_params"])
            self.refit_time_ = time.time() - start
            self.best_estimator_ = estimator
            if hasattr(estimator, "feature_names_in_"):
                self.feature_names_in_ = estimator.feature_names_in_

    def _read_history(self) -> History:
        check_is_fitted(self, "cv_results_")
        return History(self._history, self.cv_results_, getattr(self, "best_index_", None))

    def summary(self) -> SearchSummary:
        """Report what the search found and how far to trust it, at no extra fits.

        Returns
        -------
        SearchSummary
            Shows as text or HTML, and has these attributes.

            - ``best_score``: the winner's mean score over the folds.
            - ``corrected_score``, ``corrected_interval``: the same without the optimism of selection,
              and its 95% interval. NaN with a single split.
            - ``tied``: the rows of ``cv_results_`` that are statistically tied with the best.
            - ``importance``: each parameter's share of the variation in the score.
            - ``edges``: "low" or "high" for each parameter whose best value ends its range.
            - ``failures``: the number of failed fits by cause.
            - ``n_fits``, ``n_fits_saved``: the fits that ran, and those that racing spared.
            - ``share_in_play``, ``plausible_gain``, ``more_search_may_pay``: what is left to find.
        """
        return summarize(self._read_history())


def _draw_folds(splitter: Any, X: Any, y: Any, split_params: dict[str, Any]) -> list[Split]:
    n_splits = splitter.get_n_splits(X, y, **split_params)
    splits = [Split(*rows) for rows in splitter.split(X, y, **split_params)]
    if len(splits) != n_splits:
        raise ValueError(
            "cv.split and cv.get_n_splits return inconsistent results. "
            f"Expected {n_splits} splits, got {len(splits)}."
        )
    if not splits:
        raise ValueError(
            "No fits were performed. Was the CV iterator empty? Pass cv as a list, to use it again."
        )
    return splits
