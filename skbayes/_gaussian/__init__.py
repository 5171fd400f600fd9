"""The Gaussian algebra that every estimator stands on."""
