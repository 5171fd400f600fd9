"""Gaussian processes. ``regressor`` checks the input, and ``latent`` runs the fitting and a solver."""
