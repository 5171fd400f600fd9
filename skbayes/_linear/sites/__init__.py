"""Rows that no summary can stand for: the loop of sites over the weights, and what surrounds it."""
