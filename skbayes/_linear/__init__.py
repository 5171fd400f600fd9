"""Bayesian linear regression: summaries of rows, one file per prior, and the estimator."""

from skbayes._linear._estimator import BayesianLinearRegressor

__all__ = ["BayesianLinearRegressor"]
