"""Click models: the probability that each shown row was looked at, its propensity."""
