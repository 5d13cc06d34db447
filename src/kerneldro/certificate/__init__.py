"""The check of every answer, on the user's own loss, rows and constraints.

For the problem min over θ, max over Q in the ball, of E_Q l(θ, z), it finds an upper and a lower
bound by weak duality. It imports no solver, so a solver's mistake cannot make a bound false. Start
at `bounds.py`.
"""
