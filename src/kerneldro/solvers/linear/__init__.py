"""Linear programs, for piecewise-linear losses."""
