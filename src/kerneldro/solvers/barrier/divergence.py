"""A divergence ball's side of the primal-dual method, in time and memory linear in n.

The ceilings are λ·φ'(q/p), and the pair is the unused radius and its multiplier λ.
"""

import math
from collections.abc import Iterator

import numpy as np

from kerneldro.balls.divergence import DivergenceRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.solvers.barrier.primal_dual import BallSide, Point, Pull, Saddle
from kerneldro.solvers.problem import Candidate, Solver

#: Below this the multiplier has so far to fall that Newton's method is faster, by up to ten times.
SMALL_RADIUS = 1e-6


class DivergenceSide(BallSide):
    def __init__(self, region: DivergenceRegion, radius: float) -> None:
        self.ball, self.p, self.radius = region.ball, region.centre, radius

    def start(self, weights: Array, product: float, spread: float) -> tuple[Array, Array]:
        # To second order, the worst case adds spread·sqrt(2·radius/φ''(1)) to the mean.
        multiplier = spread / math.sqrt(2 * self.radius * self.ball.curvature(np.ones(1))[0])
        return np.array([self.radius]), np.array([max(multiplier, product / self.radius)])

    def ceilings(self, point: Point, weights: Array) -> Array:
        self._slopes = self.ball.slope(weights / self.p)
        return point.dual[0] * self._slopes

    def error(self, point: Point, weights: Array, excess: Array) -> tuple[float, float]:
        self._divergence = self.ball.divergence(weights, self.p)
        self._overdraft = self._divergence + point.primal[0] - self.radius
        return float(weights @ np.maximum(excess, 0)) + point.dual[0] * max(self._overdraft, 0), 0.0

    def factorise(
        self, point: Point, weights: Array, barrier_diag: Array
    ) -> tuple[Array, Array] | None:
        self._weights, self._unused, self._multiplier = weights, point.primal[0], point.dual[0]
        self._curvatures = self._multiplier * self.ball.curvature(weights / self.p) / self.p
        self._roots = np.sqrt(barrier_diag + self._curvatures)
        return -self._slopes[:, None], np.array([self._unused / self._multiplier])

    def half_solve(self, right_side: Array, back: bool = False) -> Array:
        return (right_side.T / self._roots).T

    def pull(self, point: Point, mu: float, predictor: Point | None) -> Pull:
        product = mu - self._unused * self._multiplier
        if predictor is not None:
            product -= predictor.primal[0] * predictor.dual[0]
        return Pull(0.0, np.array([self._overdraft + product / self._multiplier]), (product,))

    def step(self, pull: Pull | None, own: Array, change: Array) -> tuple[Array, Array, Array]:
        unused = ((0.0 if pull is None else pull.kept[0]) - self._unused * own) / self._multiplier
        return unused, own, self._slopes * own[0] + self._curvatures * change

    def settled(self, point: Point, weights: Array, gap: float) -> tuple[Point, Array] | None:
        change, multiplier = weights - self._weights, point.dual[0]
        shortfall = (
            multiplier * (self._slopes - self.ball.slope(weights / self.p))
            + self._curvatures * change
        )
        stray = self.ball.divergence(weights, self.p) - self._divergence - self._slopes @ change
        if not weights @ np.abs(shortfall) + multiplier * stray <= gap + 1e-13:
            return None
        return point._replace(primal=point.primal - np.clip(stray, 0, point.primal / 2)), shortfall


class DivergenceInteriorPoint(Solver):
    name = "interior_point"
    objective: Differentiable
    region: DivergenceRegion

    def candidates(self, radius: float) -> Iterator[Candidate]:
        if radius < SMALL_RADIUS:
            return
        saddle = Saddle(self.problem, self.objective, DivergenceSide(self.region, radius))
        aim = 0.05 * self.problem.tol
        for found in saddle.iterates(self.problem.erm.x, self.region.centre, aim):
            yield Candidate(found.x, found.weights, None, multipliers=found.multipliers)
