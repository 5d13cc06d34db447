"""The solvers. They only propose answers, which `certificate/` then checks.

Every solver takes some case of one problem:

    min over θ,  max over Q in the ball of radius η around P,  of  E_Q l(θ, z).

P has the weights p on the data's rows, and on a finite support Q has the weights q on the points
z_j. A solver works in preconditioned coordinates x, with θ = origin + basis·x.

A solve passes through `request.py`, `batches.py` and `solving.py`. There `routes.py` picks a
solver, `certifying.py` bounds its candidate, and `result.py` makes the `Solution`.
"""
