"""The worst case in an MMD ball, on one face of the simplex.

A face is a set of points that may have weight. If weights of either sign are allowed, the Cholesky
factor L of the face's Gram matrix turns the ball into a Euclidean one. The worst weights for any
losses then have a closed form, and so does Newton's step on θ.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.balls.mmd_set import MMDSet
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.pieces import Pieces, Ridge
from kerneldro.solvers.mmd.envelope import Envelope

#: A point enters only if this share of its kernel is new to the face.
LEAST_PIVOT = 1e-11
#: Reusing a smaller part of a factor costs more than it saves.
LEAST_REUSE = 40
#: Of a Newton step, in the order that they are tried.
LENGTHS = 0.3 ** np.arange(8)


class FaceWorstCase(NamedTuple):
    x: Array
    value: float
    weights: Array
    #: f is this times the embedding of q − p.
    multiplier: float
    #: In the factor's coordinates, the unit vector from the face's nearest weights to these.
    direction: Array
    #: If not, the weights are the face's nearest to the ball.
    is_in_ball: bool = True


class Face:
    """The weights q that vanish outside `rows` and sum to one, of either sign.

    With u = Lᵀ(q − base) the ball is Euclidean: a sphere around `nearest`, in the plane Σq = 1.
    `base` is 0, or with `from_centre` the centre's own weights. That costs a product with K, and
    keeps the digits of a tiny radius.
    """

    def __init__(
        self, ambiguity_set: MMDSet, rows: Index, factor: Array, from_centre: bool = False
    ) -> None:
        if not len(rows):
            raise np.linalg.LinAlgError("no point is left on the face")
        self.rows, self.factor, outside = rows, factor, ambiguity_set.centre
        if from_centre:
            self.base, outside = outside[rows], outside.copy()
            outside[rows] = 0
            image, mass = ambiguity_set.times_gram(outside), outside.sum()
        else:
            self.base, image, mass = np.zeros(len(rows)), ambiguity_set.centre_embedding, 1.0
        ones, projected = self.solve(np.ones(len(rows))), self.solve(image[rows])
        length = math.sqrt(ones.dot(ones))
        self.ones = ones / length
        missing = mass / length - self.ones.dot(projected)
        self.nearest = projected + missing * self.ones
        unreachable = max(outside.dot(image) - projected.dot(projected), 0.0)
        self.least_square = float(unreachable + missing**2)

    def solve(self, vector: Array) -> Array:
        return scipy.linalg.blas.dtrsv(self.factor, vector, lower=1)

    def weights(self, point: Array) -> Array:
        return self.base + scipy.linalg.blas.dtrsv(self.factor, point, lower=1, trans=1)

    def worst(self, pieces: Pieces, ridge: Ridge, x: Array, reach: float) -> FaceWorstCase:
        values = pieces.values(x)[0, 0]
        losses = self.solve(values)
        slope = losses - (losses @ self.ones) * self.ones
        steepness = math.sqrt(slope.dot(slope))
        point = self.nearest + reach / steepness * slope
        value = point @ losses + self.base @ values + ridge.value(x)
        return FaceWorstCase(x, value, self.weights(point), steepness / reach, slope / steepness)

    def descend(
        self, pieces: Pieces, ridge: Ridge, worst: FaceWorstCase, reach: float
    ) -> tuple[FaceWorstCase, float]:
        """Take a Newton step, and return the new worst case and the predicted decrease."""
        jacobian = pieces.jacobian(worst.x)[0, 0]
        moved = scipy.linalg.blas.dtrsm(1.0, self.factor, jacobian, lower=1)
        axes = np.array([self.ones, worst.direction])
        moved -= axes.T @ (axes @ moved)
        hessian = pieces.hessian(worst.x, np.maximum(worst.weights, 0)) + ridge.hessian
        gradient = worst.weights @ jacobian + ridge.gradient(worst.x)
        *_, step, failed = scipy.linalg.lapack.dposv(
            hessian + moved.T @ moved / worst.multiplier, -gradient
        )
        if failed:
            raise np.linalg.LinAlgError("the face does not hold theta")
        fall = float(-gradient @ step)
        first = (
            pieces.best_length(worst.x, step, worst.weights, fall)
            if isinstance(pieces, Envelope)
            else 1.0
        )
        for length in first * LENGTHS:
            tried = self.worst(pieces, ridge, worst.x + length * step, reach)
            if tried.value <= worst.value - 0.1 * length * fall + 1e-12 * abs(worst.value):
                return tried, fall
        return worst, fall


def first_face(ambiguity_set: MMDSet, losses: Array, radius: float) -> Face:
    """Return a face from a sample of the data and the worst points, without near-duplicates."""
    rows = np.flatnonzero(ambiguity_set.centre)
    sample = np.random.default_rng(0).permutation(rows)[: len(rows) if len(rows) <= 700 else 400]
    rows = np.union1d(sample, losses.argsort()[-100:])
    gram = ambiguity_set.block(rows, rows)
    least = max(LEAST_PIVOT, radius**2 / 100) * gram.max()
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, lower=1, tol=least)
    return Face(ambiguity_set, rows[order[:rank] - 1], np.asfortranarray(factor[:rank, :rank]))


def face_of(
    ambiguity_set: MMDSet, rows: Index, head: Array | None = None, from_centre: bool = False
) -> Face:
    return Face(ambiguity_set, rows, _factor(ambiguity_set, rows, head), from_centre)


def _factor(ambiguity_set: MMDSet, rows: Index, head: Array | None = None) -> Array:
    """Factorise these rows' Gram matrix, given the factor of a leading block.

    Ignore the upper triangle.
    """
    shared = 0 if head is None else len(head)
    if head is not None and shared == len(rows):
        return np.asfortranarray(head)
    tail = ambiguity_set.block(rows[shared:], rows).T
    if head is None:
        factor, failed = scipy.linalg.lapack.dpotrf(tail, lower=1, overwrite_a=1, clean=0)
    else:
        factor = np.empty((len(rows), len(rows)), order="F")
        factor[:shared, :shared] = head
        link = scipy.linalg.blas.dtrsm(1.0, head, tail[:shared].T, side=1, lower=1, trans_a=1)
        factor[shared:, :shared] = link
        rest = scipy.linalg.blas.dsyrk(-1.0, link, beta=1.0, c=tail[shared:], lower=1)
        factor[shared:, shared:], failed = scipy.linalg.lapack.dpotrf(
            rest, lower=1, overwrite_a=1, clean=0
        )
    if failed:
        raise np.linalg.LinAlgError("the face's points are too alike")
    return factor


def heaviest(face: Face, weights: Array, count: int) -> tuple[Index, Array | None]:
    """Return the places of this many weights, and the part of the factor that still holds for them.

    Heavy points go first: they seldom leave, so that part of the factor lasts.
    """
    order = (-weights).argsort()
    shared = int(order[count:].min(initial=len(order)))
    if shared <= max(LEAST_REUSE, len(weights) // 3):
        return order[:count], None
    kept = order[:count]
    return np.append(np.arange(shared), kept[kept >= shared]), face.factor[:shared, :shared]


def highest_and_spread(excess: Array, count: int) -> Index:
    """Return the places of the highest values, and as many more, since those may be neighbours."""
    order = (-excess).argsort()
    return np.union1d(order[:count], order[:: 1 + len(order) // count])


def grown_face(
    ambiguity_set: MMDSet, kept: Index, head: Array | None, entering: Index, excess: Array
) -> Face:
    """Add points one by one, each lowering the excess of its neighbours."""
    factor, most = _factor(ambiguity_set, kept, head), 10 + len(kept) // 5
    if not len(entering):
        return Face(ambiguity_set, kept, factor)
    best = highest_and_spread(excess, 3 * most)
    entering, excess = entering[best], excess[best]
    link = scipy.linalg.blas.dtrsm(1.0, factor, ambiguity_set.block(entering, kept).T, lower=1)
    rest = ambiguity_set.block(entering, entering) - link.T @ link
    pivot_squares, least = rest.diagonal().copy(), LEAST_PIVOT * ambiguity_set.kernel_bound
    columns, chosen = np.zeros((most, len(entering))), []
    for count in range(most):
        excess[pivot_squares <= least] = -math.inf
        j = int(excess.argmax())
        if excess[j] <= 0:
            break
        column = (rest[j] - columns[:count, j].dot(columns[:count])) / math.sqrt(pivot_squares[j])
        columns[count] = column
        excess -= column * (excess[j] / column[j])
        pivot_squares -= column * column
        chosen.append(j)
    size, whole = len(kept), np.empty((len(kept) + len(chosen),) * 2, order="F")
    whole[:size, :size], whole[size:, :size] = factor, link[:, chosen].T
    whole[size:, size:] = columns[: len(chosen), chosen].T
    return Face(ambiguity_set, np.append(kept, entering[chosen]).astype(np.intp), whole)
