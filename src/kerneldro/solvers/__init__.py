"""Solvers propose, and one certificate judges. `routes.py` says which solver takes what."""
