"""Bayesian estimators that follow scikit-learn's contract."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "BayesSearchCV": "_search._estimator",
    "BayesianLinearRegressor": "_linear",
    "BayesianOptimizer": "_optimize._optimizer",
    "Categorical": "_optimize._dimensions",
    "FeatureGPRegressor": "_gp_regressor",
    "Gaussian": "_gaussian._distribution",
    "Integer": "_optimize._dimensions",
    "Real": "_optimize._dimensions",
    "ThompsonBandit": "_bandit._estimator",
    "minimize": "_optimize._minimize",
    "simplest_tied": "_search._ties",
    "simulate_bandit": "_bandit._simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skbayes' has no attribute {name!r}")
    return getattr(import_module(f"skbayes.{_HOMES[name]}"), name)
