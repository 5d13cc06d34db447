"""A primal-dual interior-point method for MMD balls, with Mehrotra's corrector.

With weights u ≥ 0 on the losses' pieces g (q sums them per point) and slacks s ≥ 0, it follows

    g(x) + s = f0 + Kα,   Σu = 1,   Σ u·∇g(x) = 0,   u·s → 0,   (η, q − p) ∘ (τ, −α) → 0,

the last in the cone of `cone.py`. A step costs one Cholesky factorisation the size of K.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from kerneldro.balls.mmd import Expansion, MMDRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.parts import methods
from kerneldro.progress import report
from kerneldro.solvers import cone
from kerneldro.solvers.problem import Candidate, Problem, Solver

MOST_STEPS = 120


class Point(NamedTuple):
    """An iterate, or a direction. Losses are in units of the problem's scale."""

    x: Array
    offset: float
    weights: Array
    slacks: Array
    primal: Array
    dual: Array

    def moved(self, direction: "Point", length: float) -> "Point":
        return Point(*(a + length * b for a, b in zip(self, direction, strict=True)))  # type: ignore[operator,arg-type]

    def complementarity(self) -> float:
        return float(np.vdot(self.weights, self.slacks)) + cone.inner(self.primal, self.dual)

    def longest_step(self, direction: "Point") -> float:
        steepest = min(
            (direction.weights / self.weights).min(), (direction.slacks / self.slacks).min()
        )
        return min(
            -1 / steepest if steepest < 0 else math.inf,
            cone.longest_step(self.primal, direction.primal),
            cone.longest_step(self.dual, direction.dual),
        )


class Iterate(NamedTuple):
    x: Array
    weights: Array
    alpha: Array
    #: The method's own estimate of its gap, and the losses' size that it is judged against.
    gap: float
    scale: float

    def seems_within(self, tol: float) -> bool:
        return self.gap <= tol * self.scale


class Saddle:
    """The problem on one Gram matrix, whose leading rows are the objective's points.

    Further rows may carry part of the centre, but no weight.
    """

    def __init__(
        self, problem: Problem, objective: Differentiable, gram: Array, centre: Array, radius: float
    ) -> None:
        self.objective, self.gram, self.centre = objective, gram, centre
        self.radius, self.scale, self.scale_at = radius, problem.scale, problem.scale_at

    def iterates(self, start: Array, aim: float) -> Iterator[Iterate]:
        """From the positive weights `start`, yield each iterate that seems within `aim`.

        If round-off ends the run first, yield the best one seen.
        """
        point, best = self._first_point(start), None
        since_best = 0
        for step in range(MOST_STEPS):
            system = NewtonSystem(self, point)
            gap = self.scale * system.error
            report(f"interior point: step {step} on {len(start):,} points, gap {gap:.1e}")
            alpha = -self.scale * cone.body(point.dual)
            # Aiming by the size of a perfect ERM fit would run into round-off.
            scale = self.scale_at(self.scale * float(np.vdot(point.weights, system.pieces)))
            iterate = Iterate(point.x, point.weights.sum(axis=0), alpha, gap, scale)
            if iterate.seems_within(aim):
                yield iterate
            since_best += 1
            if best is None or gap < best.gap:
                best, since_best = iterate, 0
            if not gap > 1e-15 * self.scale or since_best > 15:
                break
            following = self._advance(point, system)
            if following is None:
                break
            point = following
        if best is not None and not best.seems_within(aim):
            yield best

    def embed(self, head: float, coefficients: Array) -> Array:
        return cone.vector(head, coefficients, self.gram @ coefficients)

    def padded(self, weights: Array) -> Array:
        full = np.zeros(len(self.centre))
        full[: weights.shape[1]] = weights.sum(axis=0)
        return full

    def _first_point(self, start: Array) -> Point:
        x = self.objective.minimise(start).x
        pieces = self.objective.pieces(x) / self.scale
        weights = np.tile(start / len(pieces), (len(pieces), 1))
        offset = pieces.max() + max(np.ptp(pieces), 1.0)
        slacks = offset - pieces
        primal = self.embed(0.0, self.padded(weights) - self.centre)
        # The start may lie outside the ball: the steps then shrink this radius to the true one.
        primal[0] = max(self.radius, 1.5 * math.sqrt(abs(cone.tail_product(primal, primal))))
        dual = np.zeros_like(primal)
        dual[0] = np.vdot(weights, slacks) / weights.size * self.cone_weight(weights) / primal[0]
        return Point(x, offset, weights, slacks, primal, dual)

    @staticmethod
    def cone_weight(weights: Array) -> float:
        """The cone counts as many constraints, or iterates would hug its curved wall."""
        return max(1.0, weights.size / 20)

    def _advance(self, point: Point, system: "NewtonSystem") -> Point | None:
        if not system.factorise():
            return None
        gap, cone_weight = point.complementarity(), self.cone_weight(point.weights)
        predictor = system.direction(0.0, 0.0)
        reach = min(1.0, point.longest_step(predictor))
        shrink = max(point.moved(predictor, reach).complementarity() / gap, 0.0) ** 3
        # Complementarity must not run ahead of the residuals that curved losses leave.
        target = max(shrink * gap, min(0.9 * gap, 0.1 * system.curvature_error))
        mu = target / (point.weights.size + cone_weight)
        direction = system.direction(mu, mu * cone_weight, predictor if reach > 0.1 else None)
        length = min(1.0, 0.99 * point.longest_step(direction))
        while length > 1e-8:
            moved = self._settled(point.moved(direction, length), system, length * direction.x, gap)
            if moved is not None:
                return moved
            length /= 2
        return None

    def _settled(self, point: Point, system: "NewtonSystem", dx: Array, gap: float) -> Point | None:
        """Refresh the products with K; None if the step went too far to trust."""
        stray = self.objective.pieces(point.x) / self.scale - system.pieces - system.jacobian @ dx
        if not np.vdot(np.maximum(point.weights, system.point.weights), stray) <= gap / 2 + 1e-13:
            return None
        primal = self.embed(point.primal[0], self.padded(point.weights) - self.centre)
        dual = self.embed(point.dual[0], cone.body(point.dual))
        if not (cone.determinant(primal) > 0 and cone.determinant(dual) > 0):
            return None
        # Where there is slack to spare, it pays for the curvature and leaves no residual.
        absorbed = np.clip(stray, 0, point.slacks / 2)
        return point._replace(slacks=point.slacks - absorbed, primal=primal, dual=dual)


class NewtonSystem:
    """The optimality conditions, linearised at one point."""

    def __init__(self, saddle: Saddle, point: Point) -> None:
        self.saddle, self.point = saddle, point
        self.points = point.weights.shape[1]
        self.pieces = saddle.objective.pieces(point.x) / saddle.scale
        self.jacobian = saddle.objective.jacobian(point.x) / saddle.scale
        majorant = point.offset - cone.image(point.dual)[: self.points]
        self.residual = self.pieces + point.slacks - majorant
        self.gradient = np.tensordot(point.weights, self.jacobian, 2)
        self.excess_radius = point.primal[0] - saddle.radius
        self.curvature_error = max(float((self.pieces - majorant).max()), 0.0)
        self.error = (
            point.complementarity() + self.curvature_error + self.excess_radius * point.dual[0]
        )

    def factorise(self) -> bool:
        """Factor K/β² + diag(s/q); then x, f0 and the cone's rank-one term form a small system."""
        saddle, point, count = self.saddle, self.point, self.points
        self.scaling = cone.Scaling(point.primal, point.dual)
        self.slack_ratio = point.slacks / point.weights
        self.merged = 1 / (1 / self.slack_ratio).sum(axis=0)
        for jitter in (0.0, 1e-15, 1e-14, 1e-13, 1e-11):
            matrix = saddle.gram[:count, :count] / self.scaling.beta**2
            matrix.flat[:: count + 1] = matrix.diagonal() * (1 + jitter) + self.merged
            self.factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)
            if not failed:
                break
        else:
            return False
        size = saddle.objective.size
        self.border = np.empty((*point.weights.shape, size + 2))
        self.border[..., :size] = self.jacobian
        self.border[..., size] = -1.0
        self.border[..., size + 1] = cone.image(self.scaling.w)[:count]
        self.solved_border = self._solve(self.border)
        self.corner = np.zeros((size + 2, size + 2))
        hessian = saddle.objective.hessian(point.x, point.weights.sum(axis=0))
        self.corner[:size, :size] = hessian / saddle.scale
        # A light damping, for directions of x that the weighted points do not see.
        self.corner[:size, :size] += 1e-6 * min(self.error, 1.0) * np.eye(size)
        self.corner[-1, -1] = self.scaling.beta**2 / 2
        schur = self.corner + np.tensordot(self.border, self.solved_border, ((0, 1), (0, 1)))
        schur.flat[:: size + 3] = schur.diagonal() * (1 + 1e-15) + 1e-300
        self.schur, self.schur_pivots, failed = lapack.dgetrf(schur)
        return not failed and bool(np.isfinite(schur).all())

    def _solve(self, right_side: Array) -> Array:
        """Solve for the pieces' weights. Two pieces of a point share one row of the factor."""
        if len(right_side) == 1:
            return lapack.dpotrs(self.factor, right_side[0], lower=1)[0][None]
        first, second = self.slack_ratio[..., None]
        both = first + second
        mean = (second * right_side[0] + first * right_side[1]) / both
        total = lapack.dpotrs(self.factor, mean, lower=1)[0]
        difference = right_side[0] - right_side[1]
        return np.stack([second * total + difference, first * total - difference]) / both

    def direction(self, mu: float, cone_mu: float, predictor: Point | None = None) -> Point:
        """The step toward products u·s = mu, corrected by the predictor's second-order terms."""
        point, scaling, count = self.point, self.scaling, self.points
        products = mu - point.weights * point.slacks
        cone_products = np.zeros_like(point.dual)
        cone_products[0] = cone_mu
        if predictor is not None:
            products -= predictor.weights * predictor.slacks
            cone_products -= cone.product(
                scaling.undo(predictor.primal), scaling.apply(predictor.dual)
            )
        pull = scaling.undo(scaling.divide(cone_products)) - point.dual
        small_side = np.append(-self.gradient, point.weights.sum() - 1)
        step = self._step(self.residual, products, pull, small_side, self.excess_radius)
        # Near the cone's wall, large terms cancel in α. What they leave would loosen the majorant.
        left = self.residual + self.jacobian @ step.x + step.slacks - step.offset
        left += cone.image(step.dual)[:count]
        if np.abs(left).max() <= 1e-4 * self.error:
            return step
        return step.moved(self._step(left, 0 * products, 0 * pull, 0 * small_side, 0.0), 1.0)

    def _step(
        self, residual: Array, products: Array, pull: Array, small_side: Array, shrinkage: float
    ) -> Point:
        """Solve the factorised system for one set of right sides."""
        point, scaling = self.point, self.scaling
        right_side = residual + products / point.weights + cone.image(pull)[: self.points]
        small_side = np.append(small_side, -scaling.w[0] * shrinkage)
        weights, small = self._solve(right_side[..., None])[..., 0], np.zeros(len(small_side))
        for _ in range(2):  # The second pass removes the first one's round-off.
            left = small_side - self.corner @ small - np.tensordot(weights, self.border, 2)
            change = lapack.dgetrs(self.schur, self.schur_pivots, left)[0]
            small, weights = small + change, weights + self.solved_border @ change
        primal = self.saddle.embed(-shrinkage, self.saddle.padded(weights))
        dual = pull + small[-1] * scaling.w - primal / scaling.beta**2
        dual[0] = pull[0] - small[-1] * scaling.w[0] + primal[0] / scaling.beta**2
        slacks = (products - point.slacks * weights) / point.weights
        return Point(small[:-2], small[-2], weights, slacks, primal, dual)


class InteriorPoint(Solver):
    name = "interior_point"
    loss_needs = methods(Differentiable)
    ball_needs = ("gram",)
    region: MMDRegion

    @staticmethod
    def suits(problem: Problem) -> bool:
        region: Any = problem.region
        return bool(region.is_dense)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, region = self.problem, self.region
        saddle = Saddle(problem, self.objective, region.gram, region.centre, radius)
        start = (region.centre + 1 / len(region.centre)) / 2
        for iterate in saddle.iterates(start, 0.05 * problem.tol):
            yield Candidate(iterate.x, iterate.weights, Expansion(iterate.alpha))
