"""The Gaussian process behind the surrogates, and the warps of its outputs."""
