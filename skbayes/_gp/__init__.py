"""Kernels as numbers, evidence maximisation, and one file per solver."""
