"""The master problem: the model of `model.py` with the cuts so far.

Each cut is one distribution's expected loss, so the master is a relaxation of the problem, and its
value is a lower bound.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.cone_program import ConeProgram
from kerneldro.numerics.status import SolverStatus
from kerneldro.numerics.tolerances import MASTER_TOLERANCE
from kerneldro.solvers.cuts.model import MasterModel


class MasterSolution(NamedTuple):
    #: The tracked variables, θ first.
    point: Array
    #: The relaxation's least value.
    bound: float
    #: All of the model's variables, as in its compiled form.
    columns: Array
    #: The values of the integer variables, if the master searches for them apart.
    choice: Array | None = None
    #: The sizes of θ's entries that the solver's accuracy is relative to, if not just their own.
    theta_units: Array | float = 0.0


class Master(ABC):
    name: str
    #: Of each of the solver's columns.
    units: Array
    #: True if `solve` takes integer variables as any numbers, and leaves them to `search`.
    needs_search = False
    #: The relative accuracy of its θ.
    accuracy = MASTER_TOLERANCE

    def __init__(self, model: MasterModel) -> None:
        self.model, self._tracked = model, model.form.tracked
        self.width, self._level = len(self._tracked), self._tracked[model.places[0].level]

    def box(self, limits: Array | None = None) -> Array:
        """Return a low and a high for each tracked variable.

        None but the limits' levels is bounded.
        """
        box = np.array([[-np.inf], [np.inf]]).repeat(self.width, axis=1)
        if limits is not None:
            box[1, [each.level for each in self.model.places[1:]]] = limits
        return box

    @abstractmethod
    def add_cuts(self, matrix: Any, limits: Array) -> None:
        """Add the cuts matrix·(the tracked variables) ≤ limits, for a sparse matrix."""

    @abstractmethod
    def solve(self, box: Array, has_costs: bool = True) -> MasterSolution | SolverStatus:
        """Solve the master within `box`. With no costs, it gives any feasible point."""

    def _on_all_columns(self, matrix: Any) -> Any:
        from scipy import sparse

        parts = matrix.data, self._tracked[matrix.indices], matrix.indptr
        return sparse.csr_array(parts, (matrix.shape[0], len(self.units)))


class ConicMaster(Master):
    """Its solver starts afresh in each round, and does its own search for integer variables."""

    def __init__(self, model: MasterModel, backend: str) -> None:
        super().__init__(model)
        self.name, self._program = backend, ConeProgram(model.form)
        self.units = self._program.units
        self._cuts: list[tuple[Any, Array]] = []

    def add_cuts(self, matrix: Any, limits: Array) -> None:
        self._cuts.append((matrix, limits))

    def solve(self, box: Array, has_costs: bool = True) -> MasterSolution | SolverStatus:
        from scipy import sparse

        (low, high), identity = box, sparse.eye_array(self.width, format="csr")
        above, below = high < np.inf, low > -np.inf
        rows = [*self._cuts, (identity[above], high[above]), (-identity[below], -low[below])]
        cuts = self._on_all_columns(sparse.vstack([matrix for matrix, _ in rows], format="csr"))
        costs = 1.0 * has_costs * (np.arange(len(self.units)) == self._level)
        found = self._program.solve(costs, self.name, cuts, np.concatenate([b for _, b in rows]))
        if isinstance(found, SolverStatus):
            return found
        theta_units = found.size * self.units[self._tracked[: self.model.theta.size]]
        return MasterSolution(
            found.columns[self._tracked], found.bound, found.columns, None, theta_units
        )
