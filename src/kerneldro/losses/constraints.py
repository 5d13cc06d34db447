"""Bounds and linear constraints on θ, as equalities and a polyhedron with an interior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kerneldro.checks import Array, as_limits
from kerneldro.numerics.highs import LinearProgram

#: Relative to θ's scale, a thinner set is taken to be flat.
THINNEST = 1e-10
INFEASIBLE = "the problem is infeasible: no theta meets the bounds and constraints"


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


def parse_constraints(constraints: Any) -> list[tuple[Array, Array, Array]]:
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


@dataclass(frozen=True)
class FeasibleSet:
    """The θ with equalities·(θ − inside) = 0 and matrix·θ ≤ limits, strictly so at `inside`."""

    low: Array
    high: Array
    equalities: Array
    matrix: Array
    limits: Array
    inside: Array

    def holds(self, theta: Array) -> bool:
        """True if only round-off separates θ from the set."""
        sizes = np.abs(theta) + np.abs(self.inside) * 1e-4
        above = self.matrix @ theta - self.limits > 1e-11 * (np.abs(self.matrix) @ sizes)
        off = np.abs(self.equalities @ (theta - self.inside))
        allowed = 1e-11 * (np.abs(self.equalities) @ (np.abs(theta) + np.abs(self.inside)))
        return not (above.any() or (off > allowed).any())

    @cached_property
    def widths(self) -> Array:
        """The set's extent along each entry of θ, which may be infinite."""
        rows = np.vstack([self.matrix, self.equalities])
        if np.count_nonzero(rows, axis=1).max(initial=0) <= 1:
            return self.high - self.low
        room = np.append(self.limits - self.matrix @ self.inside, np.zeros(len(self.equalities)))
        lowest = np.where(np.arange(len(rows)) < len(self.matrix), -np.inf, 0)
        unit, widths = float(room.max(initial=0)) or 1.0, np.zeros(len(self.inside))
        program = LinearProgram(widths, rows, (lowest, room / unit), (-np.inf, np.inf))
        for costs in np.vstack([np.eye(len(widths)), -np.eye(len(widths))]):
            program.set_costs(costs)
            vertex = program.solve()
            widths[costs != 0] += (
                np.inf if vertex is None else unit * (1e-9 - costs @ vertex.columns)
            )
        return np.minimum(widths, self.high - self.low)


def feasible_set(
    size: int, low: Array | None, high: Array | None, constraints: list[tuple[Array, Array, Array]]
) -> FeasibleSet | None:
    """None if θ is free. Raises ValueError if the sizes are wrong, or no θ is feasible."""
    low, high = _full(low, size, -np.inf), _full(high, size, np.inf)
    for matrix, _, _ in constraints:
        if matrix.shape[1] != size:
            raise ValueError(f"a constraint has {matrix.shape[1]} columns, but theta has {size}")
    rows, lows, highs = map(
        np.concatenate, zip((np.eye(size), low, high), *constraints, strict=True)
    )
    blank = ~rows.any(axis=1)
    impossible = (lows > highs) | (lows == np.inf) | (highs == -np.inf)
    if (impossible | blank & ((lows > 0) | (highs < 0))).any():
        raise ValueError(INFEASIBLE)
    equal = (lows == highs) & ~blank
    above, below = (np.isfinite(side) & ~equal & ~blank for side in (highs, lows))
    matrix = np.vstack([rows[equal], rows[above], -rows[below]])
    limits = np.concatenate([highs[equal], highs[above], -lows[below]])
    if not len(matrix):
        return None
    scales = _scales(low, high, matrix, limits)
    lengths = np.linalg.norm(matrix * scales, axis=1)
    matrix, limits = matrix / lengths[:, None], limits / lengths
    tight, inside = _relative_interior(
        matrix * scales, limits, np.arange(len(limits)) < equal.sum()
    )
    _, singular, axes = np.linalg.svd(matrix[tight] * scales, full_matrices=False)
    axes = axes[singular > 1e-12]
    # An inequality that the equalities hold constant says nothing more.
    free = matrix * scales - (matrix * scales) @ axes.T @ axes
    kept = ~tight & (np.linalg.norm(free, axis=1) > 1e-12)
    independent = _independent(matrix[tight] * scales, len(axes))
    inside = np.clip(scales * inside, low, high)
    return FeasibleSet(low, high, matrix[tight][independent], matrix[kept], limits[kept], inside)


def _full(side: Array | None, size: int, default: float) -> Array:
    if side is not None and side.ndim and len(side) != size:
        raise ValueError(f"bounds has a side of length {len(side)}, but theta has length {size}")
    return np.full(size, default if side is None else side)


def _scales(low: Array, high: Array, matrix: Array, limits: Array) -> Array:
    """A guess at the size of each entry of θ, since HiGHS's tolerances are absolute."""
    distances = np.abs(limits) / np.abs(matrix).max(axis=1)
    general = distances[(np.count_nonzero(matrix, axis=1) > 1) & (distances > 0)]
    known = general if len(general) else distances[distances > 0]
    overall = float(np.median(known)) if len(known) else 1.0
    widths = high - low
    return np.where(widths > 0, np.minimum(widths, overall), overall)


def _independent(rows: Array, rank: int) -> Array:
    from scipy.linalg import qr

    return qr(rows.T, mode="r", pivoting=True)[1][:rank] if rank else np.zeros(0, dtype=int)


def _relative_interior(matrix: Array, limits: Array, tight: Array) -> tuple[Array, Array]:
    """Which rows every feasible point meets exactly, and a point with room in all the others.

    It finds the largest ball inside. If that has no radius, its multipliers name such rows.
    """
    size = matrix.shape[1]
    costs, highest = np.append(np.zeros(size), -1.0), np.append(np.full(size, np.inf), 1.0)
    for _ in range(len(limits) + 1):
        rows = np.where(tight, limits, -np.inf), limits
        vertex = LinearProgram(
            costs, np.column_stack([matrix, ~tight]), rows, (-np.inf, highest)
        ).solve()
        if vertex is None or vertex.columns[-1] < -THINNEST:
            break
        if vertex.columns[-1] > THINNEST:
            point = vertex.columns[:-1]
            return tight, point + np.linalg.lstsq(matrix[tight], (limits - matrix @ point)[tight])[
                0
            ]
        tight = tight | (np.abs(vertex.row_duals) > 1e-9)
    raise ValueError(INFEASIBLE)
