"""Cutting planes on the weights, for second stages, integer variables and risk limits.

The problem is to minimise max over q in the ball of Σ_j q_j·l(θ, z_j), subject to limits of the
same form. A master problem keeps only the weights found so far, so its value is a lower bound. The
worst weights at its θ give an upper bound, and join the master. This is Kelley's (1960) method, and
with second stages it is Benders decomposition.

Start at `decision.py`, and then read `rounds.py`.
"""
