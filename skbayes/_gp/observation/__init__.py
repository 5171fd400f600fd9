"""How the targets relate to the latent function: the choice of a likelihood, and its fit."""
