"""Directions that a numerical minimum of the user's own loss may miss.

Its axes suit all the points. A solver takes a slope for zero if only a few light or huge points
give an axis its length, though the other points may gain much by going far along it.
"""

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.drowning import SLACK, main_parts, short_of_gaps
from kerneldro.numerics.whitening import FAINT, whiten

#: Fewer rows than this share are tiny themselves, and the others are not huge.
LEAST_SHARE = 0.1
DOUBT = "So a better theta may be missed, and the lower bound may be too high."


def faint_coordinates(held: Array, whole: Array, basis: Array) -> str | None:
    """`held` and `whole` are the sensitivities of the points with weight, and of all of them."""
    ratio, parts = _faintest(held, whole, centred=False)
    if ratio < 1 / FAINT:
        return None
    return (
        f"Along theta's coordinates {main_parts(basis @ parts)} (counting from 0), the points "
        f"that set the worst case vary {ratio:.0e} times less than the others. {DOUBT} Remove a "
        "nearly collinear column or a huge row, or use a built-in loss."
    )


def outsized_columns(points: Array, costs: Array) -> str | None:
    """The solver may stop before huge rows are free of cost, so gaps in a column count too."""
    sets = [costs > SLACK * costs.mean(), *short_of_gaps(points, np.full(len(points), False))]
    for rows in {each.tobytes(): each for each in sets}.values():
        if LEAST_SHARE < rows.mean() < 1:
            ratio, parts = _faintest(points[rows], points, centred=True)
            if ratio >= 1 / FAINT:
                return (
                    f"In column {main_parts(parts)} (counting from 0), some rows are "
                    f"{ratio:.0e} times as large as the rest, and hide their variation. {DOUBT} "
                    "Clip or transform those values, replace any code for a missing value, or use "
                    "a built-in loss."
                )
    return None


def _faintest(held: Array, whole: Array, *, centred: bool) -> tuple[float, Array]:
    """How much more `whole` sees of some direction than `held`, and each column's part in it."""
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
