"""The 1-Wasserstein ball, on the whole space or on a finite support."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from kerneldro.balls.base import Ball, ConicDual, Region
from kerneldro.checks import Array, Index, one_of
from kerneldro.kernels.distances import row_blocks
from kerneldro.losses.base import Minimum, Objective

#: Data rows times support points. The costs then take 200 MB.
MOST_PAIRS = 25_000_000
MOST_CONIC_PAIRS = 500_000


class WassersteinBall(Ball):
    """The distributions that the data can be moved to over a mean Euclidean distance ≤ radius.

    With `domain="space"` points move anywhere, though class labels stay, and DRO is ERM plus
    radius times the loss's Lipschitz constant in z. With `domain="support"` mass moves between the
    data and `extra_support`, for any loss; whole rows count, so changing a label costs 2.
    """

    def __init__(
        self,
        radius: float | None = None,
        *,
        domain: str = "space",
        extra_support: ArrayLike | None = None,
    ) -> None:
        super().__init__(radius, extra_support=extra_support)
        self.domain = one_of("domain", domain, ("space", "support"))
        if self.domain == "space" and self.extra_support is not None:
            raise ValueError("extra_support needs domain='support'; 'space' has every point")

    def bind(self, support: Array, centre: Array, data_rows: int) -> Region:
        if self.domain == "space":
            return WholeSpace(support, centre)
        if data_rows * len(support) > MOST_PAIRS:
            raise ValueError(
                f"WassersteinBall(domain='support') takes at most {MOST_PAIRS:,} pairs of a data "
                f"row and a support point; got {data_rows * len(support):,}"
            )
        return FiniteSupport(support, centre)


class WholeSpace(Region):
    """The worst case is known in closed form, so there is no `primal` or `dual`."""

    is_a_penalty = True

    def check(self, objective: Objective, erm: Minimum, radius: float) -> None:
        objective.loss.lipschitz(objective.theta(erm.x))
        if not erm.attained and not self.minimise(objective, self.centre, erm.x, radius).attained:
            raise ValueError(objective.loss.why_unattained())

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        return float(self.centre @ objective.values(x)) + radius * objective.lipschitz(x)

    def minimise(self, objective: Any, weights: Array, x: Array, radius: float) -> Minimum:
        return objective.minimise_with_lipschitz(weights, radius)

    def worst_distribution(
        self, objective: Objective, x: Array, weights: Array, radius: float, least_value: float
    ) -> tuple[Array, Array] | tuple[None, None]:
        loss, theta = objective.loss, objective.theta(x)
        transported = loss.transported(theta, self.support, self.centre, radius)
        # Measure the gain, so that round-off in theta itself cancels.
        gain = loss.values(theta, transported) - loss.values(theta, self.support)
        if self.centre @ (objective.values(x) + gain) < least_value:
            return None, None  # Approached only, by moving ever less mass ever farther.
        moved = (transported != self.support).any(axis=1) & (self.centre > 0)
        support = np.vstack([self.support, transported[moved]])
        return support, np.concatenate([self.centre * ~moved, self.centre[moved]])

    def conic(self, objective: Any, x: Any, losses: Any, radius: float, scale: float) -> ConicDual:
        value = self.centre @ losses + (radius / scale) * objective.conic_lipschitz(x)
        return ConicDual(value, [], lambda: (None, None))


class Plan(NamedTuple):
    """Source i sends the share `shares[i, k]` of its mass to point `targets[i, k]`."""

    targets: Index
    shares: Array


class FiniteSupport(Region):
    """`primal` is a Plan for the sources, the rows with p > 0. `dual` is the price of distance."""

    def __init__(self, support: Array, centre: Array) -> None:
        super().__init__(support, centre)
        self.sources = np.flatnonzero(centre)
        self.p = centre[self.sources]

    @cached_property
    def costs(self) -> Array:
        return cdist(self.support[self.sources], self.support)

    def best_moves(self, losses: Array, price: float) -> tuple[Index, Array]:
        """Each source's most rewarding target, and its loss net of the cost of going there."""
        targets = np.concatenate(
            [
                (losses - price * self.costs[band]).argmax(axis=1)
                for band in row_blocks(*self.costs.shape)
            ]
        )
        return targets, losses[targets] - price * self.costs[np.arange(len(targets)), targets]

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        price = max(float(dual or 0), 0.0)
        return price * radius + float(self.p @ self.best_moves(objective.values(x), price)[1])

    def feasible(self, primal: Any, radius: float) -> Array:
        shares = np.maximum(primal.shares, 0)
        mass = shares * (self.p / shares.sum(axis=1))[:, None]
        cost = np.vdot(mass, np.take_along_axis(self.costs, primal.targets, axis=1))
        weights = np.bincount(primal.targets.ravel(), mass.ravel(), len(self.centre))
        if cost <= radius:
            return weights
        return self.centre + (radius / cost) * (weights - self.centre)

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
        price, bounds = cp.Variable(nonneg=True), cp.Variable(len(self.support))
        gains = cp.Variable(len(self.sources))
        moves = (
            bounds[targets.ravel()] - price * self.costs.ravel() / unit <= gains[sources.ravel()]
        )

        def read() -> tuple[Plan, float]:
            return Plan(
                targets, moves.dual_value.reshape(targets.shape)
            ), price.value * scale / unit

        return ConicDual(price * radius / unit + self.p @ gains, [losses <= bounds, moves], read)
