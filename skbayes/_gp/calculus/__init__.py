"""Slopes and integrals of a fitted Gaussian process."""
