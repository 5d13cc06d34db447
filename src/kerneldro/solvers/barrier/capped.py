"""The CVaR and total-variation balls' side of the primal-dual method.

A row's weight may pass its cap by an extra e ≥ 0, and the extras sum to at most the free mass.
The ceilings are the multipliers of the caps.
"""

from collections.abc import Iterator

import numpy as np

from kerneldro.balls.capped import CappedRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.solvers.barrier.primal_dual import BallSide, Point, Pull, Saddle
from kerneldro.solvers.problem import Candidate, Solver


class CappedSide(BallSide):
    """Its pairs are each cap's room; and with free mass, each extra and the mass that is left."""

    def __init__(self, caps: Array, free: float) -> None:
        self.caps, self.free, self.rows = caps, free, len(caps)

    def count(self, pieces: int) -> tuple[float, float]:
        return self.rows + (self.rows + 1) * bool(self.free), 1.0

    def product(self, point: Point) -> float:
        return float(point.primal.dot(point.dual))

    def longest_step(self, point: Point, direction: Point) -> float:
        steepest = min((direction.primal / point.primal).min(), (direction.dual / point.dual).min())
        return -1 / steepest if steepest < 0 else np.inf

    def start(self, weights: Array, product: float, spread: float) -> tuple[Array, Array]:
        extras = self.free / 2 * weights
        rooms = self.caps + extras - weights
        ceilings = np.full(self.rows, product / rooms.mean())
        if not self.free:
            return rooms, ceilings
        primal = np.concatenate([rooms, extras, [self.free / 2]])
        return primal, np.concatenate([ceilings, ceilings, 2 * ceilings[:1]])

    def ceilings(self, point: Point, weights: Array) -> Array:
        return point.dual[: self.rows]

    def error(self, point: Point, weights: Array, excess: Array) -> tuple[float, float]:
        excess = np.maximum(excess, 0)
        return float(self.caps.dot(excess) + self.free * excess.max()), 0.0

    def factorise(
        self, point: Point, weights: Array, barrier_diag: Array
    ) -> tuple[Array, Array] | None:
        self._point, self._stiffness = point, point.dual / point.primal
        self._curvatures = on_rooms = self._stiffness[: self.rows]
        columns, diagonal = np.zeros((self.rows, 0)), np.zeros(0)
        if self.free:
            on_extras = self._stiffness[self.rows : -1]
            self._give = 1 / (on_rooms + on_extras)
            self._passed, self._kept = on_rooms * self._give, on_extras * self._give
            self._curvatures = on_rooms * self._kept
            columns = -self._passed[:, None]
            diagonal = np.array([self._give.sum() + 1 / self._stiffness[-1]])
        self._roots = np.sqrt(barrier_diag + self._curvatures)
        return columns, diagonal

    def half_solve(self, right_side: Array, back: bool = False) -> Array:
        return (right_side.T / self._roots).T

    def pull(self, point: Point, mu: float, predictor: Point | None) -> Pull:
        products = mu - point.primal * point.dual
        if predictor is not None:
            products -= predictor.primal * predictor.dual
        targets, rows = products / point.primal, self.rows
        if not self.free:
            return Pull(-targets, np.zeros(0), (targets, targets))
        lifts = self._kept * targets[:rows] - self._passed * targets[rows:-1]
        on_own = self._give.dot(targets[:rows] + targets[rows:-1]) + products[-1] / point.dual[-1]
        return Pull(-lifts, np.array([on_own]), (targets, lifts))

    def step(self, pull: Pull | None, own: Array, change: Array) -> tuple[Array, Array, Array]:
        rows = self.rows
        targets, lifts = (np.zeros(len(self._stiffness)), 0.0) if pull is None else pull.kept
        ceilings = lifts + self._curvatures * change
        if not self.free:
            return -change, ceilings, ceilings
        ceilings += self._passed * own[0]
        shared = self._give * (targets[:rows] + targets[rows:-1] - own[0])
        rooms, extras = shared - self._kept * change, shared + self._passed * change
        primal = np.concatenate([rooms, extras, (targets[-1] - own) / self._stiffness[-1]])
        on_extras = targets[rows:-1] - self._stiffness[rows:-1] * extras
        return primal, np.concatenate([ceilings, on_extras, own]), ceilings

    def settled(self, point: Point, weights: Array, gap: float) -> tuple[Point, float] | None:
        return point, 0.0


class CappedInteriorPoint(Solver):
    name = "interior_point"
    objective: Differentiable
    region: CappedRegion

    def candidates(self, radius: float) -> Iterator[Candidate]:
        saddle = Saddle(self.problem, self.objective, CappedSide(*self.region.caps(radius)))
        aim = 0.05 * self.problem.tol
        for found in saddle.iterates(self.problem.erm.x, self.region.centre, aim):
            yield Candidate(found.x, found.weights, None, multipliers=found.multipliers)
