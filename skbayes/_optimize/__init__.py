"""Bayesian optimisation behind ask and tell. It knows no cross-validation."""
