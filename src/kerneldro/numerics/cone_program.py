"""A compiled cone program in the user's units, which a solver sees in units near 1."""

import copy
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.cones import Cones
from kerneldro.numerics.cvxpy_bridge import SEARCH_GAPS, attempts, run, run_clarabel
from kerneldro.numerics.standard_form import StandardForm
from kerneldro.numerics.status import Optimum, SolverStatus
from kerneldro.numerics.tolerances import NO_LIMIT, TOL
from kerneldro.numerics.units import units

#: A solution counts only in units in which some limit that holds it is at least this.
LEAST_BINDING = 0.03
STATUSES = {
    "PrimalInfeasible": SolverStatus.INFEASIBLE,
    "DualInfeasible": SolverStatus.UNBOUNDED,
    "infeasible": SolverStatus.INFEASIBLE,
    "unbounded": SolverStatus.UNBOUNDED,
    "infeasible_or_unbounded": SolverStatus.UNBOUNDED,
}


class ConeProgram:
    def __init__(self, form: StandardForm) -> None:
        from scipy import sparse

        self.cones, self._form, (turn, back, ties) = form.cones, form, _rotations(form.cones)
        limits = form.limits.clip(max=NO_LIMIT)
        matrix, limits = turn @ form.matrix, turn @ limits
        matrix.eliminate_zeros()
        rows, self.units = units(matrix, limits, form.is_integer, ties)
        scaling = back @ sparse.diags_array(1 / rows)
        self.matrix, self.limits = _within_one(
            scaling @ (matrix * self.units), scaling @ limits, self.cones
        )

    def solve(
        self, costs: Array, backend: str = "clarabel", cuts: Any = None, right_sides: Any = ()
    ) -> Optimum | SolverStatus:
        """Minimise costs·v, with cuts·v ≤ right_sides too. Only a solver's full success counts.

        The units were fitted to all the limits. If the ones that bind are far smaller, the solver's
        tolerances would swamp them, so the program is solved in their units.
        """
        from scipy import sparse

        matrix, limits, cones = self.matrix, self.limits, self.cones
        if len(right_sides):
            cuts, end = (cuts * self.units).tocsr(), cones.linear_rows
            sizes = abs(cuts).max(axis=1).toarray().ravel()
            matrix = sparse.vstack([matrix[:end], cuts / sizes[:, None], matrix[end:]])
            limits = np.concatenate([limits[:end], right_sides / sizes, limits[end:]])
            cones = cones._replace(nonneg=cones.nonneg + len(right_sides))
        unit, size = float(np.abs(costs * self.units).max()) or 1.0, 1.0
        while True:
            matrix, limits = _within_one(matrix, limits, cones)
            scaled = costs * self.units / unit, sparse.csc_array(matrix), limits, cones
            found = (
                by_clarabel(*scaled) if backend == "clarabel" else self._by_name(backend, *scaled)
            )
            if isinstance(found, SolverStatus):
                return found
            binding = _largest_binding(limits, limits - matrix @ found.columns, cones)
            if binding > LEAST_BINDING or self._form.is_integer.any():
                return Optimum(
                    found.columns * self.units * size, found.bound * unit * size, None, size
                )
            limits, size = limits / binding, size * binding

    def given(self, columns: Index, values: Array) -> "ConeProgram":
        """Return the program with these columns fixed, in the units that suit them all."""
        twin, is_free = copy.copy(self), ~np.isin(np.arange(len(self.units)), columns)
        twin.limits = self.limits - self.matrix[:, columns] @ (values / self.units[columns])
        twin.matrix = (self.matrix * is_free).tocsr()
        return twin

    def _by_name(
        self, backend: str, costs: Array, matrix: Any, limits: Array, cones: Cones
    ) -> Optimum | SolverStatus:
        import cvxpy as cp

        v, form = cp.Variable(len(costs)), self._form
        slacks = limits - matrix @ v
        constraints = cones.constraints(slacks) + (
            [slacks[: cones.zero] == 0] if cones.zero else []
        )
        for is_own, kind in [
            (form.is_integer & ~form.is_binary, "integer"),
            (form.is_binary, "boolean"),
        ]:
            if is_own.any():
                constraints.append(v[is_own] == cp.Variable(int(is_own.sum()), **{kind: True}))
        program = cp.Problem(cp.Minimize(costs @ v), constraints)
        for options in [SEARCH_GAPS[backend]] if form.is_integer.any() else attempts(backend)[::-1]:
            if (status := run(program, backend, options)) == cp.OPTIMAL:
                columns = np.where(form.is_integer, v.value.round() + 0.0, v.value)
                return Optimum(columns, program.value - 10 * TOL * max(1.0, abs(program.value)))
            if status in STATUSES:
                return STATUSES[status]
        return SolverStatus.FAILED


def _within_one(matrix: Any, limits: Array, cones: Cones) -> tuple[Any, Array]:
    """Scale the inequalities to limits of at most 1.

    A solver's tolerance is relative to the largest limit.
    """
    sizes = np.where(cones.is_inequality, np.maximum(np.abs(limits), 1), 1)
    return (matrix / sizes[:, None]).tocsr(), limits / sizes


def _largest_binding(limits: Array, slacks: Array, cones: Cones) -> float:
    """Return the largest limit that binds.

    If all of those are 0, return the smallest of the others.
    """
    is_loose = cones.is_inequality & (limits > 0) & (slacks > LEAST_BINDING * limits)
    return float(np.abs(limits[~is_loose]).max(initial=0) or limits[is_loose].min(initial=1))


def by_clarabel(costs: Array, matrix: Any, limits: Array, cones: Cones) -> Optimum | SolverStatus:
    """Solve with Clarabel. The bound is the dual value, less what its residual is worth there."""
    default, *tighter = attempts("clarabel")
    for options in [*tighter, default]:
        found = run_clarabel(costs, matrix, limits, cones.for_clarabel(), options)
        is_near = str(found.status) == "AlmostSolved" and max(found.r_prim, found.r_dual) < TOL / 10
        if str(found.status) == "Solved" or (
            is_near and abs(found.obj_val - found.obj_val_dual) < TOL * max(1, abs(found.obj_val))
        ):
            columns, duals = np.array(found.x), np.array(found.z)
            doubt = np.abs(costs + matrix.T @ duals) @ np.maximum(np.abs(columns), 1)
            return Optimum(columns, float(-limits @ duals - doubt), duals)
        if str(found.status) in STATUSES:
            return STATUSES[str(found.status)]
    return SolverStatus.FAILED


def _rotations(cones: Cones) -> tuple[Any, Any, Any]:
    """Rotate the second-order cones that state squares.

    CVXPY writes e² ≤ t as ‖(1 − t, 2e)‖ ≤ 1 + t, which is hopeless unless t is near 1. The sum and
    the difference of those first two rows can each have a unit, with the product that the other
    rows need. Returns the map to them, the map back, and the ties among the rows' units.
    """
    from scipy import sparse

    owners, heads = cones.owners, cones.starts[: len(cones.soc)][np.array(cones.soc) > 2]
    height, places = len(owners), np.append(heads, heads + 1)
    diagonal, halves = np.ones((2, height))
    diagonal[heads + 1], halves[places] = -1.0, 0.5
    across = np.ones(len(places)), (places, np.append(heads + 1, heads))
    turn = sparse.diags_array(diagonal) + sparse.csr_array(across, (height, height))
    shared = sparse.csr_array((np.ones(height), (np.arange(height), owners)))
    opposed = diagonal[places], (places, np.tile(np.arange(len(heads)), 2))
    ties = sparse.hstack([shared, sparse.csr_array(opposed, (height, len(heads)))], format="csr")
    return turn.tocsr(), (sparse.diags_array(halves) @ turn).tocsr(), ties
