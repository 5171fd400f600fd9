"""The conjugate gradient solver, which never holds the kernel matrix."""
