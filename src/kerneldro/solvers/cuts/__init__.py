"""Cuts on the weights, for second stages, whole numbers and risk limits."""
