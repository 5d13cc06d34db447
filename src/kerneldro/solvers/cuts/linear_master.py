"""The master problem as one linear program in HiGHS, with or without integer variables.

New cuts are added as rows, so the simplex method starts from its last basis in every round and at
every radius. A second-order cone enters by its tangent planes.
"""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.scaled_program import ScaledProgram
from kerneldro.numerics.standard_form import StandardForm
from kerneldro.numerics.status import Optimum, SolverStatus
from kerneldro.numerics.tolerances import FLOOR, MASTER_TOLERANCE
from kerneldro.numerics.vertices import shortened
from kerneldro.solvers.cuts.master import Master, MasterSolution
from kerneldro.solvers.cuts.model import MasterModel


class LinearMaster(Master):
    """Any cones must be of second order. They are met by tangents, as they are needed."""

    name, accuracy = "highs", FLOOR

    def __init__(self, model: MasterModel) -> None:
        from scipy import sparse

        super().__init__(model)
        form, self._cones = model.form, _Cones(model.form)
        first, added = self._cones.first_rows(), self._cones.size
        matrix = sparse.vstack(
            [_widened(form.matrix[: form.cones.linear_rows], added), first[0]], format="csr"
        )
        limits = np.append(form.limits[: form.cones.linear_rows], first[1])
        is_integer, is_binary = (
            np.pad(each, (0, added)) for each in (form.is_integer, form.is_binary)
        )
        matrix.eliminate_zeros()
        self._program = ScaledProgram(
            matrix, limits, np.arange(len(limits)) < form.cones.zero, is_integer, is_binary
        )
        self.units = self._program.units
        self._costs, self._has_costs = 1.0 * (np.arange(matrix.shape[1]) == self._level), False
        self._bounds = np.array([self._program.low, self._program.high])
        self.needs_search = bool(is_integer.any())
        #: The integer variables that `solve` keeps to, if any.
        self.choice: Array | None = None

    def add_cuts(self, matrix: Any, limits: Array) -> None:
        self._program.add_rows(self._on_all_columns(matrix), limits)

    def solve(self, box: Array, has_costs: bool = True) -> MasterSolution | SolverStatus:
        self._prepare(box, has_costs)
        return self._proposal(self._program.relaxed())

    def search(
        self,
        box: Array,
        gap: float,
        start: Array | None = None,
        has_costs: bool = True,
    ) -> MasterSolution | SolverStatus:
        """Solve over all values of the integer variables. `start` is a good choice of them."""
        self.choice = None
        self._prepare(box, has_costs)
        return self._proposal(self._program.searched(gap, start))

    def incumbent(self) -> MasterSolution | SolverStatus:
        """Return the best of a search that was stopped."""
        columns = self._program.incumbent
        return self._proposal(SolverStatus.FAILED if columns is None else Optimum(columns, -np.inf))

    def _prepare(self, box: Array, has_costs: bool) -> None:
        program, tracked, (low, high) = self._program, self._tracked, box
        if has_costs != self._has_costs:
            program.minimise(has_costs * self._costs)
        bounds, self._has_costs = np.array([program.low, program.high]), has_costs
        bounds[:, tracked] = (
            np.maximum(bounds[0, tracked], low),
            np.minimum(bounds[1, tracked], high),
        )
        if self.choice is not None:
            bounds[:, program.whole] = self.choice
        changed, self._bounds = np.flatnonzero((bounds != self._bounds).any(axis=0)), bounds
        program.confine(changed, *bounds[:, changed])

    def _proposal(self, found: Optimum | SolverStatus) -> MasterSolution | SolverStatus:
        if isinstance(found, SolverStatus):
            return found
        if self._cones.size and len((cuts := self._cones.cuts(found.columns))[1]):
            self._program.add_rows(*cuts)
        columns = found.columns.clip(*self._bounds) + 0.0
        point = columns[self._tracked]
        point[: self.model.theta.size] = shortened(point[: self.model.theta.size])
        own = columns[: self.model.form.matrix.shape[1]]
        return MasterSolution(point, found.bound, own, columns[self._program.whole])


def _widened(matrix: Any, added: int) -> Any:
    from scipy import sparse

    return sparse.hstack([matrix, sparse.csr_array((matrix.shape[0], added))], format="csr")


class _Cones:
    """‖v‖ ≤ h, as Σ w ≤ h and v_i² ≤ w_i·h: tangents close on each entry far faster than on all."""

    def __init__(self, form: StandardForm) -> None:
        from scipy import sparse

        sizes, heads = form.cones.sizes, form.cones.starts
        tails = np.setdiff1d(np.arange(form.cones.linear_rows, len(form.limits)), heads)
        self._cone, self.size = np.repeat(np.arange(len(sizes)), sizes - 1), len(tails)
        slacks = _widened(-form.matrix, self.size)
        self._heads = slacks[heads], form.limits[heads]
        self._tails = slacks[tails], form.limits[tails]
        self._parts = sparse.eye_array(self.size, slacks.shape[1], k=form.matrix.shape[1]).tocsr()

    def first_rows(self) -> tuple[Any, Array]:
        from scipy import sparse

        (heads, offsets), every = self._heads, np.arange(self.size)
        sums = sparse.csr_array(
            (np.ones(self.size), (self._cone, every)), (len(offsets), self.size)
        )
        even = np.bincount(self._cone)[self._cone] ** -0.5
        ratios = [0 * even, even, -even, even**0, -(even**0)]
        rows = [(sums @ self._parts - heads, offsets), *(self._tangents(every, r) for r in ratios)]
        return sparse.vstack([m for m, _ in rows]), np.concatenate([b for _, b in rows])

    def cuts(self, columns: Array) -> tuple[Any, Array]:
        heads, tails = (matrix @ columns + offset for matrix, offset in (self._heads, self._tails))
        lengths = np.sqrt(np.bincount(self._cone, tails**2))
        is_outside = lengths > np.maximum(heads, 0) * (1 + MASTER_TOLERANCE)
        entries = np.flatnonzero(is_outside[self._cone] & (tails != 0))
        return self._tangents(entries, tails[entries] / lengths[self._cone[entries]])

    def _tangents(self, entries: Array, ratios: Array) -> tuple[Any, Array]:
        """Return the cuts 2r·v − r²·h ≤ w, which touch where v = r·h."""
        (heads, tops), (tails, offsets), cones = self._heads, self._tails, self._cone[entries]
        matrix = tails[entries] * (2 * ratios[:, None]) - heads[cones] * ratios[:, None] ** 2
        limits = ratios**2 * tops[cones] - 2 * ratios * offsets[entries]
        return (matrix - self._parts[entries]).tocsr(), limits
