"""Stock as little as keeps the chance of a shortage small."""

import numpy as np

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, count, fraction, positive
from kerneldro.losses.piecewise import PiecewiseLinear
from kerneldro.losses.risk_limits import RiskLimit
from kerneldro.studies.base import Study


class ServiceLevel(Study):
    """d items cost 1 a unit, and the chance that any runs short must be at most `chance`.

    Each demand is `scale` times a gamma variable of shape 4 and mean 1.
    """

    d = 3
    scale = 10.0
    chance = 0.05

    def loss(self) -> PiecewiseLinear:
        return PiecewiseLinear(lambda stock, z: [stock.sum()], count("d", self.d), bounds=(0, None))

    def subject_to(self) -> list[RiskLimit]:
        shortage = PiecewiseLinear(lambda stock, demands: list((demands - stock).T), self.d)
        return [RiskLimit(shortage, limit=0, tail=fraction("chance", self.chance))]

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.gamma(4, positive("scale", self.scale) / 4, (n, count("d", self.d)))

    def risk(self, theta: Array) -> float:
        return float(theta.sum())

    def domain(self) -> Box:
        return Box(0, np.inf)

    def decision(self, theta: Array) -> dict[str, float]:
        return {f"stock {item}": float(stock) for item, stock in enumerate(theta[:50], start=1)}
