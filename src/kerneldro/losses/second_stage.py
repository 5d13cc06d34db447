"""The least loss of each row over that row's own variables, for a given θ."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import OutsideDomainError
from kerneldro.numerics.big_m import without_big_m
from kerneldro.numerics.cone_program import ConeProgram
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.progress import report
from kerneldro.numerics.scaled_program import ScaledProgram
from kerneldro.numerics.standard_form import StandardForm, components, standard_form
from kerneldro.numerics.status import SolverStatus
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE, MASTER_TOLERANCE, TOL
from kerneldro.solution import SolverError

#: Maps θ and rows to their losses and their own constraints, in CVXPY.
Stated = Callable[[Any, Array], tuple[Any, list[Any]]]

#: The simplex method's time is quadratic in a program's size, so rows are solved in blocks.
BLOCK_COLUMNS = 4000
#: Rows that are compiled together, and the variables that may stay so: about 1 GB.
PART_ROWS, MOST_KEPT_COLUMNS = 5000, 1_000_000
SHARED = (
    "fn has a variable or a constraint that rows {} and {} share (counting from 0). Each row must "
    "have its own, such as cp.Variable((len(points), k)). Make what they share a part of theta."
)


class NoSecondStageError(OutsideDomainError):
    """Some row's constraints cannot be met at this θ."""


class SecondStageCuts(NamedTuple):
    """Each row's loss at θ, and a subgradient if the second stage is a linear program."""

    losses: Array
    gradients: Array | None = None


class SecondStage:
    def __init__(self, stated: Stated, size: int, points: Array) -> None:
        import cvxpy as cp

        self._stated, self._points, self._size = stated, points, size
        theta = cp.Variable(size)
        form, self._losses = self._compiled(theta, [theta])
        self._form = form
        self.width = form.matrix.shape[1]
        if form.is_integer.any() and not form.cones.are_linear:
            raise ValueError("a second stage with integer variables must be piecewise linear")
        # A function of θ alone, such as a norm, compiles to a variable that the rows share too.
        self._may_share = bool(_shared(form, size))
        self.has_tangents = form.cones.are_linear and not (form.is_integer.any() or self._may_share)

    @cached_property
    def _blocks(self) -> "_Blocks":
        return _Blocks(self._form, self._size)

    @cached_property
    def _curved(self) -> ConeProgram:
        return ConeProgram(self._form)

    @quiet_sums()
    def _compiled(self, theta: Any, tracked: list[Any]) -> tuple[StandardForm, Any]:
        """Return the form, and the user's own expression for the losses."""
        import cvxpy as cp

        (losses, own), above = self._stated(theta, self._points), cp.Variable(len(self._points))
        return without_big_m(standard_form([*tracked, above], [losses <= above, *own])), losses

    def at(self, theta: Array) -> SecondStageCuts:
        found = self._solved(theta)
        if found is SolverStatus.INFEASIBLE:
            raise NoSecondStageError("a row has no feasible second stage")
        if found is SolverStatus.UNBOUNDED:
            raise ValueError(
                "the second stage is unbounded: a row's loss falls for ever in its own variables"
            )
        if isinstance(found, SolverStatus):
            raise SolverError(
                "the second stage could not be solved accurately. If some rows are far larger than "
                "they need be, clip them; or else rescale the data."
            )
        return found

    def _solved(self, theta: Array) -> SecondStageCuts | SolverStatus:
        import cvxpy as cp

        if self.has_tangents:
            return self._blocks.at(theta)
        if self._may_share or self._form.cones.are_linear:
            if rows := _shared(form := self._compiled(cp.Constant(theta), [])[0], 0):
                raise ValueError(SHARED.format(*rows))
            if form.cones.are_linear:
                found = _Blocks(form, 0).at(np.zeros(0))
                return found if isinstance(found, SolverStatus) else SecondStageCuts(found.losses)
        (own, above), costs = np.split(self._form.tracked, [self._size]), np.zeros(self.width)
        costs[above] = 1 / self._curved.units[above]
        least = self._curved.given(own, theta).solve(costs)
        if isinstance(least, SolverStatus):
            return least
        # The solver's own account of the losses counts only if the user's expression agrees.
        least.columns[own] = theta
        self._form.assign(least.columns)
        with np.errstate(all="ignore"):
            claimed, losses = least.columns[above], np.ravel(self._losses.value)
        resolution = MASTER_TOLERANCE * least.size * self._curved.units[above].max()
        if np.abs(claimed).max() <= resolution:  # All are 0, perhaps at the edge of a domain.
            return SecondStageCuts(claimed)
        agree = np.abs(losses - claimed) <= CONIC_ALLOWANCE * TOL * np.abs(claimed).mean()
        return SecondStageCuts(np.maximum(losses, claimed)) if agree.all() else SolverStatus.FAILED

    def values(self, theta: Array, first_row: int = 0) -> Array:
        """Return the losses from `at`, with an error that names the row."""
        try:
            return self.at(theta).losses
        except NoSecondStageError:
            row = first_failure(len(self._points), lambda end: self._is_feasible(theta, end))
            raise NoSecondStageError(
                f"{named_row(self._points[row])} has no feasible second stage at "
                "this theta. Give the second stage a way out at a cost, such as a variable for "
                "what is left short.",
                first_row + row,
            ) from None

    def _is_feasible(self, theta: Array, end: int) -> bool:
        part = SecondStage(self._stated, len(theta), self._points[:end])
        return part._solved(theta) is not SolverStatus.INFEASIBLE


def in_parts(stated: Stated, size: int, points: Array) -> Callable[[Array], Array]:
    """Return the losses as a function of θ. Of many rows, only the first parts stay compiled."""
    kept: dict[int, SecondStage] = {}

    def part(start: int, theta: Array) -> Array:
        stage = kept.get(start) or SecondStage(stated, size, points[start : start + PART_ROWS])
        if sum(each.width for each in kept.values()) < MOST_KEPT_COLUMNS:
            kept[start] = stage
        return stage.values(theta, start)

    return lambda theta: np.concatenate(
        [part(at, theta) for at in range(0, len(points), PART_ROWS)]
    )


def named_row(row: Array) -> str:
    """Spell a row for the message of a `RowError`."""
    return f"{{row}}, {np.array2string(row, threshold=8)},"


def first_failure(count: int, is_fine: Callable[[int], bool]) -> int:
    """Return the row that spoils the rows before it, given that all `count` together fail."""
    fine, failing = 0, count
    while failing - fine > 1:
        middle = (fine + failing) // 2
        fine, failing = (middle, failing) if is_fine(middle) else (fine, middle)
    return fine


def _shared(form: StandardForm, size: int) -> tuple[int, int] | None:
    """Return two rows that are tied together by something other than θ."""
    labels = components(form, form.tracked[:size])[1][form.tracked[size:]]
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[inverse] != np.arange(len(labels)))
    return (int(first[inverse[later[0]]]), int(later[0])) if len(later) else None


class _Block(NamedTuple):
    program: ScaledProgram
    #: Its places in the whole form. θ's columns come first.
    rows: Index
    columns: Index


class _Blocks:
    """Linear second stages, each block of which restarts from its last basis."""

    def __init__(self, form: StandardForm, size: int) -> None:
        from scipy import sparse

        self._theta, above = form.tracked[:size], form.tracked[size:]
        of_rows, of_columns = components(form, self._theta)
        # Each of `above` is in one row, which is then the loss itself.
        losses = form.matrix[:, above].tocsc().indices
        self._losses, self._offsets = form.matrix[losses], -form.limits[losses]
        self._width, self._in_theta = form.matrix.shape[1], form.matrix[:, self._theta]
        self._direct = self._in_theta[losses].toarray()
        owners = np.full(len(of_rows) + self._width, len(above))
        owners[of_columns[above]] = np.arange(len(above))
        entries = np.ones(len(of_rows)), (owners[of_rows], np.arange(len(of_rows)))
        self._owned = sparse.csr_array(entries, (len(above) + 1, len(of_rows)))[:-1]
        is_own, is_constraint = np.full(self._width, True), np.full(len(of_rows), True)
        is_own[form.tracked], is_constraint[losses] = False, False
        sizes = np.bincount(of_columns, is_own, len(owners))
        block_of = sizes.cumsum() // (1 if form.is_integer.any() else BLOCK_COLUMNS)
        costs, is_equal = self._losses.sum(axis=0), np.arange(len(of_rows)) < form.cones.zero
        self._blocks = []
        for block in np.union1d(block_of[of_rows[is_constraint]], block_of[of_columns[is_own]]):
            rows = np.flatnonzero(is_constraint & (block_of[of_rows] == block))
            own = np.flatnonzero(is_own & (block_of[of_columns] == block))
            # A program needs a column, and one of `above` is in none of its rows.
            columns = np.concatenate([self._theta, own, above[:1]])
            program = ScaledProgram(
                form.matrix[rows][:, columns],
                form.limits[rows],
                is_equal[rows],
                form.is_integer[columns],
                form.is_binary[columns],
            )
            program.minimise(costs[columns] * is_own[columns])
            self._blocks.append(_Block(program, rows, columns))

    def at(self, theta: Array) -> SecondStageCuts | SolverStatus:
        solution, duals = np.zeros(self._width), np.zeros(self._owned.shape[1])
        solution[self._theta], first = theta, np.arange(len(theta))
        for place, (program, rows, columns) in enumerate(self._blocks):
            report(f"second stages: block {place + 1} of {len(self._blocks)}")
            if not program.admits(first, theta):
                return SolverStatus.INFEASIBLE
            program.confine(first, theta, theta)
            found = program.searched(0.0) if len(program.whole) else program.relaxed(True)
            if isinstance(found, SolverStatus):
                return found
            if not program.meets_rows(found.columns, len(theta)):
                return SolverStatus.FAILED
            solution[columns[len(theta) : -1]] = found.columns[len(theta) : -1]
            duals[rows] = math.nan if found.row_duals is None else found.row_duals
        gradients = self._direct - (self._owned @ (self._in_theta * duals[:, None])).toarray()
        return SecondStageCuts(self._losses @ solution + self._offsets, gradients)
