"""``BayesSearchCV``: arguments in, fitted attributes out."""

from __future__ import annotations

import copy
import os
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from skbayes._optimize.acquisition import ACQUISITIONS, DEFAULT_ACQUISITION
from skbayes._optimize.space.rules import Allowed, AtMost, Sum
from skbayes._search.delegation import DelegatingSearch
from skbayes._search.ensemble import check_ensemble
from skbayes._search.folds import Split, Workload
from skbayes._search.goals import TIMES, Goals
from skbayes._search.ledger import MAX_N_ITER, has_failed, whole_job
from skbayes._search.lineup import choose_model, models_of
from skbayes._search.members import fit_members, learn_spread
from skbayes._search.planning.start import as_list
from skbayes._search.reporting.edges import find_edges
from skbayes._search.reporting.history import History, record_history, warn_of_unscored_folds
from skbayes._search.reporting.summary import SearchSummary, metric_name, summarize
from skbayes._search.results import ResultTable
from skbayes._search.run import Run
from skbayes._search.sklearn_private import (
    BaseSearchCV,
    FitCallbacks,
    Interval,
    StrOptions,
    check_method_params,
    fit_context,
    named_scorers,
    report_fit_failures,
    requesting_scorer,
)
from skbayes._search.validation import advice_on_text, check_classes, report_no_score
from skbayes._search.winner import (
    choose_winner,
    wants_winner,
    warn_if_incomplete,
    warn_if_infeasible,
)
from skbayes._utils.stored import Stored
from skbayes._utils.typing import Seed


class BayesSearchCV(Stored, DelegatingSearch):
    """Search an estimator's parameters by Bayesian optimisation, in the place of ``GridSearchCV``.

    With no space, it searches :func:`default_space`, and the estimator's own settings are a candidate.
    A grid of at most ``n_iter`` points is run whole, exactly as ``GridSearchCV`` runs it. In a larger
    space a Gaussian process proposes ``n_iter`` candidates, and those that fall behind on their first
    folds are stopped. The winner is scored on every fold, unless ``max_time`` is too short for that.

    Parameters
    ----------
    estimator : estimator or list
        The model to tune, or several to choose among, such as :func:`default_models`. An entry of the list
        is a model, which gets its default space if it has one, or a pair of a model and its space. The
        parameter "model" then names each candidate's model, by the class of its last step.
    param_grid : "auto", dict or list of dicts, default="auto"
        Each dict is a branch, and maps a parameter's name to a list, tuple, range or array of choices,
        a ``scipy.stats`` distribution, or a :class:`Real`, :class:`Integer` or
        :class:`Categorical`. A booster's rounds, if they are given as a range, are read off its learning
        curve, at the cost of one fit. A dict of choices maps each to the parameters that apply only with it.
        With a list of models, it is "auto" or a list of one space for each.
    n_iter : int or None, default=50
        The number of candidates, at most a million. None goes on until ``max_time``, and chooses by
        expected gain per second.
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
        As in ``GridSearchCV``. The folds are drawn once. A fold that no candidate can score is left out
        of the means, with a warning. With a list of models, None or a number shuffles the rows first.
    verbose : int, default=0
        1 shows a progress bar with the best score so far; 2 and above print each fit.
    pre_dispatch : int or str, default="2*n_jobs"
        The most fits that are handed to the workers at once.
    error_score : "raise" or float, default=np.nan
        The score of a fit that fails, or whose score is not finite. If no candidate has a finite score,
        there is no winner: ``fit`` raises an error, or for a grid that ran whole warns.
    return_train_score : bool, default=False
        Add the training scores to ``cv_results_``.
    racing : bool, default=True
        Stop candidates that are unlikely to win. If False, each runs on every fold.
    acquisition : {"ei", "pi", "ucb", "thompson"}, default="ucb"
        How the next candidate is chosen: by expected improvement, probability of improvement, an
        upper confidence bound, or a draw from the surrogate.
    initial_params : dict, fitted search or list of them, default=None
        Settings to try first. They must lie in the space; a parameter that is left out has the
        estimator's own value, or with "auto" the nearest in its range. ``{}`` is the estimator as it is,
        inside the space or not. Of a fitted search, which may have had other data or another space, the
        best candidates are tried first.
    tol : float, default=None
        End the search once no setting can plausibly gain more than this, in units of the score.
    max_time : float, default=None
        Aim to end, with the refit, after this many seconds. If no candidate can run on every fold in that
        time, the best one so far wins, with a warning. One fit and the refit always run. The search favours
        cheap candidates, so ``random_state`` no longer fixes it.
    callback : callable, default=None
        Called for each finished candidate with a dict of ``params``, ``score``, ``status`` ("complete",
        "stopped" or "failed"), ``n_splits_evaluated``, ``n_finished``, ``best_score``, ``best_params``
        and ``seconds``. Returning True ends the search.
    checkpoint : path, default=None
        A file that gets each result at once, and from which the same search goes on. In a folder, each
        search keeps a file of its own.
    verify_checkpoint : bool, default=True
        On resuming, run the cheapest stored fit again, and refuse the checkpoint if its score has changed.
        False resumes all the same.
    fit_timeout : float, default=None
        End a fit that runs longer than this many seconds, and count it as failed. The refit has no limit.
    ensemble : bool, default=False
        Predict with a weighted blend of the best candidates, chosen on their out-of-fold predictions.
    constraints : dict, default=None
        Maps a metric, "fit_time" or "score_time" to the ``(low, high)`` between which its mean over the
        folds must lie, with None for an open side. A metric is a key of ``scoring`` or a scorer's name. If
        no candidate meets them, a warning says so, and the nearest one wins.
    objectives : list of str, default=None
        Up to four such names, to search for the best trade-offs: metrics are maximised and times minimised.
        The winner is the best in the first, unless ``refit`` says otherwise.
    allowed : Sum, AtMost, callable or list of them, default=None
        What a candidate must meet. A function takes a dict of parameters and returns True or False. If
        at most ``n_iter`` points of a grid are allowed, those are run whole.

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
    ensemble_ : list of dicts
        With ``ensemble``, each member's ``weight``, ``index`` in ``cv_results_``, ``params``, fitted
        ``estimator`` and ``fold``, heaviest first. A booster joins with the model of each fold, and any other
        member has the fold None. The attributes that begin with ``best_`` describe the single winner.
    pareto_front_ : list of int
        With ``objectives``, the rows of ``cv_results_`` that meet the constraints and that no other row beats
        in every objective, best first in the first one.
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
    >>> search = BayesSearchCV(SVC(), n_iter=10, random_state=0).fit(X, y)
    >>> search.summary().gain >= 0
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "estimator": [*BaseSearchCV._parameter_constraints["estimator"], list, tuple],
        "param_grid": [dict, list, StrOptions({"auto"})],
        "n_iter": [Interval(Integral, 1, MAX_N_ITER, closed="both"), None],
        "random_state": ["random_state", np.random.Generator],
        "racing": ["boolean"],
        "acquisition": [StrOptions(set(ACQUISITIONS))],
        "initial_params": [dict, list, tuple, BaseSearchCV, None],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "callback": [callable, None],
        "checkpoint": [str, os.PathLike, None],
        "verify_checkpoint": ["boolean"],
        "fit_timeout": [Interval(Real, 0, None, closed="right"), None],
        "ensemble": ["boolean"],
        "constraints": [dict, None],
        "objectives": [list, tuple, None],
        "allowed": [Sum, AtMost, callable, list, tuple, None],
    }

    _history: dict[str, Any]
    refit_time_: float

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = "auto",
        *,
        n_iter: int | None = 50,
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
        verify_checkpoint: bool = True,
        fit_timeout: float | None = None,
        ensemble: bool = False,
        constraints: dict[str, tuple[float | None, float | None]] | None = None,
        objectives: Sequence[str] | None = None,
        allowed: Allowed = None,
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
        self.verify_checkpoint = verify_checkpoint
        self.fit_timeout = fit_timeout
        self.ensemble = ensemble
        self.constraints = constraints
        self.objectives = objectives
        self.allowed = allowed

    def __sklearn_clone__(self) -> BayesSearchCV:
        cloned = super().__sklearn_clone__()
        if any(isinstance(entry, BaseSearchCV) for entry in as_list(self.initial_params)):
            cloned.initial_params = self.initial_params  # A clone of an earlier search would know nothing.
        return cloned

    def set_params(self, **params: Any) -> BayesSearchCV:
        """Set parameters. As its own ``initial_params``, the search carries on from its present results.

        Parameters
        ----------
        **params : dict
            The new values, by name.

        Returns
        -------
        BayesSearchCV
            This search.
        """
        if params.get("initial_params") is self:  # A search that held itself could not be printed or cloned.
            params["initial_params"] = copy.copy(self).set_params(initial_params=None)
        return super().set_params(**params)

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score the winner, or the blend if there is an ensemble, with the search's own scorer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like, default=None
            The targets.
        **params : dict
            Passed on to the scorer, if metadata routing is on.

        Returns
        -------
        float
            The score.
        """
        search = copy.copy(self)
        search.refit = self._refit_rule()
        if hasattr(self, "ensemble_"):
            search.best_estimator_ = self._blend()
        return super(BayesSearchCV, search).score(X, y, **params)

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> BayesSearchCV:
        """Run the search, and refit the winner.

        After Ctrl-C or an exception, ``cv_results_`` and ``best_params_`` describe the finished work.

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
        goals = Goals(self.objectives, self.constraints, self._refit_rule())
        lineup = self._lineup()
        X, y = indexable(*(lineup.read_data(X, y) if lineup else (X, y)))
        params = check_method_params(X, params=params)
        scorer, full_scorer, routed = self._route(goals, params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        # In a sorted table, blocks of rows would mislead. One model keeps the folds of GridSearchCV.
        if lineup and isinstance(self.cv, Integral | None):
            splitter = type(splitter)(splitter.n_splits, shuffle=True, random_state=0)
        workload = Workload(
            clone(lineup or self.estimator),
            X,
            y,
            routed.splitter.split,
            scorer=full_scorer,
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
            return_train_score=self.return_train_score,
            error_score=self.error_score,
            verbose=self.verbose,
        )
        workload.fit_params_by_model = lineup.fit_params(routed) if lineup else {}
        splits = _draw_folds(splitter, X, y, routed.splitter.split)
        callbacks = FitCallbacks(self, X, y, params.get("sample_weight"))
        run = Run(self, workload, splitter, splits, callbacks, goals, scorer)
        check_classes(workload, splits, goals.refit)
        for model in models_of(workload.estimator) if self.ensemble else []:
            check_ensemble(model, run.space, y, workload.arguments["scorer"], splits, goals)
        try:
            with ExitStack() as stack:
                run.explore(stack)
                report_fit_failures(run.table().fits, self.error_score)
                table, results, index = choose_winner(run, can_finish=not run.was_cut_short)
                self._store_results(run, table, results, index)
                callbacks.end_search()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                run.ended_by = "interrupt"
            if run.has_started and not all(map(has_failed, run.ledger.results.values())):
                self._store_finished_work(run)
            elif run.has_started and isinstance(error, Exception):
                _add_advice(error, advice_on_text(workload.estimator, X))
            raise
        if index is None and wants_winner(run, table):
            report_no_score(workload, run.splits, self._history["failures"], run.is_whole_grid)
        warn_of_unscored_folds(run, table)
        warn_if_incomplete(table, index)
        warn_if_infeasible(table, results)
        if self.refit and index is not None:
            self._refit(run, table.candidates[index], callbacks)
        if self.ensemble and index is not None:
            start, self.ensemble_ = time.time(), fit_members(run, table, index)
            self._spread = learn_spread(run, table, self.ensemble_)
            self.refit_time_ += time.time() - start
        callbacks.end()
        return self

    def _route(self, goals: Goals, params: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Return the user's scorer, one with the goals' metrics too, and where each of ``params`` goes."""
        scorer, _ = self._get_scorers()
        weights: str | bool | None = None
        if params and goals.metrics and get_config()["enable_metadata_routing"]:
            # The user cannot set a request on a metric that is only named, so it gets the score's weights.
            used = self._get_routed_params_for_fit(params).scorer.score.get("sample_weight")
            weights = used is not None and next(name for name, value in params.items() if value is used)
        if self.scoring is None and goals.names[0] in get_scorer_names():
            scorer = requesting_scorer(goals.names[0], weights)
        full_scorer, router = goals.extend(scorer, self.error_score, weights), self
        if full_scorer is not scorer:
            router = copy.copy(self)
            router.scoring, router.refit = named_scorers(full_scorer), False
        return scorer, full_scorer, router._get_routed_params_for_fit(params)

    def _refit_rule(self) -> Any:
        """Return ``refit``. Where it is True but ``scoring`` has several metrics, the objectives name one."""
        metrics = [name for name in self.objectives or [] if name not in TIMES]
        is_single = self.scoring is None or isinstance(self.scoring, str)
        return metrics[0] if self.refit is True and metrics and not is_single else self.refit

    def _check_refit_for_multimetric(self, scores: Any) -> None:
        if self._refit_rule() is self.refit:
            super()._check_refit_for_multimetric(scores)

    def _store_finished_work(self, run: Run) -> None:
        """Keep the results of a search that an exception has ended, without hiding that exception."""
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            # The exception may have come from a callable refit, so first store the results with no winner.
            self._store_results(run, table := run.table(), run.cv_results(table), None)
            self._store_results(run, *choose_winner(run, can_finish=False))

    def _store_results(
        self, run: Run, table: ResultTable, results: dict[str, Any], index: int | None
    ) -> None:
        # Remove what an earlier fit stored, or its winner would remain beside the new results.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._spread = None, 1.0
        self.n_splits_ = len(run.splits)
        self.multimetric_ = table.is_multimetric and not run.has_added_metrics
        self.scorer_ = named_scorers(run.scorer)
        self.cv_results_ = results
        self._history = record_history(run, table)
        if index is not None:
            self.best_index_ = index
            self.best_params_ = results["params"][index]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{self._history['metric']}"][index]
        if self.objectives is not None:
            self.pareto_front_ = self._read_history().front()
        if not run.is_whole_grid:
            self.share_in_play_ = self._read_history().share_in_play()

    def _refit(self, run: Run, candidate: int, callbacks: FitCallbacks) -> None:
        job = whole_job(candidate, len(run.splits))
        estimator = run.models[job] if job in run.models else run.workload.configured(self.best_params_)
        start = time.time()
        with callbacks.refit(estimator):
            if job not in run.models:
                run.workload.of(self.best_params_).fit_whole(estimator)
            self.refit_time_ = time.time() - start
            self.best_estimator_ = run.models[job] = estimator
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
            Shows as text or HTML. ``to_frame()`` gives its table of parameters. It has these attributes.

            - ``metric``: the name of the metric that the scores are in.
            - ``leaderboard``: with a list of models, a table of each one's best score, its 95% interval, its
              share of the time and its weight in the blend. It is then the table of ``to_frame()``.
            - ``best_score``: the winner's mean score over the folds.
            - ``corrected_score``, ``corrected_interval``: the same without the optimism of selection,
              and its 95% interval. NaN with a single split.
            - ``gain``, ``gain_interval``: the winner's lead over the estimator's own settings, and its 95%
              interval. None unless the space is "auto" or ``initial_params`` has ``{}``.
            - ``meets_constraints``: whether the winner does.
            - ``tied``: the rows of ``cv_results_`` that are statistically tied with the best.
            - ``importance``: each parameter's share of the variation in the score.
            - ``edges``: "low" or "high" for each parameter whose best value ends its range, unless the
              estimator takes no value beyond it.
            - ``failures``: the number of failed fits by cause.
            - ``n_fits``, ``n_fits_saved``: the fits that ran, and those that racing spared.
            - ``share_in_play``, ``plausible_gain``, ``more_search_may_pay``: what is left to find.
            - ``ended_by``: "n_iter", "space" (no setting was left), "tol", "max_time", "callback",
              "interrupt" or "exception".
        """
        history = self._read_history()
        model = choose_model(self._lineup() or self.estimator, history.params[history.best_index])[0]
        edges = find_edges(history, model := getattr(self, "best_estimator_", model))
        members = getattr(self, "ensemble_", [])
        return summarize(history, metric_name(self, model, history.metric), edges, members)


def _add_advice(error: Exception, advice: str) -> None:
    """Put advice into an error's message, or below it if that is not plain text."""
    if advice and type(error) in (ValueError, TypeError):
        error.args = (f"{error}\n{advice}",)
    elif advice:
        error.add_note(advice)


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
