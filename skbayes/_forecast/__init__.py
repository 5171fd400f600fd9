"""``BayesianForecaster``: from a long frame to the terms of a model, and from its forecasts back."""
