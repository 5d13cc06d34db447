"""The two χ² balls."""

import math
from typing import Any

import numpy as np

from kerneldro.balls.base import Ball, Region
from kerneldro.balls.divergence import DivergenceRegion, Tilt
from kerneldro.checks import Array, one_of


class ChiSquareBall(Ball):
    """The weights q on the data with Σ (q − p)²/q ≤ radius, or with Σ (q − p)²/p for "pearson".

    The first is Neyman's form, and Definition D.5 of Zeng and Lam (2022). Most libraries use
    Pearson's. In both, a row of zero weight keeps none.
    """

    def __init__(self, radius: float | None = None, *, form: str = "neyman") -> None:
        super().__init__(radius)
        self.form = one_of("form", form, ("neyman", "pearson"))

    def bind(self, support: Array, centre: Array, data_rows: int) -> Region:
        return (NeymanRegion if self.form == "neyman" else PearsonRegion)(support, centre)


class NeymanRegion(DivergenceRegion):
    def divergence(self, weights: Array) -> float:
        with np.errstate(divide="ignore"):
            return float(np.sum((weights - self.p) ** 2 / weights))

    def conjugate(self, s: Array) -> Array:
        # 2 − 2·sqrt(1 − s). A tilt's multipliers keep s ≤ 1, up to round-off.
        return 2 * s / (1 + np.sqrt(np.maximum(1 - s, 0)))

    def tilt(self, shortfall: Array, temperature: float, mu: float) -> Tilt:
        # This ball heaps mass on the few largest losses, with kinks of width p² between them. A
        # barrier −(μ/n)·Σ ln(room) widens those enough for Newton's steps.
        room, each = temperature + shortfall, mu / len(shortfall)
        extra = each / room
        spent = float(extra.sum())
        main = self.p / np.sqrt(room)
        root = max(1 - spent, 1e-9) / float(main.sum())
        main *= root
        response = (main / 2 + extra) / room
        multiplier_derivative = main / (2 * response)
        return Tilt(
            weights=main + extra,
            divergence=self.divergence(main) + spent,
            multiplier=root**2,
            offset=temperature - root**2,
            response=response,
            multiplier_derivative=multiplier_derivative,
            barrier=mu - each * float(np.log(room).sum()),
            barrier_curvature=float(multiplier_derivative @ extra),
        )

    def conic_value(self, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        ceiling, multiplier, roots = cp.Variable(), cp.Variable(), cp.Variable(bounds.size)
        room = ceiling - bounds
        below_geometric_mean = cp.SOC(room + multiplier, cp.vstack([2 * roots, room - multiplier]))
        return ceiling + multiplier * (1 + radius) - 2 * self.p @ roots, [below_geometric_mean]


class PearsonRegion(DivergenceRegion):
    def divergence(self, weights: Array) -> float:
        return float(np.sum((weights - self.p) ** 2 / self.p))

    def conjugate(self, s: Array) -> Array:
        return np.where(s >= -2, s + s**2 / 4, -1.0)

    def tilt(self, shortfall: Array, temperature: float, mu: float) -> Tilt:
        weights = self.p * np.maximum(temperature - shortfall, 0)
        total = float(weights.sum())
        weights /= total
        offset, response = total - temperature, self.p * (weights > 0) / total
        return Tilt(weights, self.divergence(weights), total / 2, offset, response, shortfall)

    def conic_value(self, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        level = cp.Variable()
        excess = cp.multiply(np.sqrt(self.p), bounds - level)
        # `bounds` may rise freely, so the positive part comes by itself.
        return level + math.sqrt(1 + radius) * cp.norm(excess), []
