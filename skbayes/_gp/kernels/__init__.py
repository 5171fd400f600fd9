"""Fast kernels for the solvers, and their translation from and to scikit-learn's."""
