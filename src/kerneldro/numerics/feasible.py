"""Bounds and linear constraints on θ: as given, and as equalities and a set with an interior.

No limit sets a scale for another, so 1e20 does what infinity does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.tolerances import CONSTRAINT_SLACK, SAME_CONSTRAINT

INFEASIBLE = "the problem is infeasible: no theta meets the bounds and constraints"
TOO_DEPENDENT = "the constraints are too near to dependent to find a theta inside them"
#: Each linear program removes the largest violations, down to 1e-10 of themselves.
MOST_REFINEMENTS = 40

#: (matrix, low, high), as in `scipy.optimize.LinearConstraint`.
Constraint = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Limits:
    """The user's numbers, with each finite side of a bound or a row as matrix·θ ≤ right_sides."""

    low: Array
    high: Array
    matrix: Array
    right_sides: Array

    @classmethod
    def of(cls, low: Array, high: Array, constraints: list[Constraint]) -> "Limits":
        rows, lows, highs = _stacked(low, high, constraints)
        above, below = (np.isfinite(side) & rows.any(axis=1) for side in (highs, lows))
        matrix = np.vstack([rows[above], -rows[below]])
        return cls(low, high, matrix, np.concatenate([highs[above], -lows[below]]))

    @cached_property
    def rows(self) -> RowMatrix:
        return RowMatrix(self.matrix)

    @cached_property
    def sizes(self) -> RowMatrix:
        return self.rows.absolute()

    def slacks(self, theta: Array) -> tuple[Array, Array]:
        """Return the room in each row, and how much of it is round-off."""
        terms = self.sizes.times(np.abs(theta))
        return self.right_sides - self.rows.times(theta), CONSTRAINT_SLACK * terms

    def holds(self, theta: Array) -> Any:
        """Return whether the constraints hold, for one θ or for each of a stack."""
        slacks, round_off = self.slacks(theta)
        is_bounded = ((self.low <= theta) & (theta <= self.high)).all(axis=-1)
        return is_bounded & (slacks >= -round_off).all(axis=-1)


@dataclass(frozen=True)
class FeasibleSet:
    """The θ with equalities·(θ − inside) = 0 and matrix·θ ≤ limits, strictly so at `inside`."""

    given: Limits
    #: Which of the given rows every feasible θ meets exactly, and which are `matrix`.
    flat: Array
    kept: Array
    equalities: Array
    inside: Array

    @property
    def low(self) -> Array:
        return self.given.low

    @property
    def high(self) -> Array:
        return self.given.high

    @cached_property
    def matrix(self) -> Array:
        return self.given.matrix[self.kept]

    @cached_property
    def limits(self) -> Array:
        return self.given.right_sides[self.kept]

    @cached_property
    def widths(self) -> Array:
        """Bound the set's extent along each entry of θ, by what one row and the bounds imply."""
        rows = self.given.matrix
        with np.errstate(all="ignore"):
            least = np.where(rows, rows * np.where(rows > 0, self.low, self.high), 0).sum(axis=1)
            implied = np.where(
                rows, (self.given.right_sides - least)[:, None] / np.abs(rows), np.inf
            )
            return np.minimum(self.high - self.low, implied.min(axis=0))


def feasible_set(
    size: int, low: Array | None, high: Array | None, constraints: list[Constraint]
) -> FeasibleSet | None:
    """Return the feasible set, or None if θ is free.

    Wrong sizes or an empty set raise ValueError.
    """
    if low is None and high is None and not constraints:
        return None
    low, high = _full(low, size, -np.inf), _full(high, size, np.inf)
    rows, lows, highs = _stacked(low, high, constraints)
    impossible = (lows > highs) | (lows == np.inf) | (highs == -np.inf)
    if (impossible | ~rows.any(axis=1) & ((lows > 0) | (highs < 0))).any():
        raise ValueError(INFEASIBLE)
    given = Limits.of(low, high, constraints)
    if not len(given.matrix):
        return None
    with np.errstate(over="ignore"):
        scales = _scales(given)
        lengths = np.linalg.norm(given.matrix * scales, axis=1)
        normals = given.matrix * scales / lengths[:, None]
        nearest = _nearest_to_zero(given, normals, lengths, scales)
        slacks, round_off = given.slacks(nearest)
        tight = slacks <= round_off
        inward, flat = _inward(normals, tight)
        rates = given.matrix @ (scales * inward)
        blocking = ~tight & (rates > 0)
        # Go half way to the next limit, but no farther than it takes to be clear of round-off.
        clear = max(1.0, 1e-3 * np.abs(nearest / scales).max()) / (np.abs(inward).max() or 1.0)
        step = (slacks[blocking] / rates[blocking] / 2).min(initial=clear)
    inside, independent = nearest + step * scales * inward, _independent(normals[flat])
    axes = np.linalg.qr(normals[flat][independent].T)[0]
    errors = given.slacks(inside)[0][flat] / lengths[flat]
    inside += scales * np.linalg.lstsq(normals[flat][independent], errors[independent])[0]
    # An inequality that the equalities hold constant says nothing more.
    kept = ~flat & (np.linalg.norm(normals - normals @ axes @ axes.T, axis=1) > SAME_CONSTRAINT)
    equalities = (given.matrix[flat] / lengths[flat, None])[independent]
    return FeasibleSet(given, flat, kept, equalities, inside.clip(given.low, given.high))


def _full(side: Array | None, size: int, default: float) -> Array:
    if side is not None and side.ndim and len(side) != size:
        raise ValueError(f"bounds has a side of length {len(side)}, but theta has length {size}")
    return np.full(size, default if side is None else side)


def _stacked(low: Array, high: Array, constraints: list[Constraint]) -> Constraint:
    for matrix, _, _ in constraints:
        if matrix.shape[1] != len(low):
            raise ValueError(
                f"a constraint has {matrix.shape[1]} columns, but theta has {len(low)}"
            )
    rows, lows, highs = zip((np.eye(len(low)), low, high), *constraints, strict=True)
    return np.concatenate(rows), np.concatenate(lows), np.concatenate(highs)


def _scales(given: Limits) -> Array:
    """Return units for θ in which the rows' entries are alike, and no bounds are close together."""
    sizes = np.abs(given.matrix[np.count_nonzero(given.matrix, axis=1) > 1])
    largest = (sizes / sizes.max(axis=1, keepdims=True)).max(axis=0, initial=0)
    scales, widths = 1 / np.where(largest > 0, largest, 1.0), given.high - given.low
    return np.where((widths > 0) & (largest == 0), np.minimum(scales, widths), scales)


def _nearest_to_zero(given: Limits, normals: Array, lengths: Array, scales: Array) -> Array:
    """Return a feasible θ.

    HiGHS's tolerances are absolute, so its unit is the largest violation.
    """
    size = len(scales)
    theta = np.zeros(size).clip(given.low, given.high)
    watched = np.full(len(normals), False)
    for _ in range(MOST_REFINEMENTS):
        slacks, round_off = given.slacks(theta)
        slacks = np.where(slacks < -round_off, slacks, np.maximum(slacks, 0)) / lengths
        if (unit := -slacks.min()) <= 0:
            break
        # Of many rows few matter, so each program takes in only the worst.
        watched[slacks.argsort()[: 2 * size + 20 + watched.sum() // 2]] = True
        both_ways, rows = normals[watched], (-np.inf, slacks[watched] / unit)
        both_ways = np.hstack([both_ways, -both_ways])
        program = LinearProgram(np.ones(2 * size), both_ways, rows, (0.0, np.inf))
        if (vertex := program.solve()) is None:
            raise ValueError(INFEASIBLE if program.is_infeasible else TOO_DEPENDENT)
        step = unit * scales * (vertex.columns[:size] - vertex.columns[size:])
        theta = (theta + step).clip(given.low, given.high)
    return theta


def _inward(normals: Array, tight: Array) -> tuple[Array, Array]:
    """Return a direction that leaves every tight row that can be left, and the rows that cannot."""
    from scipy import sparse

    count, size = int(tight.sum()), normals.shape[1]
    if not count:
        return np.zeros(size), tight
    gains = np.append(np.zeros(size), np.ones(count))
    matrix = sparse.hstack([sparse.csr_array(normals[tight]), sparse.eye_array(count)])
    columns = np.where(gains, 0, -np.inf), np.where(gains, 1, np.inf)
    vertex = LinearProgram(-gains, matrix, (-np.inf, 0.0), columns).solve()
    if vertex is None:
        raise ValueError(TOO_DEPENDENT)
    flat = tight.copy()
    flat[tight] = vertex.columns[size:] < 0.5
    return vertex.columns[:size], flat


def _independent(rows: Array) -> Index:
    if not len(rows):
        return np.zeros(0, dtype=np.intp)
    upper, order = scipy.linalg.qr(rows.T, mode="r", pivoting=True)
    return order[: np.sum(np.abs(upper.diagonal()) > SAME_CONSTRAINT)]
