"""Linear programs through HiGHS, which can restart from the last basis."""

from threading import Event
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.progress import attended
from kerneldro.numerics.tolerances import SIMPLEX_TOLERANCE

OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": SIMPLEX_TOLERANCE,
    "dual_feasibility_tolerance": SIMPLEX_TOLERANCE,
    "small_matrix_value": 1e-12,
}
#: Rows times entries. So small a program ends within a second, and is spared a thread.
MOST_UNATTENDED = 5_000_000


class Vertex(NamedTuple):
    columns: Array
    rows: Array
    #: The least cost's derivative in each row's bounds.
    row_duals: Array


class LinearProgram:
    """Minimise costs·v, with `rows` = (low, high) around matrix·v and `columns` around v."""

    def __init__(
        self, costs: Array, matrix: Any, rows: tuple[Any, Any], columns: tuple[Any, Any]
    ) -> None:
        import highspy

        (height, width), (starts, places, entries) = matrix.shape, _by_column(matrix)
        self._highs, self._status = highspy.Highs(), highspy.HighsModelStatus
        for name, value in {
            **OPTIONS,
            "simplex_iteration_limit": 1000 + 20 * (height + width),
        }.items():
            self._highs.setOptionValue(name, value)
        self._is_small = self.is_small(height, len(entries))
        column_low, column_high = (np.full(width, side, dtype=float) for side in columns)
        row_low, row_high = (np.full(height, side, dtype=float) for side in rows)
        by_column, minimise = 1, 1
        status = self._highs.passModel(
            width, height, len(entries), by_column, minimise, 0.0, costs,
            column_low, column_high, row_low, row_high,
            starts, places, entries, np.zeros(width, dtype=np.int32),
        )  # fmt: skip
        self._is_refused = status == highspy.HighsStatus.kError
        #: Whether the last `solve` showed that no point is feasible.
        self.is_infeasible = False

    @staticmethod
    def is_small(height: int, entries: int) -> bool:
        return height * entries <= MOST_UNATTENDED

    def set_costs(self, costs: Array) -> None:
        self._highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def solve(self) -> Vertex | None:
        """Return an optimal vertex, or None if there is none or HiGHS cannot find it."""
        status = self._run(None) if self._is_small else attended("HiGHS", self._run)
        self.is_infeasible = status == self._status.kInfeasible
        if status != self._status.kOptimal:
            self._highs.clearSolver()
            return None
        solution = self._highs.getSolution()
        found = solution.col_value, solution.row_value, solution.row_dual
        return Vertex(*(np.fromiter(each, float, len(each)) for each in found))

    def _run(self, stop: Event | None) -> Any:
        if self._is_refused:  # Such as for an entry of 1e15.
            return self._status.kModelError
        if stop is not None:
            self._highs.cbSimplexInterrupt.clear()
            self._highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(stop.is_set()))
        self._highs.run()
        return self._highs.getModelStatus()


def _by_column(matrix: Any) -> tuple[Array, Array, Array]:
    """Return where each column starts, and each entry's row and value."""
    if not isinstance(matrix, np.ndarray):
        sparse = matrix.tocsc()
        return sparse.indptr, sparse.indices, sparse.data
    columns = np.ascontiguousarray(matrix.T)
    used = columns != 0
    starts = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
    return starts, (np.flatnonzero(used) % max(len(matrix), 1)).astype(np.int32), columns[used]
