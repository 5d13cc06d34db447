"""Solve Figure 2's problem along rising radii, by block principal pivoting.

For l = ½‖θ − v‖² + zᵀ(θ − v), the best θ is v − Zᵀq, where Z holds the points. So the worst weights
are those in the MMD ball whose mean Zᵀq is shortest. `shortest_mean.py` finds them on one face of
the simplex. Pivoting finds the face, starting from that of the last radius.
"""

import math

import numpy as np

from kerneldro.balls.mmd_set import Expansion, MMDSet
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.solvers.mmd.faces import LEAST_REUSE, Face, face_of, heaviest
from kerneldro.solvers.mmd.shortest_mean import MeansOnFace
from kerneldro.solvers.problem import Candidate, Problem

MOST_PIVOTS = 40
PROBED_ROWS = 400
#: The share of a late point's kernel that must be new, in a small problem and in a large one.
LEAST_PIVOT = (1e-5, 0.15)


def propose(problem: Problem) -> Candidate | None:
    if "path" not in problem.memory:
        problem.memory["path"] = QuadraticPath(problem.objective, problem.ambiguity_set)  # type: ignore[arg-type]
    return problem.memory["path"].at(problem.radius)


class QuadraticPath:
    def __init__(self, objective: QuadraticObjective, ambiguity_set: MMDSet) -> None:
        self.objective, self.ambiguity_set = objective, ambiguity_set
        self.points = objective.scaled_points
        self.means: MeansOnFace | None = None
        self.weights = ambiguity_set.centre
        #: A solution that does not use up its radius, and so serves every larger one.
        self.final: Candidate | None = None

    def at(self, radius: float) -> Candidate | None:
        # Any zero-mean weights in the ball settle the matter, and a tilt often finds some. That
        # is worth trying only where pivots are dear, and the last face could reach a zero mean.
        last = self.means
        if (
            self.final is None
            and len(self.points) > LEAST_REUSE
            and (last is None or last.shortest(radius).mean is None)
        ):
            self.final = self._zero_mean(self.weights, radius)
        found = self.final or self._pivot(radius)
        self.final = found if found and found.dual is None else None
        return found

    def _zero_mean(self, weights: Array, radius: float) -> Candidate | None:
        saddle = self.objective.exact_saddle(weights)
        return (
            Candidate(*saddle)
            if saddle and self.ambiguity_set.contains(saddle[1], radius)
            else None
        )

    def _pivot(self, radius: float) -> Candidate | None:
        ambiguity_set, centre = self.ambiguity_set, self.ambiguity_set.centre
        means, self.means = self.means or self._first_face(), None
        for _ in range(MOST_PIVOTS):
            if means is None:
                break
            face, optimum = means.face, means.shortest(radius)
            weights = np.zeros(len(centre))
            weights[face.rows] = optimum.weights
            feasible = optimum.in_ball and optimum.weights.min() >= 0
            if feasible and optimum.mean is None:
                return self._zero_mean(weights, radius)
            deviation = weights - centre
            # With no mean to shorten, or no ball in reach, the distance to the centre decides.
            pull, slope = (
                (1.0, optimum.shift) if optimum.mean is None else (optimum.multiplier, optimum.mean)
            )
            reduced_costs = pull * ambiguity_set.times_gram(deviation) + self.points.dot(slope)
            reduced_costs -= reduced_costs[face.rows[0]]
            reduced_costs[face.rows] = 0
            entering = (reduced_costs < -1e-12 * math.sqrt(slope.dot(slope))).nonzero()[0]
            if feasible and optimum.mean is not None and not len(entering):
                self.means, self.weights = means, weights
                alpha = self.objective.unit * optimum.multiplier * deviation
                dual = Expansion(alpha) if optimum.multiplier else None
                return Candidate(-optimum.mean, weights, dual)
            means = self._next_face(
                face, optimum.weights, entering[reduced_costs[entering].argsort()]
            )
        return None

    def _face(self, rows: Index, head: Array | None = None) -> MeansOnFace | None:
        try:
            face = face_of(self.ambiguity_set, rows, head, from_centre=True)
        except np.linalg.LinAlgError:
            return None
        return MeansOnFace(face, self.points)

    def _first_face(self) -> MeansOnFace | None:
        """Return the face of all the data, or None if a sparse face would be faster."""
        rows = self.ambiguity_set.centre.nonzero()[0]
        is_large = len(rows) > 2 * PROBED_ROWS
        if (means := self._face(rows[:PROBED_ROWS] if is_large else rows)) is None:
            return None
        pivots = np.sort(means.face.factor.diagonal())
        if pivots[len(pivots) // 10] ** 2 < LEAST_PIVOT[is_large] * self.ambiguity_set.kernel_bound:
            return None
        return self._face(rows) if is_large else means

    def _next_face(self, face: Face, weights: Array, entering: Index) -> MeansOnFace | None:
        """Drop the negative weights and add the cheapest points."""
        kept, head = heaviest(face, weights, int(np.count_nonzero(weights > 0)))
        # Neighbours correct the same error, so letting all of them in overshoots.
        return self._face(np.append(face.rows[kept], entering[: 10 + len(weights) // 7]), head)
