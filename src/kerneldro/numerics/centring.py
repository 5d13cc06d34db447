"""A point well inside a polyhedron and near a target, and axes in which the set is round there."""

import math

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.accurate import whitener

MOST_STEPS = 400
#: A tracked residual loses its digits, so one call shrinks it by at most this.
MOST_SHRINK = 1e-8


def barrier_centre(
    normals: Array, slacks: Array, rows: Array, residual: Array
) -> tuple[Array, Array]:
    """Roughly minimise ‖residual + rows·x‖²/(2μ) − Σ ln(slacks − normals·x).

    μ falls to 1, or until the constraints alone keep the residual from falling. Returns x, and axes
    in which that function's Hessian is the identity. All is kept in those axes, step by step, since
    the set may be 1e-12 as thin as it is long.
    """
    x, axes = np.zeros(rows.shape[1]), np.eye(rows.shape[1])
    root_mu = max(1.0, float(np.linalg.norm(residual)))
    least = max(1.0, MOST_SHRINK * root_mu)
    for _ in range(MOST_STEPS):
        change = whitener(np.vstack([rows / root_mu, normals / slacks[:, None]]))
        axes, rows, normals = axes @ change, rows @ change, normals @ change
        step = -(residual @ rows / root_mu**2 + (1 / slacks) @ normals)
        used = normals @ step / slacks
        length = min(1.0, 0.8 / max(used.max(initial=0), 1e-300))
        x, residual = x + length * axes @ step, residual + length * rows @ step
        slacks = slacks * (1 - length * used)
        if step @ step < 0.25:
            if root_mu <= max(least, math.hypot(*residual) / 30):
                break
            root_mu = max(root_mu / 10, least)
    return x, axes
