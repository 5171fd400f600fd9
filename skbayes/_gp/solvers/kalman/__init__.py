"""The Kalman solver, for Markov kernels on one column."""
