"""Hyperparameter search: racing over folds, scheduling, checkpoints and the report."""
