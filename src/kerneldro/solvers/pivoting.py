"""Block pivoting for a smooth loss in an MMD ball, along rising radii.

On a face of the simplex, one Cholesky factor L of its Gram matrix gives the worst weights of either
sign in closed form, for any losses. So Newton's steps on θ need no new factor. Pivots find the face
on which no weight is negative and no other point's loss is above the majorant.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kerneldro.balls.mmd import MOST_DENSE_POINTS, Expansion, MMDRegion
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable, ShiftedQuadratic
from kerneldro.parts import has, methods
from kerneldro.progress import report
from kerneldro.solvers.lagrangian import Multipliers
from kerneldro.solvers.problem import Candidate, Problem, Solver

#: With fewer points, the interior-point method is as fast.
LEAST_POINTS = 100
MOST_PIVOTS = 100
#: After this many pivots that gain little, points leave one by one.
PATIENCE = 4
#: A point enters only if this share of its kernel is new to the face.
LEAST_NOVELTY = 1e-11


class Worst(NamedTuple):
    x: Array
    value: float
    weights: Array
    #: f is this times the embedding of q − p.
    multiplier: float
    #: In the factor's coordinates, the unit vector from the face's nearest weights to these.
    direction: Array


class Face:
    """With u = Lᵀq the ball is Euclidean: a sphere around `nearest`, in the plane Σq = 1."""

    def __init__(self, region: MMDRegion, rows: Index, factor: Array) -> None:
        self.rows, self.factor, embedding = rows, factor, region.centre_embedding
        self.ones, projected = self.solve(np.ones(len(rows))), self.solve(embedding[rows])
        length = math.sqrt(self.ones @ self.ones)
        self.ones /= length
        missing = 1 / length - self.ones @ projected
        self.nearest = projected + missing * self.ones
        self.least_square = float(region.centre @ embedding - projected @ projected + missing**2)

    def solve(self, vector: Array, back: bool = False) -> Array:
        return blas.dtrsv(self.factor, vector, lower=1, trans=int(back))

    def worst(self, objective: Differentiable, x: Array, reach: float) -> Worst:
        losses = self.solve(objective.values(x))
        slope = losses - (losses @ self.ones) * self.ones
        steepness = np.linalg.norm(slope)
        point = self.nearest + reach / steepness * slope
        return Worst(
            x, point @ losses, self.solve(point, True), steepness / reach, slope / steepness
        )

    def descend(self, objective: Differentiable, worst: Worst, reach: float) -> tuple[Worst, float]:
        """One Newton step on the face's worst case, and the fall that it promised."""
        jacobian = objective.jacobian(worst.x)[0, 0]
        moved = blas.dtrsm(1.0, self.factor, jacobian, lower=1)
        for axis in (self.ones, worst.direction):
            moved -= np.outer(axis, axis @ moved)
        root = objective.hessian_root(worst.x, np.maximum(worst.weights, 0))
        gradient = worst.weights @ jacobian
        step = -np.linalg.solve(root.T @ root + moved.T @ moved / worst.multiplier, gradient)
        fall = float(-gradient @ step)
        for length in 0.3 ** np.arange(8):
            tried = self.worst(objective, worst.x + length * step, reach)
            if tried.value <= worst.value - 0.1 * length * fall + 1e-12 * abs(worst.value):
                return tried, fall
        return worst, fall


class Pivoting(Solver):
    name = "pivoting"
    loss_needs, ball_needs = methods(Differentiable), ("centre_embedding",)
    objective: Differentiable
    region: MMDRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.x, self.has_failed = problem.start, False
        self.face: Face | None = None

    @staticmethod
    def suits(problem: Problem) -> bool:
        objective: Differentiable = problem.objective  # type: ignore[assignment]
        region: MMDRegion = problem.region  # type: ignore[assignment]
        if len(region.centre) < LEAST_POINTS or not region.is_exact or objective.is_constrained:
            return False
        if has(objective, ShiftedQuadratic):
            return False  # Its solution is often the kink where all losses are equal.
        return not objective.size or objective.restricted(np.arange(2)).pieces(problem.start).shape[
            :2
        ] == (1, 1)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        # Once the ball holds the minimax weights, every larger one does, and faces have no use.
        if self.has_failed or self.region.is_below_resolution(radius / 10):
            return
        face, self.has_failed = self.face or self._first_face(radius), True
        fewest, patience, held = math.inf, PATIENCE, None
        for _ in range(MOST_PIVOTS):
            face, worst = self._optimum(face, radius, held)
            is_in_ball, weights = face.least_square < radius**2, worst.weights
            scattered = np.zeros(len(self.region.centre))
            scattered[face.rows] = weights
            dual = Expansion(worst.multiplier * scattered, -worst.multiplier)
            excess = is_in_ball * self.objective.values(worst.x) - self.region.evaluate(dual)[0]
            excess -= excess[face.rows].max()
            entering = np.flatnonzero(excess > is_in_ball * 0.1 * self.problem.allowed_gap(0.0))
            negative = int(np.count_nonzero(weights < 0))
            faults = len(entering) + negative
            report(f"pivoting: {len(weights):,} points, {len(entering):,} above the majorant")
            if not faults:
                if not is_in_ball:
                    return
                self.face, self.has_failed = face, False
                yield Candidate(worst.x, scattered, dual, multipliers=Multipliers())
                self.has_failed = True
                return
            fewest, patience = (
                (faults, patience) if faults < 0.9 * fewest else (fewest, patience - 1)
            )
            # Neighbours share the blame for a negative weight, so not all of them leave at once.
            leaving = min(negative, max(5, int(0.35 * len(weights))))
            kept = (-weights).argsort()[: len(weights) - leaving * is_in_ball]
            face = self._face(face.rows[kept], entering, excess[entering])
            if patience <= 0:
                held = np.pad(np.maximum(weights[kept], 0), (0, len(face.rows) - len(kept)))
            if len(face.rows) > MOST_DENSE_POINTS:
                return

    def _optimum(self, face: Face, radius: float, held: Array | None) -> tuple[Face, Worst]:
        """With `held`, walk from those weights, and drop each point whose weight reaches 0.

        That is slower than dropping many at once, but it never cycles.
        """
        while True:
            worst = self._on_face(face, radius)
            if held is None or worst.weights.min() >= 0:
                return face, worst
            falls = np.where(worst.weights < 0, held - worst.weights, 0)
            shares = np.divide(held, falls, out=np.full(len(held), np.inf), where=falls > 0)
            kept = shares > shares.min()
            held = np.maximum(held + shares.min() * (worst.weights - held), 0)[kept]
            face = self._face(face.rows[kept], face.rows[:0], held[:0])

    def _on_face(self, face: Face, radius: float) -> Worst:
        """The saddle point; or if the face misses the ball, its nearest weights."""
        if face.least_square >= radius**2:
            return Worst(self.x, 0.0, face.solve(face.nearest, True), 1.0, face.ones)
        if len(face.rows) <= self.objective.size + 1:
            raise np.linalg.LinAlgError("the face's losses can all be equal, which is a kink")
        part, reach = self.objective.restricted(face.rows), math.sqrt(radius**2 - face.least_square)
        worst = face.worst(part, self.x, reach)
        for _ in range(20 if self.objective.size else 0):
            worst, fall = face.descend(part, worst, reach)
            if fall <= (1e-2 if worst.weights.min() < 0 else 1e-10) * self.problem.scale_at(
                worst.value
            ):
                break
        self.x = worst.x
        return worst

    def _first_face(self, radius: float) -> Face:
        centre = self.region.centre
        rows = np.flatnonzero(centre)
        count = len(rows) if len(rows) <= 700 else 400
        rows = np.union1d(
            np.random.default_rng(0).permutation(rows)[:count],
            self.objective.values(self.x).argsort()[-100:],
        )
        gram = self.region.block(rows, rows)
        factor, order, rank, _ = lapack.dpstrf(
            gram.T, lower=1, tol=max(LEAST_NOVELTY, radius**2 / 100) * gram.max()
        )
        return Face(self.region, rows[order[:rank] - 1], np.asfortranarray(factor[:rank, :rank]))

    def _face(self, kept: Index, entering: Index, excess: Array) -> Face:
        """Add points one by one, each lowering the excess of its neighbours."""
        region, most = self.region, 10 + len(kept) // 5
        factor, failed = lapack.dpotrf(region.block(kept, kept).T, lower=1, overwrite_a=1, clean=0)
        if failed:
            raise np.linalg.LinAlgError
        if not len(entering):
            return Face(region, kept, factor)
        # The highest may all be neighbours, so a spread of the others joins them.
        order = (-excess).argsort()
        best = np.union1d(order[: 3 * most], order[:: 1 + len(order) // (3 * most)])
        entering, excess = entering[best], excess[best]
        link = blas.dtrsm(1.0, factor, region.block(entering, kept).T, lower=1)
        rest = region.block(entering, entering) - link.T @ link
        novelty, least = rest.diagonal().copy(), LEAST_NOVELTY * region.kernel_bound
        columns, chosen = np.zeros((most, len(entering))), []
        for count in range(most):
            gains = np.where(novelty > least, excess, 0)
            j = int(gains.argmax())
            if gains[j] <= 0:
                break
            column = columns[count] = (rest[j] - columns[:count, j] @ columns[:count]) / math.sqrt(
                novelty[j]
            )
            excess -= column * (excess[j] / column[j])
            novelty -= column**2
            chosen.append(j)
        size, whole = len(kept), np.zeros((len(kept) + len(chosen),) * 2, order="F")
        whole[:size, :size], whole[size:, :size] = factor, link[:, chosen].T
        whole[size:, size:] = columns[: len(chosen), chosen].T
        return Face(region, np.append(kept, entering[chosen]).astype(np.intp), whole)
