"""Block pivoting for a loss of one or two pieces in an MMD ball, along rising radii.

On a face of the simplex, one Cholesky factor L of its Gram matrix gives the worst weights of either
sign in closed form, for any losses. So Newton's steps on θ need no new factor. Pivots find the face
on which no weight is negative and no other point's loss is above the majorant.
"""

import math
from typing import Any

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.balls.mmd_set import MOST_DENSE_POINTS, Expansion, MMDSet
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.objective import Differentiable
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.numerics.progress import report
from kerneldro.solvers.mmd.envelope import Envelope
from kerneldro.solvers.mmd.faces import (
    Face,
    FaceWorstCase,
    face_of,
    first_face,
    grown_face,
    heaviest,
)
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.weighted import minimise

#: With fewer points, the interior-point method is as fast.
LEAST_POINTS = 200
#: Newton's steps find the rows at a kink one by one, and there is one for each entry of θ.
ROWS_PER_KINK = 8
MOST_PIVOTS = 100
MOST_NEWTON_STEPS = 20
#: After this many pivots that gain little, points leave one by one.
PATIENCE = 2


def suits(problem: Any) -> bool:
    objective, count = problem.objective, len(problem.ambiguity_set.centre)
    if count < LEAST_POINTS or not problem.ambiguity_set.is_exact or objective.is_constrained:
        return False
    if isinstance(objective, QuadraticObjective):
        return False  # Its solution is often the kink where all losses are equal.
    shape = objective.form.restricted(np.arange(2)).values(np.zeros(objective.size)).shape[:2]
    return bool(shape == (1, 1) or (shape == (2, 1) and ROWS_PER_KINK * objective.size <= count))


def propose(problem: Problem, weights: Array | None = None) -> Candidate | None:
    """Solve by pivoting, starting from the fit for these weights, or for the centre."""
    if "pivoting" not in problem.memory:
        distribution = Distribution(
            problem.ambiguity_set.support,
            problem.ambiguity_set.centre if weights is None else weights,
        )
        problem.memory["pivoting"] = Pivoting(problem, minimise(problem, distribution, 1e-2).x)
    return problem.memory["pivoting"].at(problem.radius)


class Pivoting:
    objective: Differentiable
    ambiguity_set: MMDSet

    def __init__(self, problem: Any, x: Array) -> None:
        self.objective, self.ambiguity_set = problem.objective, problem.ambiguity_set
        self.tol = problem.tol
        self.x, self.has_failed = x, False
        self.face: Face | None = None
        self._held: Array | None = None
        #: The pieces, with any kinks rounded.
        self.smooth: Any = self.objective.form
        self._least_scale = problem.scale(problem.least_value, self.objective.values(x))

    def _scale(self, value: float) -> float:
        return float(max(abs(value), self._least_scale))

    def _losses(self, x: Array) -> Array:
        return self.smooth.values(x)[0, 0] + self.objective.ridge.value(x)

    def at(self, radius: float) -> Candidate | None:
        # Once the ball holds the minimax weights, every larger one does, and faces have no use.
        if self.has_failed or self.ambiguity_set.is_below_resolution(radius / 10):
            return None
        self.has_failed, self._held = True, None
        self._fewest_faults, self._patience = math.inf, PATIENCE
        if len(self.objective.pieces(self.x)) == 2:
            shares = self.smooth.shares if isinstance(self.smooth, Envelope) else None
            self.smooth = Envelope.around(self.objective.form, self.x, shares)
        face = self.face or first_face(self.ambiguity_set, self.objective.values(self.x), radius)
        for _ in range(MOST_PIVOTS):
            face, worst = self._optimum(face, radius)
            weights = np.zeros(len(self.ambiguity_set.centre))
            weights[face.rows] = worst.weights
            if worst.is_in_ball and (found := self._shortcut(weights, radius)):
                return found
            dual = Expansion(worst.multiplier * weights, -worst.multiplier)
            entering, excess = self._above_majorant(face, worst, dual)
            report(f"pivoting: {len(face.rows):,} points, {len(entering):,} above the majorant")
            if not len(entering) and worst.weights.min() >= 0:
                if not worst.is_in_ball:
                    break
                if (multipliers := self._multipliers(face)) is None:
                    continue
                self.face, self.has_failed = face, False
                return Candidate(worst.x, weights, dual, multipliers)
            face = self._next_face(face, worst, entering, excess)
            if len(face.rows) > MOST_DENSE_POINTS:
                break
        return None

    def _multipliers(self, face: Face) -> Multipliers | None:
        """Return the multipliers.

        If the rounding of the kinks still shows, sharpen it and return None.
        """
        if not isinstance(smooth := self.smooth, Envelope):
            return Multipliers()
        losses, shares = self.objective.values(self.x), smooth.shares_at(self.x)
        allowed = 0.1 * self.tol * self._scale(float(self.ambiguity_set.centre @ losses))
        errors = losses - self._losses(self.x) + smooth.width * np.abs(shares - smooth.shares)
        if errors.max() <= allowed:
            return Multipliers(np.array([1 - shares, shares])[:, None])
        self.smooth = smooth.sharpened(self.x, face.rows)
        self._fewest_faults, self._patience = math.inf, PATIENCE
        return None

    def _shortcut(self, weights: Array, radius: float) -> Candidate | None:
        """Return a solution from a face that may not be the best one yet."""
        return None

    def _above_majorant(
        self, face: Face, worst: FaceWorstCase, dual: Expansion
    ) -> tuple[Index, Array]:
        """Return the points that would raise the worst case, or draw the face toward the ball."""
        losses = worst.is_in_ball * self._losses(worst.x)
        least = worst.is_in_ball * 0.1 * self.tol * self._scale(0.0)
        excess = losses - self.ambiguity_set.dual_values(dual)[0]
        excess -= excess[face.rows].max()
        entering = np.flatnonzero(excess > least)
        return entering, excess[entering]

    def _next_face(self, face: Face, worst: FaceWorstCase, entering: Index, excess: Array) -> Face:
        weights = worst.weights
        negative = int(np.count_nonzero(weights < 0))
        if len(entering) + negative < 0.9 * self._fewest_faults:
            self._fewest_faults = len(entering) + negative
        else:
            self._patience -= 1
        # Neighbours share the blame for a negative weight, so not all of them leave at once.
        leaving = min(negative, max(5, int(0.35 * len(weights))))
        kept, head = heaviest(face, weights, len(weights) - leaving * worst.is_in_ball)
        grown = grown_face(self.ambiguity_set, face.rows[kept], head, entering, excess)
        if len(grown.rows) == len(weights) and not negative:
            # The highest point is too near the face's span to join it, so it replaces a neighbour.
            highest = entering[[excess.argmax()]]
            nearest = self.ambiguity_set.block(highest, face.rows)[0].argmax()
            rows = np.where(np.arange(len(weights)) == nearest, highest, face.rows)
            return face_of(self.ambiguity_set, rows, None)
        if self._patience <= 0:
            self._held = np.pad(np.maximum(weights[kept], 0), (0, len(grown.rows) - len(kept)))
        return grown

    def _optimum(self, face: Face, radius: float) -> tuple[Face, FaceWorstCase]:
        """Solve on the face.

        Once patience is spent, walk from the held weights, and drop each that reaches 0. That is
        slower than dropping many at once, but it never cycles.
        """
        while True:
            worst, held = self._on_face(face, radius), self._held
            if held is None or worst.weights.min() >= 0:
                self._held = None
                return face, worst
            falls = np.where(worst.weights < 0, held - worst.weights, 0)
            shares = np.divide(held, falls, out=np.full(len(held), np.inf), where=falls > 0)
            held = np.maximum(held + shares.min() * (worst.weights - held), 0)
            is_kept = shares > shares.min()
            kept, head = heaviest(face, np.where(is_kept, held, -1.0), int(is_kept.sum()))
            face, self._held = face_of(self.ambiguity_set, face.rows[kept], head), held[kept]

    def _on_face(self, face: Face, radius: float) -> FaceWorstCase:
        """Return the saddle point; or if the face misses the ball, its nearest weights."""
        if face.least_square >= radius**2:
            return FaceWorstCase(self.x, 0.0, face.weights(face.nearest), 1.0, face.ones, False)
        return self._saddle(face, radius)

    def _saddle(self, face: Face, radius: float) -> FaceWorstCase:
        reach = math.sqrt(radius**2 - face.least_square)
        part, ridge = self.smooth.restricted(face.rows), self.objective.ridge
        worst = face.worst(part, ridge, self.x, reach)
        # A walk is faster if x stays, but is then not sure to end, so it does so only at first.
        may_stay = self._held is not None and self._patience > -PATIENCE
        if not self.objective.size or (may_stay and worst.weights.min() < 0):
            return worst
        for _ in range(MOST_NEWTON_STEPS + 2 * len(self.x) * isinstance(part, Envelope)):
            worst, fall = face.descend(part, ridge, worst, reach)
            accuracy = 1e-2 if worst.weights.min() < 0 else 1e-10
            if fall <= accuracy * self._scale(worst.value):
                break
        else:
            raise np.linalg.LinAlgError("Newton's method stalls on the face, as it does at a kink")
        self.x = worst.x
        return worst
