"""Feasibility and the two bounds, on the user's own loss, rows and constraints."""
