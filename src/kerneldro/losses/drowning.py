"""Huge rows with no cost or no weight, which set the coordinates and drown the others' variation.

A lower bound's proof takes the optimum to be about one unit away. Here it is not.
"""

import math
from collections.abc import Iterator

import numpy as np

from kerneldro.checks import Array
from kerneldro.numerics.accurate import middle, whitener
from kerneldro.numerics.whitening import FAINT, whiten

#: A row that pulls on θ by less than this share of the mean does not hold it in place.
SLACK = 1e-6
#: Values this many times farther out than the last one before them may be huge.
WIDE_GAP = 1e3


def drowned_columns(matrix: Array, pulls: Array, penalties: Array, *, centred: bool) -> str | None:
    """A caveat, if some direction is far shorter for all the rows than for those that may hold θ.

    `penalties`·θ is the size of any penalty, in the units of matrix·θ.
    """
    holding = pulls > SLACK * pulls.mean()
    if holding.all():
        return None
    choices = {rows.tobytes(): rows for rows in (holding, *short_of_gaps(matrix, holding))}
    caveats = (
        _caveat(matrix, rows, penalties, centred)
        for rows in choices.values()
        if rows.any() and not rows.all()
    )
    return next(filter(None, caveats), None)


def short_of_gaps(matrix: Array, holding: Array) -> Iterator[Array]:
    """Rows at a kink hold θ at no cost. So add all that lie before a wide gap in some column."""
    for column in matrix.T:
        for centre in {0.0, float(middle(column[holding] if holding.any() else column))}:
            distances = np.abs(column - centre)
            steps = np.sort(distances[distances > 0])
            for edge in steps[:-1][steps[1:] > WIDE_GAP * steps[:-1]]:
                yield holding | (distances <= edge)


def main_parts(parts: Array) -> str:
    """The places of all but the negligible parts of a direction, for a message."""
    sizes = np.abs(parts)
    return ", ".join(map(str, np.flatnonzero(sizes > 0.01 * sizes.max())))


def _caveat(matrix: Array, holding: Array, penalties: Array, centred: bool) -> str | None:
    near = whiten(matrix[holding], np.abs(matrix[holding]), centred=centred)
    if not near.seen.size:
        return None
    # A penalty spreads a coefficient over the columns that these rows cannot tell apart.
    seen = near._replace(null=np.hstack([near.null, near.doubtful])).shortest(near.seen)
    images = (matrix - near.centre) @ seen
    change = whitener(np.vstack([images[holding] / math.sqrt(holding.sum()), penalties @ seen]))
    if np.abs(images @ change).max() < 1 / FAINT:
        return None
    # The coordinates already discount far rows, where those are few.
    whole = whiten(matrix, np.abs(matrix), centred=centred)
    images = whole.row_weights[:, None] * images @ change / math.sqrt(len(matrix))
    _, lengths, axes = np.linalg.svd(images, full_matrices=False)
    if lengths[0] < 1 / FAINT:
        return None
    parts = np.abs(seen @ change @ axes[0]) * np.ptp(matrix, axis=0)
    noun = "column" if centred else "theta's coordinate"
    return (
        f"In {noun} {main_parts(parts)} (counting from 0), many rows that cost nothing are "
        f"{lengths[0]:.0e} times as large as the rest, and hide their variation. So a better "
        "theta may be missed, and a lower bound is not proved. Clip or transform those values, and "
        "replace any code for a missing value."
    )
