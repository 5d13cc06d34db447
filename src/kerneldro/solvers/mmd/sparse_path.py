"""Pivoting for the quadratic-linear loss, where the Gram matrix has a low numerical rank.

The face of all the data then has no Cholesky factor, but the worst case needs few points.
"""

from typing import Any

import numpy as np
import scipy

from kerneldro.balls.base import onto_simplex
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.solvers.mmd.faces import Face, FaceWorstCase, face_of
from kerneldro.solvers.mmd.pivoting import Pivoting
from kerneldro.solvers.mmd.shortest_mean import MeansOnFace
from kerneldro.solvers.problem import Candidate, Problem

#: Up to this many points, one call of non-negative least squares is faster than many pivots.
MOST_FITTED = 100
#: How many of the highest points enter such a call, and how many spread over the others.
HIGHEST, SPREAD = 30, 20
LEAST_POINTS = 20


def suits(problem: Any) -> bool:
    return bool(
        problem.ambiguity_set.is_exact and len(problem.ambiguity_set.centre) >= LEAST_POINTS
    )


def propose(problem: Problem) -> Candidate | None:
    if "sparse path" not in problem.memory:
        assert isinstance(problem.objective, QuadraticObjective)
        mean = problem.ambiguity_set.centre.dot(problem.objective.scaled_points)
        problem.memory["sparse path"] = SparsePath(problem, -mean)
    return problem.memory["sparse path"].at(problem.radius)


class SparsePath(Pivoting):
    objective: QuadraticObjective
    #: The ball's multiplier λ on the last face. It is 0 where the mean can be zero.
    _multiplier = 0.0

    _final: Candidate | None = None

    def at(self, radius: float) -> Candidate | None:
        return self._final or super().at(radius)

    def _saddle(self, face: Face, radius: float) -> FaceWorstCase:
        means = MeansOnFace(face, self.objective.scaled_points)
        if means.stuck:
            raise np.linalg.LinAlgError("the face cannot move the mean along every axis")
        weights, self._multiplier, _, shift, _ = means.shortest(radius)
        # Where the mean can be zero, any multiple ranks the weights that are nearest the centre.
        multiple = self._multiplier or 1.0
        return FaceWorstCase(
            -multiple * shift, 0.0, weights, self.objective.unit * multiple, face.ones
        )

    def _shortcut(self, weights: Array, radius: float) -> Candidate | None:
        if not self._multiplier:
            saddle = self.objective.exact_saddle(onto_simplex(weights))
            if saddle is not None and self.ambiguity_set.contains(saddle[1], radius):
                self._final = Candidate(*saddle)
        return self._final

    def _next_face(self, face: Face, worst: FaceWorstCase, entering: Index, excess: Array) -> Face:
        """Return the best face among these points, for the present multiplier λ.

        It minimises qᵀGq + (Σq − 1)² over q ≥ 0, where qᵀGq is MMD² + ‖mean‖²/λ.
        """
        from scipy.optimize import nnls

        if len(face.rows) > MOST_FITTED:
            return super()._next_face(face, worst, entering, excess)
        ambiguity_set, order = self.ambiguity_set, entering[(-excess).argsort()]
        rows = np.concatenate(
            [face.rows, order[:HIGHEST], order[HIGHEST :: 1 + len(order) // SPREAD]]
        )
        block, embedding = ambiguity_set.block(rows, rows), ambiguity_set.centre_embedding
        gram = (
            block
            - embedding[rows]
            - (embedding[rows] - ambiguity_set.centre @ embedding - 1)[:, None]
        )
        if worst.is_in_ball:
            points = self.objective.scaled_points[rows]
            gram += points @ points.T / max(self._multiplier, 1e-2)
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(
            gram.T, tol=1e-14 * gram.max(), overwrite_a=1
        )
        upper = np.triu(factor[:rank])
        target = scipy.linalg.blas.dtrsv(upper[:, :rank], np.ones(rank), trans=1)
        try:
            fitted = nnls(upper, target, maxiter=30 * len(rows))[0]
        except RuntimeError as error:
            raise np.linalg.LinAlgError from error
        return face_of(ambiguity_set, rows[pivots[fitted > 0] - 1])
