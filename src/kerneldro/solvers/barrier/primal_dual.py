"""A primal-dual interior-point method with Mehrotra's corrector, for any smooth ball.

With masses u ≥ 0 on the losses' pieces g (q sums them per point), multipliers ν ≥ 0 of the
constraints Gx ≤ h, and slacks s ≥ 0 of both, it follows

    Σ over terms of (g(x) + s) = f0 + ceiling,   Σq = 1,   Σ u·∇g(x) + Gᵀν = 0,   u·s → 0.

The ball gives the ceiling on each point's loss, and adds a pair of its own in a cone of `cone.py`.
Eliminating the pieces leaves each point with one gradient and one entry of the barrier's diagonal.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import cone
from kerneldro.numerics.newton import NormalEquations
from kerneldro.numerics.rows import Root, joined
from kerneldro.progress import report
from kerneldro.solvers.barrier.smoothing import Kinks
from kerneldro.solvers.problem import Problem

MOST_STEPS = 200
#: Farther from the solution than this, a step's round-off does no harm.
REFINED_ERROR = 1e-6


class Point(NamedTuple):
    """An iterate, or a direction. Losses are in units of the problem's scale."""

    x: Array
    offset: float
    #: The pieces' masses, then the constraints' multipliers.
    masses: Array
    slacks: Array
    primal: Array
    dual: Array

    def moved(self, direction: "Point", length: float) -> "Point":
        return Point(*(a + length * b for a, b in zip(self, direction, strict=True)))  # type: ignore[operator,arg-type]

    def complementarity(self, ball: "BallSide") -> float:
        return float(self.masses.dot(self.slacks)) + ball.product(self)

    def longest_step(self, direction: "Point", ball: "BallSide") -> float:
        steepest = min(
            (direction.masses / self.masses).min(), (direction.slacks / self.slacks).min()
        )
        return min(-1 / steepest if steepest < 0 else math.inf, ball.longest_step(self, direction))


class Pull(NamedTuple):
    """A ball's share of a step's right sides."""

    on_ceilings: Array | float
    on_own: Array
    #: What it needs to finish the step.
    kept: tuple


class BallSide(ABC):
    """The ball's conditions, linearised.

    With z = (dx, df0, its own unknowns), they must come to the form

        (its matrix + barrier_diag)·dq = [J, −1, columns]·z + right side
    """

    def count(self, pieces: int) -> tuple[float, float]:
        """How many constraints it counts as, and how many times μ each of its products is.

        A cone counts as many, or iterates would hug its curved boundary.
        """
        return max(1.0, pieces / 20), max(1.0, pieces / 20)

    def product(self, point: Point) -> float:
        return cone.inner(point.primal, point.dual)

    def longest_step(self, point: Point, direction: Point) -> float:
        return min(
            cone.longest_step(point.primal, direction.primal),
            cone.longest_step(point.dual, direction.dual),
        )

    @abstractmethod
    def start(self, weights: Array, product: float, spread: float) -> tuple[Array, Array]:
        """Its pair, with about this product, for weights at which all ceilings are equal."""

    @abstractmethod
    def ceilings(self, point: Point, weights: Array) -> Array: ...

    @abstractmethod
    def error(self, point: Point, weights: Array, excess: Array) -> tuple[float, float]:
        """What losses above their ceilings add to the gap, and what its own residuals add."""

    @abstractmethod
    def factorise(
        self, point: Point, weights: Array, barrier_diag: Array
    ) -> tuple[Array, Array] | None:
        """Its unknowns' columns, and their own diagonal entries."""

    @abstractmethod
    def half_solve(self, right_side: Array, back: bool = False) -> Array:
        """Apply the inverse of a root of its matrix + barrier_diag; with `back`, its transpose."""

    @abstractmethod
    def pull(self, point: Point, mu: float, predictor: Point | None) -> Pull: ...

    @abstractmethod
    def step(self, pull: Pull | None, own: Array, change: Array) -> tuple[Array, Array, Array]:
        """The change in its pair and the ceilings, given its unknowns and the weights' change."""

    @abstractmethod
    def settled(
        self, point: Point, weights: Array, gap: float
    ) -> tuple[Point, Array | float] | None:
        """Refresh its pair, and say how far the ceilings fell short. None if it went too far."""


class Iterate(NamedTuple):
    x: Array
    weights: Array
    multipliers: Multipliers
    #: The ball's dual vector, in the losses' units.
    dual: Array
    #: The method's own estimate of its gap, and the scale that it is judged against.
    gap: float
    scale: float

    def seems_within(self, tol: float) -> bool:
        return self.gap <= tol * self.scale


class Saddle:
    def __init__(self, problem: Problem, objective: Differentiable, ball: BallSide) -> None:
        self.objective, self.ball, self.scale, self.scale_at = (
            objective,
            ball,
            problem.scale,
            problem.scale_at,
        )
        self.limits, self.layout = objective.frame.polyhedron, objective.layout

    def iterates(self, x: Array, start: Array, aim: float) -> Iterator[Iterate]:
        """From the positive weights `start`, yield each iterate that seems within `aim`.

        If round-off ends the run first, yield the best one seen.
        """
        x = self.limits.pulled_inside(x, 0.1)
        pieces = self.objective.pieces(x) / self.scale
        self.shape, self.count = pieces.shape, pieces.size
        self.own_count, self.own_weight = self.ball.count(self.count)
        system = NewtonSystem(self, self._first_point(x, pieces, start), pieces)
        best, since_best, yielded, head = None, 0, 0, math.inf
        for step in range(MOST_STEPS):
            gap = self.scale * system.error
            theta = partial(self.objective.theta, system.point.x)
            report(f"interior point: step {step} on {len(start):,} points, gap {gap:.1e}", theta)
            # Aiming by the size of a perfect ERM fit would run into round-off.
            scale = self.scale_at(self.scale * float(np.vdot(system.masses, system.pieces)))
            if gap <= aim * scale:
                yielded += 1
                yield self._iterate(system, gap, scale)
            since_best += 1
            if best is None or gap < best[1]:
                best, since_best = (system, gap, scale), 0
            if system.own_error > 0.01 * system.error and system.point.primal[0] < 0.7 * head:
                head, since_best = system.point.primal[0], 0  # The ball is still shrinking to size.
            if not gap > 1e-15 * scale or since_best > 15 or yielded > 8:
                break
            following = self._advance(system)
            if following is None:
                break
            system = following
        if best is not None and not yielded:
            yield self._iterate(*best)

    def _iterate(self, system: "NewtonSystem", gap: float, scale: float) -> Iterate:
        point = system.point
        multipliers = Multipliers(
            system.masses / system.masses.sum(axis=0), self.scale * point.masses[self.count :]
        )
        return Iterate(point.x, system.weights, multipliers, self.scale * point.dual, gap, scale)

    def on_pieces(self, values: Array) -> Array:
        return values[: self.count].reshape(self.shape)

    def _first_point(self, x: Array, pieces: Array, start: Array) -> Point:
        tops = pieces.max(axis=0)
        losses = tops.sum(axis=0)
        offset = losses.max() + max(np.ptp(losses), 1.0)
        slacks = tops + (offset - losses) / len(tops) - pieces
        masses, slacks = (start / slacks / (1 / slacks).sum(axis=0)).ravel(), slacks.ravel()
        mu, room = masses.dot(slacks) / len(masses), self.limits.slacks(x)
        spread = math.sqrt(start @ (losses - start @ losses) ** 2)
        pair = self.ball.start(start, mu * self.own_weight, spread)
        point = Point(x, offset, np.append(masses, mu / room), np.append(slacks, room), *pair)
        return point._replace(offset=offset - self.ball.ceilings(point, start)[0])

    def _advance(self, system: "NewtonSystem") -> "NewtonSystem | None":
        if not system.factorise():
            return None
        point, gap = system.point, system.complementarity
        predictor = system.direction(0.0, 0.0)
        reach = min(1.0, point.longest_step(predictor, self.ball))
        shrink = max(point.moved(predictor, reach).complementarity(self.ball) / gap, 0.0) ** 3
        # Complementarity must not run ahead of the residuals that curved losses leave.
        target = max(shrink * gap, min(0.9 * gap, 0.1 * system.curvature_error))
        mu = target / (len(point.masses) + self.own_count)
        direction = system.direction(mu, mu * self.own_weight, predictor if reach > 0.1 else None)
        length = min(1.0, 0.99 * point.longest_step(direction, self.ball))
        while length > 1e-8:
            moved = self._settled(point.moved(direction, length), system, length * direction.x, gap)
            if moved is not None:
                return moved
            length /= 2
        return None

    def _settled(
        self, point: Point, system: "NewtonSystem", dx: Array, gap: float
    ) -> "NewtonSystem | None":
        """The conditions at the new point; None if the step went too far to trust."""
        masses, pieces = self.on_pieces(point.masses), self.objective.pieces(point.x) / self.scale
        settled = self.ball.settled(point, masses[:, 0].sum(axis=0), gap)
        if settled is None:
            return None
        point, shortfall = settled
        stray = pieces - system.pieces - self.layout.times(system.jacobian, dx)
        if not np.vdot(np.maximum(masses, system.masses), stray) <= gap / 2 + 1e-13:
            return None
        # Where there is slack to spare, it pays for the curvature and leaves no residual.
        slacks = self.on_pieces(point.slacks)
        slacks -= np.minimum(np.maximum(stray + shortfall / self.shape[1], 0), slacks / 2)
        return NewtonSystem(self, point, pieces)


class NewtonSystem:
    """The optimality conditions, linearised at one point."""

    def __init__(self, saddle: Saddle, point: Point, pieces: Array) -> None:
        self.saddle, self.point, self.pieces = saddle, point, pieces
        self.masses = saddle.on_pieces(point.masses)
        self.weights = self.masses[:, 0].sum(axis=0)
        self.ceilings = point.offset + saddle.ball.ceilings(point, self.weights)
        self.complementarity = point.complementarity(saddle.ball)
        excess = pieces.max(axis=0).sum(axis=0) - self.ceilings
        self.curvature_error, self.own_error = saddle.ball.error(point, self.weights, excess)
        self.error = self.complementarity + self.curvature_error + self.own_error

    def factorise(self) -> bool:
        saddle, point, count = self.saddle, self.point, self.saddle.count
        limits, layout, size = saddle.limits, saddle.layout, len(point.x)
        self.jacobian = saddle.objective.jacobian(point.x) / saddle.scale
        # Each term may take any share of the ceiling, since only the sum is constrained.
        self.residual = np.append(
            self.pieces + saddle.on_pieces(point.slacks) - self.ceilings / saddle.shape[1],
            point.slacks[count:] - limits.slacks(point.x),
        )
        self.gradient = layout.total(self.masses, self.jacobian)
        self.gradient += limits.rows.total(point.masses[count:])
        self.response = point.masses / point.slacks
        self.kinks = Kinks(saddle.on_pieces(self.response), self.jacobian)
        own = saddle.ball.factorise(point, self.weights, (1 / self.kinks.total).sum(axis=0))
        if own is None:
            return False
        columns, diagonal = own
        self.border = np.column_stack(
            [layout.mixed(self.kinks.weights, self.jacobian), np.full(len(columns), -1.0), columns]
        )
        self.root, on_diagonal = joined(
            size,
            saddle.objective.hessian_root(point.x, self.weights).times(1 / saddle.scale),
            layout.root(self.kinks.root(), len(columns)),
            limits.rows.root(self.response[count:]),
        )
        # A light damping, for directions of x that the weighted points do not see.
        damping = 1e-6 * min(self.error, 1.0) * min(1.0, 100 * saddle.objective.unit / saddle.scale)
        self.diagonal = np.concatenate([on_diagonal + np.full(size, damping), [0.0], diagonal])
        whole = joined(len(self.diagonal), self.root, saddle.ball.half_solve(self.border)).rows
        self.equations = NormalEquations(Root(whole, self.diagonal))
        return self.equations.is_finite

    def direction(self, mu: float, cone_mu: float, predictor: Point | None = None) -> Point:
        """The step toward products u·s = mu, corrected by the predictor's second-order terms."""
        point, products = self.point, mu - self.point.masses * self.point.slacks
        if predictor is not None:
            products -= predictor.masses * predictor.slacks
        pull = self.saddle.ball.pull(point, cone_mu, predictor)
        small_side = np.concatenate([-self.gradient, [self.weights.sum() - 1], pull.on_own])
        step, left = self._step(self.residual, products, pull, small_side)
        # Near the cone's boundary the ceilings' terms cancel, and what is left loosens the bound.
        if np.abs(left).max() <= 1e-4 * self.error:
            return step
        residual = np.zeros(len(products))
        self.saddle.on_pieces(residual)[:] = left / self.saddle.shape[1]
        return step.moved(self._step(residual, 0 * products, None, 0 * small_side)[0], 1.0)

    def _step(
        self, residual: Array, products: Array, pull: Pull | None, small_side: Array
    ) -> tuple[Point, Array]:
        """Solve for one set of right sides. Also return what is left in the ceilings' equation."""
        saddle, point, kinks, count = self.saddle, self.point, self.kinks, self.saddle.count
        size, limits, has_kinks = len(point.x), saddle.limits.rows, saddle.shape[0] > 1
        targets = residual + products / point.masses
        on_pieces = saddle.on_pieces(targets)
        small_side[:size] -= limits.total(self.response[count:] * targets[count:])
        if has_kinks:
            small_side[:size] -= saddle.layout.total(kinks.shift(on_pieces), self.jacobian)
        right_side = (kinks.weights * on_pieces).sum(axis=(0, 1)) + (
            0.0 if pull is None else pull.on_ceilings
        )
        above = np.zeros(len(self.root))
        small, half = self.equations.balance(
            np.append(above, saddle.ball.half_solve(right_side)), small_side
        )
        change = saddle.ball.half_solve(half[len(above) :], back=True)
        if self.error < REFINED_ERROR or self.equations.is_ill_conditioned:
            # A second pass removes the first one's round-off.
            left = small_side - self.diagonal * small - change.dot(self.border)
            left[:size] -= self.root.dot(small[:size]).dot(self.root)
            correction, half = self.equations.balance(np.zeros(len(half)), left)
            small += correction
            change += saddle.ball.half_solve(half[len(above) :], back=True)

        dx = small[:size]
        rises = saddle.layout.times(self.jacobian, dx)
        masses = kinks.weights * change + (kinks.shift(rises + on_pieces) if has_kinks else 0.0)
        masses = np.append(masses, self.response[count:] * (limits @ dx + targets[count:]))
        slacks = (products - point.slacks * masses) / point.masses
        primal, dual, ceilings = saddle.ball.step(pull, small[size + 1 :], change)
        levels = (kinks.weights * (saddle.on_pieces(residual + slacks) + rises)).sum(axis=(0, 1))
        return Point(dx, small[size], masses, slacks, primal, dual), levels - small[size] - ceilings
