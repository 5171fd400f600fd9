"""Checkpoints, and the checks that tie one to its search."""
