"""Bayesian linear regression: summaries of rows, one file per prior, and the estimator."""
