"""Transformers that give a linear model non-linear features. Their public home is ``skbayes.features``."""
