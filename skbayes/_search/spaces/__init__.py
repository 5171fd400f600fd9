"""Search spaces, and settings to start from, for the estimators that users tune most."""
