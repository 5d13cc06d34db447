"""Linear programs through HiGHS, which can restart from the last basis."""

from typing import Any, NamedTuple

import numpy as np

from kerneldro.checks import Array
from kerneldro.numerics.tolerances import SIMPLEX_TOLERANCE

OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": SIMPLEX_TOLERANCE,
    "dual_feasibility_tolerance": SIMPLEX_TOLERANCE,
    "small_matrix_value": 1e-12,
}


class Vertex(NamedTuple):
    columns: Array
    #: The least cost's derivative in each row's bounds.
    row_duals: Array


class LinearProgram:
    """Minimise costs·v, with `rows` = (low, high) around matrix·v and `columns` around v."""

    def __init__(
        self, costs: Array, matrix: Any, rows: tuple[Any, Any], columns: tuple[Any, Any]
    ) -> None:
        import highspy
        from scipy.sparse import csc_array

        sparse = csc_array(matrix)
        height, width = sparse.shape
        self._highs, self._status = highspy.Highs(), highspy.HighsModelStatus
        for name, value in {
            **OPTIONS,
            "simplex_iteration_limit": 1000 + 20 * (height + width),
        }.items():
            self._highs.setOptionValue(name, value)
        column_low, column_high = (np.full(width, side, dtype=float) for side in columns)
        row_low, row_high = (np.full(height, side, dtype=float) for side in rows)
        by_column, minimise = 1, 1
        self._highs.passModel(
            width, height, sparse.nnz, by_column, minimise, 0.0, costs,
            column_low, column_high, row_low, row_high,
            sparse.indptr, sparse.indices, sparse.data, np.zeros(width, dtype=np.int32),
        )  # fmt: skip

    def limit_row(self, row: int, high: float) -> None:
        self._highs.changeRowBounds(row, -np.inf, high)

    def limit_columns(self, high: Array) -> None:
        """Keep the first columns between 0 and `high`."""
        first = np.arange(len(high), dtype=np.int32)
        self._highs.changeColsBounds(len(high), first, np.zeros(len(high)), high)

    def set_costs(self, costs: Array) -> None:
        self._highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def solve(self) -> Vertex | None:
        """None if it is infeasible or unbounded, or defeats the simplex method."""
        self._highs.run()
        if self._highs.getModelStatus() != self._status.kOptimal:
            self._highs.clearSolver()
            return None
        solution = self._highs.getSolution()
        return Vertex(np.array(solution.col_value), np.array(solution.row_dual))
