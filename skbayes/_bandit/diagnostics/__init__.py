"""The history that a bandit keeps to check itself, and the warnings that it draws from it."""
