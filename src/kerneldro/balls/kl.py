"""The Kullback-Leibler ball."""

import math
from typing import Any

import numpy as np
from scipy.special import xlog1py

from kerneldro.balls.base import Ball, Region
from kerneldro.balls.divergence import DivergenceRegion, Tilt
from kerneldro.checks import Array


class KLBall(Ball):
    """The weights q on the data with Σ q·ln(q/p) ≤ radius."""

    def __init__(self, radius: float | None = None) -> None:
        super().__init__(radius)

    def bind(self, support: Array, centre: Array, data_rows: int) -> Region:
        return KLRegion(support, centre)


class KLRegion(DivergenceRegion):
    def divergence(self, weights: Array) -> float:
        # This form has no first-order terms to cancel at a small radius.
        excess = (weights - self.p) / self.p
        return max(float(self.p @ (xlog1py(1 + excess, excess) - excess)), 0.0)

    def conjugate(self, s: Array) -> Array:
        return np.expm1(s)

    def tilt(self, shortfall: Array, temperature: float, mu: float) -> Tilt:
        weights = self.p * np.exp(-shortfall / temperature)
        total = weights.sum()
        weights /= total
        offset, response = temperature * math.log(total), weights / temperature
        return Tilt(weights, self.divergence(weights), temperature, offset, response, shortfall)

    def conic_value(self, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        offset, multiplier, tops = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(bounds.size)
        cones = cp.ExpCone(bounds - offset, multiplier * np.ones(bounds.size), tops)
        return offset + multiplier * (radius - 1) + self.p @ tops, [cones]
