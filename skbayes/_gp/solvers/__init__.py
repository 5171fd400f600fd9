"""Ways to do the algebra of a Gaussian process. Each follows the contract in ``base``."""
