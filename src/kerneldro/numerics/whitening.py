"""Directions of the coefficients in which the data's units, offsets and collinearity vanish.

Each column is judged against its own round-off: what is left of it after the columns before it is
real, or noise, or too close to noise to tell.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from kerneldro.checks import Array
from kerneldro.numerics.accurate import middle, triangle
from kerneldro.numerics.tolerances import DOUBT, EPS, LEAST_ANGLE, MATERIAL, NOISE

#: Rows farther out than this many typical deviations are scaled down to judge the others.
FAR = 30
#: Columns are left unmixed if each has this share of its length that the others do not explain.
CLEAR_ANGLE = 0.03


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

    def shortest(self, directions: Array) -> Array:
        """Of all coefficients that predict alike, the shortest: best under a penalty."""
        null = np.linalg.qr(self.null)[0]
        alone = self.null[:, np.count_nonzero(self.null, axis=0) == 1].any(axis=1, keepdims=True)
        return (directions - null @ (null.T @ directions)) * ~alone


def column_spreads(centred: Array, magnitudes: Array) -> Array:
    """Each column's typical deviation, not counting round-off. 0 for a constant."""
    real = np.where(np.abs(centred) > DOUBT * EPS * magnitudes, centred, 0.0)
    # The upper quartile, since a column of mostly tiny entries is not thereby a tiny column.
    sizes = [np.sort(np.abs(column[column != 0])) for column in real.T]
    return np.array([each[3 * (len(each) - 1) // 4] if len(each) else 0.0 for each in sizes])


def whiten(
    matrix: Array,
    magnitudes: Array,
    *,
    centred: bool,
    least_angle: float = LEAST_ANGLE,
    always: bool = True,
) -> Whitening:
    """`magnitudes` are what each entry's round-off is relative to. `centred` allows a constant.

    Unless `always`, columns that are clearly independent are only scaled.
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
    upper = triangle(weights[:, None] * scaled) / math.sqrt(len(matrix))
    last_bits = EPS * np.sqrt(weights**2 @ magnitudes[:, varying] ** 2 / len(matrix))
    last_bits /= spreads[varying]
    found: tuple[list[Array], list[Array], list[Array]]
    explained: list[int]
    if not always and _are_clearly_independent(upper, last_bits):
        found, explained = (list(np.diag(1 / np.linalg.norm(upper, axis=0))), [], []), []
    else:
        found, explained = _gram_schmidt(upper, last_bits, spreads[varying], least_angle)

    seen, null, doubtful = (np.zeros((count, len(each))) for each in found)
    for directions, each in zip((seen, null, doubtful), found, strict=True):
        directions[varying] = np.reshape(each, (len(each), len(varying))).T / spreads[varying, None]
    usual = float(np.median(spreads[varying])) if len(varying) else 1.0
    units = np.diag(1 / np.where(centre != 0, np.abs(centre), usual))
    null = np.column_stack([null, units[:, constant & ~nearly_constant]])
    doubtful = np.column_stack([doubtful, units[:, nearly_constant]])
    columns = np.flatnonzero(doubtful.any(axis=1)).tolist()
    explained = [*varying[explained].tolist(), *np.flatnonzero(nearly_constant).tolist()]
    return Whitening(seen, null, doubtful, columns, explained, centre, weights)


def _are_clearly_independent(upper: Array, last_bits: Array) -> bool:
    if len(upper) < upper.shape[1] or not upper.size:
        return False
    lengths = np.linalg.norm(upper, axis=0)
    least = np.linalg.svd(upper / lengths, compute_uv=False)[-1]
    return bool(least > max(CLEAR_ANGLE, DOUBT * (last_bits / lengths).sum()))


def _gram_schmidt(
    remainders: Array, last_bits: Array, spreads: Array, least_angle: float
) -> tuple[tuple[list[Array], list[Array], list[Array]], list[int]]:
    """Sort the columns into seen, null and doubtful combinations, and list the dependent ones.

    The largest in the user's units goes first. A tiny column's huge coefficient then depends on
    one coordinate alone, and never has to cancel.
    """
    sizes = np.linalg.norm(remainders, axis=0)
    combinations, waiting = np.eye(len(sizes)), np.arange(len(sizes))
    seen: list[Array] = []
    null: list[Array] = []
    doubtful: list[Array] = []
    explained: list[int] = []
    while len(waiting):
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
        for j in np.flatnonzero(dependent):
            harmless = left[j] <= min(NOISE * noise[j], MATERIAL * spread[j])
            parts = np.abs(combinations[:, j]) * sizes
            real = parts > min(100 * max(left[j], 4 * EPS * spread[j]), 0.1 * parts.max())
            real[waiting[j]] = True
            (null if harmless else doubtful).append(combinations[:, j] * real)
            explained.append(int(waiting[j]))
        if dependent.all():
            break
        best = int(np.where(dependent, -1.0, left * spreads[waiting]).argmax())
        axis, combination = remainders[:, best] / left[best], combinations[:, best] / left[best]
        seen.append(combination)
        dependent[best] = True
        remainders, combinations = remainders[:, ~dependent], combinations[:, ~dependent]
        waiting, overlaps = waiting[~dependent], axis @ remainders
        remainders -= np.outer(axis, overlaps)
        combinations -= np.outer(combination, overlaps)
    return (seen, null, doubtful), explained


def aligned(basis: Array, images: Array, *, rescale: bool) -> Array:
    """Turn the basis so that far rows lie along its axes, where their size harms no other axis.

    `images` are the rows' products with the basis. `rescale` also makes them orthonormal, which
    suits a loss that must fit every row.
    """
    if rescale:
        return basis @ np.linalg.inv(triangle(images) / math.sqrt(len(images)))
    return basis @ np.linalg.svd(triangle(images))[2].T
