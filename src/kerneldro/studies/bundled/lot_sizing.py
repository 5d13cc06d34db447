"""Stock now, and ship between sites once the demands are seen."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, count, non_negative, positive
from kerneldro.losses.convex import ConvexLoss
from kerneldro.studies.base import Study


class LotSizing(Study):
    """Sites lie uniformly in [0, 10]², and moving a unit costs the distance.

    Each site's demand is uniform on [0, `capacity`], which is also the most that it can stock.
    """

    sites = 10
    capacity = 20.0
    stock_cost = 10.0
    shortage_cost = 30.0
    #: The seed of the sites' places.
    instance = 0

    def distances(self) -> Array:
        rng = np.random.default_rng(count("instance", self.instance, least=0))
        places = rng.uniform(0, 10, (count("sites", self.sites), 2))
        return np.linalg.norm(places[:, None] - places, axis=2)

    def costs(self, stock: Any, demands: Array) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        # Route i·sites + j carries from i to j.
        each, ones = np.eye(self.sites), np.ones(self.sites)
        net_arrivals = np.kron(ones, each) - np.kron(each, ones)
        moved = cp.Variable((len(demands), self.sites**2), nonneg=True)
        short = cp.Variable(demands.shape, nonneg=True)
        at_hand = cp.reshape(stock, (1, self.sites), order="C") + moved @ net_arrivals.T
        later = moved @ self.distances().ravel() + self.shortage_cost * cp.sum(short, axis=1)
        return self.stock_cost * cp.sum(stock) + later, [at_hand + short >= demands]

    def loss(self) -> ConvexLoss:
        non_negative("stock_cost", self.stock_cost)
        non_negative("shortage_cost", self.shortage_cost)
        return ConvexLoss(
            self.costs, self.sites, lambda stock: [stock >= 0, stock <= self.capacity]
        )

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(0, positive("capacity", self.capacity), (n, count("sites", self.sites)))

    def decision(self, theta: Array) -> dict[str, float]:
        return {f"site {place}": float(stock) for place, stock in enumerate(theta[:50], start=1)}
