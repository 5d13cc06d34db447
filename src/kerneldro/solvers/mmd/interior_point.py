"""The MMD ball's side of the primal-dual method.

The ceilings are Kα, and (η, q − p) ∘ (τ, −α) → 0 in the cone of `cone.py`. A step costs one
Cholesky factorisation the size of K, or with a factor of K, one the size of its rank.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy

from kerneldro.balls.base import within
from kerneldro.balls.mmd_region import Coordinates, Expansion, MMDRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import cone
from kerneldro.solvers.adversary import Adversary
from kerneldro.solvers.barrier.primal_dual import BallSide, Point, Pull, Saddle
from kerneldro.solvers.problem import Candidate, Problem, Solver
from kerneldro.solvers.weighted import minimise


class GramSide(BallSide):
    """The Gram matrix's leading rows are the objective's points. Others carry the centre."""

    def __init__(self, gram: Array, centre: Array, points: int, radius: float) -> None:
        self.gram, self.centre, self.points, self.radius = gram, centre, points, radius

    def _embedded(self, head: float, weights: Array, less_centre: bool = False) -> Array:
        full = -self.centre if less_centre else np.zeros(len(self.centre))
        full[: self.points] += weights
        return cone.vector(head, full, self.gram @ full)

    def _on_points(self, vector: Array) -> Array:
        return cone.image(vector)[: self.points]

    def start(self, weights: Array, product: float, spread: float) -> tuple[Array, Array]:
        primal = self._embedded(0.0, weights, less_centre=True)
        # The start may lie outside the ball: the steps then shrink this radius to the true one.
        primal[0] = max(self.radius, 1.5 * math.sqrt(abs(cone.tail_product(primal, primal))))
        dual = np.zeros_like(primal)
        dual[0] = product / primal[0]
        return primal, dual

    def ceilings(self, point: Point, weights: Array) -> Array:
        return -self._on_points(point.dual)

    def error(self, point: Point, weights: Array, excess: Array) -> tuple[float, float]:
        return max(float(excess.max()), 0.0), (point.primal[0] - self.radius) * point.dual[0]

    def factorise(
        self, point: Point, weights: Array, barrier_diag: Array
    ) -> tuple[Array, Array] | None:
        """The cone's scaling is K/β² and a term of rank one, which gets an unknown of its own."""
        self.scaling, count = cone.Scaling(point.primal, point.dual), self.points
        for jitter in (0.0, 1e-15, 1e-14, 1e-13, 1e-11):
            matrix = self.gram[:count, :count] / self.scaling.beta**2
            matrix.flat[:: count + 1] = matrix.diagonal() * (1 + jitter) + barrier_diag
            self._factor, failed = scipy.linalg.lapack.dpotrf(
                matrix.T, lower=1, overwrite_a=1, clean=0
            )
            if not failed:
                return self._on_points(self.scaling.w)[:, None], np.array(
                    [self.scaling.beta**2 / 2]
                )
        return None

    def half_solve(self, right_side: Array, back: bool = False) -> Array:
        return scipy.linalg.lapack.dtrtrs(self._factor, right_side, lower=1, trans=int(back))[0]

    def pull(self, point: Point, mu: float, predictor: Point | None) -> Pull:
        scaling, products = self.scaling, np.zeros_like(point.dual)
        products[0] = mu
        if predictor is not None:
            products -= cone.product(scaling.undo(predictor.primal), scaling.apply(predictor.dual))
        pull, shrinkage = (
            scaling.undo(scaling.divide(products)) - point.dual,
            point.primal[0] - self.radius,
        )
        return Pull(self._on_points(pull), np.array([-scaling.w[0] * shrinkage]), (pull, shrinkage))

    def _primal_step(self, head: float, own: Array, change: Array) -> Array:
        return self._embedded(head, change)

    def step(self, pull: Pull | None, own: Array, change: Array) -> tuple[Array, Array, Array]:
        scaling = self.scaling
        target, shrinkage = (np.zeros(len(scaling.w)), 0.0) if pull is None else pull.kept
        primal = self._primal_step(-shrinkage, own, change)
        dual = target + own[0] * scaling.w - primal / scaling.beta**2
        dual[0] = target[0] - own[0] * scaling.w[0] + primal[0] / scaling.beta**2
        return primal, dual, -self._on_points(dual)

    def settled(self, point: Point, weights: Array, gap: float) -> tuple[Point, float] | None:
        alpha = cone.body(point.dual)
        primal = self._embedded(point.primal[0], weights, less_centre=True)
        return _if_inside(
            point._replace(primal=primal, dual=cone.vector(point.dual[0], alpha, self.gram @ alpha))
        )


def _if_inside(point: Point) -> tuple[Point, float] | None:
    return (
        (point, 0.0) if cone.determinant(point.primal) > 0 < cone.determinant(point.dual) else None
    )


class FactorSide(GramSide):
    """With K = LLᵀ the cone is Euclidean. Its vector Lᵀ(q − p) is an unknown of its own."""

    def __init__(self, factor: Array, centre: Array, radius: float) -> None:
        self.factor, self.centre, self.radius = factor, centre, radius

    def _embedded(self, head: float, weights: Array, less_centre: bool = False) -> Array:
        body = (weights - self.centre * less_centre) @ self.factor
        return cone.vector(head, body, body)

    def _on_points(self, vector: Array) -> Array:
        return self.factor @ cone.body(vector)

    def error(self, point: Point, weights: Array, excess: Array) -> tuple[float, float]:
        self._residual = (weights - self.centre) @ self.factor - cone.body(point.primal)
        curvature, own = super().error(point, weights, excess)
        return curvature, own + abs(self._residual @ cone.body(point.dual))

    def factorise(
        self, point: Point, weights: Array, barrier_diag: Array
    ) -> tuple[Array, Array] | None:
        self.scaling, self._roots = (
            cone.Scaling(point.primal, point.dual),
            np.sqrt(barrier_diag),
        )
        columns = np.column_stack(
            [self._on_points(self.scaling.w), self.factor / -self.scaling.beta]
        )
        return columns, np.append(self.scaling.beta**2 / 2, np.ones(self.factor.shape[1]))

    def half_solve(self, right_side: Array, back: bool = False) -> Array:
        return (right_side.T / self._roots).T

    def pull(self, point: Point, mu: float, predictor: Point | None) -> Pull:
        pull = super().pull(point, mu, predictor)
        along = pull.on_own - cone.body(self.scaling.w) @ self._residual
        return pull._replace(on_own=np.append(along, self._residual / self.scaling.beta))

    def _primal_step(self, head: float, own: Array, change: Array) -> Array:
        body = self.scaling.beta * own[1:]
        return cone.vector(head, body, body)

    def settled(self, point: Point, weights: Array, gap: float) -> tuple[Point, float] | None:
        return _if_inside(point)


class InteriorPoint(Solver):
    name = "interior_point"
    objective: Differentiable
    region: MMDRegion

    def suits(self) -> bool:
        return self.region.is_dense and self.region.is_exact

    @cached_property
    def start(self) -> tuple[Array, Array]:
        weights = (self.region.centre + 1 / len(self.region.centre)) / 2
        return starting_x(self.problem, self.objective, weights), weights

    def candidates(self, radius: float) -> Iterator[Candidate]:
        region = self.region
        side = GramSide(region.gram, region.centre, len(region.centre), radius)
        for found in Saddle(self.problem, self.objective, side).iterates(
            *self.start, 0.05 * self.problem.tol
        ):
            yield Candidate(
                found.x,
                found.weights,
                Expansion(-cone.body(found.dual)),
                multipliers=found.multipliers,
            )


class FactoredInteriorPoint(InteriorPoint):
    """For a radius that the Gram matrix's round-off hides."""

    name = "factored"

    def suits(self) -> bool:
        return True

    def candidates(self, radius: float) -> Iterator[Candidate]:
        factor = self.region.factor if self.region.is_below_resolution(radius / 100) else None
        if factor is None:
            return
        centre, (x, spread) = self.region.centre, self.start
        # From inside the ball the steps need not shrink it a millionfold, but are less well
        # centred.
        inside = within(centre, spread, 2 * self.region.distance(spread), radius)
        for start in (inside, spread) if inside is not spread else (spread,):
            saddle = Saddle(self.problem, self.objective, FactorSide(factor.rows, centre, radius))
            for found in saddle.iterates(x, start, 0.05 * self.problem.tol):
                yield Candidate(
                    found.x,
                    found.weights,
                    Coordinates(-cone.body(found.dual)),
                    multipliers=found.multipliers,
                )


def starting_x(problem: Problem, objective: Differentiable, weights: Array) -> Array:
    """The best x for these weights, or ERM's if that is as good a start and comes free."""
    has_kinks = len(objective.pieces(problem.start)) > 1
    if has_kinks and np.abs(objective.values(problem.start)) @ weights < 10 * problem.scale:
        return problem.start
    found = minimise(Adversary(objective, weights))
    return found.x if found.has_settled else problem.start
