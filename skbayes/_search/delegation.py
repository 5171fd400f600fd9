"""What a search hands on to its models: tags, routing and predictions."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from sklearn.utils.metadata_routing import MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbayes._search.blend import Blend, has_quantiles
from skbayes._search.lineup import Lineup, is_list, models_of
from skbayes._search.sklearn_private import BaseSearchCV
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage


def _passes_on(method: str) -> Callable[..., Any]:
    """Return a method of the search that hands its keywords on to the winner, or to the ensemble."""

    def is_available(search: DelegatingSearch) -> bool:
        try:
            getattr(super(DelegatingSearch, search._with_one_model()), method)
        except AttributeError as error:  # Its cause says what is missing, and available_if wraps it again.
            raise error.__cause__ or error from None
        return hasattr(search._blend(), method) if hasattr(search, "ensemble_") else True

    def call(self: DelegatingSearch, X: Any, **params: Any) -> Any:
        check_is_fitted(self)
        check_is_fitted(self, "best_estimator_", msg="This %(name)s has no fitted winner: see what fit said.")
        if hasattr(self, "ensemble_"):
            return getattr(self._blend(), method)(X, **params)
        if params:
            return getattr(self.best_estimator_, method)(X, **params)
        return getattr(super(DelegatingSearch, self), method)(X)

    call.__name__, call.__qualname__ = method, f"BayesSearchCV.{method}"
    call.__doc__ = f"""Call ``{method}`` on the winner, or on the blend if there is an ensemble.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        **params : dict
            Passed on, such as ``return_std=True``.

        Returns
        -------
        ndarray
            Or whatever else the estimator returns for these keywords.
        """
    return available_if(is_available)(call)


def _gives_quantiles(search: DelegatingSearch) -> bool:
    if hasattr(search, "best_estimator_"):
        has_some = hasattr(search._blend(), "predict_quantiles")
    else:
        has_some = bool(search.refit) and any(
            map(has_quantiles, models_of(search._lineup() or search.estimator))
        )
    if not has_some:
        raise AttributeError(
            "Intervals need a refitted model that has them, such as FeatureGPRegressor. With a list of "
            "models that has one, ensemble=True gives them whichever model wins."
        )
    return True


class DelegatingSearch(BaseSearchCV):
    """The methods of ``BayesSearchCV`` that ask its models: the list before ``fit``, and the blend after."""

    def _lineup(self) -> Lineup | None:
        return Lineup.of(self.estimator) if is_list(self.estimator) else None

    def _with_one_model(self) -> DelegatingSearch:
        """Return the search as scikit-learn's own methods can read it: of a list, with one model."""
        if not is_list(self.estimator):
            return self
        search = copy.copy(self)
        search.estimator = Lineup.of(self.estimator).first
        return search

    def __sklearn_tags__(self) -> Any:
        return super(DelegatingSearch, self._with_one_model()).__sklearn_tags__()

    def _get_scorers(self) -> Any:
        return super(DelegatingSearch, self._with_one_model())._get_scorers()

    def get_metadata_routing(self) -> Any:
        """Return the routing of metadata to the models, the scorer and the splitter.

        Returns
        -------
        MetadataRouter
            As that of ``GridSearchCV``.
        """
        router = super(DelegatingSearch, self._with_one_model()).get_metadata_routing()
        for name, model in list(lineup.models.items())[1:] if (lineup := self._lineup()) else []:
            router.add(method_mapping=MethodMapping().add(caller="fit", callee="fit"), **{name: model})
        return router

    predict = _passes_on("predict")
    predict_proba = _passes_on("predict_proba")
    predict_log_proba = _passes_on("predict_log_proba")
    decision_function = _passes_on("decision_function")

    def _blend(self) -> Blend:
        members = getattr(self, "ensemble_", None) or [{"weight": 1.0, "estimator": self.best_estimator_}]
        return Blend(members, *getattr(self, "_spread", ()))

    @available_if(_gives_quantiles)
    def predict_interval(self, X: Any, coverage: float = 0.95, **params: Any) -> Array:
        """Predict a central interval for each row, if the winner or a model of the blend has intervals.

        A blend takes those of its members that have them, and moves them to its own prediction.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        coverage : float, default=0.95
            The probability that the interval holds.
        **params : dict
            Passed on, such as ``include_noise=False``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper ends.
        """
        upper = check_coverage(coverage)
        return self.predict_quantiles(X, [1 - upper, upper], **params)

    @available_if(_gives_quantiles)
    def predict_quantiles(self, X: Any, quantiles: Any, **params: Any) -> Array:
        """Predict quantiles of each row's target, in the same way as ``predict_interval``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels between 0 and 1.
        **params : dict
            Passed on, such as ``include_noise=False``.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The quantiles. If ``quantiles`` is one number, the last axis is left out.
        """
        check_is_fitted(self, "best_estimator_")
        return self._blend().predict_quantiles(X, quantiles, **params)
