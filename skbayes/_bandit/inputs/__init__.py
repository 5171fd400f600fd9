"""Checks of what users pass, quick enough to run on every single decision."""
