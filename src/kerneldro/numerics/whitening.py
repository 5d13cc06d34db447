"""Directions of the coefficients in which the data's units, offsets and collinearity vanish.

Each column is judged against its own round-off: what is left of it after the columns before it is
real, or noise, or too close to noise to tell.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.accurate import inverse, middle, triangle
from kerneldro.numerics.progress import report
from kerneldro.numerics.tolerances import DOUBT, EPS, LEAST_ANGLE, MATERIAL, NOISE

#: Rows farther out than this many typical deviations are scaled down to judge the others.
FAR = 30
#: A row that is scaled down by this factor needs an axis of its own.
VERY_FAR = 1e-3
#: Columns are left unmixed if each has this share of its length that the others do not explain.
CLEAR_ANGLE = 0.03
#: While all have this share, no decision on rank is near.
FIRST_ANGLE = 1e-4


class Whitening(NamedTuple):
    """Each array has one direction in each column."""

    #: The data maps these to columns of mean square 1, far rows apart.
    seen: Array
    #: These change the data's products by round-off at most.
    null: Array
    #: These change them by too little to use, but perhaps by more than round-off.
    doubtful: Array
    #: The columns that the doubtful directions are made of.
    doubtful_columns: list[int]
    #: For each doubtful or null direction, the column that the others explain.
    explained: list[int]
    #: The row that was subtracted first.
    centre: Array
    #: How far each row was scaled down.
    row_weights: Array
    #: False if each seen direction is one column's own.
    is_mixed: bool = True

    def shortest(self, directions: Array) -> Array:
        """Return the shortest coefficients that predict the same, as a penalty prefers."""
        alone = self.null[:, np.count_nonzero(self.null, axis=0) == 1].any(axis=1, keepdims=True)
        if not directions.size or not self.null.size:
            return directions
        if 2 * self.null.shape[1] <= len(self.null):
            null = np.linalg.qr(self.null)[0]
            return (directions - null @ (null.T @ directions)) * ~alone
        rest = np.linalg.qr(_complement(self.null))[0]
        return rest @ (rest.T @ directions) * ~alone


def _complement(null: Array) -> Array:
    """Return directions that are orthogonal to these, and make up the space with them."""
    # Nearly every null direction has a column that no other one uses.
    used = null != 0
    private = np.flatnonzero(used.sum(axis=1) == 1)
    owners, first = np.unique(used[private].argmax(axis=1), return_index=True)
    if len(owners) < null.shape[1]:
        return np.linalg.qr(null, mode="complete")[0][:, null.shape[1] :]
    own = private[first]
    shared = np.setdiff1d(np.arange(len(null)), own)
    rest = np.zeros((len(null), len(shared)))
    rest[shared], rest[own] = np.eye(len(shared)), -(null[shared] / null[own, owners]).T
    return rest


def column_spreads(centred: Array, magnitudes: Array) -> Array:
    """Return each column's typical deviation, not counting round-off. 0 for a constant."""
    sizes = np.abs(centred.T, order="C")
    sizes[sizes <= DOUBT * EPS * magnitudes.T] = 0
    sizes.sort(axis=1)
    counts = np.count_nonzero(sizes, axis=1)
    # The upper quartile, since a column of mostly tiny entries is not thereby a tiny column.
    return sizes[np.arange(len(sizes)), len(centred) - counts + 3 * (counts - 1) // 4]


def whiten(
    matrix: Array,
    magnitudes: Array,
    *,
    centred: bool,
    least_angle: float = LEAST_ANGLE,
    always: bool = True,
    held: Array | bool = False,
) -> Whitening:
    """Find axes in which the columns are orthonormal.

    `magnitudes` are what each entry's round-off is relative to. `centred` allows a constant. Unless
    `always`, the columns are only scaled if they are clearly independent, apart from those whose
    coefficients are `held` by a penalty or by bounds.
    """
    count = matrix.shape[1]
    centre = middle(matrix) if centred else np.zeros(count)
    deviations = matrix - centre
    spreads = column_spreads(deviations, magnitudes)
    varying, constant = np.flatnonzero(spreads), spreads == 0
    nearly_constant = constant & (np.abs(deviations) > NOISE * EPS * magnitudes).any(axis=0)

    scaled = deviations[:, varying] / spreads[varying]
    weights = FAR / np.maximum(np.abs(scaled).max(axis=1, initial=0.0), FAR)
    if centred:
        mean = weights**2 @ scaled / (weights @ weights)
        scaled -= mean
        centre[varying] += mean * spreads[varying]
    scaled *= weights[:, None] / math.sqrt(len(matrix))
    last_bits = EPS * np.sqrt(weights**2 @ magnitudes[:, varying] ** 2 / len(matrix))
    last_bits /= spreads[varying]
    loose = ~np.full(count, held)[varying] | (weights.min() < VERY_FAR)
    is_mixed = always or not _are_clearly_independent(scaled[:, loose], last_bits[loose])
    found, explained = [np.zeros((len(varying), 0))] * 3, np.zeros(0, dtype=np.intp)
    if is_mixed:
        found, explained = _gram_schmidt(scaled, last_bits, spreads[varying], least_angle)
    else:
        found[0] = np.diag(1 / np.linalg.norm(scaled, axis=0))

    seen, null, doubtful = (np.zeros((count, each.shape[1])) for each in found)
    for directions, each in zip((seen, null, doubtful), found, strict=True):
        directions[varying] = each / spreads[varying, None]
    usual = float(np.median(spreads[varying])) if len(varying) else 1.0
    units = np.diag(1 / np.where(centre != 0, np.abs(centre), usual))
    null = np.column_stack([null, units[:, constant & ~nearly_constant]])
    doubtful = np.column_stack([doubtful, units[:, nearly_constant]])
    columns = np.flatnonzero(doubtful.any(axis=1)).tolist()
    redundant = [*varying[explained].tolist(), *np.flatnonzero(nearly_constant).tolist()]
    return Whitening(seen, null, doubtful, columns, redundant, centre, weights, is_mixed)


def _are_clearly_independent(columns: Array, last_bits: Array) -> bool:
    if len(columns) < columns.shape[1] or not columns.size:
        return not columns.size
    gram = columns.T @ columns
    least = max(CLEAR_ANGLE, DOUBT * (last_bits / np.sqrt(gram.diagonal())).sum())
    gram.flat[:: len(gram) + 1] *= 1 - least**2
    return not scipy.linalg.lapack.dpotrf(gram.T, overwrite_a=1, clean=0)[1]


def _first_steps(
    columns: Array, last_bits: Array, spreads: Array
) -> tuple[Array, Array, Array, Index]:
    """Do Gram-Schmidt by one factorisation, up to the step that leaves a column nearly dependent.

    Returns the seen combinations, and the other columns' remainders, combinations and places.
    """
    count, tall = len(spreads), len(columns) > 2 * len(spreads)
    if not count:
        return np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, dtype=np.intp)
    columns = (triangle(columns) if tall else columns) * (spreads / spreads.max())
    upper, order = scipy.linalg.qr(columns, mode="r", pivoting=True, check_finite=False)
    upper = upper[:count] / (spreads / spreads.max())[order]
    left = np.sqrt((upper[::-1] ** 2).cumsum(axis=0)[::-1])
    least = np.maximum(FIRST_ANGLE * left[0], last_bits.max() / FIRST_ANGLE**2)
    is_near = np.triu(left <= least).any(axis=1)
    steps = int(is_near.argmax()) if is_near.any() else len(upper)
    seen, combinations = np.zeros((count, steps)), np.zeros((count, count - steps))
    seen[order[:steps]] = head = inverse(upper[:steps, :steps])
    later = steps + order[steps:].argsort()
    combinations[order[:steps]] = -head @ upper[:steps, later]
    combinations[order[later], np.arange(len(later))] = 1
    return (
        seen * np.sign(upper.diagonal()[:steps]),
        upper[steps:, later],
        combinations,
        order[later],
    )


def _gram_schmidt(
    columns: Array, last_bits: Array, spreads: Array, least_angle: float
) -> tuple[list[Array], Index]:
    """Sort the columns into seen, null and doubtful combinations, and list the dependent ones.

    The largest in the user's units goes first. A tiny column's huge coefficient then depends on
    one coordinate alone, and never has to cancel.
    """
    sizes = np.linalg.norm(columns, axis=0)
    first, remainders, combinations, waiting = _first_steps(columns, last_bits, spreads)
    seen, null, doubtful, explained = [first], [first[:, :0]], [first[:, :0]], [waiting[:0]]
    while len(waiting):
        report(f"whitening: {len(waiting):,} columns left")
        left = np.linalg.norm(remainders, axis=0)
        spread = sizes @ np.abs(combinations)
        noise = last_bits @ np.abs(combinations) + 4 * EPS * spread
        dependent = left <= np.maximum(DOUBT * noise, least_angle * spread)
        # Two columns may each hide in a third's coarse last bits, and yet differ from each other.
        for j, k in itertools.combinations(
            np.flatnonzero(dependent & (left > 16 * EPS * spread)), 2
        ):
            coarsest = (last_bits * np.abs(combinations[:, j])).argmax()
            share = combinations[coarsest, k] / combinations[coarsest, j]
            rest = remainders[:, k] - share * remainders[:, j]
            apart = combinations[:, k] - share * combinations[:, j]
            least = last_bits @ np.abs(apart) + 4 * EPS * (spread[k] + abs(share) * spread[j])
            if DOUBT * least < np.linalg.norm(rest) < NOISE * noise[k]:
                remainders[:, k], combinations[:, k] = rest, apart
                left[k], noise[k] = np.linalg.norm(rest), least
        found, errors = combinations[:, dependent], np.maximum(left, 4 * EPS * spread)[dependent]
        harmless = (left <= np.minimum(NOISE * noise, MATERIAL * spread))[dependent]
        parts = np.abs(found) * sizes[:, None]
        real = parts > np.minimum(100 * errors, 0.1 * parts.max(axis=0))
        real[waiting[dependent], np.arange(len(errors))] = True
        found *= real
        null.append(found if harmless.all() else found[:, harmless])
        doubtful.append(found[:, ~harmless])
        explained.append(waiting[dependent])
        if dependent.all():
            break
        best = int(np.where(dependent, -1.0, left * spreads[waiting]).argmax())
        axis, combination = remainders[:, best] / left[best], combinations[:, best] / left[best]
        seen.append(combination[:, None])
        dependent[best] = True
        remainders, combinations = remainders[:, ~dependent], combinations[:, ~dependent]
        waiting, overlaps = waiting[~dependent], axis @ remainders
        remainders -= np.outer(axis, overlaps)
        combinations -= np.outer(combination, overlaps)
    return [np.hstack(each) for each in (seen, null, doubtful)], np.concatenate(explained)


def aligned(basis: Array, images: Array, *, rescale: bool) -> Array:
    """Turn the basis so that far rows lie along its axes, where their size harms no other axis.

    `images` are the rows' products with the basis. `rescale` also makes them orthonormal, which
    suits a loss that must fit every row.
    """
    if rescale:
        return basis @ np.linalg.inv(triangle(images) / math.sqrt(len(images)))
    return basis @ np.linalg.svd(triangle(images))[2].T
