"""Floating point, coordinates, and the outside solvers. Nothing here knows a loss or a ball."""
