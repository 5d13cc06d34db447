"""The Wasserstein ball on a finite support."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kerneldro.balls.base import ConicDual, ConicRegion, within
from kerneldro.checks import Array, Index
from kerneldro.kernels.distances import row_blocks
from kerneldro.losses.base import Objective

MOST_CONIC_PAIRS = 500_000


class Plan(NamedTuple):
    """Source i sends the share `shares[i, k]` of its mass to point `targets[i, k]`."""

    targets: Index
    shares: Array


class FiniteSupport(ConicRegion):
    """`primal` is a Plan for the sources, the rows with p > 0. `dual` is the multiplier λ."""

    def __init__(self, support: Array, centre: Array, norm: float, order: int) -> None:
        super().__init__(support, centre)
        self.norm, self.order = norm, order
        self.sources = np.flatnonzero(centre)
        self.p = centre[self.sources]

    @cached_property
    def costs(self) -> Array:
        metric = {1: "cityblock", 2: "euclidean"}.get(self.norm, "chebyshev")  # type: ignore[call-overload]
        return cdist(self.support[self.sources], self.support, metric) ** self.order

    def best_moves(self, losses: Array, lam: float) -> tuple[Index, Array]:
        """Each source's most rewarding target, and its loss net of the cost of going there."""
        targets = np.concatenate(
            [
                (losses - lam * self.costs[band]).argmax(axis=1)
                for band in row_blocks(*self.costs.shape)
            ]
        )
        return targets, losses[targets] - lam * self.costs[np.arange(len(targets)), targets]

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        lam = max(float(dual or 0), 0.0)
        return lam * radius**self.order + float(
            self.p @ self.best_moves(objective.values(x), lam)[1]
        )

    def feasible(self, primal: Any, radius: float) -> Array:
        shares = np.maximum(primal.shares, 0)
        mass = shares * (self.p / shares.sum(axis=1))[:, None]
        cost = np.vdot(mass, np.take_along_axis(self.costs, primal.targets, axis=1))
        weights = np.bincount(primal.targets.ravel(), mass.ravel(), len(self.centre))
        return within(self.centre, weights, float(cost), radius**self.order)

    def conic_obstacle(self) -> str | None:
        pairs = len(self.sources) * len(self.support)
        if pairs <= MOST_CONIC_PAIRS:
            return None
        return f"at most {MOST_CONIC_PAIRS:,} pairs of points in a Wasserstein ball; got {pairs:,}"

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        unit = float(self.costs.mean()) or 1.0
        targets, sources = np.meshgrid(np.arange(len(self.support)), np.arange(len(self.sources)))
        lam, bounds = cp.Variable(nonneg=True), cp.Variable(len(self.support))
        gains = cp.Variable(len(self.sources))
        moves = bounds[targets.ravel()] - lam * self.costs.ravel() / unit <= gains[sources.ravel()]

        def read() -> tuple[Plan, float]:
            plan = Plan(targets, moves.dual_value.reshape(targets.shape))
            return plan, lam.value * scale / unit if budget * unit < self.costs.max() else 0.0

        # A budget beyond the dearest move buys nothing more, and would spoil the scaling.
        budget = min(radius**self.order / unit, 2 * float(self.costs.max()) / unit)
        return ConicDual(lam * budget + self.p @ gains, [losses <= bounds, moves], read)
