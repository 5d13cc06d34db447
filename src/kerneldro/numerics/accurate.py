"""Sums and products without cancellation error, for data with offsets or near-collinear columns."""

import math

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.numerics.rows import product

#: A plain product is kept unless its terms are this many times the typical result.
MOST_CANCELLATION = 1024
#: A sliced product may round this share of its terms, which costs 1e-26 of them.
LEAST_REST = 1e-10


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a + b as rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Array) -> tuple[Array, Array]:
    stretched = (2.0**27 + 1) * a
    high = stretched - (stretched - a)
    return high, a - high


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a·b as rounded, and exactly what the rounding lost (Dekker)."""
    rounded, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return rounded, ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low


def row_sums(terms: Array, errors: Array) -> tuple[Array, Array]:
    """Sum terms + errors along each row, as if in twice the precision: the result, and the rest."""
    rest = errors.sum(axis=1)
    while terms.shape[1] > 1:
        half = terms.shape[1] // 2
        sums, lost = two_sum(terms[:, :half], terms[:, half : 2 * half])
        terms, rest = np.concatenate([sums, terms[:, 2 * half :]], axis=1), rest + lost.sum(axis=1)
    return two_sum(terms.sum(axis=1), rest)


def _dots(left: Array, right: Array, constants: Array) -> Array:
    products, errors = two_product(left, right)
    sums = row_sums(terms := np.column_stack([products, constants]), errors)[0]
    # Twice the precision is not enough for what cancels far beyond the last bit of its terms.
    for row in np.flatnonzero((np.abs(sums) < 1e-18 * np.abs(terms).sum(axis=1)) & errors.any(1)):
        sums[row] = math.fsum([*terms[row], *errors[row]])
    return sums


def triangle(rows: Array) -> Array:
    """Return an R with RᵀR = rowsᵀ·rows, found without forming that product."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def whitener(rows: Array) -> Array:
    """Return the triangular change of axes that makes these rows' columns orthonormal."""
    upper = triangle(rows)
    upper *= np.where(upper.diagonal() < 0, -1.0, 1.0)[:, None]
    return inverse(upper)


def inverse(upper: Array) -> Array:
    inverted, failed = scipy.linalg.lapack.dtrtri(upper) if upper.size else (upper, 0)
    if failed:
        raise np.linalg.LinAlgError("the triangle is singular")
    return inverted


def matrix_root(hessian: Array) -> Array:
    """Return an R with RᵀR = hessian, accurate in each entry's own scale."""
    scales = np.sqrt(np.maximum(hessian.diagonal(), 0))
    safe = np.where(scales > 0, scales, 1.0)
    if not np.isfinite(hessian).all():
        return np.full_like(hessian, np.nan)
    values, vectors = np.linalg.eigh(hessian / safe / safe[:, None])
    # Round-off in a zero eigenvalue would pass for real curvature once its root is taken.
    values[values < 2e-15 * values.max(initial=0.0)] = 0
    return np.sqrt(values)[:, None] * vectors.T * scales


def middle(values: Array) -> Array:
    """Return a median along the first axis that is one of the values."""
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]


def typical(values: Array) -> float:
    """Return the median size of the non-zero values, which one huge value cannot move.

    It is 0 if there are none.
    """
    sizes = np.abs(values[values != 0])
    return float(-middle(-sizes)) if len(sizes) else 0.0


def affine(points: Array, slopes: Array, constants: Array) -> Array:
    """Return points @ slopes + constants, each entry right to 2e-13 of itself."""
    result = product(points, slopes) + constants
    cancelled = _cancelled(points, slopes, constants, result)
    if 4 * np.count_nonzero(cancelled) > cancelled.size:
        # So much cancellation comes from offsets, and centring removes that at little cost.
        centre = middle(points)
        centred, at_centre = points - centre, _dots(centre[None], slopes.T, constants)
        result = product(centred, slopes) + at_centre
        cancelled = _cancelled(centred, slopes, at_centre, result)
    if np.count_nonzero(cancelled) > max(cancelled.size / 30, 20_000 / (1 + len(slopes))):
        left = np.column_stack([points, np.ones(len(points))])
        right = np.vstack([slopes, constants])
        sliced, is_sure = _sliced_product(left, right)
        result, cancelled = np.where(cancelled, sliced, result), cancelled & ~is_sure
    rows, columns = cancelled.nonzero()
    step = 1 + 200_000 // (1 + len(slopes))
    for start in range(0, len(rows), step):
        i, j = rows[start : start + step], columns[start : start + step]
        result[i, j] = _dots(points[i], slopes.T[j], constants[j])
    return result


def affine_rows(points: Array, slopes: Array, constant: Array) -> Array:
    """Compute `affine` for one vector of slopes and one constant, or for stacks of all three."""
    result = np.matvec(points, slopes) + constant
    terms = np.matvec(np.abs(points), np.abs(slopes)) + np.abs(constant)
    cancelled = (terms > MOST_CANCELLATION * np.abs(result)).nonzero()
    step = 1 + 200_000 // points.shape[-1]
    for start in range(0, len(cancelled[0]), step):
        rows = tuple(each[start : start + step] for each in cancelled)
        constants = np.broadcast_to(constant, result.shape)[rows]
        result[rows] = _dots(points[rows], slopes[rows[:-1]], constants)
    return result


def _sliced_product(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the product by Ozaki's exact slices, and where it is accurate."""
    scales = np.ldexp(1.0, np.frexp(np.abs(right).max(axis=1))[1])
    left, right = left * scales, right / scales[:, None]
    bits = (52 - len(right).bit_length()) // 2
    (a1, a2, a3), (b1, b2, b3) = _slices(left, 1, bits), _slices(right, 0, bits)
    total, lost = two_sum(a1 @ b1, a1 @ b2)
    total, more = two_sum(total, a2 @ b1)
    rest = np.hstack([a1, a2, a3]), np.vstack([b3, b2 + b3, right])
    result = total + (rest[0] @ rest[1] + (lost + more))
    # Where even the rest cancels, it must be as small as the round-off of twice the precision.
    rounded, terms = np.abs(rest[0]) @ np.abs(rest[1]), np.abs(left) @ np.abs(right)
    return result, rounded <= np.maximum(MOST_CANCELLATION * np.abs(result), LEAST_REST * terms)


def _slices(matrix: Array, axis: int, bits: int) -> tuple[Array, Array, Array]:
    """Return the leading bits of each row or column, the next as many, and the rest."""
    lift = np.ldexp(0.75, np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1] + 53 - bits)
    first = (matrix + lift) - lift
    rest, lift = matrix - first, lift * 2.0**-bits
    second = (rest + lift) - lift
    return first, second, rest - second


def _cancelled(points: Array, slopes: Array, constants: Array, result: Array) -> Array:
    terms = product(np.abs(points), np.abs(slopes)) + np.abs(constants)
    return terms > MOST_CANCELLATION * np.abs(result)
