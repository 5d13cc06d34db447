"""Block pivoting for the quadratic-linear loss in an MMD ball, along rising radii.

Here DRO picks the weights q in the ball whose mean Zᵀq is shortest. On a face of the simplex
that has a closed form up to one scalar, the ball's multiplier λ; pivoting finds the face.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kerneldro.balls.mmd_region import Expansion, MMDRegion
from kerneldro.checks import Array, Index
from kerneldro.losses.base import ShiftedQuadratic
from kerneldro.parts import methods
from kerneldro.solvers.problem import Candidate, Problem, Solver

MOST_PIVOTS = 40
#: Reusing a smaller part of a factor costs more than it saves.
LEAST_REUSE = 40
PROBED_ROWS = 400
#: The share of a late point's kernel that must be new, in a small problem and in a large one.
LEAST_PIVOT = (1e-5, 0.15)


class FaceOptimum(NamedTuple):
    weights: Array
    multiplier: float
    #: None where the mean is zero, or the face lies outside the ball.
    mean: Array | None
    #: Reduced costs are K(q − p)·kernel_weight + Z·slope, up to a constant.
    kernel_weight: float
    slope: Array
    in_ball: bool


class Face:
    """The weights that vanish outside `rows` and sum to one, of either sign.

    The first `shared` rows must be those of `previous`, whose Cholesky factor is then reused.
    """

    def __init__(
        self,
        region: MMDRegion,
        affine: Array,
        rows: Index,
        previous: "Face | None" = None,
        shared: int = 0,
    ) -> None:
        self.rows, self.inner_centre = rows, region.centre[rows]
        head = previous.factor[:shared, :shared] if previous and shared > LEAST_REUSE else None
        self.factor: Array
        self.factor, self.failed = _cholesky(region.gram, rows, head)
        if self.failed:
            return
        outside = region.centre.copy()
        outside[rows] = 0
        outside_image = region.times_gram(outside)
        affine[:, -1] = outside_image
        inner_affine = affine.take(rows, 0)
        # In the factor's coordinates MMD is Euclidean: restoring the sum is one projection.
        solved = blas.dtrsm(1.0, self.factor, inner_affine, lower=1).T
        ones, points, lost = solved[0], solved[1:-1], solved[-1]
        products = solved.dot(ones)
        surplus = (products[-1] - outside.sum()) / products[0]
        self.nearest = lost - surplus * ones
        unreachable = max(outside.dot(outside_image) - lost.dot(lost), 0.0)
        self.least_square = float(unreachable + surplus**2 * products[0])
        mean = self.inner_centre.dot(inner_affine)[1:-1] + points.dot(self.nearest)
        self.points = points - (products[1:-1, None] / products[0]) * ones
        gains, self.axes, self.failed = lapack.dsyev(self.points.dot(self.points.T))
        # Along an axis with no gain the face cannot move the mean at all.
        self.stuck = int(gains.searchsorted(1e-13 * max(gains[-1], 1e-10)))
        self.mean, self.gains = mean.dot(self.axes), gains[self.stuck :]

    def optimum(self, radius: float) -> FaceOptimum:
        room, stuck = radius**2 - self.least_square, self.stuck
        shift, mean = np.zeros(len(self.mean)), self.mean.copy()
        multiplier = 0.0
        if room > 0:
            multiplier = ball_multiplier(self.gains.tolist(), mean[stuck:].tolist(), room)
            shift[stuck:] = mean[stuck:] / (self.gains + multiplier)
            mean[stuck:] = multiplier * shift[stuck:]
        slope, mean = self.axes.dot(shift), self.axes.dot(mean)
        change = blas.dtrsv(self.factor, self.nearest - slope.dot(self.points), lower=1, trans=1)
        weights = self.inner_centre + change
        if room > 0 and (multiplier or mean.dot(mean) > 1e-26):
            return FaceOptimum(weights, multiplier, mean, multiplier, mean, True)
        # The mean is zero already, or the ball is out of reach: rank by distance to the centre.
        return FaceOptimum(weights, 0.0, None, 1.0, slope, room > 0)


def _cholesky(gram: Array, rows: Index, head: Array | None) -> tuple[Array, int]:
    """Factor gram[rows, rows], given the factor of a leading block. Ignore the upper triangle."""
    shared = 0 if head is None else len(head)
    # "clip" only skips the bounds checks, which take half the time.
    tail = gram.take(rows[shared:], 0, mode="clip").take(rows, 1, mode="clip").T
    if head is None:
        return lapack.dpotrf(tail, lower=1, overwrite_a=1, clean=0)
    factor, failed = np.empty((len(rows), len(rows)), order="F"), 0
    factor[:shared, :shared] = head
    if shared < len(rows):
        link = blas.dtrsm(1.0, head, tail[:shared].T, side=1, lower=1, trans_a=1)
        factor[shared:, :shared] = link
        rest = blas.dsyrk(-1.0, link, beta=1.0, c=tail[shared:], lower=1)
        factor[shared:, shared:], failed = lapack.dpotrf(rest, lower=1, overwrite_a=1, clean=0)
    return factor, failed


def ball_multiplier(gains: list[float], means: list[float], room: float) -> float:
    """The least λ ≥ 0 with Σ gains·means² / (gains + λ)² ≤ room.

    The sum to the power −½ is concave and nearly straight, so Newton's steps rise to the root.
    """
    multiplier = 0.0
    for _ in range(50):
        total = slope = 0.0
        for gain, mean in zip(gains, means, strict=True):
            term = gain * (mean / (gain + multiplier)) ** 2
            total += term
            slope += term / (gain + multiplier)
        if total <= room * (1 + 1e-12):
            break
        multiplier += total / slope * (math.sqrt(total / room) - 1)
    return multiplier


class PathSolver(Solver):
    name = "path"
    loss_needs = methods(ShiftedQuadratic)
    ball_needs = ("gram",)
    objective: ShiftedQuadratic
    region: MMDRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.points = self.objective.scaled_points
        # Columns 1 and Z, and one that each face fills in.
        self.affine = np.ones((len(self.points), self.objective.size + 2))
        self.affine[:, 1:-1] = self.points
        self.face: Face | None = None
        self.weights = self.region.centre

    @staticmethod
    def suits(problem: Problem) -> bool:
        region: Any = problem.region
        return bool(region.is_dense)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        # Any zero-mean weights in the ball settle the matter, and a tilt often finds some. That
        # is worth trying only where pivots are dear, and the last face could reach a zero mean.
        face = self.face
        if len(self.points) > LEAST_REUSE and (face is None or face.optimum(radius).mean is None):
            yield from self._zero_mean(self.weights, radius)
        yield from self._pivot(radius)

    def _zero_mean(self, weights: Array, radius: float) -> Iterator[Candidate]:
        saddle = self.objective.exact_saddle(weights)
        if saddle is not None and self.region.contains(saddle[1], radius):
            yield Candidate(*saddle, None, final=True)

    def _pivot(self, radius: float) -> Iterator[Candidate]:
        region, centre = self.region, self.region.centre
        face, self.face = self.face or self._first_face(), None
        if face is None:
            return
        for _ in range(MOST_PIVOTS):
            if face.failed:
                return
            optimum = face.optimum(radius)
            weights = np.zeros(len(centre))
            weights[face.rows] = optimum.weights
            feasible = optimum.in_ball and optimum.weights.min() >= 0
            if feasible and optimum.mean is None:
                yield from self._zero_mean(weights, radius)
                return
            deviation = weights - centre
            reduced_costs = optimum.kernel_weight * region.times_gram(deviation)
            reduced_costs += self.points.dot(optimum.slope)
            reduced_costs -= reduced_costs[face.rows[0]]
            reduced_costs[face.rows] = 0
            entering = (
                reduced_costs < -1e-12 * math.sqrt(optimum.slope.dot(optimum.slope))
            ).nonzero()[0]
            if feasible and optimum.mean is not None and not len(entering):
                self.face, self.weights = face, weights
                alpha = self.objective.unit * optimum.multiplier * deviation
                dual = Expansion(alpha) if optimum.multiplier else None
                yield Candidate(-optimum.mean, weights, dual, final=dual is None)
                return
            face = self._next_face(
                face, optimum.weights, entering[reduced_costs[entering].argsort()]
            )

    def _first_face(self) -> Face | None:
        """That of all the data; None if the kernels are so alike that a sparse face is faster."""
        rows = self.region.centre.nonzero()[0]
        is_large = len(rows) > 2 * PROBED_ROWS
        face = Face(self.region, self.affine, rows[:PROBED_ROWS] if is_large else rows)
        pivot_squares = np.sort(face.factor.diagonal())[len(face.rows) // 10] ** 2
        if face.failed or pivot_squares < LEAST_PIVOT[is_large] * self.region.kernel_bound:
            return None
        return Face(self.region, self.affine, rows) if is_large else face

    def _next_face(self, face: Face, weights: Array, entering: Index) -> Face:
        """Drop the negative weights and add the cheapest points.

        Heavy points go first: they seldom leave, so that part of the factor lasts.
        """
        leaving = (weights <= 0).nonzero()[0]
        shared = int(leaving[0]) if len(leaving) else len(weights)
        if shared <= max(LEAST_REUSE, len(weights) // 3):
            shared = 0
        order = shared + (-weights[shared:]).argsort()[: len(weights) - shared - len(leaving)]
        # Neighbours correct the same error, so letting all of them in overshoots.
        entering = entering[: 10 + len(weights) // 7]
        rows = np.concatenate([face.rows[:shared], face.rows[order], entering])
        return Face(self.region, self.affine, rows, face, shared)
