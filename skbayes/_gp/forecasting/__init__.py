"""The fit of a series with its events and its zeros, alone or among others, and its forecasts."""
