"""Boosting rounds for free: one fit of a booster gives its score at many numbers of rounds."""
