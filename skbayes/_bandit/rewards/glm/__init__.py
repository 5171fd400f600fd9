"""The generalised linear model over all arms, from its likelihoods and its prior to its fit."""
