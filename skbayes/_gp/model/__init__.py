"""The model of one output: its kernel and its noise, with the priors, bounds and starts of their search."""
