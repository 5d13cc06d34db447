"""Read the `bounds` and `constraints` that a loss is given."""

from typing import Any

import numpy as np

from kerneldro.checks import Array, as_limits
from kerneldro.numerics.feasible import Constraint


def parse_bounds(bounds: Any) -> tuple[Array | None, Array | None]:
    """(low, high), with None for a side that is not given."""
    if bounds is None:
        return None, None
    if hasattr(bounds, "lb"):
        bounds = np.squeeze(bounds.lb), np.squeeze(bounds.ub)
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError(
            "bounds must be (low, high), each a number or one number for each entry of theta; "
            f"got {bounds!r}"
        )
    low, high = (
        None if side is None else as_limits("each side of bounds", side) for side in bounds
    )
    return low, high


def parse_constraints(constraints: Any) -> list[Constraint]:
    """(matrix, low, high) for each `scipy.optimize.LinearConstraint`."""
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    parsed = []
    for each in [] if constraints is None else listed:
        if not all(hasattr(each, name) for name in ("A", "lb", "ub")):
            raise ValueError(
                "constraints must be a scipy.optimize.LinearConstraint, or a list of them; got "
                f"{each!r}. For other convex constraints, use ConvexLoss."
            )
        matrix = np.array(
            each.A.toarray() if hasattr(each.A, "toarray") else each.A, float, ndmin=2
        )
        if not np.isfinite(matrix).all():
            raise ValueError("a constraint's matrix has an entry that is NaN or infinite")
        sides = [as_limits("a constraint's limits", side) for side in (each.lb, each.ub)]
        parsed.append((matrix, *(np.broadcast_to(side, len(matrix)) for side in sides)))
    return parsed  # type: ignore[return-value]
