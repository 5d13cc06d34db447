"""Convex losses l(θ, z), one family a file."""
