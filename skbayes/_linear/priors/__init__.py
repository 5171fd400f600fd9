"""One file for each prior over the coefficients."""
