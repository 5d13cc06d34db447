"""The Wasserstein ball on a finite support."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import ConicDual, ConicSet, within
from kerneldro.balls.transport_cost import TransportCost
from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels.distances import row_blocks
from kerneldro.losses.objective import Objective
from kerneldro.numerics.progress import report

MOST_CONIC_PAIRS = 500_000
#: These costs take 200 MB. More are computed as they are needed.
MOST_STORED_PAIRS = 25_000_000


class Plan(NamedTuple):
    """Moves from sources to targets, with each one's share of its source's mass.

    The sources are counted among the rows with p > 0, and each has a move.
    """

    sources: Index
    targets: Index
    shares: Array


class FiniteSupport(ConicSet):
    """`primal` is a Plan, and `dual` is the multiplier λ."""

    def __init__(self, support: Array, centre: Array, cost: TransportCost) -> None:
        super().__init__(support, centre)
        self.cost, self.order = cost, cost.order
        self.sources = np.flatnonzero(centre)
        self.p = centre[self.sources]

    @cached_property
    def costs(self) -> Array:
        """Return the cost from each source to each point.

        If the sources are too many, an even sample of them stands in.
        """
        stride = math.ceil(len(self.sources) * len(self.support) / MOST_STORED_PAIRS)
        return self.cost.between(self.support[self.sources[:: stride**2]], self.support)

    @cached_property
    def usual_cost(self) -> float:
        return float(self.costs.mean(where=np.isfinite(self.costs))) or 1.0

    def reach(self) -> Array:
        if not self.cost.forbids_moves:
            return super().reach()
        is_reached = (self.centre > 0) | np.isfinite(self._least_costs)
        return is_reached / is_reached.sum()

    def costs_of(self, sources: Index, targets: Index) -> Array:
        if len(self.costs) == len(self.sources):
            return self.costs[sources, targets]
        return self.cost.of_moves(self.support[targets] - self.support[self.sources[sources]])

    @cached_property
    def _least_costs(self) -> Array:
        """Return the least cost of reaching each point from any source but itself."""
        least = np.full(len(self.support), np.inf)
        for band, costs in self._bands(np.arange(len(self.support))):
            costs[np.arange(len(costs)), self.sources[band]] = np.inf
            np.minimum(least, costs.min(axis=0), out=least)
        return least

    def _bands(self, targets: Index) -> Iterator[tuple[slice, Array]]:
        points, is_stored = self.support[targets], len(self.costs) == len(self.sources)
        for band in row_blocks(len(self.sources), len(targets)):
            report(f"transport costs: row {band.start:,} of {len(self.sources):,}")
            if is_stored:
                yield band, self.costs[band].take(targets, axis=1)
            else:
                yield band, self.cost.between(self.support[self.sources[band]], points)

    def best_moves(
        self, losses: Array, lam: float, barred: Index | None = None
    ) -> tuple[Index, Array]:
        """Return each source's best target, and the loss there less the cost of the move.

        `barred` has some targets for each source, which it may not move to. It may always stay.
        """
        if self.cost.forbids_moves:
            lam = max(lam, 1e-300)  # A forbidden move stays so at no price.
        best, gains = self.sources.copy(), losses[self.sources]
        # Only a loss that pays for the shortest move to it can draw any source.
        rewards = losses - lam * self._least_costs
        targets = np.flatnonzero(~(rewards <= gains.min()))
        for band, costs in self._bands(targets) if len(targets) else ():
            costs *= -lam
            costs += losses[targets]
            if barred is not None:
                columns = targets.searchsorted(barred[band]) % len(targets)
                is_barred = targets[columns] == barred[band]
                costs[is_barred.nonzero()[0], columns[is_barred]] = -np.inf
            places = costs.argmax(axis=1)
            tops = costs[np.arange(len(costs)), places]
            best[band] = np.where(tops > gains[band], targets[places], best[band])
            gains[band] = np.maximum(gains[band], tops)
        return best, gains

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        lam = max(float(dual or 0), 0.0)
        return lam * radius**self.order + float(
            self.p @ self.best_moves(objective.values(x), lam)[1]
        )

    def feasible(self, primal: Any, radius: float) -> Array:
        sources, targets, shares = primal.sources, primal.targets, np.maximum(primal.shares, 0)
        mass = shares * (self.p / np.bincount(sources, shares))[sources]
        cost = mass @ self.costs_of(sources, targets)
        weights = np.bincount(targets, mass, len(self.centre))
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

        unit, is_allowed = self.usual_cost, np.isfinite(self.costs)
        costs = np.where(is_allowed, self.costs, 0.0)
        targets, sources = np.meshgrid(np.arange(len(self.support)), np.arange(len(self.sources)))
        targets = np.where(is_allowed, targets, self.sources[:, None])
        lam, bounds = cp.Variable(nonneg=True), cp.Variable(len(self.support))
        gains = cp.Variable(len(self.sources))
        moves = bounds[targets.ravel()] - lam * costs.ravel() / unit <= gains[sources.ravel()]

        def read() -> tuple[Plan, float]:
            plan = Plan(sources.ravel(), targets.ravel(), moves.dual_value)
            return plan, lam.value * scale / unit if budget * unit < costs.max() else 0.0

        # A budget beyond the dearest move buys nothing more, and would spoil the scaling.
        budget = min(radius**self.order / unit, 2 * float(costs.max()) / unit)
        return ConicDual(lam * budget + self.p @ gains, [losses <= bounds, moves], read)
