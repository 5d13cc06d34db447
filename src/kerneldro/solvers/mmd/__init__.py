"""Solvers for large problems in an MMD ball on a finite support.

With the Gram matrix K, the ball is the weights q on the simplex with (q − p)ᵀK(q − p) ≤ η². By the
duality of Zhu et al. (2021), its worst case is the least of max_j (l_j − f(z_j)) + Σ_j p_j·f(z_j) +
η‖f‖ over functions f of the kernel's space. The best f plus that maximum is the majorant: it lies
above every loss, and touches those that get weight.

Few points get weight, and each solver here uses that.
"""
