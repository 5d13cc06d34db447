"""The newsvendor, with exponential demands."""

import math

import numpy as np

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, count, positive
from kerneldro.losses.decisions import Newsvendor
from kerneldro.studies.base import Study


class ExponentialNewsvendor(Study):
    """d items, each with an exponential demand of mean `scale`."""

    holding = 1.0
    backorder = 4.0
    scale = 1.0
    d = 1

    def loss(self) -> Newsvendor:
        return Newsvendor(positive("holding", self.holding), self.backorder)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.exponential(positive("scale", self.scale), (n, count("d", self.d)))

    def risk(self, theta: Array) -> float:
        shortage = self.scale * np.exp(-theta / self.scale)
        return float(
            np.sum(self.holding * (theta - self.scale) + (self.holding + self.backorder) * shortage)
        )

    def best_risk(self) -> float:
        return self.d * self.holding * self.scale * math.log1p(self.backorder / self.holding)

    def domain(self) -> Box:
        return Box(0, np.inf)

    def decision(self, theta: Array) -> dict[str, float]:
        return {f"order {item}": float(order) for item, order in enumerate(theta[:50], start=1)}
