"""Name the columns that double precision may not resolve, for a warning or a refusal."""

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.accurate import middle
from kerneldro.numerics.whitening import whiten

#: A column that takes this many times its own detail uses up digits that a tolerance needs.
WIDE = 1e5
MOST_COLUMNS = 500


def hard_columns(points: Array) -> str:
    """Describe the columns that may explain a failure, in a sentence that starts with a space."""
    centres = middle(points)
    steps = np.diff(np.sort(points, axis=0), axis=0)
    details = np.array([_detail(column) for column in steps.T]) * len(points)
    huge = np.abs(points - centres).max(axis=0) > WIDE * details
    causes = [
        (
            huge,
            "huge values beside small ones: clip them, or replace a code for a missing value",
        ),
        (~huge & (np.abs(centres) > WIDE * details), "a large offset: subtract it"),
    ]
    if points.shape[1] <= MOST_COLUMNS and not any(found.any() for found, _ in causes):
        found = whiten(points, np.abs(points), centred=True, least_angle=1 / WIDE)
        near = np.isin(np.arange(points.shape[1]), found.doubtful_columns)
        causes.append((near, "nearly collinear values: remove one, or take differences"))
    return "".join(
        f" Column{'s' * int(found.sum() > 1)} {', '.join(map(str, np.flatnonzero(found)))} "
        f"(counting from 0) {'have' if found.sum() > 1 else 'has'} {cause}."
        for found, cause in causes
        if found.any()
    )


def _detail(steps: Array) -> float:
    """Return a small step between neighbouring values."""
    return float(np.quantile(steps[steps > 0], 0.1, method="lower")) if steps.any() else np.inf
