"""Directions that a numerical minimum of the user's own loss may miss.

Its axes suit all the points. A solver takes a slope for zero if only a few light or huge points
give an axis its length, though the other points may gain much by going far along it.
"""

from collections.abc import Iterator

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.accurate import middle
from kerneldro.numerics.tolerances import FAINT
from kerneldro.numerics.whitening import whiten

#: A row that costs less than this share of the mean does not hold θ in place.
SLACK = 1e-6
#: Values this many times farther out than the last one before them may be huge.
WIDE_GAP = 1e3
#: Fewer rows than this share are tiny themselves, and the others are not huge.
LEAST_SHARE = 0.1
DOUBT = "So a better theta may be missed, and no lower bound can be trusted."


def faint_coordinates(held: Array, whole: Array, basis: Array) -> str | None:
    """Name the coordinates that the points with weight barely see.

    `held` has those points' sensitivities, and `whole` has all points'.
    """
    ratio, parts = _faintest(held, whole, centred=False)
    if ratio < 1 / FAINT:
        return None
    return (
        f"Along theta's coordinates {main_parts(basis @ parts)} (counting from 0), the points "
        f"that set the worst case vary {ratio:.0e} times less than the others. {DOUBT} Remove a "
        "nearly collinear column or a huge row, or use a built-in loss."
    )


def outsized_columns(points: Array, costs: Array, is_flat: Array) -> str | None:
    """Name any huge rows that hide the others, which they can only if they may be free of cost.

    The `is_flat` rows may be. The solver can stop before they are, so gaps in a column count too.
    """
    sets = [costs > SLACK * costs.mean(), *short_of_gaps(points)]
    for rows in {each.tobytes(): each for each in sets}.values():
        if rows.mean() > LEAST_SHARE and is_flat[~rows].any():
            ratio, parts = _faintest(points[rows], points, centred=True)
            if ratio >= 1 / FAINT:
                return (
                    f"In column {main_parts(parts)} (counting from 0), some rows are "
                    f"{ratio:.0e} times as large as the rest, and hide their variation. {DOUBT} "
                    "Clip or transform those values, replace any code for a missing value, or use "
                    "a built-in loss."
                )
    return None


def short_of_gaps(matrix: Array) -> Iterator[Array]:
    """Return each set of rows that lie before a wide gap in some column."""
    for column in matrix.T:
        for centre in {0.0, float(middle(column))}:
            distances = np.abs(column - centre)
            steps = np.sort(distances[distances > 0])
            for edge in steps[:-1][steps[1:] > WIDE_GAP * steps[:-1]]:
                yield distances <= edge


def main_parts(parts: Array) -> str:
    """Return the places of all but the negligible parts of a direction, for a message."""
    sizes = np.abs(parts)
    return ", ".join(map(str, np.flatnonzero(sizes > 0.01 * sizes.max())))


def _faintest(held: Array, whole: Array, *, centred: bool) -> tuple[float, Array]:
    """Return the most by which `whole` exceeds `held` in any direction, and that direction."""
    if not held.size or not np.isfinite(whole).all():
        return 0.0, np.zeros(0)
    near = whiten(held, np.abs(held), centred=centred)
    held, whole = held - near.centre, whole - near.centre
    directions = np.hstack([near.seen, near.doubtful])
    if not directions.size:
        return 0.0, np.zeros(0)
    # A penalty spreads a coefficient over the columns that the held rows cannot tell apart.
    directions = near.shortest(directions)
    ratios = np.linalg.norm(whole @ directions, axis=0) / np.linalg.norm(held @ directions, axis=0)
    worst = np.nan_to_num(ratios).argmax()
    return float(np.nan_to_num(ratios[worst])), directions[:, worst] * np.abs(whole).max(axis=0)
