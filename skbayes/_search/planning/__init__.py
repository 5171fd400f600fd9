"""Deciding which fit to run next."""
