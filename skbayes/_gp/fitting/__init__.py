"""Learning the hyperparameters: their priors, evidence maximisation, restarts and calibration."""
