"""Fit a Gaussian process to class labels, with the solvers of regression."""
