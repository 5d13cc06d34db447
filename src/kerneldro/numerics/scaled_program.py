"""A linear program in the user's units, which HiGHS sees in units that suit its tolerances.

It may have integer variables, and may grow.
"""

import math
from threading import Event
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.progress import attended
from kerneldro.numerics.status import Optimum, SolverStatus
from kerneldro.numerics.tolerances import EPS, INTEGER_TOLERANCE, LEEWAY, MASTER_TOLERANCE, NO_LIMIT
from kerneldro.numerics.units import units

#: Exact steepest edges would be computed again after each new row.
DEVEX = 1
HEURISTICS = ("feasibility_jump", "rins", "rens", "root_reduced_cost")
SEARCH_OPTIONS: dict[str, Any] = {
    "mip_feasibility_tolerance": INTEGER_TOLERANCE,
    "mip_abs_gap": 0.0,
    "simplex_iteration_limit": 2**31 - 1,
    "presolve": "on",
    "solver": "choose",
    # The cuts bring their own incumbent, and these would take half of each search.
    **dict.fromkeys((f"mip_heuristic_run_{name}" for name in HEURISTICS), False),
}


class ScaledProgram(LinearProgram):
    """matrix·v ≤ limits, with equality where `is_equal`. Rows of one entry become bounds."""

    def __init__(
        self, matrix: Any, limits: Array, is_equal: Array, is_integer: Array, is_binary: Array
    ) -> None:
        self._row_units, self.units = units(matrix, limits, is_integer)
        limits = np.where(limits < NO_LIMIT, limits, np.inf)
        self._given = matrix, limits, is_equal
        floors = np.where(is_equal, limits, -np.inf)
        self.low = np.where(is_binary, 0.0, -np.inf)
        self.high = np.where(is_binary, 1.0, np.inf)
        is_single = np.diff(matrix.indptr) == 1
        first = matrix.indptr[:-1][is_single]
        sides = np.sort([floors[is_single], limits[is_single]] / matrix.data[first], axis=0)
        np.maximum.at(self.low, matrix.indices[first], sides[0])
        np.minimum.at(self.high, matrix.indices[first], sides[1])
        # A limit such as 0.3/0.1 may miss its whole number by a last bit.
        self.low[is_integer] = np.ceil(self.low[is_integer] - MASTER_TOLERANCE)
        self.high[is_integer] = np.floor(self.high[is_integer] + MASTER_TOLERANCE)
        self.whole, self._kept = np.flatnonzero(is_integer), ~is_single
        own = self._row_units[self._kept]
        super().__init__(
            np.zeros(len(self.units)),
            matrix[self._kept] * self.units / own[:, None],
            (floors[self._kept] / own, limits[self._kept] / own),
            (self.low / self.units, self.high / self.units),
        )
        for side in ("primal", "dual"):
            self._highs.setOptionValue(f"{side}_feasibility_tolerance", MASTER_TOLERANCE)
        self._highs.setOptionValue("simplex_dual_edge_weight_strategy", DEVEX)
        self._cost_unit = 1.0
        #: The best columns of the last search, even if it was stopped.
        self.incumbent: Array | None = None

    def minimise(self, costs: Array) -> None:
        scaled = costs * self.units
        self._cost_unit = (
            float(np.exp2(np.log2(np.abs(scaled[scaled != 0])).mean().round()))
            if scaled.any()
            else 1.0
        )
        self.set_costs(scaled / self._cost_unit)

    def admits(self, columns: Index, values: Array) -> bool:
        """Return whether these columns' own bounds hold, to the tolerance of any other row."""
        room = np.minimum(values - self.low[columns], self.high[columns] - values)
        return bool((room >= -MASTER_TOLERANCE * self.units[columns]).all())

    def meets_rows(self, columns: Array, fixed: int) -> bool:
        """Return whether the rows hold, to a tolerance.

        Neither a far limit nor an offset in the first `fixed` columns can loosen that tolerance.
        """
        matrix, limits, is_equal = self._given
        excess = matrix @ columns - limits
        left = (limits - matrix[:, :fixed] @ columns[:fixed]) / self._row_units
        size = min(np.abs(columns / self.units).max(), np.abs(left).max(initial=0))
        allowed = LEEWAY * size * self._row_units + 4 * EPS * (abs(matrix) @ np.abs(columns))
        return bool((np.where(is_equal, np.abs(excess), excess) <= allowed).all())

    def confine(self, columns: Index, low: Array, high: Array) -> None:
        """Replace these columns' own bounds."""
        own = self.units[columns]
        self._highs.changeColsBounds(len(columns), columns.astype(np.int32), low / own, high / own)

    def add_rows(self, matrix: Any, limits: Array) -> None:
        """Add the rows matrix·v ≤ limits, each scaled so that its largest entry is 1."""
        scaled = (matrix * self.units).tocsr()
        own = np.maximum.reduceat(np.abs(scaled.data), scaled.indptr[:-1])
        starts, places = scaled.indptr.astype(np.int32), scaled.indices.astype(np.int32)
        entries = scaled.data / np.repeat(own, np.diff(starts))
        floors = np.full(len(own), -np.inf)
        self._highs.addRows(len(own), floors, limits / own, len(entries), starts, places, entries)
        height, width = self._highs.getNumRow(), len(self.units)
        self._highs.setOptionValue("simplex_iteration_limit", 1000 + 20 * (height + width))
        self._is_small = self.is_small(height, self._highs.getNumNz())

    def relaxed(self, with_duals: bool = False) -> Optimum | SolverStatus:
        """Solve the relaxation in which no variable is an integer, starting from the last basis."""
        status = self._run(None) if self._is_small else attended("HiGHS", self._run)
        if status != self._status.kOptimal:
            self._highs.clearSolver()
            return self._solver_status(status)
        solution, duals = self._highs.getSolution(), None
        if with_duals:
            duals = np.zeros(len(self._kept))
            duals[self._kept] = solution.row_dual[: self._kept.sum()]
            duals *= self._cost_unit / self._row_units
        least = self._cost_unit * self._highs.getObjectiveValue()
        return Optimum(np.array(solution.col_value) * self.units, least, duals)

    def searched(self, gap: float, start: Array | None = None) -> Optimum | SolverStatus:
        """Solve by branch and bound, to this relative gap. A copy does it, so the basis stays."""
        import highspy

        search = highspy.Highs()
        search.passOptions(self._highs.getOptions())
        for name, value in {**SEARCH_OPTIONS, "mip_rel_gap": gap}.items():
            search.setOptionValue(name, value)
        if self._is_refused or search.passModel(self._highs.getLp()) == highspy.HighsStatus.kError:
            return SolverStatus.FAILED
        kinds = np.ones(len(self.whole), dtype=np.uint8)
        search.changeColsIntegrality(len(kinds), self.whole.astype(np.int32), kinds)
        if start is not None:
            search.setSolution(len(kinds), self.whole.astype(np.int32), start)

        def note(event: Any) -> None:
            self.incumbent = self._in_own_units(event.data_out.mip_solution)

        def run(stop: Event) -> Any:
            search.cbMipImprovingSolution.subscribe(note)
            search.cbMipInterrupt.subscribe(lambda event: event.interrupt(stop.is_set()))
            search.run()
            return search.getModelStatus()

        if (status := attended("HiGHS's branch and bound", run)) != self._status.kOptimal:
            return self._solver_status(status)
        columns, info = self._in_own_units(search.getSolution().col_value), search.getInfo()
        bound = (
            info.mip_dual_bound
            if math.isfinite(info.mip_dual_bound)
            else info.objective_function_value
        )
        return Optimum(columns, self._cost_unit * bound)

    def _in_own_units(self, found: Any) -> Array:
        columns = np.array(found) * self.units
        columns[self.whole] = columns[self.whole].round() + 0.0
        return columns

    def _solver_status(self, status: Any) -> SolverStatus:
        if status == self._status.kInfeasible:
            return SolverStatus.INFEASIBLE
        is_open = status in (self._status.kUnbounded, self._status.kUnboundedOrInfeasible)
        return SolverStatus.UNBOUNDED if is_open else SolverStatus.FAILED
