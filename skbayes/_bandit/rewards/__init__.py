"""One file for each reward model. Each follows the contract in ``base``."""
