"""One model over all arms, for rewards that share something: periods, arm features, or a common level."""
