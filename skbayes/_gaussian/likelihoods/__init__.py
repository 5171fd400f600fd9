"""Likelihoods: how a target relates to a latent Gaussian function. ``base`` holds the contract."""
