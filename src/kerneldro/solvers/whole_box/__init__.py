"""MMD-DRO over every distribution on a box.

By the duality of Zhu et al. (2021), the worst case is the least of sup_z (l(θ, z) − f(z)) + E_P f +
η‖f‖ over functions f of the kernel's space, with z anywhere in the box. That is a semi-infinite
program. `exchange.py` solves it on ever more points, `peaks.py` finds the next ones, and `proof.py`
bounds the supremum.
"""
