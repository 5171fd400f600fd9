"""Thompson sampling: the estimator, one file per reward model, and ways to evaluate a policy."""
