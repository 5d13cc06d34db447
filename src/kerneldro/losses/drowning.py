"""Huge rows that cost nothing at θ, but set the coordinates and so drown the other rows' variation.

A lower bound's proof takes the optimum to be about one unit away. Here it is not.
"""

import math

import numpy as np

from kerneldro.accurate import whitener
from kerneldro.checks import Array
from kerneldro.losses.whitening import FAINT, whiten

#: A row that pulls on θ by less than this share of the mean does not hold it in place.
SLACK = 1e-6


def drowned_columns(matrix: Array, pulls: Array, penalties: Array, *, centred: bool) -> str | None:
    """A caveat, if some direction is far shorter for all the rows than for those that pull.

    `penalties`·θ is the size of any penalty, in the units of matrix·θ.
    """
    holding = pulls > SLACK * pulls.mean()
    if holding.all() or not holding.any():
        return None
    near = whiten(matrix[holding], np.abs(matrix[holding]), centred=centred)
    if not near.seen.size:
        return None
    images = (matrix - near.centre) @ near.seen
    change = whitener(
        np.vstack([images[holding] / math.sqrt(holding.sum()), penalties @ near.seen])
    )
    if np.abs(images @ change).max() < 1 / FAINT:
        return None
    # The coordinates already discount far rows, where those are few.
    whole = whiten(matrix, np.abs(matrix), centred=centred)
    images = whole.row_weights[:, None] * images @ change / math.sqrt(len(matrix))
    _, lengths, axes = np.linalg.svd(images, full_matrices=False)
    if lengths[0] < 1 / FAINT:
        return None
    parts = np.abs(near.seen @ change @ axes[0]) * np.ptp(matrix, axis=0)
    listed = ", ".join(map(str, np.flatnonzero(parts > 0.01 * parts.max())))
    noun = "column" if centred else "theta's coordinate"
    return (
        f"In {noun} {listed} (counting from 0), many rows that cost nothing are "
        f"{lengths[0]:.0e} times as large as the rest, and hide their variation. Another theta "
        "might do better, so the lower bound is not proved. Clip or transform those values, and "
        "replace any code for a missing value."
    )
