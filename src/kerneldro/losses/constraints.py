"""Read the `bounds` and `constraints` that a loss is given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, as_limits
from kerneldro.inputs.labels import in_order, index_of
from kerneldro.numerics.feasible import Constraint


def _are_pairs(bounds: Any) -> bool:
    rows = bounds.tolist() if isinstance(bounds, np.ndarray) else bounds
    return (
        isinstance(rows, tuple | list)
        and bool(rows)
        and all(isinstance(each, tuple | list) and len(each) == 2 for each in rows)
    )


def refuse_two_pairs(bounds: Any) -> None:
    """Refuse two pairs as bounds, since SciPy's pair for each entry then looks like (low, high)."""
    if isinstance(bounds, tuple | list) and _are_pairs(bounds) and len(bounds) == 2:
        (a, b), (c, d) = bounds
        if b != c and (isinstance(bounds, list) or isinstance(bounds[0], tuple)):
            raise ValueError(
                f"bounds={bounds!r} has two readings. For theta[0] in [{a}, {b}] and theta[1] in "
                f"[{c}, {d}], write bounds=([{a}, {c}], [{b}, {d}]). For theta[0] in [{a}, {c}] "
                f"and theta[1] in [{b}, {d}], write bounds=([{a}, {b}], [{c}, {d}])."
            )


def bounds_by_name(bounds: Any, by_entry: Callable[..., Any]) -> Any:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        return bounds
    return by_entry("bounds", bounds[0], last=-np.inf), by_entry("bounds", bounds[1], last=np.inf)


def constraints_by_name(constraints: Any, by_entry: Callable[..., Any]) -> Any:
    if constraints is None or callable(constraints):
        return constraints
    return [
        (by_entry("a constraint", rows, last=0.0), *sides) for rows, *sides in _triples(constraints)
    ]


def parse_bounds(bounds: Any) -> tuple[Array | None, Array | None]:
    """Return (low, high), with None for a side that is not given."""
    if bounds is None:
        return None, None
    if hasattr(bounds, "lb"):
        bounds = np.squeeze(bounds.lb), np.squeeze(bounds.ub)
    if _are_pairs(bounds) and len(bounds) != 2:
        sides = zip(*bounds, strict=True)
        bounds = [
            [free if each is None else each for each in side]
            for side, free in zip(sides, (-np.inf, np.inf), strict=True)
        ]
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError(
            "bounds must be (low, high), each a number or one number for each entry of theta; "
            f"got {bounds!r}"
        )
    low, high = (
        None if side is None else as_limits("each side of bounds", side) for side in bounds
    )
    return low, high


def _is_triple(given: Any) -> bool:
    return (
        isinstance(given, tuple)
        and len(given) == 3
        and not isinstance(given[0], tuple)
        and not hasattr(given[0], "lb")
    )


def _triples(constraints: Any) -> list[tuple[Any, Any, Any]]:
    """Return each constraint as (matrix, low, high).

    That form keeps labels, which SciPy's class drops.
    """
    is_many = isinstance(constraints, list | tuple) and not _is_triple(constraints)
    found = []
    for each in constraints if is_many else [constraints]:
        if all(hasattr(each, name) for name in ("A", "lb", "ub")):
            each = each.A, each.lb, each.ub
        elif not _is_triple(each):
            raise ValueError(
                "constraints must be a scipy.optimize.LinearConstraint or (matrix, low, high), or "
                f"a list of them; got {each!r}. For any others, give a function of theta that "
                "returns CVXPY constraints, as for a ConvexLoss."
            )
        rows = index_of(each[0]) if hasattr(each[0], "columns") else None
        found.append(
            (each[0], *(in_order("a constraint's limit", side, rows) for side in each[1:]))
        )
    return found


def parse_constraints(constraints: Any) -> list[Constraint]:
    """Return (matrix, low, high) for each linear constraint."""
    parsed = []
    for rows, *sides in (
        [] if constraints is None or callable(constraints) else _triples(constraints)
    ):
        rows = list(rows.values()) if isinstance(rows, dict) else rows
        matrix = np.array(rows.toarray() if hasattr(rows, "toarray") else rows, float, ndmin=2)
        if not np.isfinite(matrix).all():
            raise ValueError("a constraint's matrix has an entry that is NaN or infinite")
        sides = [as_limits("a constraint's limits", side) for side in sides]
        parsed.append((matrix, *(np.broadcast_to(side, len(matrix)) for side in sides)))
    return parsed  # type: ignore[return-value]


def parse_integrality(integrality: Any, size: int | None = None) -> Array:
    """Return whether each entry of θ is an integer variable."""
    marks = as_limits("integrality", 0 if integrality is None else integrality)
    if not np.isin(marks, (0, 1)).all():
        raise ValueError(
            f"integrality must be 1 for a whole number, or else 0; got {integrality!r}"
        )
    if size is not None and marks.ndim and len(marks) != size:
        raise ValueError(f"integrality has length {len(marks)}, but theta has length {size}")
    return np.full(size or marks.shape, marks == 1)


def checked_constraints(given: Any, what: str = "constraints must return") -> list[Any]:
    import cvxpy as cp

    if not isinstance(given, list | tuple) or not all(
        isinstance(each, cp.Constraint) and each.is_dcp() for each in given
    ):
        raise ValueError(f"{what} a list of convex CVXPY constraints")
    return list(given)
