"""The Kullback-Leibler ball."""

import math
from typing import Any

import numpy as np
import scipy

from kerneldro.balls.divergence import DivergenceBall, Tilt
from kerneldro.inputs.checks import Array


class KLBall(DivergenceBall):
    """The weights q on the data with Σ q·ln(q/p) ≤ radius, where p is the data's weights.

    Parameters
    ----------
    radius
        At least 0. `solve_path` needs none.

    Raises
    ------
    ValueError
        For a radius that is negative or not finite.

    Examples
    --------
    >>> import kerneldro as kd
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [0.0, 1.0], KLBall(0.1)).value, 4)
    0.7198
    """

    def phi(self, ratios: Array) -> Array:
        # This form has no first-order terms to cancel at a small radius.
        excess = ratios - 1
        return scipy.special.xlog1py(1 + excess, excess) - excess

    def slope(self, ratios: Array) -> Array:
        return np.log(ratios)

    def curvature(self, ratios: Array) -> Array:
        return 1 / ratios

    def ratio(self, slopes: Array) -> Array:
        return np.exp(slopes)

    def conjugate(self, slopes: Array) -> Array:
        return np.expm1(slopes)

    def tilt(self, p: Array, shortfall: Array, temperature: float) -> Tilt:
        weights = p * np.exp(shortfall / -temperature)
        total = weights.sum()
        weights /= total
        return Tilt(
            weights, self.divergence(weights, p), temperature, temperature * math.log(total)
        )

    def conic_value(self, p: Array, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        offset, multiplier, tops = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(bounds.size)
        cones = cp.ExpCone(bounds - offset, multiplier * np.ones(bounds.size), tops)
        return offset + multiplier * (radius - 1) + p @ tops, [cones]
